// Runs a kernel's work items on several threads, with a hand-off of well under a microsecond.
//
// Each thread starts on its own contiguous share of the items, the same in every call, so that it finds
// its data in its own caches. One that is done steals from the far end of another's share. Nobody waits
// for a thread that has taken no work, so a core lost to another process slows a call but never stalls it.
#ifndef AUTOTUNE_RUNTIME_POOL_H
#define AUTOTUNE_RUNTIME_POOL_H

#include <stdint.h>

typedef void (*at_kernel)(void* const* arguments, int64_t first_item, int64_t end_item, void* scratch);
typedef struct at_pool at_pool;

// For use by one thread at a time, which takes part in the work as thread 0. Given `cpus`, each other thread
// is pinned to its own. Null if the system refuses.
at_pool* at_pool_create(int threads, const int* cpus);
void at_pool_destroy(at_pool* pool);
// A forked child has the pool but not its threads. Without this call it does all the work itself.
void at_pool_recover_from_fork(at_pool* pool);

// A pool with no threads of its own, whose helpers are guests. Between `admit` and `dismiss`, any thread may
// be one, under a number from 1 up that no other has. A guest that never comes is not missed.
at_pool* at_pool_create_for_guests(int threads);
void at_pool_admit(at_pool* pool);
void at_pool_help(at_pool* pool, int thread);
void at_pool_dismiss(at_pool* pool);

// Returns when every item has run. `scratch` holds a pointer for each thread, or is null.
void at_pool_run(at_pool* pool, at_kernel kernel, void* const* arguments, int64_t items,
                 void* const* scratch);

// Idle threads spin for half a millisecond and then sleep. These two cut the wait either way.
void at_pool_wake(at_pool* pool);
void at_pool_sleep(at_pool* pool);

// By the system's id of the thread, or 0 for the calling one.
void at_pin(int thread, int cpu);

// On the monotonic clock.
int64_t at_nanoseconds(void);

#endif
