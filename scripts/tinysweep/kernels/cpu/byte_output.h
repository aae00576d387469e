// The end of a kernel on bytes: the steps that round, and stores that saturate. It goes before output.h.
//
//   OUT_ZERO   the zero point of an output of bytes: an integer expression of the output `o`

#include "vector.h"

typedef VECTOR(u8, 4 * LANES) byte_vec;

// Whether one x86 register holds a vector. Assembly, unlike the built-ins, is spelled alike in gcc and clang.
#if (LANES == 16 && defined __AVX512BW__) || (LANES == 8 && defined __AVX2__) || (LANES == 4 && defined __AVX__)
#define X86_VECTOR 1
#define X86(instruction, a, b) \
  ({ mask made; __asm__(instruction " %2, %1, %0" : "=x"(made) : "x"(a), "x"(b)); made; })
#endif

#if __has_builtin(__builtin_elementwise_rint)
#define TO_WHOLE(a, name, mode) return __builtin_elementwise_##name(a)
#elif X86_VECTOR && LANES < 16
#define TO_WHOLE(a, name, mode) __asm__("vroundps $" #mode ", %0, %0" : "+x"(a)); return a
#else
#define TO_WHOLE(a, name, mode) UNROLLED for (int l = 0; l < LANES; l++) a[l] = __builtin_##name##f(a[l]); return a
#endif

INLINE vec op_round(vec a) { TO_WHOLE(a, rint, 8); }
INLINE vec op_trunc(vec a) { TO_WHOLE(a, trunc, 11); }

#include "output.h"

enum {
  STORES_BYTES = sizeof(OUT_TYPE) == 1,
  STORES_SUMS = sizeof(OUT_TYPE) == 4 && ENCODING(OUT_TYPE) == SIGNED_INTEGER,
};

// Four vectors, one after another, as the output's bytes: rounded, moved by OUT_ZERO and saturated.
INLINE byte_vec saturated(output o, const vec v[4]) {
  const int is_signed = ENCODING(OUT_TYPE) == SIGNED_INTEGER, zero = OUT_ZERO;
  mask whole[4];
#if X86_VECTOR  // a float that is too low for int32 becomes its least value, but so does one that is too high
  UNROLLED for (int j = 0; j < 4; j++) __asm__("vcvtps2dq %1, %0" : "=x"(whole[j]) : "x"(op_min(v[j], splat(512))));
  const mask zeros = (mask)((VECTOR(i16, 2 * LANES)){0} + (i16)zero);
  const mask low = X86("vpaddsw", X86("vpackssdw", whole[0], whole[1]), zeros);
  const mask high = X86("vpaddsw", X86("vpackssdw", whole[2], whole[3]), zeros);
  const mask mixed = is_signed ? X86("vpacksswb", low, high) : X86("vpackuswb", low, high);
#if LANES == 16  // each 128 bits were packed apart
  return (byte_vec)__builtin_shufflevector(mixed, mixed, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
#elif LANES == 8
  return (byte_vec)__builtin_shufflevector(mixed, mixed, 0, 4, 1, 5, 2, 6, 3, 7);
#else
  return (byte_vec)mixed;
#endif
#else
  union { byte_vec all; VECTOR(u8, LANES) parts[4]; } bytes;
  UNROLLED for (int j = 0; j < 4; j++) {
    const vec rounder = splat(0x1.8p23f);  // adding it leaves an integer in the low bits
    const vec least = splat(-128 * is_signed - zero);
    whole[j] = (mask)(op_min(op_max(v[j], least), least + 255) + rounder) + zero;
    bytes.parts[j] = __builtin_convertvector(__builtin_convertvector(whole[j], VECTOR(i16, LANES)), VECTOR(u8, LANES));
  }
  return bytes.all;
#endif
}

// Four vectors that are ready to store. Where the output is the sums themselves, `values` holds their bits.
typedef struct {
  const vec *values;
  byte_vec bytes;
} results;

INLINE results results_of(output o, const vec done[4]) {
  return (results){done, STORES_BYTES ? saturated(o, done) : (byte_vec){0}};
}

// Stores `count` of their elements, from element `first` on, along an axis.
INLINE void store_part(output o, place at, int axis, const results *r, int first, int count) {
  const pointer to = out_at(o, at);
  const long stride = out_strides[axis];
  if (STORES_BYTES) {
    const byte_vec bytes = r->bytes;
    if (stride == 1) __builtin_memcpy(to.bytes, (const u8 *)&bytes + first, count);
    else UNROLLED for (int l = 0; l < 4 * LANES; l++) if (l < count) to.bytes[l * stride] = bytes[first + l];
    return;
  }
  UNROLLED for (int l = 0; l < 4 * LANES; l += LANES) {
    if (l >= count) break;
    const pointer there = advance(to, l * stride);
    const vec value = r->values[(first + l) / LANES];
    store(STORES_SUMS ? POINTER(f32, there.bytes) : there, stride, count - l, value);
  }
}
