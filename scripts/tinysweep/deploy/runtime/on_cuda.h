// Runs a plan on an NVIDIA GPU, as one graph between the copies of its inputs and of its outputs.
//
// It works in the card's primary context and on its default stream, which other libraries share. Arrays may lie on
// the host or on the card.

#include "plan.h"
#include "driver.h"

#define CALL(name, ...) model->driver.name(__VA_ARGS__)
#define TRY(name, ...)                            \
  do {                                            \
    const int result = CALL(name, __VA_ARGS__);   \
    if (result) return error_of(result);          \
  } while (0)

// A kernel's argument: an address or a tensor map.
union __attribute__((aligned(128))) value {
  device_address address;
  char map[128];
};

struct model {
  const struct plan *plan;
  struct driver driver;
  int device, generation;
  handle context, stream, *graphs, inputs_read;
  char *weights, *copy;  // the file, and room for an input that is checked
  device_address memories[FIRST_PORT];
  sem_t turn;
  struct {
    handle module, function;
  } kernels[];
};

static int error_of(int result) {
  return result == OUT_OF_MEMORY ? NO_MEMORY : result == NO_BINARY_FOR_GPU ? WRONG_PROCESSOR : DRIVER_FAILED + result;
}

// A graph keeps its addresses, so every port is used at its home.
static device_address address(const struct model *model, struct place at) {
  if (at.memory >= FIRST_PORT) return address(model, model->plan->ports[at.memory - FIRST_PORT].home) + at.offset;
  return model->memories[at.memory] + at.offset;
}

static int fill_in(struct model *model, const struct argument *argument, union value *value) {
  value->address = address(model, argument->at);
  if (argument->map < 0) return OK;
  const struct tensor_map *map = &model->plan->maps[argument->map];
  unsigned box[5], steps[5];
  for (int axis = 0; axis < 5; axis++) box[axis] = map->box[axis], steps[axis] = map->steps[axis];
  TRY(cuTensorMapEncodeTiled, value, map->dtype, map->rank, (void *)value->address, map->sizes, map->strides, box, steps, 0,
      map->swizzle, L2_PROMOTION_256B, 0);
  return OK;
}

static int enqueue(struct model *model, const struct launch *launch, int may_start_early) {
  union value values[launch->count];
  void *pointers[launch->count];
  for (long n = 0; n < launch->count; n++) {
    const int error = fill_in(model, &model->plan->arguments[launch->first + n], pointers[n] = &values[n]);
    if (error) return error;
  }
  struct launch_attribute early = {.id = PROGRAMMATIC_SERIALIZATION, .value.allowed = 1};
  struct launch_config config = {.shared_bytes = launch->shared_bytes, .stream = model->stream, .attributes = &early};
  config.attribute_count = may_start_early && launch->overlaps && model->generation >= 9;
  for (int axis = 0; axis < 3; axis++) config.grid[axis] = launch->grid[axis], config.block[axis] = launch->block[axis];
  const handle function = model->kernels[launch->kernel].function;
  int allowed;
  TRY(cuFuncGetAttribute, &allowed, MAX_DYNAMIC_SHARED_BYTES, function);
  if (launch->shared_bytes > allowed) TRY(cuFuncSetAttribute, function, MAX_DYNAMIC_SHARED_BYTES, launch->shared_bytes);
  TRY(cuLaunchKernelEx, &config, function, pointers, 0);
  return OK;
}

// The first launch waits like any other, so that a run never overlaps the copies or the last run's end.
static int capture(struct model *model, long number) {
  const struct plan *plan = model->plan;
  const struct entry *const entry = &plan->entries[number];
  int error = OK;
  handle graph = 0;
  TRY(cuStreamBeginCapture_v2, model->stream, CAPTURE_RELAXED);
  for (long n = entry->first_launch; n < entry->end_launch && !error; n++)
    error = enqueue(model, &plan->launches[n], n > entry->first_launch);
  int result = CALL(cuStreamEndCapture, model->stream, &graph);
  if (!error && !result) result = CALL(cuGraphInstantiateWithFlags, &model->graphs[number], graph, 0);
  if (graph) CALL(cuGraphDestroy, graph);
  return error ? error : result ? error_of(result) : OK;
}

