// Builds and runs single configs for one device, and finds who is to blame for each failure.
//
// After a process fails, the probe (a tiny task that is known to be good) must be built, run and checked;
// if it cannot be, the environment is broken and SetupError says how. Then the config is tried
// again on a fresh process, until it succeeds or blame.h has a verdict. A wrong answer is blamed at once,
// and is retried only to count how often it recurs.
#pragma once

#include <exception>
#include <string>
#include <variant>

#include "measure/kernel_trial.h"
#include "measure/ranged_trial.h"

namespace autotune {

struct BuiltConfig {
  std::variant<Binary, Failure> built;
  Seconds build_seconds = 0;
  std::vector<std::string> reads;
};

struct RunResult {
  Outcome outcome;
  std::string printed;       // by the driver, during a run that succeeded
  Seconds untimed_cost = 0;  // spent at the sizes that are only checked
};

// Its calls throw OutOfTime at the batch's deadline, LinkLost and Uncheckable. A config is a position in its
// batch.
class TrialRunner {
 public:
  TrialRunner(HostResources& host, Launcher launcher, OpenRequest device);

  WorkerLink& link() { return link_; }
  const WorkerLink& link() const { return link_; }
  const Target& target() const { return host_.target.value(); }

  Target open_device();
  // Runs the probe. Call it once the host resources have their target.
  void prove_set_up();

  // If so, a running compiler would disturb its timings. A device behind ssh may be this machine too.
  bool shares_host_cores() const { return shares_host_cores_; }
  // A local GPU takes each kernel as soon as it is built. Any other device takes a batch at a time.
  bool times_while_building() const;

  // Starts a build. It is the only call here that needs no turn on the device.
  BuilderPool::Order order(const Batch& batch, size_t config);
  // Takes a finished build. If it failed, runs the probe and retries until the blame is known.
  BuiltConfig settle(const Batch& batch, size_t config, BuildResult result);

  // Does ahead what a task needs once, so that no trial is charged for it.
  void prepare(const Batch& batch, size_t config);

  // Runs a config of a user's kernel that is no trial of the batch, so that it may make the task's truth.
  std::optional<Failure> seek_truth(const Batch& batch, const Config& config);

  // Tells a device that compiles its own kernels of those that it will soon be asked to run.
  void announce(const std::vector<const Binary*>& binaries);
  // Starts a trial before `run` asks for it. False if that cannot be done.
  bool send_ahead(const Batch& batch, size_t config, const Binary& binary, const TrialTerms& terms);
  // Rebuilds the binary if it relies on packed constants that the device no longer holds.
  RunResult run(const Batch& batch, size_t config, Binary& binary, const TrialTerms& terms);

 private:
  const MeasureOptions& options() const { return host_.options; }

  void probe(const Task& task, const Deadline& deadline);
  void probe_once(const Task& task, const Deadline& deadline);

  BuildRequest request_for(const Batch& batch, size_t config) const;
  BuildResult build_alone(const Batch& batch, size_t config, bool afresh);

  RunResult until_settled(const Deadline& deadline, const std::function<RunResult()>& try_once);
  Failure with_recurrences(Failure wrong, const Deadline& deadline,
                           const std::function<RunResult()>& try_once);
  TrialRequest trial_of(const Batch& batch, Plan plan, const Sampling& sampling) const;
  void upload(const CheckedCall& call, const Deadline& deadline);
  RunResult attempt(const Batch& batch, size_t config, Binary& binary, const TrialTerms& terms);
  TrialRequest with_checks(const CheckedCall& call, TrialRequest request, const TrialTerms& terms);

  bool is_ranged(const Batch& batch) const { return !host_.sizes_for(*batch.task).empty(); }
  TrialRequest trial_at(const Batch& batch, const Binary& binary, size_t size, const TrialTerms& terms);
  void send_opening_ahead(const Batch& batch, const Binary& binary);
  RunResult attempt_each_size(const Batch& batch, const Binary& binary, const TrialTerms& terms);

  KernelTrial kernel_trial(const Task& task, const Config& config, TrialRequest request,
                           const Deadline& deadline);
  RunResult run_kernel(const Batch& batch, size_t config, TrialRequest request, const std::string& tag);
  void recall_dissenters(const Batch& batch);
  void before_reporting_wrong(const std::function<void()>& work);

  HostResources& host_;
  WorkerLink link_;
  UserFunctions functions_{host_, link_};
  bool shares_host_cores_ = false;
  std::exception_ptr postponed_;  // a breakdown that came while a wrong answer had yet to be reported
};

}  // namespace autotune
