// HVX's vectors of 128 bytes, and loads and stores of them at any address.

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef float f32;

enum { BYTES = 128, LANES = 32 };
typedef i32 hvx __attribute__((vector_size(BYTES), aligned(BYTES)));
typedef i32 loose_hvx __attribute__((vector_size(BYTES), aligned(1)));
typedef i32 hvx_pair __attribute__((vector_size(2 * BYTES), aligned(2 * BYTES)));

#define HVX(name) __builtin_HEXAGON_V6_##name##_128B
#define AS_PREDICATE(v) HVX(vandvrt)(v, -1)
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#define UNROLLED _Pragma("clang loop unroll(full)")
#define ROLLED _Pragma("clang loop unroll(disable) vectorize(disable)")
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

// Signed bytes become unsigned by this much.
#define TO_UNSIGNED(type) ((type)-1 < 0 ? 128 : 0)

INLINE hvx splat(i32 value) { return HVX(lvsplatw)(value); }
INLINE hvx splat_byte(u8 value) { return splat(value * 0x01010101u); }

NOINLINE hvx load_last(const u8 *from, const u8 *end) {
  union { hvx whole; u8 bytes[BYTES]; } copy = {splat(0)};
  ROLLED for (long n = 0; n < end - from; n++) copy.bytes[n] = from[n];
  return copy.whole;
}

// Nothing is read from `end` on.
INLINE hvx load_bytes(const void *from, const void *end) {
  const int is_whole = (const u8 *)from + BYTES <= (const u8 *)end;
  return __builtin_expect(is_whole, 1) ? *(const loose_hvx *)from : load_last(from, end);
}

// The first `count` bytes. Masked stores are aligned, so the bytes are turned to their places in two of them.
INLINE void store_bytes(void *to, hvx value, const int count) {
  if (count == BYTES) {
    *(loose_hvx *)to = value;
    return;
  }
  const int address = (int)to, reach = (address & (BYTES - 1)) + count;
  const hvx turned = HVX(vlalignb)(value, value, address), ones = splat(-1), zeros = splat(0);
  const hvx wanted = HVX(valignb)(zeros, ones, BYTES - count);
  HVX(vS32b_qpred_ai)(AS_PREDICATE(HVX(vlalignb)(wanted, zeros, address)), to, turned);
  if (reach > BYTES) HVX(vS32b_qpred_ai)(AS_PREDICATE(HVX(vlalignb)(zeros, wanted, address)), (u8 *)to + BYTES, turned);
}
