// Builds and runs single configs on the real processes, and gets to the bottom of every failure.
//
// After a process fails, the probe (a tiny task that is known to be good) must be built, run and checked;
// if it cannot be, the environment is broken and SetupError says how. Then the config is tried
// again on a fresh process, until it succeeds or blame.h has a verdict.
#pragma once

#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "measure/builder_pool.h"
#include "measure/kernel_data.h"
#include "measure/measurer.h"
#include "measure/references.h"
#include "measure/worker_link.h"

namespace autotune {

struct Candidate {
  std::variant<Binary, Failure> built;
  Seconds build_seconds = 0;
};

struct RunResult {
  Outcome outcome;
  std::string printed;  // by the driver, during a run that succeeded
};

// Its calls throw OutOfTime at the batch's deadline.
class Rig {
 public:
  explicit Rig(const MeasureOptions& options);

  const Target& target() const { return target_; }
  int builders() const { return builders_.size(); }

  // Some of the batch's configs, by position, on all the builders at once. Each is passed on to `use`, which
  // may run it: on a device with cores of its own as soon as it is built, and otherwise once all are.
  void build(const Batch& batch, std::span<const size_t> configs,
             const std::function<void(size_t, Candidate)>& use);
  // After a call has thrown, builders may still be at work.
  void stop_building() { builders_.cancel_all(); }
  // Does ahead what a task needs once, so that no trial is charged for it.
  void prepare(const Batch& batch) {
    if (!batch.task->kernel) references_.prepare(*batch.task, Patience(batch.deadline));
  }
  // The same for a user's kernel, and before any of it is built. The default config's failure, if that was to
  // supply the truth. Throws Uncheckable if what the user has given fails.
  std::optional<Failure> prepare_kernel(const Batch& batch);
  // Completes the binary, if it counted on packed constants that the device has since lost.
  RunResult run(const Batch& batch, size_t config, Binary& binary, const Sampling& sampling);

 private:
  Rig(const MeasureOptions& options, int cores);

  Target open_device();
  void probe(const Task& task, const Patience& patience);
  void probe_once(const Task& task, const Patience& patience);

  BuildRequest request_for(const Task& task, CacheMode cache, const Config* config) const;
  Seconds build_limit_for(const Task& task) const;
  BuildResult build_alone(const Batch& batch, size_t config, bool afresh);
  Candidate settle(const Batch& batch, size_t config, BuildResult result);
  RunResult until_settled(const Patience& patience, const std::function<RunResult()>& try_once);
  TrialRequest trial_of(const Batch& batch, const Plan& plan, const Sampling& sampling) const;
  KernelData& data_of(const Task& task, const Patience& patience);
  void upload(const Task& task, const Patience& patience);
  RunResult attempt(const Batch& batch, size_t config, Binary& binary, const Sampling& sampling);
  RunResult check_and_time(const Task& task, TrialRequest request, const Patience& patience);

  MeasureOptions options_;
  int cores_;
  BuilderPool builders_;
  WorkerLink link_;
  References references_;
  Target target_;
  Task probe_task_;
  std::optional<Task> c_probe_task_;
  std::map<std::string, KernelData> kernel_data_;         // by task key
  std::map<std::string, Seconds> default_build_seconds_;  // by task key
};

}  // namespace autotune