static int set_up(struct model *model) {
  const struct plan *plan = model->plan;
  TRY(cuDeviceGetAttribute, &model->generation, COMPUTE_CAPABILITY_MAJOR, model->device);
  for (long n = 0; n < plan->kernel_count; n++) {
    TRY(cuModuleLoadData, &model->kernels[n].module, plan->kernels[n].code);
    TRY(cuModuleGetFunction, &model->kernels[n].function, model->kernels[n].module, plan->kernels[n].name);
    if (model->generation == 9) TRY(cuFuncSetAttribute, model->kernels[n].function, NON_PORTABLE_CLUSTER_SIZE, 1);
  }
  TRY(cuStreamCreate, &model->stream, NON_BLOCKING);
  TRY(cuEventCreate, &model->inputs_read, NO_TIMING);
  TRY(cuMemAlloc_v2, &model->memories[WEIGHTS], plan->weights_size);
  TRY(cuMemAlloc_v2, &model->memories[BLOCK], plan->block_size);
  TRY(cuMemcpyAsync, model->memories[WEIGHTS], (device_address)model->weights, plan->weights_size, model->stream);
  TRY(cuMemsetD8Async, model->memories[BLOCK], 0, plan->block_size, model->stream);
  for (long n = 0; n < plan->word_count; n++)
    TRY(cuMemcpyAsync, address(model, plan->words[n].at), (device_address)&plan->words[n].value, sizeof(long), model->stream);
  for (long n = 0; n < plan->setups; n++) {
    const int error = enqueue(model, &plan->launches[n], 0);
    if (error) return error;
  }
  TRY(cuStreamSynchronize, model->stream);
  madvise(model->weights, plan->weights_size, MADV_DONTNEED);
  int error = OK;
  for (long n = 0; n < plan->entry_count && !error; n++) error = capture(model, n);
  return error;
}

static int open_card(struct model *model, int index) {
  if (!open_driver(&model->driver)) return NO_DRIVER;
  TRY(cuInit, 0);
  TRY(cuDeviceGet, &model->device, index);
  TRY(cuDevicePrimaryCtxRetain, &model->context, model->device);
  TRY(cuCtxPushCurrent_v2, model->context);
  const int error = set_up(model);
  CALL(cuCtxPopCurrent_v2, &(handle){0});
  return error;
}

API void runtime_destroy(struct model *model) {
  if (!model) return;
  if (model->context && !CALL(cuCtxPushCurrent_v2, model->context)) {
    CALL(cuStreamSynchronize, 0);
    for (int n = 0; n < model->plan->entry_count; n++)
      if (model->graphs[n]) CALL(cuGraphExecDestroy, model->graphs[n]);
    if (model->inputs_read) CALL(cuEventDestroy_v2, model->inputs_read);
    if (model->stream) CALL(cuStreamDestroy_v2, model->stream);
    for (int n = 0; n < FIRST_PORT; n++)
      if (model->memories[n]) CALL(cuMemFree_v2, model->memories[n]);
    for (long n = 0; n < model->plan->kernel_count; n++)
      if (model->kernels[n].module) CALL(cuModuleUnload, model->kernels[n].module);
    CALL(cuCtxPopCurrent_v2, &(handle){0});
    CALL(cuDevicePrimaryCtxRelease_v2, model->device);
  }
  if (model->weights) munmap(model->weights, model->plan->weights_size);
  free(model->copy);
  free(model->graphs);
  free(model);
}

