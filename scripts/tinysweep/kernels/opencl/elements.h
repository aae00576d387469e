// Loads and stores of f32 and f16 elements, singly and in aligned fours. Values are always float32, and halves are
// only ever in memory, so nothing here needs cl_khr_fp16. Integers are only loaded, singly.

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
// `index < SIZE`, where the index comes from tiles of TILE. It costs nothing when the tiles fit exactly.
#define WITHIN(index, SIZE, TILE) ((SIZE) % (TILE) == 0 || (index) < (SIZE))

#define ELEMENT(type) JOIN(element_, type)
#define element_f32 float
#define element_f16 half
#define element_i8 char
#define element_u8 uchar
#define element_i16 short
#define element_u16 ushort
#define element_i32 int
#define element_u32 uint
#define element_i64 long
#define element_u64 ulong

#define LOAD(type, from) JOIN(load_, type)(from)
#define load_f32(from) (*(from))
#define load_f16(from) vload_half(0, from)
#define load_i8(from) ((float)*(from))
#define load_u8(from) ((float)*(from))
#define load_i16(from) ((float)*(from))
#define load_u16(from) ((float)*(from))
#define load_i32(from) ((float)*(from))
#define load_u32(from) ((float)*(from))
#define load_i64(from) ((float)*(from))
#define load_u64(from) ((float)*(from))

#define LOAD4(type, from) JOIN(load4_, type)(from)
#define load4_f32(from) (*(__global const float4 *)(from))
#define load4_f16(from) vloada_half4(0, from)

#define STORE(type, to, value) JOIN(store_, type)(to, value)
#define store_f32(to, value) (*(to) = (value))
#define store_f16(to, value) vstore_half_rte(value, 0, to)

#define STORE4(type, to, value) JOIN(store4_, type)(to, value)
#define store4_f32(to, value) (*(__global float4 *)(to) = (value))
#define store4_f16(to, value) vstorea_half4_rte(value, 0, to)
