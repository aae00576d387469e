// Hopper's asynchronous machinery: barriers in shared memory, bulk tensor copies, and warpgroup multiplies.
#include "cluster.cuh"

struct alignas(64) TensorMap { unsigned long long opaque[16]; };

// A phase ends when its arrivals are in and the bytes that they announced have landed.
struct Barrier {
  unsigned long long state;

  INLINE void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
  }
  INLINE void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }
  INLINE void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }
  INLINE void arrive_in_block(int rank) {
    asm volatile("{\n.reg .b32 remote;\nmapa.shared::cluster.u32 remote, %0, %1;\n"
                 "mbarrier.arrive.shared::cluster.b64 _, [remote];\n}"
                 ::"r"(shared_address(this)), "r"(rank) : "memory");
  }
  // Waits for the end of the phase with this parity. A new barrier counts as having ended phase 1.
  INLINE void wait(int parity) {
    asm volatile("{\n.reg .pred over;\nagain:\nmbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;\n"
                 "@!over bra again;\n}" ::"r"(shared_address(this)), "r"(parity) : "memory");
  }
};

// Items that one thread fills by bulk copies and READERS warps read, each in the order of their numbers.
template <int SIZE, int READERS> struct Ring {
  Barrier full[SIZE], empty[SIZE];

  INLINE void init() {
    for (int stage = 0; stage < SIZE; stage++) full[stage].init(1), empty[stage].init(READERS);
  }
  // Gives the barrier that the copies must tell.
  INLINE Barrier& open(unsigned number, int bytes) {
    empty[number % SIZE].wait(number / SIZE % 2 ^ 1);
    full[number % SIZE].arrive_expecting(bytes);
    return full[number % SIZE];
  }
  INLINE void await(unsigned number) { full[number % SIZE].wait(number / SIZE % 2); }
  INLINE void release(unsigned number) {
    if (threadIdx.x % WARP == 0) empty[number % SIZE].arrive();
  }
};

// Lets the copy engine and the tensor cores see what this thread wrote to shared memory.
INLINE void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// A box's first element, along the four axes of a tensor map.
struct Box { int x, y, q, p; };

INLINE void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

INLINE void prefetch_box(const TensorMap& map, Box box) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];"
               ::"l"(&map), "r"(box.x), "r"(box.y), "r"(box.q), "r"(box.p));
}

// Copies one box to the same place in the first BLOCKS blocks of the cluster, and tells each one's barrier.
template <int BLOCKS>
INLINE void load_box(unsigned to, const TensorMap& map, Barrier& landed, Box box) {
  const auto [x, y, q, p] = box;
  if constexpr (BLOCKS == 1)
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%3, %4, %5, %6}], [%2];"
                 ::"r"(to), "l"(&map), "r"(shared_address(&landed)), "r"(x), "r"(y), "r"(q), "r"(p) : "memory");
  else
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                 " [%0], [%1, {%3, %4, %5, %6}], [%2], %7;"
                 ::"r"(to), "l"(&map), "r"(shared_address(&landed)), "r"(x), "r"(y), "r"(q), "r"(p),
                 "h"((unsigned short)((1 << BLOCKS) - 1)) : "memory");
}

INLINE void store_box(const TensorMap& map, unsigned from, Box box) {
  const auto [x, y, q, p] = box;
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%2, %3, %4, %5}], [%1];\n"
               "cp.async.bulk.commit_group;" ::"l"(&map), "r"(from), "r"(x), "r"(y), "r"(q), "r"(p) : "memory");
}

// Waits until this thread's stores have read their shared memory, but for the last PENDING.
template <int PENDING> INLINE void await_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

constexpr int WARPGROUP = 128;
// Operands lie in boxes of 64 x 64 halves, whose 128-byte lines are swizzled in groups of eight.
constexpr int BOX = 64, LINE_BYTES = 128, BOX_BYTES = BOX * LINE_BYTES;

// Describes the 16 terms from `k` on, of the boxes that start at `address`.
template <bool K_MAJOR> INLINE unsigned long long describe(unsigned address, int k) {
  constexpr unsigned long long NEXT_BOX = BOX_BYTES >> 4, NEXT_GROUP = 8 * LINE_BYTES >> 4, SWIZZLE_128 = 1;
  const unsigned start = ((address & 0x3ffff) >> 4) + (k * (K_MAJOR ? 2 : LINE_BYTES) >> 4);
  return (start + (unsigned)(NEXT_BOX << 16)) | NEXT_GROUP << 32 | SWIZZLE_128 << 62;
}

