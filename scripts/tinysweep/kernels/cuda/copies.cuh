// Asynchronous copies to shared memory, from Ampere on.
#include "elements.cuh"

constexpr bool HAS_ASYNC_COPY = __CUDA_ARCH__ >= 800;

// Writes zeros where `valid` is false, and then `from` is not touched. A product's copies go through the L1 cache,
// because bypassing it measured slower for small tiles and no faster for large ones. Only 16 bytes can bypass it.
template <int BYTES, bool CACHED = true> INLINE void copy_async(void* to, const void* from, bool valid) {
  if constexpr (CACHED)
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)), "l"(from), "n"(BYTES),
                 "r"(valid ? BYTES : 0));
  else
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
                 "r"(valid ? 16 : 0));
}

// 16 bytes that this block reads only once, and so keeps out of the L1 cache.
INLINE void copy_once(void* to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from));
}

INLINE void commit_copies() {
  if constexpr (HAS_ASYNC_COPY) asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until this thread's copies have landed, but for the last PENDING commits.
template <int PENDING> INLINE void await_own_copies() {
  if constexpr (HAS_ASYNC_COPY) asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// The same for the whole block's.
template <int PENDING> INLINE void await_copies() {
  await_own_copies<PENDING>();
  __syncthreads();
}
