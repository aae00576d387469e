// Portable vectors of LANES floats, and strided access to memory of any type. Integers are only read, by `load`.
//
// Every function is inlined, so types, strides and counts that are constants at the call cost nothing.
// No load or store touches an element that it was not asked for.
// Exports are built by gcc too, so these are GNU vectors: they have no `?:`, and no scalar converts to one.

typedef float f32;
typedef _Float16 f16;
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long i64;
typedef unsigned long u64;
typedef struct {
  u16 bits;
} bf16;

typedef union {
  f32 value;
  u32 bits;
} word;

#define VECTOR(type, lanes) type __attribute__((vector_size(lanes * sizeof(type))))
typedef VECTOR(f32, LANES) vec;
typedef VECTOR(i32, LANES) mask;
typedef VECTOR(f16, LANES) half_vec;
typedef VECTOR(u32, LANES) bits_vec;
typedef VECTOR(u16, LANES) bfloat_vec;
typedef VECTOR(f32, 4) quad;
typedef VECTOR(f16, 4) half_quad;
typedef VECTOR(u32, 4) bits_quad;
typedef VECTOR(u16, 4) bfloat_quad;

#define ZEROS ((vec){0})

#define PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define FULL_WIDTH __attribute__((min_vector_width(LANES * 32)))  // or clang splits 512-bit vectors in two
#define UNROLLED PRAGMA(clang loop unroll(full))
#define UNROLLED_BY(count) PRAGMA(clang loop unroll_count(count))
#define ROLLED PRAGMA(clang loop unroll(disable) vectorize(disable))
#else
#define FULL_WIDTH
#define UNROLLED PRAGMA(GCC unroll 64)
#define UNROLLED_BY(count) PRAGMA(GCC unroll(count))
#define ROLLED PRAGMA(GCC unroll 1)
#endif
#define INLINE static inline __attribute__((always_inline)) FULL_WIDTH
#define NOINLINE static __attribute__((noinline)) FULL_WIDTH

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define ROUND_UP(a, b) (CEIL_DIV(a, b) * (b))

enum { LINE_BYTES = 64, LINE_FLOATS = LINE_BYTES / sizeof(f32) };

// Where part `index` starts when `total` things are cut into `parts` nearly equal runs.
INLINE long share(long total, long index, long parts) { return total * index / parts; }

// With its size, this tells an element's type.
typedef enum { IEEE_FLOAT, BRAIN_FLOAT, SIGNED_INTEGER, UNSIGNED_INTEGER } encoding;

#define ENCODING(type)                                                                        \
  _Generic((type){0}, f32: IEEE_FLOAT, f16: IEEE_FLOAT, bf16: BRAIN_FLOAT, i8: SIGNED_INTEGER, \
           i16: SIGNED_INTEGER, i32: SIGNED_INTEGER, i64: SIGNED_INTEGER, default: UNSIGNED_INTEGER)

// A pointer to elements of any type.
typedef struct {
  char *bytes;
  long size;
  encoding encoding;
} pointer;

#define POINTER(type, base) ((pointer){(char *)(base), sizeof(type), ENCODING(type)})

// Elements of the same type as p's, somewhere else.
INLINE pointer pointing(pointer p, const void *bytes) { return (pointer){(char *)bytes, p.size, p.encoding}; }

INLINE pointer advance(pointer p, long elements) { return pointing(p, p.bytes + elements * p.size); }

INLINE vec splat(f32 value) { return value - ZEROS; }  // unlike a sum, this keeps the sign of a zero

// `a` in the lanes where a comparison holds, and `b` in the others.
INLINE vec blend(mask holds, vec a, vec b) { return (vec)(holds & (mask)a | ~holds & (mask)b); }

INLINE mask lane_numbers(void) {
  mask numbers = {0};
  UNROLLED for (int l = 0; l < LANES; l++) numbers[l] = l;
  return numbers;
}

// A bfloat16 is the top half of a float32. Rounding is to the nearest, and ties to even; a NaN must not carry over.
#define ROUNDED_TOP(bits, nan) ((((bits) | 0x400000) & (nan) | ((bits) + 0x7fff + ((bits) >> 16 & 1)) & ~(nan)) >> 16)

INLINE bfloat_vec narrow_bfloats(vec v) {
  return __builtin_convertvector(ROUNDED_TOP((bits_vec)v, (bits_vec)(v != v)), bfloat_vec);
}

