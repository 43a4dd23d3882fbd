// Our side of a race: the winners of a log, compiled and run in this process as a worker would run them.
#pragma once

#include <memory>
#include <string>

#include "log/standings.h"
#include "race.h"
#include "target/host.h"
#include "task/task.h"
#include "worker/cpu_device.h"

namespace autotune::bench {

class TunedKernels {
 public:
  // Takes the threads and the cache mode from the log's last run, which must be of this machine.
  explicit TunedKernels(std::string log);

  const Host& host() const { return host_; }
  CacheMode cache() const { return run_.cache; }

  // Valid until the next is asked for. Throws InputError if the log has no usable result for the task.
  std::unique_ptr<Contender> best_for(const Task& task);

 private:
  std::string log_;
  Standings standings_;
  RunRecord run_;
  Host host_;
  std::unique_ptr<CpuDevice> device_;
};

}  // namespace autotune::bench
