// The fused epilogue, and the store of its result.
//
//   EXTRAS, EPILOGUE   see `epilogue_defines`
//   OUT_STRIDES        one per axis of the output
//   STORE_WIDTH          so many neighbours along the kernel's innermost axis can be stored as one vector
#include "elements.cuh"

#define OP_INFINITY __int_as_float(0x7f800000)
#define LET(name, value) const f32 name = (value);

// Truth values are 0 and 1. The intrinsics keep the compiler from fusing steps that the model rounds apart.
INLINE f32 op_const(f32 a) { return a; }
INLINE f32 op_add(f32 a, f32 b) { return __fadd_rn(a, b); }
INLINE f32 op_mul(f32 a, f32 b) { return __fmul_rn(a, b); }
INLINE f32 op_max(f32 a, f32 b) { return a < b ? b : a; }
INLINE f32 op_reciprocal(f32 a) { return 1.0f / a; }
INLINE f32 op_exp2(f32 a) { return exp2f(a); }
INLINE f32 op_log2(f32 a) { return log2f(a); }
INLINE f32 op_sqrt(f32 a) { return sqrtf(a); }
INLINE f32 op_half(f32 a) { return widen(narrow(a)); }
INLINE f32 op_bfloat(f32 a) { return widen(narrow<bf16>(a)); }
INLINE f32 op_less(f32 a, f32 b) { return a < b; }
INLINE f32 op_unequal(f32 a, f32 b) { return a != b; }
INLINE f32 op_not(f32 a) { return a == 0.0f; }
INLINE f32 op_and(f32 a, f32 b) { return a != 0.0f && b != 0.0f; }
INLINE f32 op_or(f32 a, f32 b) { return a != 0.0f || b != 0.0f; }
INLINE f32 op_where(f32 condition, f32 a, f32 b) { return condition != 0.0f ? a : b; }

// The coordinates of one output element: four for a matmul, five for a convolution.
struct Place {
  int at[5];
  INLINE int offset(int s0, int s1, int s2, int s3, int s4 = 0) const {
    return at[0] * s0 + at[1] * s1 + at[2] * s2 + at[3] * s3 + at[4] * s4;
  }
};

#define EXTRA_PARAMETER(name, type, ...) , const type* __restrict__ name##_data
#define EXTRA_ARGUMENT(name, ...) , name##_data
#define EXTRA_MEMBER(name, type, ...) const type* name##_data;
#define EXTRA_VALUE(name, type, start, ...) const f32 name = widen(name##_data[start + place.offset(__VA_ARGS__)]);

// A kernel that stores results starts its parameters with OUTPUT_PARAMETERS, and builds `Output{OUTPUT_ARGUMENTS}`.
#define OUTPUT_PARAMETERS OUT_TYPE* __restrict__ out EXTRAS(EXTRA_PARAMETER)
#define OUTPUT_ARGUMENTS out EXTRAS(EXTRA_ARGUMENT)

struct Output {
  OUT_TYPE* out;
  EXTRAS(EXTRA_MEMBER)

  INLINE f32 epilogue(f32 acc, Place place) const {
    EXTRAS(EXTRA_VALUE)
    EPILOGUE
  }

  // Finishes and stores the first `room` of COUNT neighbouring sums. Sum i belongs at `place_of(i)`.
  template <int COUNT, class PlaceOf> INLINE void write(const f32* sums, int room, PlaceOf place_of) const {
    constexpr int PIECE = least(even_part(COUNT), STORE_WIDTH);
#pragma unroll
    for (int first = 0; first < COUNT; first += PIECE) {
      if (first >= room) break;
      f32 values[PIECE];
#pragma unroll
      for (int i = 0; i < PIECE; i++) values[i] = epilogue(sums[first + i], place_of(first + i));
      store<PIECE>(out + OUT_OFFSET + place_of(first).offset(OUT_STRIDES), values);
    }
  }
};
