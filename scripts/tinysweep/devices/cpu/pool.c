// The CPU's thread pool and its clock.
//
// The caller is thread 0. A step's parts are dealt out in turn into shares: share t is parts t, t + threads, ...
// Thread t takes share t, so that its data stays in one core's caches. A thread that has been idle for PATIENCE takes
// any share that is left, so nobody waits for a helper that is asleep or has lost its core.
// Helpers spin between steps, so that a fork and join costs well under a microsecond, and go to sleep
// after SPIN_NS, so that they leave the cores to a peer. There are no headers, since there is no sysroot.

#define MAX_THREADS 1024
#define SPIN_NS 1000000
#define PATIENCE 128  // spins: a few microseconds, in which a running helper is sure to take its share
#define SPINS_PER_YIELD 2048  // with more threads than cores, a waiter must let the others run
#define DIRTY_STACK_BYTES (512 * 1024)
#define CLOCK_MONOTONIC 1
#define ALONE __attribute__((aligned(128)))  // on its own pair of cache lines

struct timespec { long seconds, nanoseconds; };
typedef struct { long opaque[8]; } semaphore;
int clock_gettime(int, struct timespec *);
int pthread_create(unsigned long *, const void *, void *(*)(void *), void *);
int sched_setaffinity(int, unsigned long, const void *);
int sched_yield(void);
int sem_init(semaphore *, int, unsigned);
int sem_post(semaphore *);
int sem_wait(semaphore *);

struct step {
  void (*entry)(void **buffers, int part, int parts);
  void **buffers;
  long parts;
};

static int threads = 1;
static struct ALONE { long number, rest_after, fixed; const struct step *step; } order;
// `taken` and `finished` are the numbers of orders. Only a latecomer's `taken` leaves its own core.
static struct ALONE helper { long finished; int asleep, cpu; semaphore alarm; ALONE long taken; } helpers[MAX_THREADS];

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.seconds * 1000000000 + time.nanoseconds;
}

// True once in SPINS_PER_YIELD calls.
static int relax(unsigned *spins) {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  __asm__ volatile("yield");
#endif
  if (++*spins % SPINS_PER_YIELD) return 0;
  sched_yield();
  return 1;
}

static void run_share(const struct step *step, int thread, int team) {
  for (int part = thread; part < step->parts; part += team) step->entry(step->buffers, part, step->parts);
}

// Every share of an order is taken before the next is given, so whoever takes one may read the step.
static void take(struct helper *owner, long number) {
  long last = __atomic_load_n(&owner->taken, __ATOMIC_RELAXED);
  if (last >= number || !__atomic_compare_exchange_n(&owner->taken, &last, number, 0, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) return;
  run_share(order.step, owner - helpers, threads);
  __atomic_store_n(&owner->finished, number, __ATOMIC_RELEASE);
}

static void take_the_rest(long number) {
  if (__atomic_load_n(&order.fixed, __ATOMIC_RELAXED)) return;
  for (struct helper *owner = helpers + 1; owner < helpers + threads; owner++)
    if (__atomic_load_n(&order.number, __ATOMIC_RELAXED) == number) take(owner, number);
}

static long await_order(struct helper *self, long seen) {
  long since = 0, number;
  for (unsigned spins = 0; (number = __atomic_load_n(&order.number, __ATOMIC_ACQUIRE)) == seen;) {
    if (spins == PATIENCE) take_the_rest(seen);
    if (__atomic_load_n(&order.rest_after, __ATOMIC_RELAXED) != seen) {
      if (!relax(&spins)) continue;
      if (!since) since = now();
      if (now() - since < SPIN_NS) continue;
    }
    // Whoever clears `asleep` decides: if the caller does, it posts once, and that post must be taken.
    __atomic_store_n(&self->asleep, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&order.number, __ATOMIC_SEQ_CST) == seen || !__atomic_exchange_n(&self->asleep, 0, __ATOMIC_SEQ_CST))
      while (sem_wait(&self->alarm)) {}
  }
  return number;
}

static void *help(void *argument) {
  struct helper *self = argument;
  unsigned long mask[64] = {0};
  if (self->cpu >= 0 && self->cpu < 64 * 64) {
    mask[self->cpu / 64] = 1ul << self->cpu % 64;
    sched_setaffinity(0, sizeof mask, mask);
  }
  for (long seen = 0;;) take(self, seen = await_order(self, seen));
}

// With `fixed`, each share waits for its own thread.
static void run_step(const struct step *step, int fixed) {
  if (step->parts == 1 || threads == 1) return run_share(step, 0, 1);
  __atomic_store_n(&order.fixed, fixed, __ATOMIC_RELAXED);
  order.step = step;
  long number = __atomic_add_fetch(&order.number, 1, __ATOMIC_SEQ_CST);
  for (struct helper *helper = helpers + 1; helper < helpers + threads; helper++)
    if (__atomic_load_n(&helper->asleep, __ATOMIC_SEQ_CST) && __atomic_exchange_n(&helper->asleep, 0, __ATOMIC_SEQ_CST))
      sem_post(&helper->alarm);
  run_share(step, 0, threads);
  unsigned spins = 0;
  for (struct helper *helper = helpers + 1; helper < helpers + threads; helper++)
    while (__atomic_load_n(&helper->finished, __ATOMIC_ACQUIRE) != number) {
      if (spins == PATIENCE) take_the_rest(number);
      relax(&spins);
    }
}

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

// Starts count - 1 helpers, helper i on cpus[i] unless that is negative. Returns how many threads there are.
int pool_start(int count, const int *cpus) {
  for (; threads < count && threads < MAX_THREADS; threads++) {
    unsigned long id;
    helpers[threads].cpu = cpus[threads];
    sem_init(&helpers[threads].alarm, 0, 0);
    if (pthread_create(&id, 0, help, &helpers[threads])) break;
  }
  return threads;
}

// Runs the steps in order, `repeats` times, and returns the nanoseconds. `serial` keeps them on the caller.
long pool_run(const struct step *steps, long count, long repeats, int serial) {
  for (long i = 0; i < count && !serial; i++)
    if (steps[i].parts > 1) {  // the helpers wake before the clock starts, as a peer's do in its warm-up
      run_step(&(struct step){do_nothing, 0, threads}, 1);
      break;
    }
  long start = now();
  for (long repeat = 0; repeat < repeats; repeat++)
    for (long i = 0; i < count; i++) serial ? run_share(steps + i, 0, 1) : run_step(steps + i, 0);
  return now() - start;
}

// One step, for any thread. While another has the pool, or had it at a fork, the caller runs every part.
void pool_launch(void (*entry)(void **, int, int), void **buffers, long parts) {
  static ALONE int busy;
  const struct step step = {entry, buffers, parts};
  if (__atomic_exchange_n(&busy, 1, __ATOMIC_ACQUIRE)) return run_share(&step, 0, 1);
  run_step(&step, 0);
  __atomic_store_n(&busy, 0, __ATOMIC_RELEASE);
}

// Sends the helpers to sleep now.
void pool_rest(void) {
  __atomic_store_n(&order.rest_after, order.number, __ATOMIC_RELAXED);
  unsigned spins = 0;
  for (struct helper *helper = helpers + 1; helper < helpers + threads; helper++)
    while (!__atomic_load_n(&helper->asleep, __ATOMIC_ACQUIRE)) relax(&spins);
}

void pool_dirty_stacks(void) { run_step(&(struct step){dirty_stack, 0, threads}, 1); }

// Pushes everything else out of the caches.
void pool_evict(char *begin, long size) { run_step(&(struct step){touch_lines, (void *[]){begin, begin + size}, threads}, 1); }
