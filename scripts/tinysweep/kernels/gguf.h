// Reads one of GGUF's quantised blocks, in C and in CUDA. core/linear.py has the formats. Each gets the same shape:
//
//   weight = scale × code + offset, with one scale and one offset for each GROUP along a row
//
// The scale is the block's first, times the group's first subscale where it has any. The offset is made likewise of
// the second ones, or is -ZERO × scale.

enum { F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K, Q6_K };
enum { IS_FLOAT = BITS == 16, GROUPS = BLOCK / GROUP, SUBSCALED = GROUPS > 1, SCALES = IS_FLOAT ? 0 : 1 + HAS_MINIMUM };
enum { STEPS = GROUP / 4, HIGH_BITS = BITS < 8 ? BITS - 4 : 0, BLOCKS = K / BLOCK, EACH_BYTE = 0x01010101 };

// One block of the file, with a byte for each code.
typedef struct {
  u16 scales[2];
  i8 subscales[2][GROUPS];
  union {
    u8 codes[BLOCK];
    u32 steps[GROUPS][STEPS];
  };
} block;

INLINE u16 two_bytes(const u8 *from) { return from[0] | from[1] << 8; }

INLINE void read_small_block(block *to, const u8 *from) {
  const u8 *const high = from + 2 * SCALES, *const low = high + 4 * HIGH_BITS;
  for (int kind = 0; kind < SCALES; kind++) to->scales[kind] = two_bytes(from + 2 * kind);
  for (int n = 0; n < 32; n++)
    to->codes[n] = BITS == 8 ? low[n] ^ 128 : (low[n % 16] >> n / 16 * 4 & 15) | (HIGH_BITS & high[n / 8] >> n % 8) << 4;
}

INLINE void read_k_block(block *to, const u8 *from) {
  const u8 *const sixes = from + 4, *const high = from + 16, *const low = high + 32 * HIGH_BITS;
  to->scales[0] = two_bytes(from), to->scales[1] = two_bytes(from + 2);
  for (int kind = 0; kind < 2; kind++)
    for (int g = 0; g < GROUPS; g++) {
      const int first = sixes[4 * kind + g % 4], value = g < 4 ? first & 63 : (sixes[4 + g] >> 4 * kind & 15) | first >> 6 << 4;
      to->subscales[kind][g] = kind ? -value : value;
    }
  for (int g = 0; g < GROUPS; g++)
    for (int n = 0; n < 32; n++) to->codes[32 * g + n] = (low[g / 2 * 32 + n] >> g % 2 * 4 & 15) | (HIGH_BITS & high[n] >> g) << 4;
}

INLINE void read_q6_block(block *to, const u8 *from) {
  for (int g = 0; g < GROUPS; g++) to->subscales[0][g] = from[192 + g];
  to->scales[0] = two_bytes(from + 208);
  for (int run = 0; run < BLOCK / 32; run++)
    for (int n = 0; n < 32; n++) {
      const int low = from[run / 4 * 64 + run % 2 * 32 + n] >> run % 4 / 2 * 4, high = from[128 + run / 4 * 32 + n] >> run % 4 * 2;
      to->codes[32 * run + n] = (low & 15) | (high & 3) << 4;
    }
}

INLINE void read_block(block *to, const u8 *from) {
  if (FORMAT == Q6_K) read_q6_block(to, from);
  else if (SUBSCALED) read_k_block(to, from);
  else read_small_block(to, from);
}
