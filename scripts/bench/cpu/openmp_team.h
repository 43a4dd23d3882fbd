// OpenMP's threads, pinned as our pool's are, and alive only while oneDNN has its turn.
//
// They wait by spinning, which is oneDNN's fastest setting, but would take the cores from our pool in its
// turn. So they are ended after each turn and started again before the next, outside the timing.
#pragma once

#include <omp.h>
#include <sched.h>

#include <vector>

namespace autotune::bench {

class OpenMpTeam {
 public:
  // Make it before any primitive, since those plan for the number of threads.
  explicit OpenMpTeam(std::vector<int> cpus) : cpus_(std::move(cpus)) {
    sched_getaffinity(0, sizeof caller_affinity_, &caller_affinity_);
    omp_set_num_threads(static_cast<int>(cpus_.size()));
  }

  void start() {
    if (started_) return;
    started_ = true;
#pragma omp parallel
    {
      cpu_set_t only;
      CPU_ZERO(&only);
      CPU_SET(cpus_[omp_get_thread_num()], &only);
      sched_setaffinity(0, sizeof only, &only);
    }
  }

  void stop() {
    omp_pause_resource_all(omp_pause_soft);
    sched_setaffinity(0, sizeof caller_affinity_, &caller_affinity_);
    started_ = false;
  }

 private:
  std::vector<int> cpus_;
  cpu_set_t caller_affinity_{};
  bool started_ = false;
};

}  // namespace autotune::bench
