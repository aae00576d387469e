// Exact dot products within each 32-bit lane, by the best instruction that the compiler's target has.
//
// With VNNI or NEON's dot product, a lane holds four bytes. Elsewhere it holds two 16-bit numbers: AVX2's product of
// bytes saturates its 16-bit sums. A vector that is wider than the registers is done in pieces.

#include "vector.h"

#if defined __AVX512BW__ && LANES >= 16
#define PIECE_LANES 16
#elif defined __AVX2__ && LANES >= 8
#define PIECE_LANES 8
#else
#define PIECE_LANES 4
#endif
typedef VECTOR(i32, PIECE_LANES) piece;

#if defined __AVX512VNNI__ && defined __AVX512VL__
#define BYTE_DOT(sum, a, b) __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#elif defined __AVXVNNI__ && PIECE_LANES < 16
#define BYTE_DOT(sum, a, b) __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#elif defined __ARM_FEATURE_DOTPROD
#define BYTE_DOT(sum, a, b) __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b))
#endif

// The types of the two factors' entries.
#ifndef BYTE_DOT
typedef i16 left, right;
#elif defined __ARM_FEATURE_DOTPROD
typedef i8 left, right;
#else
typedef u8 left;
typedef i8 right;
#endif
enum { LANE_ENTRIES = 4 / sizeof(left) };

// Each lane's two products of 16-bit numbers, added.
INLINE piece pair_products(piece a, piece b) {
  piece products;
#if defined __AVX512BW__ && defined __AVX512VL__
  __asm__("vpmaddwd %2, %1, %0" : "=v"(products) : "v"(a), "v"(b));
#elif defined __AVX__
  __asm__("vpmaddwd %2, %1, %0" : "=x"(products) : "x"(a), "x"(b));
#elif defined __SSE2__
  __asm__("pmaddwd %2, %0" : "=x"(products) : "0"(a), "x"(b));
#elif defined __aarch64__
  piece high;
  __asm__("smull %0.4s, %2.4h, %3.4h\n\tsmull2 %1.4s, %2.8h, %3.8h\n\taddp %0.4s, %0.4s, %1.4s"
          : "=&w"(products), "=&w"(high) : "w"(a), "w"(b));
#else
  UNROLLED for (int l = 0; l < PIECE_LANES; l++) products[l] = (i16)a[l] * (i16)b[l] + (a[l] >> 16) * (b[l] >> 16);
#endif
  return products;
}

// As assembly, lest the compiler reorder a long run of these, and spill.
INLINE piece added(piece sum, piece term) {
#if defined __AVX2__ && !defined __AVX512BW__
  __asm__("vpaddd %1, %0, %0" : "+x"(sum) : "x"(term));
#elif defined __AVX512BW__ && defined __AVX512VL__
  __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(term));
#else
  sum += term;
#endif
  return sum;
}

typedef union {
  mask whole;
  piece pieces[LANES / PIECE_LANES];
} pieced;

// sums[v] += a . b[v], for up to four vectors. `a` has entries of the type `left`, and `b` of `right`.
INLINE void dot(mask *sums, mask a, const mask *b, const int count) {
  UNROLLED for (int p = 0; p < LANES / PIECE_LANES; p++) {
    const piece x = (pieced){a}.pieces[p];
    piece terms[4];
    UNROLLED for (int v = 0; v < count; v++) {
      terms[v] = (pieced){b[v]}.pieces[p];
      if (sizeof(left) == 2) terms[v] = pair_products(x, terms[v]);
    }
    UNROLLED for (int v = 0; v < count; v++) {
      pieced sum = {sums[v]};
#ifdef BYTE_DOT
      BYTE_DOT(sum.pieces[p], x, terms[v]);
#else
      sum.pieces[p] = added(sum.pieces[p], terms[v]);
#endif
      sums[v] = sum.whole;
    }
  }
}
