#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runtime/pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "runtime/processor.h"

enum {
  kSpinNanoseconds = 500 * 1000,
  kLongestWakeNanoseconds = 2 * 1000 * 1000,
  kSpinsBetweenClockReads = 64,
  kSpinsBeforeYielding = 1 << 16,
  // A claim takes half of what is left, so an undisturbed share runs in five pieces.
  kChunksPerShare = 16,
  kApart = 128,  // bytes, so that no two threads write one pair of cache lines
};

#if defined(__x86_64__)
static void relax(void) { __builtin_ia32_pause(); }
#else
static void relax(void) { __asm__ volatile("yield"); }
#endif

typedef struct {
  // The chunks that nobody has claimed: the first in the low half, and their end in the high.
  alignas(kApart) _Atomic uint32_t unclaimed;
  at_pool* pool;
  pthread_t helper;
  int cpu;  // or -1
} at_share;

struct at_pool {
  // What helpers read at the start of a call shares one cache line.
  alignas(kApart) _Atomic uint32_t announcements;
  atomic_int sleepers;
  atomic_bool drowsy;
  atomic_bool stopping;
  int threads;
  // These are read only by a thread that holds a claim, during which they cannot change.
  at_kernel kernel;
  void* const* arguments;
  int64_t items;
  void* const* scratch;

  alignas(kApart) atomic_int unfinished_chunks;
  int started;    // threads, with the caller; 0 if its helpers are guests
  pid_t process;  // that has them
  at_share shares[];
};

// Where the system refuses, kernels still run, only less evenly.
void at_pin(int thread, int cpu) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  sched_setaffinity(thread, sizeof only, &only);
}

int64_t at_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * (int64_t)1000000000 + now.tv_nsec;
}

static int64_t first_item_of(const at_pool* pool, int share) { return pool->items * share / pool->threads; }

// Returns how many it has run: none, once the share is used up.
static int run_some(at_pool* pool, int share, int thread) {
  _Atomic uint32_t* unclaimed = &pool->shares[share].unclaimed;
  uint32_t left = atomic_load_explicit(unclaimed, memory_order_relaxed);
  uint32_t first = 0;
  uint32_t half = 0;
  uint32_t rest = 0;
  do {
    const uint32_t end = left >> 16;
    half = (end - (left & 0xffff) + 1) / 2;
    if (half == 0) return 0;
    first = share == thread ? left & 0xffff : end - half;
    rest = share == thread ? left + half : left - (half << 16);
  } while (!atomic_compare_exchange_weak_explicit(unclaimed, &left, rest, memory_order_acquire,
                                                  memory_order_relaxed));

  const int64_t start = first_item_of(pool, share);
  const int64_t items = first_item_of(pool, share + 1) - start;
  const int64_t scale = items <= kChunksPerShare ? kChunksPerShare : items;
  pool->kernel(pool->arguments, start + scale * first / kChunksPerShare,
               start + scale * (first + half) / kChunksPerShare,
               pool->scratch != NULL ? pool->scratch[thread] : NULL);
  return (int)half;
}

static void work(at_pool* pool, int thread) {
  int finished = 0;
  for (int step = 0; step < pool->threads; ++step) {
    for (int chunks = 1; chunks > 0; finished += chunks)
      chunks = run_some(pool, (thread + step) % pool->threads, thread);
  }
  if (finished != 0) atomic_fetch_sub_explicit(&pool->unfinished_chunks, finished, memory_order_release);
}

