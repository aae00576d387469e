// A depthwise ByteProduct whose channels are contiguous, with the lanes along them.
//
// The sums are float32, which is exact for these windows and has a fused multiply-add on every target.
// A task is TILE_Y x TILE_X pixels, through all the channels. Each byte of its patch is widened once, in a register,
// and padding is a pixel of zero points, so the edges take the same path as the middle.

#include "byte_output.h"
#include "byte_biases.h"

enum {
  TAPS = WINDOW_Y * WINDOW_X,
  VECTORS = CEIL_DIV(GROUPS, LANES),
  PATCH_Y = (TILE_Y - 1) * STRIDE_Y + (WINDOW_Y - 1) * DILATION_Y + 1,
  PATCH_X = (TILE_X - 1) * STRIDE_X + (WINDOW_X - 1) * DILATION_X + 1,
  TILES_Y = CEIL_DIV(OUT_HEIGHT, TILE_Y),
  TILES_X = CEIL_DIV(OUT_WIDTH, TILE_X),
  GROUP_AXIS = 1,
  LOW_BITS = 0xff,  // without these, an int32 is exact in float32
};

typedef struct {
  vec taps[TAPS], sum;  // less their zero points
} filter;

FULL_WIDTH void pack(filter *restrict filters, WEIGHT_PARAMETERS, int thread, int threads) {
  ROLLED for (long c = share(VECTORS, thread, threads) * LANES; c < share(VECTORS, thread + 1, threads) * LANES; c++) {
    const long g = MIN(c, GROUPS - 1);
    f32 sum = 0;
    ROLLED for (long tap = 0; tap < TAPS; tap++) {
      const f32 value = weight_at(weight, g, 0, 0, tap / WINDOW_X, tap % WINDOW_X) - WEIGHT_ZERO(g, 0);
      filters[c / LANES].taps[tap][c % LANES] = value, sum += value;
    }
    filters[c / LANES].sum[c % LANES] = sum;
  }
}

typedef struct {
  const IMAGE_TYPE *pixels[PATCH_Y][PATCH_X];
} patch;

// Which tap of an output's window sees a place in the patch, along one axis; or -1.
INLINE int tap_of(int seen, int output, int stride, int dilation, int window) {
  const int reach = seen - output * stride;
  return reach >= 0 && reach % dilation == 0 && reach / dilation < window ? reach / dilation : -1;
}

INLINE void convolve_tile(output o, const patch *p, const filter *f, const void *bias, f32 zero, place at,
                          const int count) {
  const long c = at.index[GROUP_AXIS];
  const mask offsets = biases(bias, c, 0, 1, count), high = offsets & ~LOW_BITS;
  const vec start = __builtin_convertvector(offsets & LOW_BITS, vec) - f->sum * zero;
  vec acc[TILE_Y * TILE_X];
  UNROLLED for (int t = 0; t < TILE_Y * TILE_X; t++) acc[t] = start;
  UNROLLED for (int y = 0; y < PATCH_Y; y++)
    UNROLLED for (int x = 0; x < PATCH_X; x++) {
      const vec seen = load(POINTER(IMAGE_TYPE, p->pixels[y][x] + c), 1, count);
      UNROLLED for (int t = 0; t < TILE_Y * TILE_X; t++) {
        const int i = tap_of(y, t / TILE_X, STRIDE_Y, DILATION_Y, WINDOW_Y);
        const int j = tap_of(x, t % TILE_X, STRIDE_X, DILATION_X, WINDOW_X);
        if (i >= 0 && j >= 0) acc[t] += f->taps[i * WINDOW_X + j] * seen;
      }
    }
  UNROLLED for (int first = 0; first < TILE_Y * TILE_X; first += 4) {
    vec done[4];
    place places[4];
    UNROLLED for (int j = 0; j < 4; j++) {
      const int t = MIN(first + j, TILE_Y * TILE_X - 1);
      places[j] = moved(moved(at, 3, t / TILE_X), 4, t % TILE_X);
      done[j] = STORES_SUMS ? (vec)(__builtin_convertvector(acc[t], mask) + high)
                            : epilogue(o, places[j], GROUP_AXIS, count, acc[t] + __builtin_convertvector(high, vec));
    }
    const results all = results_of(o, done);
    UNROLLED for (int j = 0; j < 4; j++)
      if (first + j < TILE_Y * TILE_X) store_part(o, places[j], GROUP_AXIS, &all, j * LANES, count);
  }
}

// The last tile of a row or a column moves back to overlap its neighbour, which the same thread has stored.
FULL_WIDTH void multiply(void *restrict out EXTRAS(AS_PARAMETER), IMAGE_PARAMETERS, const filter *restrict filters,
                         IMAGE_TYPE *restrict paddings, int thread, int threads) {
  enum { TASKS = BATCH * ROW_PARTS * CHANNEL_PARTS, WHOLE_ROWS = OUT_HEIGHT / TILE_Y };
  IMAGE_TYPE *const padding = paddings + thread * ROUND_UP(GROUPS, LINE_BYTES);
  const i32 zero = IMAGE_ZERO;
  if (PADDED) for (long c = 0; c < GROUPS; c++) padding[c] = zero;
  ROLLED for (long task = share(TASKS, thread, threads); task < share(TASKS, thread + 1, threads); task++) {
    const long n = task / CHANNEL_PARTS / ROW_PARTS, down = task / CHANNEL_PARTS % ROW_PARTS;
    const long along = task % CHANNEL_PARTS;
    const IMAGE_TYPE *const own = (const IMAGE_TYPE *)image + IMAGE_OFFSET + n * IMAGE_N;
    const long bottom = down == ROW_PARTS - 1 ? TILES_Y : share(WHOLE_ROWS, down + 1, ROW_PARTS);
    const long first = share(VECTORS, along, CHANNEL_PARTS), end = share(VECTORS, along + 1, CHANNEL_PARTS);
    ROLLED for (long tile = share(WHOLE_ROWS, down, ROW_PARTS) * TILES_X; tile < bottom * TILES_X; tile++) {
      const long top = MIN(tile / TILES_X * TILE_Y, OUT_HEIGHT - TILE_Y);
      const long side = MIN(tile % TILES_X * TILE_X, OUT_WIDTH - TILE_X);
      patch p;
      UNROLLED for (long i = 0; i < PATCH_Y; i++)
        UNROLLED for (long j = 0; j < PATCH_X; j++) {
          const unsigned long y = top * STRIDE_Y - PAD_Y + i, x = side * STRIDE_X - PAD_X + j;
          const int is_inside = !PADDED || (y < IN_HEIGHT && x < IN_WIDTH);
          p.pixels[i][j] = is_inside ? own + y * IMAGE_Y + x * IMAGE_X : padding;
        }
      ROLLED for (long v = first; v < MIN(end, GROUPS / LANES); v++)
        convolve_tile(OUTPUT, &p, filters + v, bias, zero, (place){{n, v * LANES, 0, top, side}}, LANES);
      if (GROUPS % LANES && end == VECTORS)
        convolve_tile(OUTPUT, &p, filters + end - 1, bias, zero, (place){{n, (end - 1) * LANES, 0, top, side}},
                      GROUPS % LANES);
    }
  }
}
