// A depthwise ByteProduct whose channels are contiguous, 128 channels of one pixel at a time.
//
// A widening operation splits its result into the even and the odd elements. Two of them leave a lane's four channels
// in four vectors, so the weights are packed in that order, and the sums are shuffled back at the end.

#define CHANNEL_AXIS 1
#include "output.h"
#include "../byte_offsets.h"

enum { TAPS = WINDOW_Y * WINDOW_X, BLOCKS = CEIL_DIV(GROUPS, BYTES) };

typedef struct {
  hvx taps[TAPS][2];  // less their zero points: the even channels, then the odd ones
} filter;

void pack(filter *restrict filters, WEIGHT_PARAMETERS, int thread, int threads) {
  ROLLED for (long c = 0; c < BLOCKS * BYTES; c++)
    ROLLED for (unsigned long tap = 0; tap < TAPS; tap++)
      ((i16 *)&filters[c / BYTES].taps[tap][c % 2])[c % BYTES / 2] =
          c < GROUPS ? weight_at(weight, c, 0, 0, tap / WINDOW_X, tap % WINDOW_X) - WEIGHT_ZERO(c, 0) : 0;
}

// A patch with no padding, and far enough from the image's end for whole vectors, needs no checks.
INLINE void convolve(output o, i32 out_zero, place at, const filter *f, const hvx biases[4], const IMAGE_TYPE *image,
                     const IMAGE_TYPE *corner, hvx zeros, const int count, const int is_clear) {
  const long top = at.index[3] * STRIDE_Y - PAD_Y, side = at.index[4] * STRIDE_X - PAD_X;
  hvx_pair even = HVX(vcombine)(splat(0), splat(0)), odd = even;
  UNROLLED for (int tap = 0; tap < TAPS; tap++) {
    const unsigned long i = tap / WINDOW_X * DILATION_Y, j = tap % WINDOW_X * DILATION_X;
    if (!is_clear && (top + i >= IN_HEIGHT || side + j >= IN_WIDTH)) continue;
    const IMAGE_TYPE *const from = corner + i * IMAGE_Y + j * IMAGE_X;
    const hvx bytes = is_clear ? *(const loose_hvx *)from : load_bytes(from, image + IMAGE_EXTENT);
    const hvx_pair seen = HVX(vsububh)(bytes ^ splat_byte(TO_UNSIGNED(IMAGE_TYPE)), zeros);
    even = HVX(vmpyhv_acc)(even, HVX(lo)(seen), f->taps[tap][0]);
    odd = HVX(vmpyhv_acc)(odd, HVX(hi)(seen), f->taps[tap][1]);
  }
  const hvx_pair evens = HVX(vshuffvdd)(HVX(hi)(even), HVX(lo)(even), -4);
  const hvx_pair odds = HVX(vshuffvdd)(HVX(hi)(odd), HVX(lo)(odd), -4);
  const hvx_pair low = HVX(vshuffvdd)(HVX(lo)(odds), HVX(lo)(evens), -4);
  const hvx_pair high = HVX(vshuffvdd)(HVX(hi)(odds), HVX(hi)(evens), -4);
  const hvx sums[4] = {HVX(lo)(low) + biases[0], HVX(hi)(low) + biases[1],
                       HVX(lo)(high) + biases[2], HVX(hi)(high) + biases[3]};
  finish(o, out_zero, at, sums, count);
}

INLINE void convolve_block(output o, IMAGE_PARAMETERS, const filter *f, long channel, const int count) {
  enum { REACH_Y = (WINDOW_Y - 1) * DILATION_Y, REACH_X = (WINDOW_X - 1) * DILATION_X };
  const IMAGE_TYPE *const first = (const IMAGE_TYPE *)image + IMAGE_OFFSET;
  const hvx zeros = splat_byte(IMAGE_ZERO + TO_UNSIGNED(IMAGE_TYPE));
  const i32 out_zero = OUT_ZERO;
  union { hvx vectors[4]; i32 each[BYTES]; } biases = {0};
  ROLLED for (int c = 0; c < count; c++) biases.each[c] = BIAS(channel + c, 0);
  ROLLED for (long n = 0; n < BATCH; n++)
    ROLLED for (long y = 0; y < OUT_HEIGHT; y++)
      ROLLED for (long x = 0; x < OUT_WIDTH; x++) {
        const long top = y * STRIDE_Y - PAD_Y, side = x * STRIDE_X - PAD_X;
        const long corner = n * IMAGE_N + top * IMAGE_Y + side * IMAGE_X + channel;
        const place at = {{n, channel, 0, y, x}};
        const int is_inside = top >= 0 && top + REACH_Y < IN_HEIGHT && side >= 0 && side + REACH_X < IN_WIDTH;
        if (is_inside && corner + REACH_Y * IMAGE_Y + REACH_X * IMAGE_X + BYTES <= IMAGE_EXTENT)
          convolve(o, out_zero, at, f, biases.vectors, first, first + corner, zeros, count, 1);
        else convolve(o, out_zero, at, f, biases.vectors, first, first + corner, zeros, count, 0);
      }
}

void multiply(OUTPUT_PARAMETERS, IMAGE_PARAMETERS, const filter *restrict filters, int thread, int threads) {
  ROLLED for (long block = 0; block < GROUPS / BYTES; block++)
    convolve_block(OUTPUT, image, image_zero, bias, filters + block, block * BYTES, BYTES);
  if (GROUPS % BYTES)
    convolve_block(OUTPUT, image, image_zero, bias, filters + BLOCKS - 1, (BLOCKS - 1) * BYTES, GROUPS % BYTES);
}
