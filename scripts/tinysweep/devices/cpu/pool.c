// The launcher's own pool, and its clock.

#include "pool.h"

#define DIRTY_STACK_BYTES (512 * 1024)

static struct pool *pool;

static void do_nothing(void **buffers, int part, int parts) {}

static void dirty_stack(void **buffers, int part, int parts) {
  char stack[DIRTY_STACK_BYTES];
  __builtin_memset(stack, 0xff, sizeof stack);
  __asm__ volatile("" : : "r"(stack) : "memory");
}

static void touch_lines(void **range, int part, int parts) {
  long share = ((char *)range[1] - (char *)range[0]) / parts;
  volatile char *bytes = (char *)range[0] + part * share;
  for (long i = 0; i < share; i += 64) bytes[i];
}

static void on_each_thread(entry_point *entry, void **buffers) {
  run_step(pool, &(struct step){entry, buffers, pool->threads}, 1);
}

// Returns how many threads there are.
int pool_start(int threads, const int *cpus) { return (pool = start_pool(threads, cpus)) ? pool->threads : 0; }

// Runs the steps in order, `repeats` times, and returns the nanoseconds. `serial` keeps them on the caller.
long pool_run(const struct step *steps, long count, long repeats, int serial) {
  for (long i = 0; i < count && !serial; i++)
    if (steps[i].parts > 1) {  // the helpers wake before the clock starts, as a peer's do in its warm-up
      on_each_thread(do_nothing, 0);
      break;
    }
  long start = now();
  for (long repeat = 0; repeat < repeats; repeat++)
    for (long i = 0; i < count; i++) serial ? run_share(steps + i, 0, 1) : run_step(pool, steps + i, 0);
  return now() - start;
}

// For any thread. While another has the pool, or had it at a fork, the caller runs every part.
void pool_launch(const struct step *steps, long count) {
  static ALONE int busy;
  const int is_alone = __atomic_exchange_n(&busy, 1, __ATOMIC_ACQUIRE);
  for (long i = 0; i < count; i++) is_alone ? run_share(steps + i, 0, 1) : run_step(pool, steps + i, 0);
  if (!is_alone) __atomic_store_n(&busy, 0, __ATOMIC_RELEASE);
}

// Sends the helpers to sleep now.
void pool_rest(void) {
  __atomic_store_n(&pool->order.rest_after, pool->order.number, __ATOMIC_RELAXED);
  unsigned spins = 0;
  EACH_HELPER(helper, pool) while (!__atomic_load_n(&helper->asleep, __ATOMIC_ACQUIRE)) relax(&spins);
}

void pool_dirty_stacks(void) { on_each_thread(dirty_stack, 0); }

// Pushes everything else out of the caches.
void pool_evict(char *begin, long size) { on_each_thread(touch_lines, (void *[]){begin, begin + size}); }