// A helper counts itself a sleeper before the system compares the word, so no announcement is missed.
static void announce(at_pool* pool) {
  ++pool->announcements;
  if (pool->sleepers != 0)
    syscall(SYS_futex, &pool->announcements, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void await_announcement(at_pool* pool, uint32_t seen) {
  const int64_t bedtime = at_nanoseconds() + kSpinNanoseconds;
  while (!atomic_load_explicit(&pool->drowsy, memory_order_relaxed) && at_nanoseconds() < bedtime) {
    for (int spin = 0; spin < kSpinsBetweenClockReads; ++spin) {
      if (atomic_load_explicit(&pool->announcements, memory_order_acquire) != seen) return;
      relax();
    }
  }
  ++pool->sleepers;
  while (pool->announcements == seen)
    syscall(SYS_futex, &pool->announcements, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
  --pool->sleepers;
}

void at_pool_help(at_pool* pool, int thread) {
  const uint64_t mode = at_use_default_float_mode();
  for (uint32_t seen = pool->announcements; !pool->stopping; seen = pool->announcements) {
    work(pool, thread);
    await_announcement(pool, seen);
  }
  at_restore_float_mode(mode);
}

void at_pool_admit(at_pool* pool) {
  pool->stopping = false;
  pool->drowsy = false;
}

void at_pool_dismiss(at_pool* pool) {
  pool->stopping = true;
  announce(pool);
}

static void* help(void* own) {
  const at_share* share = own;
  if (share->cpu >= 0) at_pin(0, share->cpu);
  at_pool_help(share->pool, (int)(share - share->pool->shares));
  return NULL;
}

static bool start_helpers(at_pool* pool) {
  pool->process = getpid();
  pool->sleepers = 0;
  for (pool->started = 1; pool->started < pool->threads; ++pool->started) {
    at_share* share = &pool->shares[pool->started];
    if (pthread_create(&share->helper, NULL, help, share) != 0) return false;
  }
  return true;
}

at_pool* at_pool_create_for_guests(int threads) {
  const size_t bytes = sizeof(at_pool) + (size_t)threads * sizeof(at_share);
  void* memory = NULL;
  if (posix_memalign(&memory, kApart, bytes) != 0) return NULL;
  at_pool* pool = memset(memory, 0, bytes);
  pool->threads = threads;
  pool->drowsy = true;
  return pool;
}

at_pool* at_pool_create(int threads, const int* cpus) {
  at_pool* pool = at_pool_create_for_guests(threads);
  if (pool == NULL) return NULL;
  for (int thread = 0; thread < threads; ++thread) {
    pool->shares[thread].pool = pool;
    pool->shares[thread].cpu = cpus != NULL ? cpus[thread] : -1;
  }
  if (start_helpers(pool)) return pool;
  at_pool_destroy(pool);
  return NULL;
}

// The share of a helper that cannot be started is stolen like any other.
void at_pool_recover_from_fork(at_pool* pool) {
  if (pool->started == 0 || pool->process == getpid()) return;
  for (int thread = 0; thread < pool->threads; ++thread) pool->shares[thread].unclaimed = 0;
  start_helpers(pool);
}

void at_pool_destroy(at_pool* pool) {
  if (pool == NULL) return;
  at_pool_dismiss(pool);
  for (int thread = 1; thread < pool->started && pool->process == getpid(); ++thread)
    pthread_join(pool->shares[thread].helper, NULL);
  free(pool);
}

static void stay_up(at_pool* pool) {
  if (atomic_load_explicit(&pool->drowsy, memory_order_relaxed)) pool->drowsy = false;
}

void at_pool_run(at_pool* pool, at_kernel kernel, void* const* arguments, int64_t items,
                 void* const* scratch) {
  if (items <= 1 || pool->threads == 1) {
    if (items > 0) kernel(arguments, 0, items, scratch != NULL ? scratch[0] : NULL);
    return;
  }
  stay_up(pool);
  pool->kernel = kernel;
  pool->arguments = arguments;
  pool->items = items;
  pool->scratch = scratch;
  const int64_t most_chunks = (int64_t)kChunksPerShare * pool->threads;
  atomic_store_explicit(&pool->unfinished_chunks, (int)(items < most_chunks ? items : most_chunks),
                        memory_order_relaxed);
  for (int share = 0; share < pool->threads; ++share) {
    const int64_t own = first_item_of(pool, share + 1) - first_item_of(pool, share);
    const uint32_t chunks = own < kChunksPerShare ? (uint32_t)own : kChunksPerShare;
    atomic_store_explicit(&pool->shares[share].unclaimed, chunks << 16, memory_order_release);
  }
  announce(pool);
  work(pool, 0);
  for (int64_t spins = 0; atomic_load_explicit(&pool->unfinished_chunks, memory_order_acquire) != 0;
       ++spins) {
    if (spins < kSpinsBeforeYielding) {
      relax();
    } else {
      sched_yield();
    }
  }
}

void at_pool_wake(at_pool* pool) {
  stay_up(pool);
  announce(pool);
  const int64_t give_up = at_nanoseconds() + kLongestWakeNanoseconds;
  while (pool->sleepers != 0 && at_nanoseconds() < give_up) relax();
}

void at_pool_sleep(at_pool* pool) { pool->drowsy = true; }
