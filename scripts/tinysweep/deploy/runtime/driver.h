// The part of the CUDA driver that the runtime calls. It is opened at run time, so that building needs no toolkit.

#include "../../devices/system.h"

typedef void *handle;
typedef unsigned long long device_address;

enum { OUT_OF_MEMORY = 2, NO_BINARY_FOR_GPU = 209 };
enum { MAX_DYNAMIC_SHARED_BYTES = 8, NON_PORTABLE_CLUSTER_SIZE = 14, COMPUTE_CAPABILITY_MAJOR = 75 };
enum { NON_BLOCKING = 1, CAPTURE_RELAXED = 2, NO_TIMING = 2, PROGRAMMATIC_SERIALIZATION = 6, L2_PROMOTION_256B = 3 };

struct launch_attribute {
  int id, padding;
  union {
    int allowed;
    long size[8];
  } value;
};

struct launch_config {
  unsigned grid[3], block[3], shared_bytes;
  handle stream;
  struct launch_attribute *attributes;
  unsigned attribute_count;
};

#define DRIVER_FUNCTIONS(X)                                                                                \
  X(cuInit, unsigned)                                                                                      \
  X(cuDeviceGet, int *, int)                                                                               \
  X(cuDeviceGetAttribute, int *, int, int)                                                                 \
  X(cuDevicePrimaryCtxRetain, handle *, int)                                                               \
  X(cuDevicePrimaryCtxRelease_v2, int)                                                                     \
  X(cuCtxPushCurrent_v2, handle)                                                                           \
  X(cuCtxPopCurrent_v2, handle *)                                                                          \
  X(cuMemAlloc_v2, device_address *, size_t)                                                               \
  X(cuMemFree_v2, device_address)                                                                          \
  X(cuMemsetD8Async, device_address, unsigned char, size_t, handle)                                        \
  X(cuMemcpyAsync, device_address, device_address, size_t, handle)                                         \
  X(cuModuleLoadData, handle *, const void *)                                                              \
  X(cuModuleUnload, handle)                                                                                \
  X(cuModuleGetFunction, handle *, handle, const char *)                                                   \
  X(cuFuncGetAttribute, int *, int, handle)                                                                \
  X(cuFuncSetAttribute, handle, int, int)                                                                  \
  X(cuLaunchKernelEx, const struct launch_config *, handle, void **, void **)                              \
  X(cuStreamCreate, handle *, unsigned)                                                                    \
  X(cuStreamDestroy_v2, handle)                                                                            \
  X(cuStreamSynchronize, handle)                                                                           \
  X(cuStreamBeginCapture_v2, handle, int)                                                                  \
  X(cuStreamEndCapture, handle, handle *)                                                                  \
  X(cuGraphInstantiateWithFlags, handle *, handle, unsigned long long)                                     \
  X(cuGraphDestroy, handle)                                                                                \
  X(cuGraphLaunch, handle, handle)                                                                         \
  X(cuGraphExecDestroy, handle)                                                                            \
  X(cuEventCreate, handle *, unsigned)                                                                     \
  X(cuEventDestroy_v2, handle)                                                                             \
  X(cuEventRecord, handle, handle)                                                                         \
  X(cuEventSynchronize, handle)                                                                            \
  X(cuTensorMapEncodeTiled, void *, int, unsigned, void *, const long *, const long *, const unsigned *,   \
    const unsigned *, int, int, int, int)

struct driver {
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
  DRIVER_FUNCTIONS(DECLARE)
};

// The library stays open, since the driver's own threads outlive any model.
static int open_driver(struct driver *driver) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
#define FIND(name, ...) && (driver->name = dlsym(library, #name))
  return library DRIVER_FUNCTIONS(FIND);
}
