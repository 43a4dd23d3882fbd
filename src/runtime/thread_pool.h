// The pool as a worker uses it: with every thread pinned, so that timings repeat.
#pragma once

#include <sched.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/pool.h"

namespace autotune {

using KernelEntry = at_kernel;

// For use by one thread, which takes part in the work. From its first run() or wake() until sleep(),
// that thread is pinned and flushes denormals to zero, as the pool's own threads always do.
class ThreadPool {
 public:
  // One thread for each CPU; the first is the caller's.
  explicit ThreadPool(std::vector<int> cpus);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { sleep(); }

  int threads() const { return static_cast<int>(cpus_.size()); }

  // These three are as in pool.h.
  void run(KernelEntry entry, void* const* arguments, int64_t items, void* const* scratch = nullptr);
  void wake();
  void sleep();

 private:
  void enlist_caller();

  std::vector<int> cpus_;
  std::unique_ptr<at_pool, decltype(&at_pool_destroy)> pool_;
  bool caller_enlisted_ = false;
  cpu_set_t caller_affinity_{};
  uint64_t caller_float_mode_ = 0;
};

}  // namespace autotune