INLINE vec widen_bfloats(bfloat_vec v) { return (vec)(__builtin_convertvector(v, bits_vec) << 16); }

INLINE f32 load_one(pointer p) {
  if (p.encoding == BRAIN_FLOAT) return (word){.bits = (u32)*(u16 *)p.bytes << 16}.value;
  return p.size == sizeof(f16) ? *(f16 *)p.bytes : *(f32 *)p.bytes;
}

INLINE void store_one(pointer p, f32 value) {
  if (p.encoding == BRAIN_FLOAT) *(u16 *)p.bytes = ROUNDED_TOP((word){value}.bits, -(u32)(value != value));
  else if (p.size == sizeof(f16)) *(f16 *)p.bytes = value;
  else *(f32 *)p.bytes = value;
}

INLINE vec load_vec(pointer p) {
  vec full;
  half_vec half;
  if (p.size == sizeof(f32)) return __builtin_memcpy(&full, p.bytes, sizeof full), full;
  __builtin_memcpy(&half, p.bytes, sizeof half);
  return p.encoding == BRAIN_FLOAT ? widen_bfloats((bfloat_vec)half) : __builtin_convertvector(half, vec);
}

INLINE quad load_quad(pointer p) {
  quad full;
  half_quad half;
  if (p.size == sizeof(f32)) return __builtin_memcpy(&full, p.bytes, sizeof full), full;
  __builtin_memcpy(&half, p.bytes, sizeof half);
  if (p.encoding == BRAIN_FLOAT) return (quad)(__builtin_convertvector((bfloat_quad)half, bits_quad) << 16);
  return __builtin_convertvector(half, quad);
}

INLINE void store_vec(pointer p, vec value) {
  half_vec half = __builtin_convertvector(value, half_vec);
  if (p.encoding == BRAIN_FLOAT) half = (half_vec)narrow_bfloats(value);
  if (p.size == sizeof(f32)) __builtin_memcpy(p.bytes, &value, sizeof value);
  else __builtin_memcpy(p.bytes, &half, sizeof half);
}

// The first `count` of four values.
INLINE void store_quad(pointer p, quad value, int count) {
  half_quad half = __builtin_convertvector(value, half_quad);
  if (p.encoding == BRAIN_FLOAT)
    half = (half_quad)__builtin_convertvector(ROUNDED_TOP((bits_quad)value, (bits_quad)(value != value)), bfloat_quad);
  const void *from = p.size == sizeof(f32) ? (void *)&value : (void *)&half;
  if (count >= 4) __builtin_memcpy(p.bytes, from, 4 * p.size);
  else if (count >= 2) __builtin_memcpy(p.bytes, from, 2 * p.size);
  if (count == 1 || count == 3) store_one(advance(p, count - 1), value[count - 1]);
}

INLINE vec read(const f32 *from) { return load_vec(POINTER(f32, from)); }
INLINE void write(f32 *to, vec value) { store_vec(POINTER(f32, to), value); }

INLINE quad get_quad(vec v, int lane) { return (quad){v[lane], v[lane + 1], v[lane + 2], v[lane + 3]}; }

INLINE vec set_quad(vec v, int lane, quad q) {
  UNROLLED for (int l = 0; l < 4; l++) v[lane + l] = q[l];
  return v;
}

INLINE f32 load_integer(pointer p) {
  const int is_signed = p.encoding == SIGNED_INTEGER;
  if (p.size == 1) return is_signed ? (f32)*(i8 *)p.bytes : (f32)*(u8 *)p.bytes;
  if (p.size == 2) return is_signed ? (f32)*(i16 *)p.bytes : (f32)*(u16 *)p.bytes;
  if (p.size == 4) return is_signed ? (f32)*(i32 *)p.bytes : (f32)*(u32 *)p.bytes;
  return is_signed ? (f32)*(i64 *)p.bytes : (f32)*(u64 *)p.bytes;
}

