// The elementwise operations of an epilogue, on whole vectors. Truth values are 0.0 and 1.0.

#include "../normal.h"
#include "vector.h"

#define OP_INFINITY __builtin_inff()
#define LET(name, value) const vec name = value;

#ifdef __clang__
#pragma clang fp contract(fast)  // as gcc does: a product and the sum that follows it become one multiply-add
#endif

INLINE vec op_const(f32 value) { return splat(value); }
INLINE vec truth(mask holds) { return blend(holds, splat(1), ZEROS); }

INLINE vec positions(long first, long step) {
  return __builtin_convertvector(lane_numbers() * (int)step + (int)first, vec);
}

INLINE vec op_add(vec a, vec b) { return a + b; }
INLINE vec op_mul(vec a, vec b) { return a * b; }
INLINE vec op_max(vec a, vec b) { return blend(a < b, b, a); }
INLINE vec op_min(vec a, vec b) { return blend(b < a, b, a); }
INLINE vec op_reciprocal(vec a) { return 1.0f / a; }
INLINE vec op_half(vec a) { return __builtin_convertvector(__builtin_convertvector(a, half_vec), vec); }
INLINE vec op_bfloat(vec a) { return widen_bfloats(narrow_bfloats(a)); }
INLINE vec op_less(vec a, vec b) { return truth(a < b); }
INLINE vec op_unequal(vec a, vec b) { return truth(a != b); }
INLINE vec op_not(vec a) { return truth(a == 0.0f); }
INLINE vec op_and(vec a, vec b) { return truth((a != 0.0f) & (b != 0.0f)); }
INLINE vec op_or(vec a, vec b) { return truth((a != 0.0f) | (b != 0.0f)); }
INLINE vec op_where(vec condition, vec a, vec b) { return blend(condition != 0.0f, a, b); }

INLINE f32 largest_lane(vec v) {
  vec top = v;
  UNROLLED for (int l = 4; l < LANES; l += 4) top = op_max(top, set_quad(v, 0, get_quad(v, l)));
  return MAX(MAX(top[0], top[2]), MAX(top[1], top[3]));
}

INLINE vec op_sqrt(vec a) {
#if __has_builtin(__builtin_elementwise_sqrt)
  return __builtin_elementwise_sqrt(a);
#else
  UNROLLED for (int l = 0; l < LANES; l++) a[l] = __builtin_sqrtf(a[l]);
  return a;
#endif
}

enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };

INLINE mask to_bits(vec a) { return (mask)a; }
INLINE vec from_bits(mask a) { return (vec)a; }

// 2^f for f from -1/2 to 1/2: the polynomial with the least relative error, 9e-08, that gives 1 at 0.
INLINE vec exp2_near_zero(vec f) {
  vec series = splat(1.32647272e-03f);
  series = series * f + 9.67151281e-03f;
  series = series * f + 5.55073374e-02f;
  series = series * f + 2.40222421e-01f;
  series = series * f + 6.93146978e-01f;
  return series * f + 1.0f;
}

INLINE vec power_of_two(mask n) { return (vec)((bits_vec)(n + EXPONENT_BIAS) << MANTISSA_BITS); }

// 2^n * 2^f, with n the nearest integer. NaN passes through the clamp and the series.
INLINE vec op_exp2(vec x) {
  const vec rounder = splat(0x1.8p23f);  // adding it leaves an integer in the low bits
  const vec within = op_min(op_max(x, splat(-160)), splat(160)), rounded = within + rounder;
  const mask n = to_bits(rounded) - to_bits(rounder);
  // Two steps reach subnormals and infinity.
  return exp2_near_zero(within - (rounded - rounder)) * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
}

// In fewer steps, where x is at most 0 or NaN. What would be subnormal may be 0.
INLINE vec exp2_of_negative(vec x) {
  const f32 rounder = 0x1.8p23f + EXPONENT_BIAS;  // adding it leaves the exponent field of 2^n in the low bits
  const vec power = op_max(x, splat(-EXPONENT_BIAS)), rounded = power + rounder;
  return exp2_near_zero(power - (rounded - rounder)) * (vec)((bits_vec)rounded << MANTISSA_BITS);
}

INLINE vec exp_of_negative(vec x) { return exp2_of_negative(x * 1.44269504f); }

INLINE vec op_gelu(vec x) {
  const vec size = from_bits(to_bits(x) & 0x7fffffff), tail = exp2_of_negative(LOG2_NORMAL_TAIL(size));
  return x * blend(to_bits(x) < 0, tail, 1.0f - tail);
}

// e + log2(m) with m in [sqrt(1/2), sqrt(2)), from ln(m) = 2 atanh(s) and s = (m - 1) / (m + 1).
INLINE vec op_log2(vec x) {
  const mask subnormal = x < 0x1p-126f, bits = to_bits(blend(subnormal, x * 0x1p24f, x));
  mask e = (bits - to_bits(op_const(0.70710678f))) >> MANTISSA_BITS;
  vec f = from_bits(bits - (e << MANTISSA_BITS)) - 1.0f, s = f / (f + 2.0f), z = s * s;
  vec series = splat(2.0f / 9);
  series = series * z + 2.0f / 7;
  series = series * z + 2.0f / 5;
  series = series * z + 2.0f / 3;
  vec ln = f - s * (f - series * z);  // 2s = f - sf, which keeps the leading term exact
  vec result = ln * 1.44269504f + __builtin_convertvector(e - (subnormal & 24), vec);
  result = blend(x == 0.0f, splat(-OP_INFINITY), result);
  result = blend(x < 0.0f, splat(__builtin_nanf("")), result);
  return blend(x < OP_INFINITY, result, x);
}
