// A warp's products of 16 x 16 pieces of STAGED_TYPE on the tensor cores.
#include "elements.cuh"

#define QUOTED(text) #text
#define NAME_OF(type) QUOTED(type)

constexpr int PIECE = 16;

// Four 8 x 8 quarters: rows 0-7 then rows 8-15 at k 0-7, and the same at k 8-15.
struct Piece { unsigned quarters[4]; };

// Each lane gives the address in shared memory of one line of one quarter.
template <bool K_MAJOR> INLINE Piece load_piece(unsigned address) {
  Piece read;
  unsigned* q = read.quarters;
  if constexpr (K_MAJOR)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(q[0]), "=r"(q[1]), "=r"(q[2]), "=r"(q[3]) : "r"(address) : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(q[0]), "=r"(q[1]), "=r"(q[2]), "=r"(q[3]) : "r"(address) : "memory");
  return read;
}

// Adds the product of `a` and half `side` of `b` to 16 x 8 sums.
INLINE void multiply_piece(f32* d, const Piece& a, const Piece& b, int side) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32." NAME_OF(STAGED_TYPE) "." NAME_OF(STAGED_TYPE) ".f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a.quarters[0]), "r"(a.quarters[1]), "r"(a.quarters[2]), "r"(a.quarters[3]), "r"(b.quarters[side]),
        "r"(b.quarters[2 + side]));
#else
#pragma unroll
  for (int q = 0; q < 4; q += 2)
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a.quarters[q]), "r"(a.quarters[q + 1]), "r"(b.quarters[q + side]));
#endif
}
