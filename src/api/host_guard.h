// What the compiler needs of a process that is not ours.
#pragma once

#include <cstdint>
#include <mutex>

namespace autotune::api {

// Around all reading and compiling of models. Constants are folded in the default float mode, whatever the
// host has set, since the cache passes them on to other processes. And a `fork` waits for its end, or else
// the child would inherit locks that no thread will free.
class HostGuard {
 public:
  // A GPU's driver may itself fork.
  enum class Forks : uint8_t { kWait, kGoOn };

  explicit HostGuard(Forks forks = Forks::kWait);
  HostGuard(const HostGuard&) = delete;
  HostGuard& operator=(const HostGuard&) = delete;
  ~HostGuard();

 private:
  Forks forks_;
  uint64_t float_mode_;
};

// A `fork` waits until it is free.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

}  // namespace autotune::api
