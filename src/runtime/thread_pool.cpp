#include "runtime/thread_pool.h"

#include <stdexcept>
#include <utility>

namespace autotune {

ThreadPool::ThreadPool(std::vector<int> cpus)
    : cpus_(std::move(cpus)), threads_(at_threads_create(threads(), cpus_.data()), at_threads_destroy) {
  if (!threads_) throw std::runtime_error("the system refuses to start a thread");
}

void ThreadPool::launch(std::span<const at_cpu_launch> launches, int64_t times) {
  enlist_caller();
  at_launch_on_cpu(launches.data(), launches.size(), times, handle());
}

void ThreadPool::run(KernelEntry entry, void* const* arguments, int64_t items, void* const* scratch) {
  enlist_caller();
  at_pool_run(pool(), entry, arguments, items, scratch);
}

void ThreadPool::wake() {
  enlist_caller();
  at_pool_wake(pool());
}

void ThreadPool::sleep() {
  if (!std::exchange(caller_enlisted_, false)) return;
  at_pool_sleep(pool());
  sched_setaffinity(0, sizeof caller_affinity_, &caller_affinity_);
}

void ThreadPool::enlist_caller() {
  if (std::exchange(caller_enlisted_, true)) return;
  sched_getaffinity(0, sizeof caller_affinity_, &caller_affinity_);
  at_pin(0, cpus_[0]);
}

}  // namespace autotune
