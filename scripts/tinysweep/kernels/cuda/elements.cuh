// Element types, and vectors of them that move in one instruction. Nothing here needs the CUDA toolkit's headers.

#define INLINE __device__ __forceinline__

using f32 = float;
struct f16 { unsigned short bits; };
struct bf16 { unsigned short bits; };
// Integers are only read.
using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

template <class Element> constexpr bool IS_NARROW = false;
template <> constexpr bool IS_NARROW<f16> = true;
template <> constexpr bool IS_NARROW<bf16> = true;

constexpr int WARP = 32;

INLINE constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
INLINE constexpr int least(int a, int b) { return a < b ? a : b; }
INLINE constexpr int most(int a, int b) { return a > b ? a : b; }
// The largest power of two that divides n.
INLINE constexpr int even_part(int n) { return n & -n; }

// `index < SIZE`, where the index comes from tiles of TILE. It costs nothing when the tiles fit exactly.
template <int SIZE, int TILE> INLINE bool within(int index) { return SIZE % TILE == 0 || index < SIZE; }
template <int SIZE, int TILE> INLINE int clamped(int index) { return within<SIZE, TILE>(index) ? index : SIZE - 1; }

INLINE unsigned shared_address(const void* pointer) { return (unsigned)__cvta_generic_to_shared(pointer); }

template <class Number> INLINE f32 widen(Number value) { return value; }
INLINE f32 widen(bf16 value) { return __uint_as_float((unsigned)value.bits << 16); }
INLINE f32 widen(f16 value) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

// Rounds to the nearest, and ties to even.
template <class Element = f16> INLINE Element narrow(f32 value) { return value; }

template <> INLINE f16 narrow<f16>(f32 value) {
  f16 half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(value));
  return half;
}

template <> INLINE bf16 narrow<bf16>(f32 value) {
  bf16 half;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half.bits) : "f"(value));
#else
  const unsigned bits = __float_as_uint(value);
  half.bits = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
  return half;
}

template <class Element = f16> INLINE unsigned narrow_pair(f32 low, f32 high) {
  return narrow<Element>(low).bits | (unsigned)narrow<Element>(high).bits << 16;
}

#if __CUDA_ARCH__ >= 800
template <> INLINE unsigned narrow_pair<f16>(f32 low, f32 high) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
}

template <> INLINE unsigned narrow_pair<bf16>(f32 low, f32 high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
}
#endif

// Calls `visit(i)` for i below COUNT. Unlike `#pragma unroll`, the compiler cannot refuse.
template <int COUNT, class Visit> INLINE void unrolled(Visit visit) {
  if constexpr (COUNT > 1) unrolled<COUNT - 1>(visit);
  visit(COUNT - 1);
}

// Zeroes an array of sums. An initialiser would do, but NVRTC copies large ones from global memory.
INLINE void clear(f32& sum) { sum = 0.0f; }
template <class Item, int COUNT> INLINE void clear(Item (&items)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) clear(items[i]);
}

// COUNT neighbouring elements. Whatever their type, they are read and set as float32.
template <class Element, int COUNT, bool PAIRED = IS_NARROW<Element> && (COUNT > 1)>
struct alignas(sizeof(Element) * COUNT < 16 ? sizeof(Element) * COUNT : 16) Vector {
  Element lanes[COUNT];
  INLINE f32 operator[](int i) const { return widen(lanes[i]); }
  INLINE void set(const f32* values) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) lanes[i] = narrow<Element>(values[i]);
  }
};

template <class Element, int COUNT> struct alignas(2 * COUNT) Vector<Element, COUNT, true> {
  unsigned pairs[COUNT / 2];
  INLINE f32 operator[](int i) const { return widen(Element{(unsigned short)(pairs[i / 2] >> i % 2 * 16)}); }
  INLINE void set(const f32* values) {
#pragma unroll
    for (int i = 0; i < COUNT / 2; i++) pairs[i] = narrow_pair<Element>(values[2 * i], values[2 * i + 1]);
  }
};

// Zeros where `valid` is false, and then `from` is not touched.
template <int COUNT, class Element> INLINE Vector<Element, COUNT> load(const Element* from, bool valid = true) {
  Vector<Element, COUNT> vector = {};
  if (valid) vector = *reinterpret_cast<const Vector<Element, COUNT>*>(from);
  return vector;
}

template <int COUNT, class Element> INLINE void unpack(f32* values, const Vector<Element, COUNT>& vector) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) values[i] = vector[i];
}

template <int COUNT, class Element> INLINE void store(Element* to, const f32* values) {
  Vector<Element, COUNT> vector;
  vector.set(values);
  *reinterpret_cast<Vector<Element, COUNT>*>(to) = vector;
}