// clang makes one widening load of this, where the processor has one. gcc has to be told.
INLINE vec load_integers(pointer p, long stride, long count) {
#if (LANES == 16 && defined __AVX512F__) || (LANES == 8 && defined __AVX2__)
  if (p.size == 1 && stride == 1 && count >= LANES) {
    mask wide;
    if (p.encoding == SIGNED_INTEGER) __asm__("vpmovsxbd %1, %0" : "=v"(wide) : "m"(*(const char (*)[LANES])p.bytes));
    else __asm__("vpmovzxbd %1, %0" : "=v"(wide) : "m"(*(const char (*)[LANES])p.bytes));
    return __builtin_convertvector(wide, vec);
  }
#endif
  if (stride == 0) return splat(load_integer(p));
  vec v = ZEROS;
  UNROLLED for (int l = 0; l < LANES; l++) if (l < count) v[l] = load_integer(advance(p, l * stride));
  return v;
}

// `count` elements that are `stride` apart. Lanes beyond them are zero, unless the stride is 0.
INLINE vec load(pointer p, long stride, long count) {
  if (p.encoding >= SIGNED_INTEGER) return load_integers(p, stride, count);
  if (stride == 0) return splat(load_one(p));
  if (stride == 1 && count >= LANES) return load_vec(p);
  vec v = ZEROS;
  if (stride == 2 && count >= LANES) {
    vec low = load_vec(p), high = load_vec(advance(p, LANES - 1));
    UNROLLED for (int l = 0; l < LANES / 2; l++) v[l] = low[2 * l], v[LANES / 2 + l] = high[2 * l + 1];
    return v;
  }
  UNROLLED for (int l = 0; l < LANES; l++) {
    if (stride == 1 && (l | 3) < count) v[l] = load_quad(advance(p, l & ~3))[l & 3];
    else if (l < count) v[l] = load_one(advance(p, l * stride));
  }
  return v;
}

INLINE void store(pointer p, long stride, long count, vec value) {
  if (stride == 1 && count >= LANES) {
    store_vec(p, value);
  } else if (stride == 1) {
    UNROLLED for (int l = 0; l < LANES; l += 4) if (l < count) store_quad(advance(p, l), get_quad(value, l), count - l);
  } else {
    UNROLLED for (int l = 0; l < LANES; l++) if (l < count) store_one(advance(p, l * stride), value[l]);
  }
}

// Transposes every 4x4 block of four vectors. Shuffles within 128 bits are cheap on every target.
INLINE void transpose_quads(vec v[4]) {
  vec pairs[4] = {v[0], v[1], v[2], v[3]};
  UNROLLED for (int j = 0; j < 4; j++)
    UNROLLED for (int l = 0; l < LANES; l++) pairs[j][l] = v[(j & 2) + (l & 1)][(l & ~3) + (j & 1) * 2 + (l >> 1 & 1)];
  UNROLLED for (int j = 0; j < 4; j++)
    UNROLLED for (int l = 0; l < LANES; l++) v[j][l] = pairs[(j >> 1) + (l & 2)][(l & ~3) + (j & 1) * 2 + (l & 1)];
}

// v[j][l] = p[l * stride + j] for j < 4. Lanes from `count` on repeat the last one.
INLINE void load_transposed(pointer p, long stride, long count, vec v[4]) {
  UNROLLED for (int j = 0; j < 4; j++) {
    v[j] = ZEROS;
    UNROLLED for (int l = 0; l < LANES; l += 4)
      v[j] = set_quad(v[j], l, load_quad(advance(p, MIN(l + j, count - 1) * stride)));
  }
  transpose_quads(v);
}

// p[l * stride + j] = v[j][l] for l < count and j < min(width, 4). Overwrites v.
INLINE void store_transposed(pointer p, long stride, long count, int width, vec v[4]) {
  transpose_quads(v);
  UNROLLED for (int l = 0; l < LANES; l++)
    if (l < count) store_quad(advance(p, l * stride), get_quad(v[l & 3], l & ~3), width);
}

// The same for vectors that are `across` apart. It transposes them if that is 1.
INLINE void store_four(pointer p, long stride, long count, long across, int width, vec v[4]) {
  if (across == 1) return store_transposed(p, stride, count, width, v);
  UNROLLED for (int j = 0; j < 4; j++) if (j < width) store(advance(p, j * across), stride, count, v[j]);
}

INLINE f32 sum_lanes(vec v) {
  quad sum = get_quad(v, 0);
  UNROLLED for (int l = 4; l < LANES; l += 4) sum += get_quad(v, l);
  return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

INLINE void prefetch(pointer p, long count) {
  ROLLED for (long byte = 0; byte < count * p.size; byte += LINE_BYTES) __builtin_prefetch(p.bytes + byte);
}
