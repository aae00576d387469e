// Hopper's clusters: blocks that run together, and can reach each other's shared memory.
#include "elements.cuh"

// Every thread of the cluster waits here, and then sees what the others wrote.
INLINE void cluster_sync() { asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory"); }

// The same wait with no promise about memory, which spares it from waiting for stores to drain.
INLINE void cluster_meet() { asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory"); }

// The same place in the shared memory of block `rank`.
template <class Type> INLINE Type* in_block(Type* local, int rank) {
  Type* remote;
  asm("mapa.u64 %0, %1, %2;" : "=l"(remote) : "l"(local), "r"(rank));
  return remote;
}
