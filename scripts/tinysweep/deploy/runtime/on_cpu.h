// Runs a plan on the CPU. Each model has its own memory and threads, and takes one call at a time.

#include "plan.h"
#include "../../devices/cpu/pool.h"

#define DIRECT_ALIGNMENT 16       // the widest access that needs it
#define HUGE_BYTES (4 << 20)      // from this size on, the block asks for huge pages, as the timed buffers had

struct model {
  const struct plan *plan;
  struct pool *pool;
  sem_t turn;
  void **buffers;  // of the launch that is running
  char *memories[];
};

static char *address(const struct model *model, struct place at) { return model->memories[at.memory] + at.offset; }

static void run_launch(struct model *model, const struct launch *launch) {
  const struct plan *plan = model->plan;
  for (long n = 0; n < launch->count; n++) model->buffers[n] = address(model, plan->arguments[launch->first + n].at);
  run_step(model->pool, &(struct step){(entry_point *)plan->kernels[launch->kernel].code, model->buffers, launch->grid[0]}, 0);
}

// Helpers keep to a core each only where they have all the cores: otherwise processes would choose the same ones.
static struct pool *start_threads(int wanted, int most) {
  unsigned long mask[MASK_WORDS] = {0};
  int cpus[MASK_WORDS * 64], allowed = 0;
  sched_getaffinity(0, sizeof mask, (void *)mask);
  for (int cpu = 0; cpu < MASK_WORDS * 64; cpu++)
    if (mask[cpu / 64] >> cpu % 64 & 1) cpus[allowed++] = cpu;
  int threads = wanted > 0 ? wanted : allowed ? allowed : 1;
  if (threads > most) threads = most;
  return start_pool(threads, threads == allowed ? cpus : 0);
}

API void runtime_destroy(struct model *model) {
  if (!model) return;
  stop_pool(model->pool);
  if (model->memories[WEIGHTS]) munmap(model->memories[WEIGHTS], model->plan->weights_size);
  if (model->memories[BLOCK]) munmap(model->memories[BLOCK], model->plan->block_size);
  free(model->buffers);
  free(model);
}

static int set_up(struct model *model, const char *weights, int threads) {
  const struct plan *plan = model->plan;
  const int error = map_weights(plan, weights, &model->memories[WEIGHTS]);
  if (error) return error;
  char *block = mmap(0, plan->block_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return NO_MEMORY;
  model->memories[BLOCK] = block;
  if (plan->block_size >= HUGE_BYTES) madvise(block, plan->block_size, MADV_HUGEPAGE);
  model->buffers = calloc(plan->widest, sizeof(void *));
  model->pool = start_threads(threads, plan->threads);
  if (!model->buffers || !model->pool) return NO_MEMORY;
  sem_init(&model->turn, 0, 1);
  for (long n = 0; n < plan->word_count; n++) memcpy(address(model, plan->words[n].at), &plan->words[n].value, sizeof(long));
  for (long n = 0; n < plan->setups; n++) {
    run_launch(model, &plan->launches[n]);
    madvise(model->memories[WEIGHTS], plan->weights_size, MADV_DONTNEED);  // what is packed need not stay in memory twice
  }
  return OK;
}

API int runtime_create(const struct plan *plan, const char *weights, int threads, struct model **made) {
  struct model *model = *made = calloc(1, sizeof *model + (FIRST_PORT + plan->port_count) * sizeof(char *));
  if (!model) return NO_MEMORY;
  model->plan = plan;
  const int error = set_up(model, weights, threads);
  if (error) runtime_destroy(model), *made = 0;
  return error;
}

// Chooses between the caller's array and the port's home, and gives the home where that has to be copied.
static char *attach(struct model *model, long number, const void *array, int would_do) {
  const struct port *port = &model->plan->ports[number];
  char *const home = address(model, port->home);
  const int is_direct = port->is_direct && would_do && (size_t)array % DIRECT_ALIGNMENT == 0;
  model->memories[FIRST_PORT + number] = is_direct ? (char *)array : home;
  return is_direct || !port->size ? 0 : home;
}

// An output may be given an input's array, as a recurrent model's state is.
static int overlaps_no_input(const struct port *ports, long count, const void *const *inputs, const void *output, long size) {
  for (long n = 0; n < count; n++)
    if ((size_t)output < (size_t)inputs[n] + ports[n].size && (size_t)inputs[n] < (size_t)output + size) return 0;
  return 1;
}

static int run_alone(struct model *model, const struct entry *entry, int length, const void *const *inputs, void *const *outputs) {
  const struct plan *plan = model->plan;
  const long first_result = entry->first_port + entry->inputs;
  const struct port *const ports = plan->ports + entry->first_port, *const results = plan->ports + first_result;
  for (long n = 0; n < entry->inputs; n++) {
    const struct runs runs = runs_of(entry, &ports[n], length);
    char *const home = attach(model, entry->first_port + n, inputs[n], runs.size == runs.pitch);
    const int error = check_values(&ports[n], inputs[n], home);
    if (error) return error;
    for (long run = 0; run < runs.count && home && !ports[n].is_fixed; run++) {
      memcpy(home + run * runs.pitch, (const char *)inputs[n] + run * runs.size, runs.size);
      memset(home + run * runs.pitch + runs.size, 0, runs.pitch - runs.size);
    }
  }
  for (long n = 0; n < entry->outputs; n++) {
    const struct runs runs = runs_of(entry, &results[n], length);
    const int is_apart = overlaps_no_input(ports, entry->inputs, inputs, outputs[n], results[n].size);
    attach(model, first_result + n, outputs[n], is_apart && runs.size == runs.pitch);
  }
  for (long n = entry->first_launch; n < entry->end_launch; n++) run_launch(model, &plan->launches[n]);
  for (long n = 0; n < entry->outputs; n++) {
    const char *const result = model->memories[FIRST_PORT + first_result + n];
    const struct runs runs = runs_of(entry, &results[n], length);
    for (long run = 0; run < runs.count && result != outputs[n]; run++)
      memcpy((char *)outputs[n] + run * runs.size, result + run * runs.pitch, runs.size);
  }
  return OK;
}

static int run_in_turn(struct model *model, int number, int length, const void *const *inputs, void *const *outputs) {
  if (number < 0) return OUT_OF_RANGE;
  const struct entry *const entry = &model->plan->entries[number];
  int error = check_arrays(model->plan, entry, inputs, outputs);
  if (error) return error;
  wait_for(&model->turn);
  error = run_alone(model, entry, length, inputs, outputs);
  sem_post(&model->turn);
  return error;
}

API int runtime_run(struct model *model, int length, const void *const *inputs, void *const *outputs) {
  return run_in_turn(model, entry_for(model->plan, length), length, inputs, outputs);
}

__attribute__((unused)) API int runtime_prompt(struct model *model, const void *const *inputs) {
  return run_in_turn(model, PROMPT, 0, inputs, 0);
}
