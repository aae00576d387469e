// A row of weights as chunks, each of which one thread loads and turns into float32.
//
// 16-bit weights are read in place. Quantised ones are packed once, since GGUF's blocks are not aligned: each field of
// a chunk gets an array of its own. Narrow codes keep their low four bits two to a byte, and the others in `high`.
// The same chunk of BAND rows lies together, so that lanes with the same activations read neighbouring weights.
#include "elements.cuh"
#include "../gguf.h"

constexpr int CHUNKS = K / CHUNK;

// Weights are read once, so they are the first to leave L2, which keeps the code and the activations.
template <class Data> INLINE Data streamed(const Data* from) {
  Data data;
  if constexpr (sizeof(Data) % 16 == 0)
    unrolled<most(sizeof(Data) / 16, 1)>([&](int i) { reinterpret_cast<int4*>(&data)[i] = __ldcs(reinterpret_cast<const int4*>(from) + i); });
  else if constexpr (sizeof(Data) == 4) reinterpret_cast<int&>(data) = __ldcs(reinterpret_cast<const int*>(from));
  else reinterpret_cast<short&>(data) = __ldcs(reinterpret_cast<const short*>(from));
  return data;
}

#if BITS == 16
using Weights = WEIGHT_TYPE;

struct Chunk {
  Vector<Weights, CHUNK> values;

  INLINE void fetch(const Weights* weights, int row, int chunk) {
    values = streamed(reinterpret_cast<const Vector<Weights, CHUNK>*>(weights) + row * CHUNKS + chunk);
  }
  INLINE void unpack(f32 (&four)[4], int step) const {
    unrolled<4>([&](int i) { four[i] = values[4 * step + i]; });
  }
};
#else
constexpr int LOW_WORDS = BITS == 8 ? 8 : 4, IN_BLOCK = BLOCK / CHUNK, OWN_GROUPS = CHUNK / GROUP;
constexpr int ROWS = ceil_div(N, BAND) * BAND;

// Of piece `along` of a row that has COUNT.
template <int COUNT> INLINE int place_of(unsigned row, int along) { return (row / BAND * COUNT + along) * BAND + row % BAND; }

struct Weights {
  Vector<u32, LOW_WORDS> low[ROWS * CHUNKS];
  u32 high[HIGH_BITS ? ROWS * CHUNKS : 1][most(HIGH_BITS, 1)];
  Vector<f16, SCALES> scales[ROWS * BLOCKS];
  Vector<i8, 2> subscales[SUBSCALED ? ROWS * CHUNKS : 1];  // a scale's and a minimum's, or two groups'
};
static_assert(sizeof(Weights) <= PACKED_BYTES, "linear.py sizes it");

extern "C" __global__ void __launch_bounds__(PACK_THREADS) pack(Weights* __restrict__ to, const u8* __restrict__ from) {
  const int number = blockIdx.x * PACK_THREADS + threadIdx.x;
  if (number >= N * BLOCKS) return;
  block read;
  read_block(&read, from + (long long)number * BLOCK_BYTES);
  const int row = number / BLOCKS, along = number % BLOCKS;
  for (int kind = 0; kind < SCALES; kind++) reinterpret_cast<u16*>(&to->scales[place_of<BLOCKS>(row, along)])[kind] = read.scales[kind];
  for (int own = 0; own < IN_BLOCK; own++) {
    const int chunk = place_of<CHUNKS>(row, along * IN_BLOCK + own);
    u32 low[LOW_WORDS] = {}, high[2] = {};
    for (int step = 0; step < CHUNK / 4; step++) {
      const u32 codes = read.steps[own * OWN_GROUPS + step / STEPS][step % STEPS];
      low[BITS == 8 ? step : step / 2] |= BITS == 8 ? codes : (codes & 15 * EACH_BYTE) << step % 2 * 4;
      if (HIGH_BITS) high[step * HIGH_BITS / 8] |= (codes >> 4 & 3 * EACH_BYTE) << step * HIGH_BITS % 8;
    }
    for (int word = 0; word < LOW_WORDS; word++) to->low[chunk].lanes[word] = low[word];
    for (int word = 0; word < HIGH_BITS; word++) to->high[chunk][word] = high[word];
    for (int i = 0; i < 2 * SUBSCALED; i++)
      to->subscales[chunk].lanes[i] = HAS_MINIMUM ? read.subscales[i][own] : read.subscales[0][own * OWN_GROUPS + i];
  }
}

struct Chunk {
  Vector<u32, LOW_WORDS> low;
  u32 high[2];
  Vector<f16, SCALES> scales;
  Vector<i8, 2> subscales;

  INLINE void fetch(const Weights* weights, int row, int chunk) {
    const int number = place_of<CHUNKS>(row, chunk);
    low = streamed(weights->low + number), scales = streamed(weights->scales + place_of<BLOCKS>(row, chunk / IN_BLOCK));
    if constexpr (HIGH_BITS) unrolled<most(HIGH_BITS, 1)>([&](int word) { high[word] = weights->high[number][word]; });
    if constexpr (SUBSCALED) subscales = weights->subscales[number];
  }

  // A code goes into the bits of 2^15, which is faster than a conversion, and as exact. With a scale of 11 bits and
  // no minimum, that start times the scale is exact too, so one instruction takes it out and scales.
  INLINE void unpack(f32 (&four)[4], int step) const {
    constexpr f32 START = 32768.0f + ZERO;
    u32 codes = BITS == 8 ? low.lanes[step % LOW_WORDS] : low.lanes[step / 2] >> step % 2 * 4 & 15 * EACH_BYTE;
    if constexpr (HIGH_BITS) codes |= (high[step * HIGH_BITS / 8] >> step * HIGH_BITS % 8 & ((1 << HIGH_BITS) - 1) * EACH_BYTE) << 4;
    const f32 scale = scales[0] * (SUBSCALED ? subscales[step / STEPS] : 1.0f);
    const f32 minimum = scales[SCALES - 1] * (SUBSCALED ? subscales[1] : 1.0f);
    unrolled<4>([&](int i) {
      const f32 raised = __uint_as_float(__byte_perm(codes, 0x47000000, 0x7604 + 16 * i));
      if constexpr (HAS_MINIMUM) four[i] = fmaf(raised - START, scale, minimum);
      else four[i] = SUBSCALED ? (raised - START) * scale : fmaf(raised, scale, -START * scale);
    });
  }
};
#endif
