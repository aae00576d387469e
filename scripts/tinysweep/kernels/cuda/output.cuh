// The fused epilogue, and the store of its result.
//
//   EXTRAS, EPILOGUE   see `epilogue_defines`
//   OUT_STRIDES        one per axis of the output
//   STORE_WIDTH          so many neighbours along the kernel's innermost axis can be stored as one vector
//   EXTRA_WIDTHS       declares `<name>_width`: so many of an extra can be loaded as one
#include "ops.cuh"
#include "overlap.cuh"

// The coordinates of one output element: two for a linear layer, four for a matmul, five for a convolution.
struct Place {
  int at[5];
  INLINE int offset(int s0, int s1, int s2 = 0, int s3 = 0, int s4 = 0) const {
    return at[0] * s0 + at[1] * s1 + at[2] * s2 + at[3] * s3 + at[4] * s4;
  }
};

#define EXTRA_PARAMETER(name, type, ...) , const type* __restrict__ name##_data
#define EXTRA_ARGUMENT(name, ...) , name##_data
#define EXTRA_MEMBER(name, type, ...) const type* name##_data;
#define EXTRA_VALUE(name, ...) const f32 name = name##_values[i];
#define EXTRA_LOAD(name, type, start, ...)                                    \
  f32 name##_values[COUNT];                                                   \
  _Pragma("unroll") for (int i = 0; i < COUNT; i += least(name##_width, COUNT)) \
    unpack(name##_values + i, load<least(name##_width, COUNT)>(name##_data + start + place_of(i).offset(__VA_ARGS__)));
#define EXTRA_AHEAD(name, type, start, ...) asm volatile("prefetch.global.L1 [%0];" ::"l"(name##_data + start + place.offset(__VA_ARGS__)));

// A kernel that stores results starts its parameters with OUTPUT_PARAMETERS, and builds `Output{OUTPUT_ARGUMENTS}`.
#define OUTPUT_PARAMETERS OUT_TYPE* __restrict__ out EXTRAS(EXTRA_PARAMETER)
#define OUTPUT_ARGUMENTS out EXTRAS(EXTRA_ARGUMENT)

struct Output {
  OUT_TYPE* out;
  EXTRAS(EXTRA_MEMBER)

  INLINE void fetch_ahead(Place place) const { EXTRAS(EXTRA_AHEAD) }

  // The epilogue of COUNT neighbouring sums, a power of two, from a multiple of COUNT on.
  template <int COUNT, class PlaceOf> INLINE void finish(f32* results, const f32* sums, PlaceOf place_of) const {
    EXTRA_WIDTHS
    EXTRAS(EXTRA_LOAD)
    const auto epilogue = [&](f32 acc, int i) -> f32 {
      EXTRAS(EXTRA_VALUE)
      EPILOGUE
    };
#pragma unroll
    for (int i = 0; i < COUNT; i++) results[i] = epilogue(sums[i], i);
  }

  // Finishes and stores the first `room` of COUNT neighbouring sums. Sum i belongs at `place_of(i)`.
  template <int COUNT, class PlaceOf> INLINE void write(const f32* sums, int room, PlaceOf place_of) const {
    constexpr int PIECE = least(even_part(COUNT), STORE_WIDTH);
#pragma unroll
    for (int first = 0; first < COUNT; first += PIECE) {
      if (first >= room) break;
      f32 values[PIECE];
      finish<PIECE>(values, sums + first, [&](int i) { return place_of(first + i); });
      store<PIECE>(out + OUT_OFFSET + place_of(first).offset(OUT_STRIDES), values);
    }
  }
};
