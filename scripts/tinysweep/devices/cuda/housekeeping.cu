// What the launcher runs around candidates.

// Leaves NaN in shared memory, for a kernel that reads what it never wrote.
extern "C" __global__ void dirty_shared(unsigned words) {
  extern __shared__ unsigned shared[];
  for (unsigned i = threadIdx.x; i < words; i += blockDim.x) ((volatile unsigned *)shared)[i] = 0xffffffffu;
}

// Replaces the contents of L2. It only reads, so that it leaves no dirty lines for the next kernel to write back.
extern "C" __global__ void evict(uint4 *filler, unsigned count) {
  unsigned seen = 0;
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    uint4 value = filler[i];
    seen |= value.x | value.y | value.z | value.w;
  }
  if (seen) filler->x = 0;  // never, since the filler is zero, but it keeps the loads
}

// Keeps the stream busy while the host enqueues what is to be timed.
extern "C" __global__ void hold(unsigned cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}