#define REGISTERS_0 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
                    "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define REGISTERS_1 "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
                    "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define REGISTERS_2 "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
                    "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define REGISTERS_3 "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
                    "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define BIND_4(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define BIND_16(d, i) BIND_4(d, i), BIND_4(d, i + 4), BIND_4(d, i + 8), BIND_4(d, i + 12)
#define BIND_32(d, i) BIND_16(d, i), BIND_16(d, i + 16)

#if BFLOAT
#define WGMMA_TYPES ".f32.bf16.bf16"
#else
#define WGMMA_TYPES ".f32.f16.f16"
#endif

#define WGMMA(shape, registers, a_at, b_at, keep_at, a_turn_at, b_turn_at, ...)                              \
  asm volatile("{\n.reg .pred keep;\nsetp.ne.b32 keep, " keep_at ", 0;\nwgmma.mma_async.sync.aligned." shape \
               WGMMA_TYPES " {" registers "}, " a_at ", " b_at ", keep, 1, 1, " a_turn_at ", " b_turn_at ";\n}" \
               : __VA_ARGS__ : "l"(a), "l"(b), "r"(keep), "n"(int(!A_IS_K_MAJOR)), "n"(int(!B_IS_K_MAJOR)))

#define WGMMA_FROM_REGISTERS(shape, registers, a_at, b_at, b_turn_at, ...)                                        \
  asm volatile("wgmma.mma_async.sync.aligned." shape WGMMA_TYPES " {" registers "}, {" a_at "}, " b_at ", 1, 1, 1, " \
               b_turn_at ";" \
               : __VA_ARGS__ : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(!B_IS_K_MAJOR)))

#define REGISTERS_01 REGISTERS_0 ", " REGISTERS_1
#define REGISTERS_012 REGISTERS_01 ", " REGISTERS_2
#define REGISTERS_0123 REGISTERS_012 ", " REGISTERS_3
#define BIND_64(d, i) BIND_32(d, i), BIND_32(d, i + 32)

// Starts d = a * b + (keep ? d : 0) for 64 x 2 SUMS sums and 16 terms.
template <bool A_IS_K_MAJOR, bool B_IS_K_MAJOR, int SUMS>
INLINE void multiply_async(f32 (&d)[SUMS], unsigned long long a, unsigned long long b, int keep) {
  if constexpr (SUMS == 32) WGMMA("m64n64k16", REGISTERS_0, "%32", "%33", "%34", "%35", "%36", BIND_32(d, 0));
  else if constexpr (SUMS == 64) WGMMA("m64n128k16", REGISTERS_01, "%64", "%65", "%66", "%67", "%68", BIND_64(d, 0));
  else if constexpr (SUMS == 96)
    WGMMA("m64n192k16", REGISTERS_012, "%96", "%97", "%98", "%99", "%100", BIND_64(d, 0), BIND_32(d, 64));
  else WGMMA("m64n256k16", REGISTERS_0123, "%128", "%129", "%130", "%131", "%132", BIND_64(d, 0), BIND_64(d, 64));
}

// Starts d += a * b, where each warp holds its 16 rows of `a` as pieces.cuh does.
template <bool B_IS_K_MAJOR, int SUMS>
INLINE void multiply_registers(f32 (&d)[SUMS], const unsigned (&a)[4], unsigned long long b) {
  if constexpr (SUMS == 32)
    WGMMA_FROM_REGISTERS("m64n64k16", REGISTERS_0, "%32, %33, %34, %35", "%36", "%37", BIND_32(d, 0));
  else if constexpr (SUMS == 64)
    WGMMA_FROM_REGISTERS("m64n128k16", REGISTERS_01, "%64, %65, %66, %67", "%68", "%69", BIND_64(d, 0));
  else if constexpr (SUMS == 96)
    WGMMA_FROM_REGISTERS("m64n192k16", REGISTERS_012, "%96, %97, %98, %99", "%100", "%101",
        BIND_64(d, 0), BIND_32(d, 64));
  else
    WGMMA_FROM_REGISTERS("m64n256k16", REGISTERS_0123, "%128, %129, %130, %131", "%132", "%133",
        BIND_64(d, 0), BIND_64(d, 64));
}

INLINE void begin_multiplies() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commit_multiplies() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> INLINE void await_multiplies() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of the sums to before this point.
template <int SUMS> INLINE void pin(f32 (&d)[SUMS]) {
#pragma unroll
  for (int i = 0; i < SUMS; i++) asm volatile("" : "+f"(d[i])::"memory");
}
