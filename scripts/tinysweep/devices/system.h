// What the pool and the runtimes take from the C library, on 64-bit Linux.

#if __STDC_HOSTED__

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#else  // tinysweep's own compiler runs with no system headers

typedef unsigned long size_t, pthread_t;
typedef struct { long opaque[8]; } sem_t;
struct timespec { long tv_sec, tv_nsec; };

enum { CLOCK_MONOTONIC = 1, O_RDONLY = 0, O_CLOEXEC = 02000000, SEEK_END = 2, RTLD_NOW = 2 };
enum { PROT_READ = 1, PROT_WRITE = 2, MAP_PRIVATE = 2, MAP_ANONYMOUS = 0x20, MADV_DONTNEED = 4, MADV_HUGEPAGE = 14 };
#define MAP_FAILED ((void *)-1)

int clock_gettime(int, struct timespec *);
int getpid(void), sched_yield(void);
int sched_getaffinity(int, size_t, void *), sched_setaffinity(int, size_t, const void *);
int pthread_create(pthread_t *, const void *, void *(*)(void *), void *), pthread_join(pthread_t, void **);
int sem_init(sem_t *, int, unsigned), sem_post(sem_t *), sem_wait(sem_t *);
int open(const char *, int, ...), close(int);
long lseek(int, long, int);
void *mmap(void *, size_t, int, int, int, long);
int munmap(void *, size_t), madvise(void *, size_t, int);
void *aligned_alloc(size_t, size_t), *calloc(size_t, size_t), free(void *);
void *memcpy(void *, const void *, size_t), *memset(void *, int, size_t);
int memcmp(const void *, const void *, size_t);
void *dlopen(const char *, int), *dlsym(void *, const char *);

#endif

// A signal does not end the wait.
static inline void wait_for(sem_t *semaphore) {
  while (sem_wait(semaphore)) {}
}
