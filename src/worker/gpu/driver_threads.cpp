#include "worker/gpu/driver_threads.h"

#include <filesystem>
#include <string>

#include "runtime/c_runtime.h"

namespace autotune {
namespace {

std::set<pid_t> running_threads() {
  std::set<pid_t> threads;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task", ignored))
    threads.insert(std::stoi(entry.path().filename()));
  return threads;
}

}  // namespace

DriverThreads::DriverThreads() : ours_(running_threads()) {}

void DriverThreads::pin(int count, std::span<const int> cpus) const {
  std::set<pid_t> threads = running_threads();
  std::erase_if(threads, [&](pid_t thread) { return ours_.contains(thread); });
  if (count > std::ssize(cpus) || count > std::ssize(threads)) return;
  // Those that compute are started in a row, so they get distinct CPUs even among idle ones.
  int next = 0;
  for (const pid_t thread : threads) at_pin(thread, cpus[next++ % count]);
}

}  // namespace autotune
