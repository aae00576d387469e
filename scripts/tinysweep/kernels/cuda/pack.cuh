// Launches that prepare operands for bulk tensor copies, which need aligned 16-bit elements.
//
// `pack` copies an operand to scratch as [part][batch][line][element], keeping its contiguous axis and padding its
// lines. With PARTS > 1 it splits each float32 into that many narrow numbers, whose sum is the value.
//
//   A_PACK_BLOCKS   blocks of `pack` that work on A; 0 if it is read where it lies. Likewise for B
//   A_WIDTH         elements per load
//   SCALED          `measure` first finds for each row the power of two that lifts it to the top of float16's range
#include "product.cuh"

constexpr int PACKET = 8;  // elements that one thread packs

template <class Source, int P_STRIDE, int Q_STRIDE, bool K_MAJOR, int WIDTH> struct Packer {
  // A batch axis that is broadcast is packed once.
  static constexpr int COUNT_P = P_STRIDE ? BATCHES / BATCH_Q : 1, COUNT_Q = Q_STRIDE ? BATCH_Q : 1;
  static constexpr int MATRICES = COUNT_P * COUNT_Q, ROWS = Source::ROWS;
  static constexpr int LINES = K_MAJOR ? ROWS : K, LENGTH = K_MAJOR ? K : ROWS;
  static constexpr int PITCH = ceil_div(LENGTH, LINE_ALIGNMENT) * LINE_ALIGNMENT;
  static constexpr int MEASURE_BLOCKS = MATRICES * ceil_div(ROWS, WARP);

  static INLINE int p_of(int batch) { return batch / BATCH_Q % COUNT_P; }
  static INLINE int q_of(int batch) { return batch % BATCH_Q % COUNT_Q; }
  static INLINE int matrix_of(int batch) { return p_of(batch) * COUNT_Q + q_of(batch); }

  static INLINE int offset(int matrix, int row, int k) {
    return Source::row(matrix / COUNT_Q * BATCH_Q + matrix % COUNT_Q, row).offset + Source::depth(k).offset;
  }

  // A block of 32 x 32 threads takes 32 rows.
  static INLINE void measure(const typename Source::Element* data, int* shifts, int block, f32 (*peaks)[WARP + 1]) {
    constexpr int TOP_EXPONENT = 14, BIAS = 127, MANTISSA_BITS = 23;
    const int matrix = block / ceil_div(ROWS, WARP), top = block % ceil_div(ROWS, WARP) * WARP;
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const int row = K_MAJOR ? warp : lane, first_k = K_MAJOR ? lane : warp;
    f32 peak = 0.0f;
    if (top + row < ROWS) {
#pragma unroll 16
      for (int k = first_k; k < K; k += WARP) peak = fmaxf(peak, fabsf(widen(data[offset(matrix, top + row, k)])));
    }
    peaks[row][first_k] = peak;
    __syncthreads();
    const int exponent = (__reduce_max_sync(~0u, __float_as_int(peaks[warp][lane])) >> MANTISSA_BITS) - BIAS;
    if (lane == 0 && top + warp < ROWS) shifts[matrix * ROWS + top + warp] = TOP_EXPONENT - exponent;
  }

  static INLINE void pack(const typename Source::Element* data, f16* packed, const int* shifts, unsigned block) {
    const unsigned packet = block * PACK_THREADS + threadIdx.x;
    const int first = packet % (PITCH / PACKET) * PACKET, line = packet / (PITCH / PACKET) % LINES;
    const int matrix = packet / (PITCH / PACKET * LINES);
    if (matrix >= MATRICES) return;

    f32 values[PACKET];
#pragma unroll
    for (int i = 0; i < PACKET; i += WIDTH) {
      const int at = K_MAJOR ? offset(matrix, line, first + i) : offset(matrix, first + i, line);
      unpack(values + i, load<WIDTH>(data + at, within<LENGTH, PITCH>(first + i)));
    }
#pragma unroll
    for (int i = 0; SCALED && i < PACKET; i++)
      values[i] = ldexpf(values[i], shifts[matrix * ROWS + (K_MAJOR ? line : least(first + i, ROWS - 1))]);

#pragma unroll
    for (int part = 0; part < PARTS; part++) {
      Vector<f16, PACKET> narrowed;
#pragma unroll
      for (int i = 0; i < PACKET; i += 2) narrowed.pairs[i / 2] = take_part(values[i], values[i + 1]);
      reinterpret_cast<Vector<f16, PACKET>*>(packed)[part * (MATRICES * LINES * (PITCH / PACKET)) + packet] = narrowed;
    }
  }

  // Rounds two values to 16 bits each, and leaves in them what the rounding lost.
  static INLINE unsigned take_part(f32& low, f32& high) {
    Vector<f16, 2> pair;
    pair.pairs[0] = BFLOAT ? narrow_pair<bf16>(low, high) : narrow_pair<f16>(low, high);
    low -= BFLOAT ? __uint_as_float(pair.pairs[0] << 16) : pair[0];
    high -= BFLOAT ? __uint_as_float(pair.pairs[0] & 0xffff0000) : pair[1];
    return pair.pairs[0];
  }
};

using PackerA = Packer<SourceA, A_P, A_Q, A_K_MAJOR, A_WIDTH>;
using PackerB = Packer<SourceB, B_P, B_Q, B_K_MAJOR, B_WIDTH>;

constexpr int B_SHIFTS = PackerA::MATRICES * M;  // where B's shifts start, after A's

#if SCALED
#define SHIFTS_PARAMETER , const int* __restrict__ shifts

extern "C" __global__ void __launch_bounds__(WARP * WARP)
measure(const A_TYPE* __restrict__ a, const B_TYPE* __restrict__ b, int* __restrict__ shifts) {
  __shared__ f32 peaks[WARP][WARP + 1];
  if (blockIdx.x < PackerA::MEASURE_BLOCKS) PackerA::measure(a, shifts, blockIdx.x, peaks);
  else PackerB::measure(b, shifts + B_SHIFTS, blockIdx.x - PackerA::MEASURE_BLOCKS, peaks);
}
#else
#define SHIFTS_PARAMETER
constexpr const int* shifts = nullptr;
#endif

#if A_PACK_BLOCKS || B_PACK_BLOCKS
// An operand that is not packed is passed in the place of its copy too, and is left alone.
extern "C" __global__ void __launch_bounds__(PACK_THREADS) pack(const A_TYPE* a, const B_TYPE* b, f16* packed_a,
                                                                f16* packed_b SHIFTS_PARAMETER) {
  if (int(blockIdx.x) < A_PACK_BLOCKS) PackerA::pack(a, packed_a, shifts, blockIdx.x);
  else PackerB::pack(b, packed_b, SCALED ? shifts + B_SHIFTS : shifts, blockIdx.x - A_PACK_BLOCKS);
}
#endif
