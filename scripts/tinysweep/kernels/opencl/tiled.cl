// out[p, q, m, n] = epilogue(sum over k of a[p, q, m, k] * b[p, q, k, n]), for any sizes and strides.
//
// A work-group computes BM × BN results. It walks along k in steps of BK: its work-items copy a BM × BK tile of A
// and a BK × BN tile of B into local memory as float32, with zeros beyond the edges, and each then adds their
// product to the TM × TN sums that it keeps in registers. A work-item's columns are vectors that lie one row of
// work-items apart, so that neighbours read neighbouring addresses.
//
//   BM, BN, BK       the work-group's tile
//   TM, TN           the work-item's tile
//   LANES            the width of its vectors: 4 or 8
//   ON_CPU           whether the device is a CPU
//   M, N, K, BATCH_Q the sizes; the grid is (N / BN, M / BM, batches) groups of (BN / TN, BM / TM, 1)
//   A_*, B_*         each operand's type, offset and strides
//   A_ALONG_K, B_ALONG_K   whether its neighbours in memory are neighbours in k
//   A_RUN, B_RUN     4 where it can be loaded in aligned fours in that direction, or else 1

#include "output.h"

#define ITEMS_N (BN / TN)
#define ITEMS_M (BM / TM)
#define ITEMS (ITEMS_N * ITEMS_M)
#define VECTORS (TN / LANES)
// Rows of a tile are padded by one vector, which spreads a transposing copy over the banks.
#define A_PITCH (CEIL_DIV(BM, 4) * 4 + 4)
#define B_PITCH (BN + LANES)

typedef JOIN(float, LANES) Vector;

// Defines a function that copies ROWS × BK elements of an operand of SIZE × K, from (row0, k0), to tile[k][row].
#define DEFINE_STAGE(name, TYPE, ROWS, SIZE, PITCH, ROW_STRIDE, K_STRIDE, ALONG_K, RUN)                   \
  void name(__local float *tile, __global const ELEMENT(TYPE) *from, int row0, int k0, int item) {        \
    const int runs = (ALONG_K ? BK : ROWS) / RUN, count = ROWS * BK / RUN, step = ALONG_K ? PITCH : 1;    \
    for (int turn = 0; turn < CEIL_DIV(count, ITEMS); turn++) {                                           \
      const int place = turn * ITEMS + item, along = place % runs * RUN, across = place / runs;           \
      if (!WITHIN(place, count, ITEMS)) break;                                                            \
      const int row = ALONG_K ? across : along, k = ALONG_K ? along : across;                             \
      const bool inside = WITHIN(row0 + row, SIZE, ROWS) && WITHIN(k0 + k, K, BK);                        \
      const int offset = (row0 + row) * ROW_STRIDE + (k0 + k) * K_STRIDE;                                 \
      __local float *to = tile + k * PITCH + row;                                                         \
      if (RUN == 4) {                                                                                     \
        const float4 run = inside ? LOAD4(TYPE, from + offset) : (float4)(0.0f);                          \
        if (ALONG_K) to[0] = run.x, to[step] = run.y, to[2 * step] = run.z, to[3 * step] = run.w;         \
        else *(__local float4 *)to = run;                                                                 \
      } else {                                                                                            \
        *to = inside ? LOAD(TYPE, from + offset) : 0.0f;                                                  \
      }                                                                                                   \
    }                                                                                                     \
  }

DEFINE_STAGE(stage_a, A_TYPE, BM, M, A_PITCH, A_M, A_K, A_ALONG_K, A_RUN)
DEFINE_STAGE(stage_b, B_TYPE, BN, N, B_PITCH, B_N, B_K, B_ALONG_K, B_RUN)

__kernel __attribute__((reqd_work_group_size(ITEMS_N, ITEMS_M, 1)))
void tiled(OUTPUT_PARAMETERS, __global const ELEMENT(A_TYPE) *a, __global const ELEMENT(B_TYPE) *b) {
  __local float a_tile[BK * A_PITCH] __attribute__((aligned(32)));
  __local float b_tile[BK * B_PITCH] __attribute__((aligned(32)));
  const int x = get_local_id(0), y = get_local_id(1), item = y * ITEMS_N + x;
  const int n0 = get_group_id(0) * BN, m0 = get_group_id(1) * BM;
  const int p = get_group_id(2) / BATCH_Q, q = get_group_id(2) % BATCH_Q;
  a += A_OFFSET + p * A_P + q * A_Q;
  b += B_OFFSET + p * B_P + q * B_Q;

  // Always BK. Where PoCL can see that, it moves its loop over the work-items inside the loop over k, and the sums
  // leave their registers.
  const int depth = BK + (ON_CPU && item >= ITEMS * get_num_groups(0));

  Vector sums[TM * VECTORS];
#pragma unroll
  for (int i = 0; i < TM * VECTORS; i++) sums[i] = 0.0f;

  for (int k0 = 0; k0 < K; k0 += BK) {
    stage_a(a_tile, a, m0, k0, item);
    stage_b(b_tile, b, n0, k0, item);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < depth; k++) {
      __local const float *column = a_tile + k * A_PITCH + y * TM;
      __local const Vector *row = (__local const Vector *)(b_tile + k * B_PITCH) + x;
#pragma unroll
      for (int i = 0; i < TM; i++) {
#pragma unroll
        for (int j = 0; j < VECTORS; j++) sums[i * VECTORS + j] += column[i] * row[j * ITEMS_N];
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

#pragma unroll
  for (int i = 0; i < TM * VECTORS; i++) {
    const int m = m0 + y * TM + i / VECTORS, n = n0 + (i % VECTORS * ITEMS_N + x) * LANES;
    if (!WITHIN(m, M, BM)) continue;
    finish4(sums[i].s0123, p, q, m, n, OUTPUT_ARGUMENTS);
#if LANES == 8
    finish4(sums[i].s4567, p, q, m, n + 4, OUTPUT_ARGUMENTS);
#endif
  }
}
