// A linear layer's activations, staged group by group, and their products with a group of packed weights.
//
// With INT8, each 32 of them are rounded to 127ths of their largest size, and multiplied as whole numbers.

#include "blocks.h"
#include "byte_dot.h"
#include "ops.h"

// Without a dot product of bytes, AVX2 still sums narrow codes in 16 bits. Otherwise odd and even bytes are widened.
#if !defined BYTE_DOT && defined __AVX2__ && BITS < 8 && PIECE_LANES == LANES
#define NARROW_SUMS 1
#else
#define NARROW_SUMS 0
#endif
enum { WIDENED = sizeof(left) == 2 && !NARROW_SUMS, TERMS = STEPS << WIDENED, TOGETHER = 32, LARGEST_CODE = 127 };
enum { SIGNED_CODES = BITS == 8 && sizeof(left) == 1 && (left)-1 < 0 };

typedef VECTOR(i16, 2 * LANES) short_vec;
typedef VECTOR(u16, 2 * LANES) unsigned_short_vec;

typedef struct {
  f32 values[INT8 ? 0 : MR][GROUP];
  i32 terms[INT8 ? MR : 0][2 * STEPS];
  f32 scales[MR], sums[MR];
} staged;

_Static_assert(sizeof(staged) == STAGED_BYTES, "linear.py sizes it");

INLINE void stage_bytes(staged *to, int row, const vec *x) {
  typedef VECTOR(i8, LANES) byte_vec;
  typedef VECTOR(u16, GROUP / 2) pairs;
  typedef VECTOR(i16, GROUP / 2) signed_pairs;
  pairs bytes;
  UNROLLED for (int v = 0; v < GROUP / LANES; v++) {
    const byte_vec narrow = __builtin_convertvector(__builtin_convertvector((mask)x[v], VECTOR(i16, LANES)), byte_vec);
    __builtin_memcpy((char *)&bytes + v * LANES, &narrow, LANES);
  }
  const signed_pairs even = (signed_pairs)(bytes << 8) >> 8, odd = (signed_pairs)bytes >> 8;
  __builtin_memcpy(to->terms[row], WIDENED ? (const void *)&even : &bytes, GROUP);
  if (WIDENED) __builtin_memcpy(to->terms[row] + STEPS, &odd, GROUP);
}

// Stages TOGETHER activations of one row. With `in_place`, they are for `code_in_place`.
INLINE void stage_run(staged *to, int row, pointer from, const int in_place) {
  const f32 rounder = 0x1.8p23f;  // adding it leaves an integer in the low bits
  vec x[TOGETHER / LANES], top = splat(1e-30f), spoilt = ZEROS, places;
  UNROLLED for (int l = 0; l < LANES; l++) places[l] = in_place ? 1.0f / PLACE_VALUE(l % 4) : 1;
  UNROLLED for (int v = 0; v < TOGETHER / LANES; v++) {
    x[v] = load(advance(from, v * LANES * X_K), X_K, LANES);
    top = op_max(top, from_bits(to_bits(x[v]) & 0x7fffffff)), spoilt += x[v] * 0.0f;
  }
  const f32 scale = INT8 ? largest_lane(top) / LARGEST_CODE + sum_lanes(spoilt) : 1;
  UNROLLED for (int g = 0; g < TOGETHER / GROUP; g++) {
    vec *const own = x + g * GROUP / LANES, sum = ZEROS;
    UNROLLED for (int v = 0; v < GROUP / LANES; v++) {
      if (INT8) own[v] = own[v] * (1 / scale) + rounder;
      else write(to[g].values[row] + v * LANES, own[v] * places);
      sum += INT8 ? own[v] - rounder : own[v];
    }
    if (INT8) stage_bytes(&to[g], row, own);
    to[g].scales[row] = scale, to[g].sums[row] = sum_lanes(sum) * scale;
  }
}

// One group of one panel, ready for whole-number products.
typedef struct {
  mask terms[TERMS];
  vec scale, offset;
} unpacked;

INLINE void unpack(unpacked *to, const packed *from, int group) {
  UNROLLED for (int s = 0; s < STEPS; s++) {
    const bits_vec codes = codes_of(from, group, s) ^ SIGNED_CODES * 128u * EACH_BYTE;
    to->terms[s] = (mask)(WIDENED ? codes & 0x00ff00ff : codes);
    if (WIDENED) to->terms[STEPS + s] = (mask)((unsigned_short_vec)codes >> 8);
  }
  to->scale = scale_of(from, group, 0), to->offset = SIGNED_CODES ? ZEROS : offset_of(from, group);
}

// The terms that a sum takes before it has to be widened.
enum { RUN = NARROW_SUMS ? MIN(TERMS, 32767 / (2 * LARGEST_CODE * ((1 << BITS) - 1))) : TERMS };

INLINE mask add_term(mask sum, mask codes, mask x, const int is_first) {
#if NARROW_SUMS
  mask products;
  __asm__("vpmaddubsw %2, %1, %0" : "=v"(products) : "v"(codes), "v"(x));
  if (is_first) return products;
  __asm__("vpaddw %1, %0, %0" : "+v"(sum) : "v"(products));
#else
  if (is_first) sum = (mask){0};
  dot(&sum, codes, &x, 1);
#endif
  return sum;
}

INLINE mask widened(mask sum) {
#if NARROW_SUMS
  return pair_products(sum, (mask){0} + 0x00010001);
#endif
  return sum;
}

INLINE void add_rounded_group(vec acc[MR][NV], const staged *x, const unpacked w[NV], const int rows) {
  mask whole[MR][NV], sums[MR][NV];
  UNROLLED for (int t = 0; t < TERMS; t++)
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < NV; v++) {
      sums[r][v] = add_term(t ? sums[r][v] : (mask){0}, w[v].terms[t], (mask){0} + x->terms[r][t], t % RUN == 0);
      if (t % RUN == RUN - 1) whole[r][v] = t < RUN ? widened(sums[r][v]) : whole[r][v] + widened(sums[r][v]);
    }
  UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < NV; v++) {
    acc[r][v] += __builtin_convertvector(whole[r][v], vec) * (w[v].scale * x->scales[r]);
    acc[r][v] += w[v].offset * x->sums[r];
  }
}
