// Copies the same elements between a buffer and an RGBA image, or between images of two shapes: in a thneed file an
// image has one shape, and shares its memory with nothing. One work-item moves one pixel, in row-major order.
//
//   TO_WIDTH, FROM_WIDTH   each side's width in pixels, or 0 for a buffer
//   HALF                   whether the elements are float16, or else float32

#if HALF
#define Element half
#define load4 vload_half4
#define store4 vstore_half4
#else
#define Element float
#define load4 vload4
#define store4 vstore4
#endif

__kernel void reshape(
#if TO_WIDTH
    write_only image2d_t to,
#else
    __global Element *to,
#endif
#if FROM_WIDTH
    read_only image2d_t from
#else
    __global const Element *from
#endif
) {
  const int pixel = get_global_id(0);
#if FROM_WIDTH
  const sampler_t exact = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
  const float4 value = read_imagef(from, exact, (int2)(pixel % FROM_WIDTH, pixel / FROM_WIDTH));
#else
  const float4 value = load4(pixel, from);
#endif
#if TO_WIDTH
  write_imagef(to, (int2)(pixel % TO_WIDTH, pixel / TO_WIDTH), value);
#else
  store4(value, pixel, to);
#endif
}
