// Programmatic dependent launch: from Hopper on, a kernel can start while the one before it is still running.
#include "elements.cuh"

#ifndef FIRST_BLOCK
#define FIRST_BLOCK 0  // otherwise the kernel is one part of a larger one (siblings.py)
#endif

// Asks L2 for BYTES, which BLOCKS blocks share out. It is only a hint, so it is right whoever writes them meanwhile.
template <int BYTES, int BLOCKS> INLINE void prefetch(const void* data) {
#if __CUDA_ARCH__ >= 900
  constexpr int PIECE = 2048;
  const int block = blockIdx.x - FIRST_BLOCK;
  if (block >= BLOCKS || threadIdx.x >= WARP) return;
#pragma unroll 1
  for (int at = (threadIdx.x * BLOCKS + block) * PIECE; at < BYTES; at += WARP * BLOCKS * PIECE)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"((const char*)data + at), "r"(least(PIECE, BYTES - at)));
#endif
}

// Until this, a thread may touch only constants and shared memory. It also lets the next kernel start.
INLINE void await_inputs() {
#if __CUDA_ARCH__ >= 900
  long long clock;
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;\nmov.u64 %0, %%clock64;" : "=l"(clock)::"memory");
  // The compiler moves read-only loads freely across the wait, but not above an exit that it cannot rule out.
  if (clock < 0) __trap();
#endif
}
