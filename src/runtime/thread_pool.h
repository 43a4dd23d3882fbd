// The pool as a worker uses it: with every thread pinned, so that timings repeat.
#pragma once

#include <sched.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/c_runtime.h"

namespace autotune {

using KernelEntry = at_kernel;

// For use by one thread, which takes part in the work. That thread is pinned from its first call until
// sleep().
class ThreadPool {
 public:
  // One thread for each CPU; the first is the caller's.
  explicit ThreadPool(std::vector<int> cpus);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { sleep(); }

  int threads() const { return static_cast<int>(cpus_.size()); }
  // For the runtime's C.
  const autotune_threads* handle() const { return threads_.get(); }

  // As at_launch_on_cpu.
  void launch(std::span<const at_cpu_launch> launches, int64_t times = 1);
  // These three are as in pool.h.
  void run(KernelEntry entry, void* const* arguments, int64_t items, void* const* scratch = nullptr);
  void wake();
  void sleep();

 private:
  at_pool* pool() const { return static_cast<at_pool*>(threads_->context); }
  void enlist_caller();

  std::vector<int> cpus_;
  std::unique_ptr<autotune_threads, decltype(&at_threads_destroy)> threads_;
  bool caller_enlisted_ = false;
  cpu_set_t caller_affinity_{};
};

}  // namespace autotune
