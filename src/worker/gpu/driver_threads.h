// Pins the threads of a driver that computes on this machine's cores. Left alone, threads that wake together
// often share a core for a whole sample, which doubles its time.
#pragma once

#include <sys/types.h>

#include <set>
#include <span>

namespace autotune {

// Made before the driver is opened, to tell its threads from ours.
class DriverThreads {
 public:
  DriverThreads();

  // Of a driver that computes on `count` threads. It does nothing if there are too few CPUs for them, or if
  // some have yet to start and so would inherit another's CPU.
  void pin(int count, std::span<const int> cpus) const;

 private:
  std::set<pid_t> ours_;
};

}  // namespace autotune
