// Draws a token from the logits, and sets it as the next step's input.
//
// The largest of logit + temperature × Gumbel noise follows the softmax, so one pass does it.

typedef unsigned long long bits;

__device__ float gumbel(bits seed, unsigned token) {
  bits mixed = seed + token * 0x9e3779b97f4a7c15;  // SplitMix64
  mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
  return -logf(-log1pf(-((mixed ^ mixed >> 31 | 1) * 0x1p-64f) * 0x1.fffffep-1f));
}

// These compare as the scores do, and the first of equal scores is the largest.
__device__ bits rank(float score, unsigned token) {
  const unsigned word = __float_as_uint(score + 0);  // -0 becomes 0
  return (bits)(word >> 31 ? ~word : word | 1u << 31) << 32 | ~token;
}

// `tally` is the best rank and the count of finished blocks. It starts as zeros, and is left so.
extern "C" __global__ void sample(const float *logits, int count, float temperature, bits seed, bits *tally, int *drawn,
                                  int *next_token, int *next_position, int position) {
  __shared__ bits own;
  if (!threadIdx.x) own = 0;
  __syncthreads();
  const unsigned token = blockIdx.x * blockDim.x + threadIdx.x;
  bits best = token < count ? rank(logits[token] + (temperature ? temperature * gumbel(seed, token) : 0), token) : 0;
  for (int lanes = 16; lanes; lanes /= 2) best = max(best, __shfl_xor_sync(~0u, best, lanes));
  if (threadIdx.x % 32 == 0) atomicMax(&own, best);
  __syncthreads();
  if (threadIdx.x) return;
  atomicMax(tally, own);
  __threadfence();
  if (atomicAdd(tally + 1, 1) + 1 < gridDim.x) return;
  *drawn = *next_token = ~(unsigned)atomicExch(tally, 0);
  *next_position = position, tally[1] = 0;
}
