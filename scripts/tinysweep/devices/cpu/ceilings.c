// A CPU's ceilings. LANES floats make a vector; each thread keeps CHAINS sums for ROUNDS steps, streams its share
// of STREAM_BYTES once, or reads NEAR_BYTES NEAR_PASSES times.

typedef float vector __attribute__((ext_vector_type(LANES)));
typedef int bits __attribute__((ext_vector_type(LANES)));
#define STREAMS 4  // one stream alone leaves a core's prefetchers short of the bandwidth
#define APART CHAINS  // vectors between two threads' results
// Without the minimum width, clang splits 512-bit vectors in two on Intel's processors, and the ceilings halve.
#define FULL_WIDTH __attribute__((min_vector_width(LANES * 32)))

void nothing(void *out, const void *data, int thread, int threads) {}

FULL_WIDTH void multiply_add(vector *out, const vector *data, int thread, int threads) {
  vector sums[CHAINS], factor = data[0] * 0x1p-40f;  // so small that no sum overflows
  for (int chain = 0; chain < CHAINS; chain++) sums[chain] = data[chain + 2];
  // Each sum is its own addend: AArch64's FMLA adds in place, and any other addend would cost a move each time.
  for (long round = 0; round < ROUNDS; round++)
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++) sums[chain] = sums[chain] * factor + sums[chain];
  for (int chain = 0; chain < CHAINS; chain++) out[thread * APART + chain] = sums[chain];
}

FULL_WIDTH static inline bits read_all(const volatile bits *data, long count) {
  bits seen[STREAMS] = {0};
#pragma unroll 2
  for (long i = 0; i < count / STREAMS; i++)
#pragma unroll
    for (int stream = 0; stream < STREAMS; stream++) seen[stream] |= data[stream * (count / STREAMS) + i];
  return seen[0] | seen[1] | seen[2] | seen[3];
}

FULL_WIDTH void read_far(bits *out, const bits *data, int thread, int threads) {
  long share = STREAM_BYTES / sizeof(bits) / threads;
  out[thread * APART] = read_all(data + thread * share, share);
}

FULL_WIDTH void read_near(bits *out, const bits *data, int thread, int threads) {
  for (int pass = 0; pass < NEAR_PASSES; pass++) out[thread * APART] = read_all(data, NEAR_BYTES / sizeof(bits));
}
