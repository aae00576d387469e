// FastViT's first convolution, 1×1 from 256 to 64 channels on 32 × 64 positions, on RGBA images of half precision.
//
// A pixel holds four channels, a quad. Images are height × width in pixels:
//
//   out       32 × 1024   at (position * 16 + quad, row)
//   in        32 × 4096   at (position * 64 + quad, row); tinygrad pads each position to 65 quads, so 32 × 4160
//   weights   16 × 256    at (input channel, output quad); tinygrad pads each row, so 16 × 264
//
// A work-item computes one output quad for POSITIONS neighbouring positions, so each weight that it reads serves
// POSITIONS times. The grid is (output quad, 64 / POSITIONS, row): with POSITIONS = 4, 1×1×32 groups of 16×16×1.

#define ROW_POSITIONS 64
#define IN_QUADS 64
#define OUT_QUADS 16

__constant sampler_t exact = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

__kernel void pointwise(write_only image2d_t out, read_only image2d_t in, read_only image2d_t weights) {
  const int out_quad = get_global_id(0), first = get_global_id(1) * POSITIONS, row = get_global_id(2);
  const int position_pitch = get_image_width(in) / ROW_POSITIONS;

  float4 sums[POSITIONS];
  for (int i = 0; i < POSITIONS; i++) sums[i] = 0.0f;

  for (int quad = 0; quad < IN_QUADS; quad++) {
    float4 w[4];
#pragma unroll
    for (int channel = 0; channel < 4; channel++)
      w[channel] = read_imagef(weights, exact, (int2)(quad * 4 + channel, out_quad));
#pragma unroll
    for (int i = 0; i < POSITIONS; i++) {
      const float4 x = read_imagef(in, exact, (int2)((first + i) * position_pitch + quad, row));
      sums[i] += x.x * w[0] + x.y * w[1] + x.z * w[2] + x.w * w[3];
    }
  }

  for (int i = 0; i < POSITIONS; i++) write_imagef(out, (int2)((first + i) * OUT_QUADS + out_quad, row), sums[i]);
}
