// Packs GGUF's weights into panels of LANES rows, and reads them back.
//
// A lane holds four neighbouring codes of its row, a byte each. Narrow codes keep their low four bits two to a byte,
// and a group's higher bits share one more word.

#include "vector.h"
#include "../gguf.h"

enum { WORDS = BITS < 8 ? STEPS / 2 + !!HIGH_BITS : STEPS, PANELS = CEIL_DIV(N, LANES) };

typedef struct {
  u16 floats[IS_FLOAT * BLOCK][LANES], scales[SCALES][LANES];
  i8 subscales[SUBSCALED * GROUPS][SCALES][LANES];
  u32 words[!IS_FLOAT * GROUPS][WORDS][LANES];
} packed;

_Static_assert(sizeof(packed) == PACKED_BYTES, "linear.py sizes it");

INLINE void pack_block(packed *to, int lane, const u8 *from) {
  if (IS_FLOAT) {
    for (int n = 0; n < BLOCK; n++) __builtin_memcpy(&to->floats[n][lane], from + 2 * n, 2);
    return;
  }
  block read;
  read_block(&read, from);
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
