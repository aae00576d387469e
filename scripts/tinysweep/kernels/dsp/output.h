// The end of every kernel: up to 128 channels of one pixel, from their sums to memory.
//
//   OUT_TYPE, OUT_OFFSET, OUT_STRIDES, EXTRAS(X), EPILOGUE   as on the CPU; bytes are then rounded, moved by OUT_ZERO
//   CHANNEL_AXIS                                             where the lanes run
//   MULTIPLIER, RIGHT_SHIFT, CORRECTIONS(X)                  the same epilogue in integers, where there is one
//
// Without a multiplier, the scalar unit does the epilogue in floats.

#include "hvx.h"

enum { AXES = 5 };

typedef struct {
  long index[AXES];
} place;

#define AS_FIELD(name, ...) const void *name;
#define AS_PARAMETER(name, ...) , const void *name
#define AS_ARGUMENT(name, ...) , name
#define OUTPUT_PARAMETERS void *restrict out EXTRAS(AS_PARAMETER)
#define OUTPUT ((output){out EXTRAS(AS_ARGUMENT)})

typedef struct {
  void *out;
  EXTRAS(AS_FIELD)
} output;

static const long out_strides[AXES] = {OUT_STRIDES};

INLINE long offset_of(const long strides[AXES], place at) {
  long offset = 0;
  UNROLLED for (int axis = 0; axis < AXES; axis++) offset += at.index[axis] * strides[axis];
  return offset;
}

#ifdef MULTIPLIER

INLINE hvx scaled(hvx sum, hvx multiplier, hvx half_and_zero) {
  const hvx high = HVX(vmpyowh_sacc)(HVX(vmpyewuh)(sum, multiplier), sum, multiplier);  // the product over 2^31
  hvx result = HVX(vasrw)(HVX(vaddwsat)(high, half_and_zero), RIGHT_SHIFT);
#define CORRECT(where, by) result = HVX(vaddwq)(HVX(veqw)(sum, splat(where)), result, splat(by));
  CORRECTIONS(CORRECT)
  return result;
}

INLINE void finish(output o, i32 zero, place at, const hvx sums[4], const int count) {
  const hvx multiplier = splat(MULTIPLIER), half_and_zero = splat((2 * zero + 1) * (1 << (RIGHT_SHIFT - 1)));
  hvx v[4];
  UNROLLED for (int j = 0; j < 4; j++) v[j] = j * LANES < count ? scaled(sums[j], multiplier, half_and_zero) : v[0];
  const hvx low = HVX(vpackwh_sat)(v[1], v[0]), high = count > 2 * LANES ? HVX(vpackwh_sat)(v[3], v[2]) : low;
  const hvx bytes = TO_UNSIGNED(OUT_TYPE) ? HVX(vpackhb_sat)(high, low) : HVX(vpackhub_sat)(high, low);
  store_bytes((OUT_TYPE *)o.out + OUT_OFFSET + offset_of(out_strides, at), bytes, count);
}

#else

#define OP_INFINITY __builtin_inff()
#define LET(name, value) const f32 name = value;

INLINE f32 op_const(f32 a) { return a; }
INLINE f32 op_add(f32 a, f32 b) { return a + b; }
INLINE f32 op_mul(f32 a, f32 b) { return a * b; }
INLINE f32 op_max(f32 a, f32 b) { return a < b ? b : a; }
INLINE f32 op_min(f32 a, f32 b) { return b < a ? b : a; }
INLINE f32 op_reciprocal(f32 a) { return 1 / a; }
INLINE f32 op_less(f32 a, f32 b) { return a < b; }
INLINE f32 op_where(f32 condition, f32 a, f32 b) { return condition ? a : b; }
INLINE f32 op_round(f32 a) { return __builtin_fabsf(a) < 0x1p23f ? __builtin_HEXAGON_F2_conv_sf2w(a) : a; }
INLINE f32 op_trunc(f32 a) { return __builtin_fabsf(a) < 0x1p23f ? (i32)a : a; }

INLINE f32 epilogue(output o, place at, f32 acc) {
#define LOAD_EXTRA(name, type, offset, ...) \
  LET(name, ((const type *)o.name)[offset + offset_of((const long[]){__VA_ARGS__}, at)])
  EXTRAS(LOAD_EXTRA)
  EPILOGUE
}

NOINLINE void finish_lanes(output o, i32 zero, place at, const i32 *restrict sums, int count) {
  const i32 least = -TO_UNSIGNED(OUT_TYPE) - zero;
  OUT_TYPE *restrict const to = (OUT_TYPE *)o.out + OUT_OFFSET + offset_of(out_strides, at);
  ROLLED for (int l = 0; l < count; l++, at.index[CHANNEL_AXIS]++) {
    const f32 value = epilogue(o, at, sums[l]);
    const i32 whole = __builtin_HEXAGON_F2_conv_sf2w(value);  // to the nearest, and saturated
    OUT_TYPE *const there = to + l * out_strides[CHANNEL_AXIS];
    if (sizeof(OUT_TYPE) == 1) *there = MIN(whole < least ? least : whole, least + 255) + zero;
    else *there = _Generic(*there, f32: value, default: sums[l]);
  }
}

INLINE void finish(output o, i32 zero, place at, const hvx sums[4], const int count) {
  hvx kept[4];
  UNROLLED for (int j = 0; j * LANES < count; j++) kept[j] = sums[j];
  finish_lanes(o, zero, at, (const i32 *)kept, count);
}

#endif
