// AMX's products of bytes: 32 rows by 32 columns, as two by two tiles of sums. They are exact, as VNNI's are.
//
// Linux lends the tiles on request, and refuses where the processor has none. So the code needs no compiler's flag,
// and runs anywhere.

#include "byte_dot.h"

enum { TILE_SIDE = 16, SQUARE = 2 * TILE_SIDE };

#if TILES && defined __AVX512VNNI__ && defined __AVX512VL__ && LANES == 16
enum { ARCH_PRCTL = 158, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };

INLINE int take_tiles(void) {
  static long answer = 1;  // not asked yet
  static const struct {
    u8 palette, unused[15];
    u16 row_bytes[16];
    u8 rows[16];
  } shapes = {1, {0}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
  long refusal = __atomic_load_n(&answer, __ATOMIC_RELAXED);
  if (refusal > 0) {
    __asm__ volatile("syscall" : "=a"(refusal) : "0"((long)ARCH_PRCTL), "D"((long)REQUEST_PERMISSION), "S"((long)TILE_DATA) : "rcx", "r11", "memory");
    __atomic_store_n(&answer, refusal, __ATOMIC_RELAXED);
  }
  if (!refusal) __asm__ volatile("ldtilecfg %0" : : "m"(shapes));
  return !refusal;
}

// Or every switch of threads would save them.
INLINE void release_tiles(void) { __asm__ volatile("tilerelease"); }

#define LOAD_TILE(instruction, n, from, pitch) \
  __asm__ volatile(instruction " (%0,%1,1), %%tmm" #n : : "r"(from), "r"((long)(pitch)) : "memory")
#define STORE_TILE(n, to) __asm__ volatile("tilestored %%tmm" #n ", (%0,%1,1)" : : "r"(to), "r"(2L * sizeof(mask)) : "memory")
#define ADD_PRODUCT(sum, a, b) __asm__ volatile("tdpbusd %%tmm" #b ", %%tmm" #a ", %%tmm" #sum : :)

// Without `is_whole`, only the upper rows. Each turn also fetches `fetched` bytes of `coming`.
INLINE void square_sums(mask sums[SQUARE][2], const char *rows, const mask *steps, long count, int is_whole,
                        const char *coming, const long fetched) {
  __asm__ volatile("tilezero %%tmm0\n\ttilezero %%tmm1\n\ttilezero %%tmm2\n\ttilezero %%tmm3" : :);
  ROLLED for (long step = 0; step < count; step += TILE_SIDE, coming += fetched) {
    LOAD_TILE("tileloadd", 4, rows + 4 * step, ROW_BYTES);
    LOAD_TILE("tileloadd", 6, steps + 2 * step, 2 * sizeof(mask));
    ADD_PRODUCT(0, 4, 6);
    LOAD_TILE("tileloadd", 7, steps + 2 * step + 1, 2 * sizeof(mask));
    ADD_PRODUCT(1, 4, 7);
    UNROLLED for (long line = 0; line < fetched; line += LINE_BYTES) __builtin_prefetch(coming + line, 0, 2);
    if (!is_whole) continue;
    LOAD_TILE("tileloadd", 5, rows + TILE_SIDE * ROW_BYTES + 4 * step, ROW_BYTES);
    ADD_PRODUCT(2, 5, 6);
    ADD_PRODUCT(3, 5, 7);
  }
  STORE_TILE(0, sums[0]);
  STORE_TILE(1, sums[0] + 1);
  if (!is_whole) return;
  STORE_TILE(2, sums[TILE_SIDE]);
  STORE_TILE(3, sums[TILE_SIDE] + 1);
}
#else
#define take_tiles() 0
#define release_tiles() (void)0
#define square_sums(...) (void)0
#endif