API int runtime_create(const struct plan *plan, const char *weights, int index, struct model **made) {
  struct model *model = *made = calloc(1, sizeof *model + plan->kernel_count * sizeof *model->kernels);
  if (!model) return NO_MEMORY;
  model->plan = plan;
  sem_init(&model->turn, 0, 1);
  long largest = sizeof(int);
  for (long n = 0; n < plan->port_count; n++)
    if (plan->ports[n].is_fixed && plan->ports[n].size > largest) largest = plan->ports[n].size;
  model->copy = calloc(1, largest), model->graphs = calloc(plan->entry_count, sizeof(handle));
  int error = model->copy && model->graphs ? map_weights(plan, weights, &model->weights) : NO_MEMORY;
  if (!error) error = open_card(model, index);
  if (error) runtime_destroy(model), *made = 0;
  return error;
}

static int run_alone(struct model *model, int number, int length, const void *const *inputs, void *const *outputs,
                     int to_the_end) {
  const struct entry *const entry = &model->plan->entries[number];
  const struct port *const ports = model->plan->ports + entry->first_port;
  for (long n = 0; n < entry->inputs; n++) {
    const struct port *port = &ports[n];
    if (!port->size) continue;
    const struct runs runs = runs_of(entry, port, length);
    if (runs.size < runs.pitch) TRY(cuMemsetD8Async, address(model, port->home), 0, port->size, 0);
    for (long run = 0; run < runs.count && !port->is_fixed; run++)
      TRY(cuMemcpyAsync, address(model, port->home) + run * runs.pitch, (device_address)inputs[n] + run * runs.size, runs.size, 0);
    if (!port->is_fixed && !port->is_variable) continue;
    TRY(cuMemcpyAsync, (device_address)model->copy, (device_address)inputs[n], port->size, 0);
    TRY(cuStreamSynchronize, 0);
    const int error = check_values(port, model->copy, model->weights + port->is_fixed * port->home.offset);
    if (error) return error;
  }
  if (!to_the_end) TRY(cuEventRecord, model->inputs_read, 0);
  TRY(cuGraphLaunch, model->graphs[number], 0);
  for (long n = 0; n < entry->outputs; n++) {
    const struct port *port = &ports[entry->inputs + n];
    const struct runs runs = runs_of(entry, port, length);
    for (long run = 0; run < runs.count; run++)
      TRY(cuMemcpyAsync, (device_address)outputs[n] + run * runs.size, address(model, port->home) + run * runs.pitch, runs.size, 0);
  }
  if (to_the_end) TRY(cuStreamSynchronize, 0);
  else TRY(cuEventSynchronize, model->inputs_read);
  return OK;
}

static int run_in_turn(struct model *model, int number, int length, const void *const *inputs, void *const *outputs,
                       int to_the_end) {
  if (number < 0) return OUT_OF_RANGE;
  int error = check_arrays(model->plan, &model->plan->entries[number], inputs, outputs);
  if (error) return error;
  TRY(cuCtxPushCurrent_v2, model->context);
  wait_for(&model->turn);
  error = run_alone(model, number, length, inputs, outputs, to_the_end);
  sem_post(&model->turn);
  CALL(cuCtxPopCurrent_v2, &(handle){0});
  return error;
}

API int runtime_run(struct model *model, int length, const void *const *inputs, void *const *outputs) {
  return run_in_turn(model, entry_for(model->plan, length), length, inputs, outputs, 1);
}

__attribute__((unused)) API int runtime_prompt(struct model *model, const void *const *inputs) {
  return run_in_turn(model, PROMPT, 0, inputs, 0, 1);
}

// Returns once the inputs have been read. Later work on the default stream finds the outputs.
API int runtime_start(struct model *model, int length, const void *const *inputs, void *const *outputs) {
  return run_in_turn(model, entry_for(model->plan, length), length, inputs, outputs, 0);
}

// For a caller that feeds a model on the card: the first entry's graph, and then the address of each of its ports.
__attribute__((unused)) API void runtime_lend(const struct model *model, device_address *lent) {
  const struct entry *const entry = model->plan->entries;
  *lent++ = (device_address)model->graphs[0];
  for (long n = 0; n < entry->inputs + entry->outputs; n++) lent[n] = address(model, model->plan->ports[n].home);
}
