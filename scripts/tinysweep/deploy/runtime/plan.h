// A plan as tables, and what both runtimes do with its weights. deploy/tables.py fills the tables in.

#include "../../devices/system.h"

#ifndef API
#define API  // an export makes these functions static, and wraps them under its own prefix
#endif

enum { OK, NO_MEMORY, NO_WEIGHTS, NOT_WEIGHTS, OTHER_WEIGHTS, SHORT_WEIGHTS, WRONG_PROCESSOR, NO_ARRAY, FIXED_INPUT };
enum { NO_DRIVER = FIXED_INPUT + 1, OUT_OF_RANGE, DRIVER_FAILED = 1000 };  // and on from there, by the driver's own code

// Buffers lie in a private copy of the weights file, in one block that starts as zeros, or in a direct port's array.
enum { WEIGHTS, BLOCK, FIRST_PORT };

struct place {
  long memory, offset;
};

// An input or an output. Its array is copied to or from its home, unless launches can use it where it is.
struct port {
  struct place home;
  long size, rows;  // where it has the length: how many runs of that it holds
  long is_direct, is_fixed, is_variable, ends[2];
};

// What one call runs. Its ports are its inputs, then its outputs. A language model has a second, for prompts,
// and a model with a range of lengths has one for each stretch of it.
struct entry {
  long first_port, inputs, outputs, first_launch, end_launch, least, most;
};

enum { PROMPT = 1 };

struct kernel {
  const void *code;  // a function on the CPU, and a cubin on CUDA
  const char *name;
};

struct launch {
  long kernel, first, count;  // of the arguments
  long grid[3], block[3], shared_bytes, overlaps;
};

struct argument {
  struct place at;
  long map;  // its tensor map, or -1
};

struct tensor_map {
  long dtype, swizzle, rank, sizes[5], strides[4], box[5], steps[5];
};

// A part of a small constant that the weights file lacks.
struct word {
  struct place at;
  long value;
};

struct plan {
  const char *identity;  // of the weights
  long weights_size, block_size, threads;
  long entry_count, port_count, kernel_count, word_count, setups, widest;  // the most arguments that a launch has
  const struct entry *entries;
  const struct port *ports;
  const struct kernel *kernels;
  const struct launch *launches;  // the set-ups come first
  const struct argument *arguments;
  const struct tensor_map *maps;
  const struct word *words;
};

static const char weights_format[] = "tinysweep.weights 1\n";
enum { FORMAT_SIZE = sizeof weights_format - 1, IDENTITY_SIZE = 64 };

API const char *runtime_error_text(int error) {
  switch (error) {
    case OK: return "no error";
    case NO_MEMORY: return "there is not enough memory";
    case NO_WEIGHTS: return "the weights file cannot be read";
    case NOT_WEIGHTS: return "the file does not hold weights in a format that this model reads";
    case OTHER_WEIGHTS: return "the weights file belongs to another model or export";
    case SHORT_WEIGHTS: return "the weights file is truncated";
    case WRONG_PROCESSOR: return "this processor lacks the instructions that the model was built for";
    case NO_ARRAY: return "an input or an output is NULL";
    case FIXED_INPUT: return "an input's values were built into the model, and this call gave it others";
    case OUT_OF_RANGE: return "a variable or a length is outside the range that the model was tuned for";
    case NO_DRIVER: return "there is no NVIDIA driver, or it is older than CUDA 12";
  }
  return error > DRIVER_FAILED ? "the NVIDIA driver failed: its own code is this one less 1000" : "unknown error";
}

// Pages are read when they are first used, and those of the model's state are copied when they are first written.
static int map_weights(const struct plan *plan, const char *path, char **weights) {
  const int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  if (file < 0) return NO_WEIGHTS;
  const long size = lseek(file, 0, SEEK_END);
  char *bytes = mmap(0, plan->weights_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
  close(file);
  if (bytes == MAP_FAILED) return NO_WEIGHTS;
  *weights = bytes;
  if (size < FORMAT_SIZE + IDENTITY_SIZE) return SHORT_WEIGHTS;
  if (memcmp(bytes, weights_format, FORMAT_SIZE)) return NOT_WEIGHTS;
  if (memcmp(bytes + FORMAT_SIZE, plan->identity, IDENTITY_SIZE)) return OTHER_WEIGHTS;
  return size < plan->weights_size ? SHORT_WEIGHTS : OK;
}

// The length is 0 for a model that has no range of them. Gives -1 where no entry serves it.
static int entry_for(const struct plan *plan, int length) {
  for (int n = 0; n < plan->entry_count; n++)
    if (plan->entries[n].least <= length && length <= plan->entries[n].most) return n;
  return -1;
}

// The caller's array is `count` runs of `size` bytes, and at its home they are `pitch` apart.
struct runs {
  long count, size, pitch;
};

static struct runs runs_of(const struct entry *entry, const struct port *port, int length) {
  if (!port->rows || length == entry->most) return (struct runs){port->size > 0, port->size, port->size};
  const long pitch = port->size / port->rows;
  return (struct runs){port->rows, pitch / entry->most * length, pitch};
}

static int check_arrays(const struct plan *plan, const struct entry *entry, const void *const *inputs, void *const *outputs) {
  if (!inputs || (entry->outputs && !outputs)) return NO_ARRAY;
  for (long n = 0; n < entry->inputs + entry->outputs; n++)
    if (plan->ports[entry->first_port + n].size && !(n < entry->inputs ? inputs[n] : outputs[n - entry->inputs])) return NO_ARRAY;
  return OK;
}

// Of an input on the host. `built` is what a fixed one has to be.
static int check_values(const struct port *port, const void *given, const void *built) {
  int value = 0;
  if (port->is_variable) memcpy(&value, given, sizeof value);
  if (value < port->ends[0] || value > port->ends[1]) return OUT_OF_RANGE;
  return port->is_fixed && port->size && memcmp(given, built, port->size) ? FIXED_INPUT : OK;
}
