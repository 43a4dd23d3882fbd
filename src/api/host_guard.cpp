#include "api/host_guard.h"

#include <pthread.h>

#include <memory>
#include <shared_mutex>

#include "runtime/c_runtime.h"
#include "support/tsan.h"

namespace autotune::api {
namespace {

// A thread may hold it twice, as glibc lets readers pass a writer that waits.
std::shared_mutex fork_gate;

// The child's thread is not the one that locked it, and so may not unlock it.
void renew_gate() {
#ifdef AUTOTUNE_UNDER_TSAN
  // TSan knows a lock by its address, and would take the new one for held.
  __tsan_mutex_pre_unlock(&fork_gate, 0);
  __tsan_mutex_post_unlock(&fork_gate, 0);
#endif
  std::construct_at(&fork_gate);
}

[[maybe_unused]] const int kWatchesForks =
    pthread_atfork([] { fork_gate.lock(); }, [] { fork_gate.unlock(); }, renew_gate);

}  // namespace

HostGuard::HostGuard(Forks forks) : forks_(forks), float_mode_(at_use_default_float_mode()) {
  if (forks_ == Forks::kWait) fork_gate.lock_shared();
}

HostGuard::~HostGuard() {
  if (forks_ == Forks::kWait) fork_gate.unlock_shared();
  at_restore_float_mode(float_mode_);
}

void ForkSafeMutex::lock() {
  fork_gate.lock_shared();
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  fork_gate.unlock_shared();
}

}  // namespace autotune::api
