// A few vectors times a matrix whose rows are contiguous: the outputs are a weighted sum of rows. Bound by memory.
//
// A task adds STREAMS rows at a time into sums that stay in L1. They are far apart, so that each stream walks
// through memory of its own in order, which is what hardware prefetchers follow.
//
//   N_PARTS    parts that the outputs are cut into
//   K_PARTS    parts that the depth is cut into, so that each thread reads one unbroken piece of the matrix;
//              above 1, a second launch adds up the parts
//   PREFETCH   whether to fetch each stream's next row while this one is added

#include "output.h"

enum { N_AXIS = 3, LINES = CEIL_DIV(N, LINE_FLOATS), PITCH = LINES * LINE_FLOATS };
enum { WHOLE = N / LINE_FLOATS * LINE_FLOATS };  // the outputs in whole cache lines
enum { RUN = K / K_PARTS / STREAMS };            // the rows of one stream

INLINE f32 *sums_of(f32 *scratch, long batch, long part) { return scratch + (batch * K_PARTS + part) * M * PITCH; }

INLINE void add_vector(f32 *sums, f32 x[M][STREAMS], pointer b, int streams, long n, int count) {
  UNROLLED for (long m = 0; m < M; m++) {
    vec sum = x[m][0] * load(advance(b, n), 1, count);
    UNROLLED for (long s = 1; s < streams; s++) sum += x[m][s] * load(advance(b, s * RUN * B_K + n), 1, count);
    write(sums + m * PITCH + n, read(sums + m * PITCH + n) + sum);
  }
}

INLINE void add_rows(f32 *sums, pointer a, pointer b, const int streams, long left, long right) {
  f32 x[M][STREAMS];
  UNROLLED for (long m = 0; m < M; m++)
    UNROLLED for (long s = 0; s < streams; s++) x[m][s] = load_one(advance(a, m * A_M + s * RUN * A_K));
  ROLLED for (long n = left; n < MIN(right, WHOLE); n += LINE_FLOATS) {
    if (PREFETCH) UNROLLED for (long s = 0; s < streams; s++)
      __builtin_prefetch(advance(b, (s * RUN + 1) * B_K + n).bytes);
    UNROLLED for (int l = 0; l < LINE_FLOATS; l += LANES) add_vector(sums, x, b, streams, n + l, LANES);
  }
  if (right > WHOLE) UNROLLED for (int n = WHOLE; n < N; n += LANES) add_vector(sums, x, b, streams, n, N - n);
}

INLINE void finish_vector(output o, f32 *scratch, long batch, long m, long n, int count) {
  vec sum = ZEROS;
  for (long part = 0; part < K_PARTS; part++) sum += read(sums_of(scratch, batch, part) + m * PITCH + n);
  finish(o, (place){batch / BATCH_Q, batch % BATCH_Q, m, n}, N_AXIS, count, sum);
}

INLINE void finish_run(output o, f32 *scratch, long batch, long left, long right) {
  ROLLED for (long m = 0; m < M; m++) {
    ROLLED for (long n = left; n + LANES <= MIN(right, N); n += LANES) finish_vector(o, scratch, batch, m, n, LANES);
    if (N % LANES && right > N) finish_vector(o, scratch, batch, m, N / LANES * LANES, N % LANES);
  }
}

FULL_WIDTH void multiply(OUTPUT_PARAMETERS, const void *vectors, const void *matrix, f32 *scratch, int thread,
                         int threads) {
  const long tasks = (long)BATCH_P * BATCH_Q * K_PARTS * N_PARTS, end = share(tasks, thread + 1, threads);
  ROLLED for (long task = share(tasks, thread, threads); task < end; task++) {
    const long batch = task / N_PARTS / K_PARTS, part = task / N_PARTS % K_PARTS;
    const long p = batch / BATCH_Q, q = batch % BATCH_Q;
    const long left = share(LINES, task % N_PARTS, N_PARTS) * LINE_FLOATS;
    const long right = share(LINES, task % N_PARTS + 1, N_PARTS) * LINE_FLOATS;
    const pointer a = advance(POINTER(A_TYPE, vectors), A_OFFSET + p * A_P + q * A_Q);
    const pointer b = advance(POINTER(B_TYPE, matrix), B_OFFSET + p * B_P + q * B_Q);
    f32 *const sums = sums_of(scratch, batch, part);
    for (long m = 0; m < M; m++) for (long n = left; n < right; n += LANES) write(sums + m * PITCH + n, ZEROS);
    const long first = share(K, part, K_PARTS), last = share(K, part + 1, K_PARTS);
    ROLLED for (long k = first; k < first + RUN; k++)
      add_rows(sums, advance(a, k * A_K), advance(b, k * B_K), STREAMS, left, right);
    ROLLED for (long k = first + RUN * STREAMS; k < last; k++)
      add_rows(sums, advance(a, k * A_K), advance(b, k * B_K), 1, left, right);
    if (K_PARTS == 1) finish_run(OUTPUT, scratch, batch, left, right);
  }
}

FULL_WIDTH void reduce(OUTPUT_PARAMETERS, f32 *scratch, int thread, int threads) {
  const long lines = (long)BATCH_P * BATCH_Q * LINES, end = share(lines, thread + 1, threads);
  ROLLED for (long line = share(lines, thread, threads); line < end; line++)
    finish_run(OUTPUT, scratch, line / LINES, line % LINES * LINE_FLOATS, (line % LINES + 1) * LINE_FLOATS);
}
