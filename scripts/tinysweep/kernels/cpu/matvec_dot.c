// A few vectors times a matrix whose depth is contiguous: every output is a dot product. Bound by memory.
//
// A thread takes a run of the N outputs, and reads STREAMS of the matrix's rows side by side.
//
//   STREAMS    rows read together, which share each load of the vectors
//   NV         vectors of each row in a step, with a sum for each
//   PREFETCH   how many bytes ahead to fetch, or 0; near a row's end, the fetch moves on to the stream's next row

#include "output.h"

enum { M_AXIS = 2, N_AXIS = 3, STEP = NV * LANES, GROUP = MAX(LANES, STREAMS), GROUPS = CEIL_DIV(N, GROUP) };

INLINE void accumulate(vec acc[M][STREAMS][NV], int v, pointer a, pointer b, int streams, long k, int count) {
  UNROLLED for (int m = 0; m < M; m++) {
    vec x = load(advance(a, m * (long)A_M + k * A_K), A_K, count);
    UNROLLED for (long s = 0; s < streams; s++) acc[m][s][v] += x * load(advance(b, s * B_N + k), 1, count);
  }
}

// sums[m][at + s] for `streams` rows from b.
INLINE void dot(f32 sums[M][GROUP], int at, pointer a, pointer b, const int streams) {
  vec acc[M][STREAMS][NV];
  UNROLLED for (int m = 0; m < M; m++) UNROLLED for (int s = 0; s < streams; s++)
    UNROLLED for (int v = 0; v < NV; v++) acc[m][s][v] = ZEROS;
  ROLLED for (long k = 0; k + STEP <= K; k += STEP) {
    const long ahead = k + PREFETCH / b.size, wrapped = ahead < K ? ahead : ahead - K + (long)STREAMS * B_N;
    if (PREFETCH) UNROLLED for (long s = 0; s < streams; s++)
      UNROLLED for (int byte = 0; byte < STEP * b.size; byte += LINE_BYTES)
        __builtin_prefetch(advance(b, s * B_N + wrapped).bytes + byte);
    UNROLLED for (int v = 0; v < NV; v++) accumulate(acc, v, a, b, streams, k + v * LANES, LANES);
  }
  UNROLLED for (int v = 0; v * LANES < K % STEP; v++)
    accumulate(acc, v, a, b, streams, K / STEP * STEP + v * LANES, K % STEP - v * LANES);
  UNROLLED for (int m = 0; m < M; m++) UNROLLED for (int s = 0; s < streams; s++) {
    UNROLLED for (int v = 1; v < NV; v++) acc[m][s][0] += acc[m][s][v];
    sums[m][at + s] = sum_lanes(acc[m][s][0]);
  }
}

INLINE void dot_group(output o, place at, pointer a, pointer b, const int count) {
  f32 sums[M][GROUP];
  ROLLED for (long i = 0; i + STREAMS <= count; i += STREAMS) dot(sums, i, a, advance(b, i * B_N), STREAMS);
  const long done = count / STREAMS * STREAMS;
  if (done < count) dot(sums, done, a, advance(b, done * B_N), count - done);
  UNROLLED for (int m = 0; m < M; m++) UNROLLED for (int i = 0; i < count; i += LANES) {
    const vec acc = load(POINTER(f32, sums[m] + i), 1, count - i);
    finish(o, moved(moved(at, M_AXIS, m), N_AXIS, i), N_AXIS, count - i, acc);
  }
}

FULL_WIDTH void multiply(OUTPUT_PARAMETERS, const void *vectors, const void *matrix, int thread, int threads) {
  const long tasks = (long)BATCH_P * BATCH_Q * GROUPS, end = share(tasks, thread + 1, threads);
  ROLLED for (long task = share(tasks, thread, threads); task < end; task++) {
    const long p = task / GROUPS / BATCH_Q, q = task / GROUPS % BATCH_Q, n = task % GROUPS * GROUP;
    const pointer a = advance(POINTER(A_TYPE, vectors), A_OFFSET + p * A_P + q * A_Q);
    const pointer b = advance(POINTER(B_TYPE, matrix), B_OFFSET + p * B_P + q * B_Q + n * B_N);
    if (N % GROUP == 0 || n + GROUP <= N) dot_group(OUTPUT, (place){p, q, 0, n}, a, b, GROUP);
    else dot_group(OUTPUT, (place){p, q, 0, n}, a, b, N % GROUP);
  }
}
