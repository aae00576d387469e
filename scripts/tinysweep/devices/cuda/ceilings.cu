// An NVIDIA GPU's ceilings. Each thread keeps CHAINS sums for ROUNDS steps; the grid streams STREAM_BYTES once;
// each block reads NEAR_BYTES NEAR_PASSES times. Results are stored only if they are a value that they never are,
// which keeps the work without adding traffic.

extern "C" __global__ void nothing(float *out, const float *data) {}

extern "C" __global__ void multiply_add(float *out, const float *data) {
  float sums[CHAINS], factor = data[0], term = data[1], total = 0;
  for (int chain = 0; chain < CHAINS; chain++) sums[chain] = data[chain + 2] + threadIdx.x;
#pragma unroll 32
  for (int round = 0; round < ROUNDS; round++)
    for (int chain = 0; chain < CHAINS; chain++) sums[chain] = fmaf(sums[chain], factor, term);
  for (int chain = 0; chain < CHAINS; chain++) total += sums[chain];
  if (total == -1) out[0] = 0;
}

extern "C" __global__ void read_far(unsigned *out, const uint4 *data) {
  unsigned seen = 0;
#pragma unroll 4
  for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < STREAM_BYTES / 16; i += gridDim.x * blockDim.x) {
    uint4 value = data[i];
    seen |= value.x | value.y | value.z | value.w;
  }
  if (seen == 1) out[0] = 0;
}

extern "C" __global__ void read_near(unsigned *out, const uint4 *data) {
  unsigned seen = 0;
  for (unsigned pass = 0; pass < NEAR_PASSES; pass++)
    for (unsigned i = threadIdx.x; i < NEAR_BYTES / 16; i += blockDim.x) {
      uint4 value = data[i ^ pass % 8];
      seen ^= value.x | value.y | value.z | value.w;
    }
  if (seen == 1) out[0] = 0;
}

#define FOUR(at) "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3])
#define SIXTEEN(at) FOUR(at), FOUR(at + 4), FOUR(at + 8), FOUR(at + 12)

// Float16 products of zeros, which draw the least power and so give the highest rate.
extern "C" __global__ void __launch_bounds__(256) tensor_cores(float *out, const float *data) {
  float sums[64] = {}, total = 0;
  unsigned zero = data[0] < 0;
#if __CUDA_ARCH__ == 900
  __shared__ __align__(1024) unsigned tile[1024];  // 128 by 16 halves, as 8 by 8 blocks
  for (int i = threadIdx.x; i < 1024; i += blockDim.x) tile[i] = zero;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  unsigned long long descriptor = (__cvta_generic_to_shared(tile) & 0x3ffff) >> 4 | 8ull << 16 | 16ull << 32;
  for (int round = 0; round < ROUNDS; round += 16) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int step = 0; step < 16; step++)
      asm volatile(
          "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
          "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
          "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
          "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
          "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, "
          "{%64, %64, %64, %64}, %65, 1, 1, 1, 0;"
          : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)
          : "r"(zero), "l"(descriptor));
    asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;" ::: "memory");
  }
#elif __CUDA_ARCH__ >= 800
  for (int round = 0; round < ROUNDS; round += 16)
#pragma unroll
    for (int step = 0; step < 16; step++)
      asm volatile(
          "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %4, %4, %4}, {%4, %4}, {%0, %1, %2, %3};"
          : FOUR(4 * step)
          : "r"(zero));
#elif __CUDA_ARCH__ == 750  // Turing's instruction is half as deep, so a round takes two
  for (int round = 0; round < 2 * ROUNDS; round += 16)
#pragma unroll
    for (int step = 0; step < 16; step++)
      asm volatile(
          "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %4}, {%4}, {%0, %1, %2, %3};"
          : FOUR(4 * step)
          : "r"(zero));
#endif
  for (int i = 0; i < 64; i++) total += sums[i];
  if (total == -1) out[0] = 0;
}
