// Where the 64 x 64 boxes of wgmma.cu's operands lie in their tensor maps, for each 64-deep step of the sum.
//
// A convolution's image and weights have their channels last, and a step is 64 channels at one tap. The image's box is
// a patch of pixels, moved by the tap, and the copy engine pads it with zeros.
#include "hopper.cuh"
#include "product.cuh"

#if CONVOLUTION
constexpr int STEPS_PER_TAP = ceil_div(IN_CHANNELS, BOX), DEPTH = WINDOW_Y * WINDOW_X * STEPS_PER_TAP;
constexpr int A_BOX_BYTES = PATCH_Y * PATCH_X * LINE_BYTES;

INLINE Box b_box(int, int row, unsigned step, int) {
  const int tap = step / STEPS_PER_TAP;
  return {int(step % STEPS_PER_TAP) * BOX, row, tap % WINDOW_X, tap / WINDOW_X};
}

INLINE Box a_box(int, int row, int step, int) {
  const Pixel first(row);
  const Box tap = b_box(0, 0, step, 0);
  return {tap.x, first.x * STRIDE_X + tap.q * DILATION_X - PAD_X, first.y * STRIDE_Y + tap.p * DILATION_Y - PAD_Y, first.n};
}

INLINE bool is_row(int m) {
  const Pixel pixel(m);
  return m < M && m % BOX < PATCH_Y * PATCH_X && pixel.y < OUT_HEIGHT && pixel.x < OUT_WIDTH;
}
#else
#include "pack.cuh"

constexpr int DEPTH = ceil_div(K, BOX), A_BOX_BYTES = BOX_BYTES;

template <class Layout, bool K_MAJOR> INLINE Box matrix_box(int batch, int row, int k, int part) {
  return {K_MAJOR ? k : row, K_MAJOR ? row : k, Layout::q_of(batch), part * Layout::COUNT_P + Layout::p_of(batch)};
}

INLINE Box a_box(int batch, int row, int step, int part) {
  return matrix_box<PackerA, A_K_MAJOR>(batch, row, step * BOX, part);
}

INLINE Box b_box(int batch, int row, int step, int part) {
  return matrix_box<PackerB, B_K_MAJOR>(batch, row, step * BOX, part);
}

INLINE bool is_row(int m) { return within<M, CLUSTER * BM>(m); }
#endif
