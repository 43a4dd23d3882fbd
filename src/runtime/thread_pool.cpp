#include "runtime/thread_pool.h"

#include <stdexcept>
#include <utility>

namespace autotune {

ThreadPool::ThreadPool(std::vector<int> cpus)
    : cpus_(std::move(cpus)), pool_(at_pool_create(threads(), cpus_.data()), at_pool_destroy) {
  if (!pool_) throw std::runtime_error("the system refuses to start a thread");
}

void ThreadPool::run(KernelEntry entry, void* const* arguments, int64_t items, void* const* scratch) {
  enlist_caller();
  at_pool_run(pool_.get(), entry, arguments, items, scratch);
}

void ThreadPool::wake() {
  enlist_caller();
  at_pool_wake(pool_.get());
}

void ThreadPool::sleep() {
  if (!std::exchange(caller_enlisted_, false)) return;
  at_pool_sleep(pool_.get());
  sched_setaffinity(0, sizeof caller_affinity_, &caller_affinity_);
  at_restore_float_mode(caller_float_mode_);
}

void ThreadPool::enlist_caller() {
  if (std::exchange(caller_enlisted_, true)) return;
  sched_getaffinity(0, sizeof caller_affinity_, &caller_affinity_);
  at_pin(cpus_[0]);
  caller_float_mode_ = at_flush_denormals();
}

}  // namespace autotune
