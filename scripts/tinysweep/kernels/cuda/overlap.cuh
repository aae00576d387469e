// Programmatic dependent launch: from Hopper on, a kernel can start while the one before it is still running.
#include "elements.cuh"

// Until this, a thread may touch only constants and shared memory. It also lets the next kernel start.
INLINE void await_inputs() {
#if __CUDA_ARCH__ >= 900
  long long clock;
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;\nmov.u64 %0, %%clock64;" : "=l"(clock)::"memory");
  // The compiler moves read-only loads freely across the wait, but not above an exit that it cannot rule out.
  if (clock < 0) __trap();
#endif
}
