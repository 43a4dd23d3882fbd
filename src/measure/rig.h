// Builds and runs single configs for one device, and gets to the bottom of every failure.
//
// After a process fails, the probe (a tiny task that is known to be good) must be built, run and checked;
// if it cannot be, the environment is broken and SetupError says how. Then the config is tried
// again on a fresh process, until it succeeds or blame.h has a verdict. After a wrong answer that only
// shows how often it recurs.
#pragma once

#include <exception>
#include <string>
#include <variant>

#include "measure/worker_link.h"
#include "measure/workshop.h"

namespace autotune {

struct Candidate {
  std::variant<Binary, Failure> built;
  Seconds build_seconds = 0;
};

struct RunResult {
  Outcome outcome;
  std::string printed;  // by the driver, during a run that succeeded
};

// Its calls throw OutOfTime at the batch's deadline, and LinkLost. A config is a position in its batch.
class Rig {
 public:
  Rig(Workshop& workshop, Launcher launcher, OpenRequest device);

  WorkerLink& link() { return link_; }
  const WorkerLink& link() const { return link_; }

  Target open_device();
  // Once the workshop has its target.
  void prove_set_up();

  // Then a compiler at work would disturb its timings. Over ssh or in a container, it may still be here.
  bool shares_host_cores() const { return shares_host_cores_; }
  // A local GPU takes each kernel as soon as it is built. Any other device takes a batch at a time.
  bool times_while_building() const;

  // Alone among these calls, it leaves the device in peace.
  BuilderPool::Order order(const Batch& batch, size_t config);
  Candidate settle(const Batch& batch, size_t config, BuildResult result);

  // Does ahead what a task needs once, so that no trial is charged for it.
  void prepare(const Batch& batch);

  // The same for a user's kernel, and before any of it is built. The default config's failure, if that was to
  // supply the truth. These throw Uncheckable if what the user has given fails.
  bool lacks_truth(const Batch& batch);
  std::optional<Failure> find_truth(const Batch& batch);

  // Starts a trial before `run` asks for it. False if that cannot be done.
  bool send_ahead(const Batch& batch, const Binary& binary, const Sampling& sampling);
  // Completes the binary, if it counted on packed constants that the device has since lost.
  RunResult run(const Batch& batch, size_t config, Binary& binary, const Sampling& sampling);

 private:
  const Target& target() const { return workshop_.target.value(); }
  const MeasureOptions& options() const { return workshop_.options; }

  void probe(const Task& task, const Patience& patience);
  void probe_once(const Task& task, const Patience& patience);

  BuildRequest request_for(const Task& task, CacheMode cache, const Config* config) const;
  Seconds build_limit_for(const Task& task) const;
  BuildResult build_alone(const Batch& batch, size_t config, bool afresh);

  RunResult until_settled(const Patience& patience, const std::function<RunResult()>& try_once);
  Failure with_recurrences(Failure wrong, const Patience& patience,
                           const std::function<RunResult()>& try_once);
  TrialRequest trial_of(const Batch& batch, const Plan& plan, const Sampling& sampling) const;
  KernelData& data_of(const Task& task, const Patience& patience);
  void upload(const Task& task, const Patience& patience);
  RunResult attempt(const Batch& batch, size_t config, Binary& binary, const Sampling& sampling);
  TrialRequest with_checks(const Task& task, TrialRequest request, const Patience& patience);

  Workshop& workshop_;
  WorkerLink link_;
  bool shares_host_cores_ = false;
  std::exception_ptr postponed_;  // a breakdown that came while a wrong answer had yet to be reported
};

}  // namespace autotune
