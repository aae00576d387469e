// The Hexagon program around a kernel under qemu: it maps the buffers, makes one call and counts its instructions.
//
// It reads one `struct order` from stdin, and writes the count to stdout as 64 bits. qemu's own counter has 32 bits
// and wraps within seconds, so a timer keeps adding it to a wider sum, and what those ticks cost is taken off again.

#include <stddef.h>
#include <stdint.h>

#define MOST_BUFFERS 256
#define DIRTY_STACK_BYTES (256 << 10)
#define TICK_US 10000

enum { READ = 63, WRITE = 64, EXIT = 93, SETITIMER = 103, KILL = 129, SIGACTION = 134, SIGMASK = 135, GETPID = 172, MMAP = 222 };
enum { BLOCK, UNBLOCK };
enum { ALARM = 14, READ_WRITE = 3, SHARED = 1, NO_MEMORY = 12 };

struct order {
  uint32_t entry, descriptor, count;
  struct { uint32_t page, bytes, offset; } buffers[MOST_BUFFERS];  // an allocation in the file, and a place in it
};

typedef void entry(void **buffers, int thread, int threads);
extern entry *const tinysweep_entries[];

static long call(long number, long a, long b, long c, long d, long e, long f) {
  register long r0 __asm__("r0") = a, r1 __asm__("r1") = b, r2 __asm__("r2") = c, r3 __asm__("r3") = d;
  register long r4 __asm__("r4") = e, r5 __asm__("r5") = f, r6 __asm__("r6") = number;
  __asm__ volatile("trap0(#1)" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(r6) : "memory");
  return r0;
}

// A function of its own: qemu forgets the instructions of a block that ends in a trap, so it could run backwards.
__attribute__((noinline)) static uint32_t counter(void) {
  register uint32_t r0 __asm__("r0");
  __asm__ volatile(".word 0x6a15c000" : "=r"(r0) : : "memory");  // r0 = c21, which only qemu has
  return r0;
}

static volatile uint64_t total;
static volatile uint32_t last, ticks;

// It has no branch, so that every tick costs the same.
static void tick(void) {
  uint32_t now = counter();
  total += now - last;
  last = now;
  ticks++;
}

static void alarms(int how) {
  static const uint64_t set = 1 << (ALARM - 1);
  call(SIGMASK, how, (long)&set, 0, sizeof set, 0, 0);
}

__attribute__((noinline)) static uint64_t count(entry *volatile run, void **buffers) {
  total = ticks = 0;
  last = counter();
  alarms(UNBLOCK);
  run(buffers, 0, 1);
  alarms(BLOCK);
  tick();
  return total;
}

static void nothing(void **buffers, int thread, int threads) {}

// A new process has a stack of zeros, which would hide a sum that is never cleared.
__attribute__((noinline)) static void dirty_stack(void) {
  volatile uint64_t stack[DIRTY_STACK_BYTES / 8];
  for (size_t i = 0; i < DIRTY_STACK_BYTES / 8; i++) stack[i] = -1;
}

void _start(void) {
  static struct order order;
  static void *buffers[MOST_BUFFERS];
  for (long got = 0, more; (more = call(READ, 0, (long)&order + got, sizeof order - got, 0, 0, 0)) > 0;) got += more;
  for (uint32_t i = 0; i < order.count; i++) {
    unsigned long start = call(MMAP, 0, order.buffers[i].bytes, READ_WRITE, SHARED, order.descriptor, order.buffers[i].page);
    if (start > -4096ul) call(EXIT, NO_MEMORY, 0, 0, 0, 0, 0);
    buffers[i] = (char *)start + order.buffers[i].offset;
  }

  static const struct { void (*handler)(void); long rest[7]; } action = {tick};
  static const long every[] = {0, TICK_US, 0, TICK_US};
  call(SIGACTION, ALARM, (long)&action, 0, 8, 0, 0);
  alarms(BLOCK);
  uint64_t overhead = count(nothing, buffers);
  call(KILL, call(GETPID, 0, 0, 0, 0, 0, 0), ALARM, 0, 0, 0, 0);
  uint64_t per_tick = count(nothing, buffers) - overhead;

  dirty_stack();
  call(SETITIMER, 0, (long)every, 0, 0, 0, 0);
  uint64_t instructions = count(tinysweep_entries[order.entry], buffers);
  instructions -= overhead - 1 + (ticks - 1) * per_tick;  // the return is the kernel's, and the last tick is overhead
  call(WRITE, 1, (long)&instructions, sizeof instructions, 0, 0, 0);
  call(EXIT, 0, 0, 0, 0, 0, 0);
}

// clang may call these even in freestanding code.
__attribute__((weak)) void *memset(void *to, int byte, size_t size) {
  for (size_t i = 0; i < size; i++) ((char *)to)[i] = byte;
  return to;
}

__attribute__((weak)) void *memcpy(void *restrict to, const void *restrict from, size_t size) {
  for (size_t i = 0; i < size; i++) ((char *)to)[i] = ((const char *)from)[i];
  return to;
}
