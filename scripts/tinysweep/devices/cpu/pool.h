// The CPU's thread pool.
//
// The caller is thread 0. A step's parts are dealt out in turn into shares: share t is parts t, t + threads, ...
// Thread t takes share t, so that its data stays in one core's caches. A thread that has been idle for PATIENCE takes
// any share that is left, so nobody waits for a helper that is asleep, has lost its core, or was left behind by a fork.
// Helpers spin between steps, so that a fork and join costs well under a microsecond, and go to sleep
// after SPIN_NS, so that they leave the cores to other work.

#include "../system.h"

#define SPIN_NS 1000000
#define PATIENCE 128          // spins: a few microseconds, in which a running helper is sure to take its share
#define SPINS_PER_YIELD 2048  // with more threads than cores, a waiter must let the others run
#define MASK_WORDS 64         // in a set of processors
#define ALONE __attribute__((aligned(128)))  // on its own pair of cache lines

typedef void entry_point(void **buffers, int part, int parts);

struct step {
  entry_point *entry;
  void **buffers;
  long parts;
};

// `taken` and `finished` are the numbers of orders. Only a latecomer's `taken` leaves its own core.
struct ALONE helper {
  long finished;
  int asleep, cpu;
  sem_t alarm;
  struct pool *pool;
  pthread_t thread;
  ALONE long taken;
};

struct pool {
  int threads, process;
  struct ALONE {
    long number, rest_after, fixed, is_last;
    const struct step *step;
  } order;
  struct helper helpers[];  // the first stands for the caller
};

#define EACH_HELPER(each, pool) for (struct helper *each = pool->helpers + 1; each < pool->helpers + pool->threads; each++)

static inline long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

// True once in SPINS_PER_YIELD calls.
static inline int relax(unsigned *spins) {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  __asm__ volatile("yield");
#endif
  if (++*spins % SPINS_PER_YIELD) return 0;
  sched_yield();
  return 1;
}

static inline void run_share(const struct step *step, int thread, int team) {
  for (int part = thread; part < step->parts; part += team) step->entry(step->buffers, part, step->parts);
}

// Every share of an order is taken before the next is given, so whoever takes one may read the step.
static inline void take(struct pool *pool, struct helper *owner, long number) {
  long last = __atomic_load_n(&owner->taken, __ATOMIC_RELAXED);
  if (last >= number || !__atomic_compare_exchange_n(&owner->taken, &last, number, 0, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) return;
  run_share(pool->order.step, owner - pool->helpers, pool->threads);
  __atomic_store_n(&owner->finished, number, __ATOMIC_RELEASE);
}

static inline void take_the_rest(struct pool *pool, long number) {
  if (!number || __atomic_load_n(&pool->order.fixed, __ATOMIC_RELAXED)) return;
  EACH_HELPER(owner, pool)
    if (__atomic_load_n(&pool->order.number, __ATOMIC_RELAXED) == number) take(pool, owner, number);
}

static inline long await_order(struct pool *pool, struct helper *self, long seen) {
  long since = 0, number;
  for (unsigned spins = 0; (number = __atomic_load_n(&pool->order.number, __ATOMIC_ACQUIRE)) == seen;) {
    if (spins == PATIENCE) take_the_rest(pool, seen);
    if (__atomic_load_n(&pool->order.rest_after, __ATOMIC_RELAXED) != seen) {
      if (!relax(&spins)) continue;
      if (!since) since = now();
      if (now() - since < SPIN_NS) continue;
    }
    // Whoever clears `asleep` decides: if the caller does, it posts once, and that post must be taken.
    __atomic_store_n(&self->asleep, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&pool->order.number, __ATOMIC_SEQ_CST) == seen || !__atomic_exchange_n(&self->asleep, 0, __ATOMIC_SEQ_CST))
      wait_for(&self->alarm);
  }
  return number;
}

static inline void *help(void *argument) {
  struct helper *self = argument;
  struct pool *pool = self->pool;
  unsigned long mask[MASK_WORDS] = {0};
  if (self->cpu >= 0 && self->cpu < MASK_WORDS * 64) {
    mask[self->cpu / 64] = 1ul << self->cpu % 64;
    sched_setaffinity(0, sizeof mask, (void *)mask);
  }
  for (long seen = 0; seen = await_order(pool, self, seen), !__atomic_load_n(&pool->order.is_last, __ATOMIC_RELAXED);)
    take(pool, self, seen);
  return 0;
}

static inline long give_order(struct pool *pool) {
  const long number = __atomic_add_fetch(&pool->order.number, 1, __ATOMIC_SEQ_CST);
  EACH_HELPER(helper, pool)
    if (__atomic_load_n(&helper->asleep, __ATOMIC_SEQ_CST) && __atomic_exchange_n(&helper->asleep, 0, __ATOMIC_SEQ_CST))
      sem_post(&helper->alarm);
  return number;
}

// With `fixed`, each share waits for its own thread.
static inline void run_step(struct pool *pool, const struct step *step, int fixed) {
  if (step->parts == 1 || pool->threads == 1) return run_share(step, 0, 1);
  __atomic_store_n(&pool->order.fixed, fixed, __ATOMIC_RELAXED);
  pool->order.step = step;
  const long number = give_order(pool);
  run_share(step, 0, pool->threads);
  unsigned spins = 0;
  EACH_HELPER(helper, pool)
    while (__atomic_load_n(&helper->finished, __ATOMIC_ACQUIRE) != number) {
      if (spins == PATIENCE) take_the_rest(pool, number);
      relax(&spins);
    }
}

// Helper i stays on cpus[i], if those are given. There are fewer threads where the system allows no more.
static inline struct pool *start_pool(int threads, const int *cpus) {
  const size_t size = sizeof(struct pool) + threads * sizeof(struct helper);
  struct pool *pool = aligned_alloc(_Alignof(struct pool), size);
  if (!pool) return 0;
  memset(pool, 0, size);
  pool->process = getpid();
  for (pool->threads = 1; pool->threads < threads; pool->threads++) {
    struct helper *helper = &pool->helpers[pool->threads];
    helper->pool = pool, helper->cpu = cpus ? cpus[pool->threads] : -1;
    sem_init(&helper->alarm, 0, 0);
    if (pthread_create(&helper->thread, 0, help, helper)) break;
  }
  return pool;
}

static inline void stop_pool(struct pool *pool) {
  if (pool && pool->process == getpid()) {
    __atomic_store_n(&pool->order.is_last, 1, __ATOMIC_RELAXED);
    give_order(pool);
    EACH_HELPER(helper, pool) pthread_join(helper->thread, 0);
  }
  free(pool);
}
