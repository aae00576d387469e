// Packs GGUF's weights into panels of LANES rows, and reads them back. Every format gets the same shape:
//
//   weight = scale × code + offset, with one scale and one offset for each GROUP along a row
//
// A lane holds four neighbouring codes of its row, a byte each. Narrow codes keep their low four bits two to a byte,
// and a group's higher bits share one more word. core/linear.py has the formats.

#include "vector.h"

enum { F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K, Q6_K };
enum { IS_FLOAT = BITS == 16, GROUPS = BLOCK / GROUP, SUBSCALED = GROUPS > 1, SCALES = IS_FLOAT ? 0 : 1 + HAS_MINIMUM };
enum { STEPS = GROUP / 4, HIGH_BITS = BITS < 8 ? BITS - 4 : 0, WORDS = BITS < 8 ? STEPS / 2 + !!HIGH_BITS : STEPS };
enum { BLOCKS = K / BLOCK, PANELS = CEIL_DIV(N, LANES), EACH_BYTE = 0x01010101 };

typedef struct {
  u16 floats[IS_FLOAT * BLOCK][LANES], scales[SCALES][LANES];
  i8 subscales[SUBSCALED * GROUPS][SCALES][LANES];
  u32 words[!IS_FLOAT * GROUPS][WORDS][LANES];
} packed;

_Static_assert(sizeof(packed) == PACKED_BYTES, "linear.py sizes it");

// One block of the file, with a byte for each code.
typedef struct {
  u16 scales[2];
  i8 subscales[2][GROUPS];
  union {
    u8 codes[BLOCK];
    u32 steps[GROUPS][STEPS];
  };
} block;

INLINE void read_small_block(block *to, const u8 *from) {
  const u8 *const high = from + 2 * SCALES, *const low = high + 4 * HIGH_BITS;
  __builtin_memcpy(to->scales, from, 2 * SCALES);
  for (int n = 0; n < 32; n++)
    to->codes[n] = BITS == 8 ? low[n] ^ 128 : (low[n % 16] >> n / 16 * 4 & 15) | (HIGH_BITS & high[n / 8] >> n % 8) << 4;
}

INLINE void read_k_block(block *to, const u8 *from) {
  const u8 *const sixes = from + 4, *const high = from + 16, *const low = high + 32 * HIGH_BITS;
  __builtin_memcpy(to->scales, from, 4);
  for (int kind = 0; kind < 2; kind++)
    for (int g = 0; g < GROUPS; g++) {
      const int first = sixes[4 * kind + g % 4], value = g < 4 ? first & 63 : (sixes[4 + g] >> 4 * kind & 15) | first >> 6 << 4;
      to->subscales[kind][g] = kind ? -value : value;
    }
  for (int g = 0; g < GROUPS; g++)
    for (int n = 0; n < 32; n++) to->codes[32 * g + n] = (low[g / 2 * 32 + n] >> g % 2 * 4 & 15) | (HIGH_BITS & high[n] >> g) << 4;
}

INLINE void read_q6_block(block *to, const u8 *from) {
  __builtin_memcpy(to->subscales[0], from + 192, GROUPS);
  __builtin_memcpy(to->scales, from + 208, 2);
  for (int run = 0; run < BLOCK / 32; run++)
    for (int n = 0; n < 32; n++) {
      const int low = from[run / 4 * 64 + run % 2 * 32 + n] >> run % 4 / 2 * 4, high = from[128 + run / 4 * 32 + n] >> run % 4 * 2;
      to->codes[32 * run + n] = (low & 15) | (high & 3) << 4;
    }
}

INLINE void pack_block(packed *to, int lane, const u8 *from) {
  if (IS_FLOAT) {
    for (int n = 0; n < BLOCK; n++) __builtin_memcpy(&to->floats[n][lane], from + 2 * n, 2);
    return;
  }
  block read;
  if (FORMAT == Q6_K) read_q6_block(&read, from);
  else if (SUBSCALED) read_k_block(&read, from);
  else read_small_block(&read, from);
  for (int kind = 0; kind < SCALES; kind++) {
    to->scales[kind][lane] = read.scales[kind];
    for (int g = 0; g < SUBSCALED * GROUPS; g++) to->subscales[g][kind][lane] = read.subscales[kind][g];
  }
  for (int g = 0; g < GROUPS; g++) {
    u32 words[WORDS] = {0};
    UNROLLED for (int s = 0; s < STEPS; s++) {
      if (BITS == 8) words[s] = read.steps[g][s];
      else words[s / 2] |= (read.steps[g][s] & 15 * EACH_BYTE) << s % 2 * 4;
      if (HIGH_BITS) words[WORDS - 1] |= (read.steps[g][s] >> 4 & 3 * EACH_BYTE) << s * HIGH_BITS;
    }
    for (int w = 0; w < WORDS; w++) to->words[g][w][lane] = words[w];
  }
}

// Lanes past the last row repeat it.
FULL_WIDTH void pack(packed *panels, const u8 *weights, int thread, int threads) {
  ROLLED for (long panel = share(PANELS, thread, threads); panel < share(PANELS, thread + 1, threads); panel++)
    ROLLED for (long b = 0; b < BLOCKS; b++)
      ROLLED for (int lane = 0; lane < LANES; lane++)
        pack_block(&panels[panel * BLOCKS + b], lane, weights + (MIN(panel * LANES + lane, N - 1) * BLOCKS + b) * BLOCK_BYTES);
}

INLINE vec floats_of(const packed *from, int n) {
  return load_vec(FORMAT == BF16 ? POINTER(bf16, from->floats[n]) : POINTER(f16, from->floats[n]));
}

INLINE bits_vec word_of(const packed *from, int group, int word) { return (bits_vec)read((const f32 *)from->words[group][word]); }

INLINE bits_vec codes_of(const packed *from, int group, const int step) {
  if (BITS == 8) return word_of(from, group, step);
  const bits_vec low = word_of(from, group, step / 2) >> step % 2 * 4 & 15 * EACH_BYTE, high = word_of(from, group, WORDS - 1);
  const int shift = step * HIGH_BITS - 4;
  return low | ((shift < 0 ? high << MAX(-shift, 0) : high >> MAX(shift, 0)) & (((1u << HIGH_BITS) - 1) << 4) * EACH_BYTE);
}

INLINE vec scale_of(const packed *from, int group, const int kind) {
  const vec scale = load_vec(POINTER(f16, from->scales[kind]));
  return SUBSCALED ? scale * load(POINTER(i8, from->subscales[group][kind]), 1, LANES) : scale;
}

INLINE vec offset_of(const packed *from, int group) { return HAS_MINIMUM ? scale_of(from, group, 1) : scale_of(from, group, 0) * (f32)-ZERO; }

// A byte is converted where it lies, which saves a shift. The other factor makes up for its PLACE_VALUE.
#define PLACE_VALUE(byte) ((byte) == 3 ? 1 : 1 << 8 * (byte))

INLINE vec code_in_place(bits_vec codes, const int byte) {
  return __builtin_convertvector((mask)(byte == 3 ? codes >> 24 : codes & 255u << 8 * byte), vec);
}
