// The host's side of measuring: from configs to checked times, through builder and worker processes.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "log/outcome.h"
#include "measure/launcher.h"
#include "measure/setup_error.h"
#include "space/space.h"
#include "target/host.h"
#include "target/presets.h"
#include "task/task.h"

namespace autotune {

struct MeasureOptions {
  std::string executable;  // ours, which builders and workers also are
  TargetChoice target;
  int threads = 0;  // 0 for all that the affinity mask and the CPU quota allow
  // Unless given, a multiple of what the task's default config needed.
  std::optional<Seconds> build_timeout;
  std::optional<Seconds> run_timeout;
  std::string c_compiler;  // empty unless some task is in C
  Cores cores = Cores::kBig;
  DeviceOptions devices;
  std::function<void(const std::string&)> note;  // is told of devices that wait, go and come back
};

// A task's configs cannot be checked, as when its reference fails, so no more can be measured. The message
// says why.
struct Uncheckable : std::runtime_error {
  using runtime_error::runtime_error;
};

struct Batch {
  const Task* task = nullptr;
  CacheMode cache = CacheMode::kWarm;
  std::vector<Config> configs;
  // The task's best time so far. A clear loser to it is dropped after a call or two.
  std::optional<Seconds> best;
  // Its like for a ranged task, with the time at each size.
  std::optional<Timing> winner;
  // What the default config needed, if it has run: the scale of the time-outs.
  std::optional<Seconds> default_seconds;
  // On the monotonic clock. Configs still unmeasured then get no result.
  std::optional<Seconds> deadline;
  // Asked just before a binary would run; true makes its config a duplicate.
  std::function<bool(size_t config, const std::string& binary)> already_timed;
  // For a user's kernel with no reference: a config that is known to have run and been right, whose output
  // the others are compared with. Without one, the default is tried, and then the batch's configs in order.
  std::optional<Config> truth;
  // One config for each other output that has been seen, the most common first. See Failure::agrees_with.
  std::vector<Config> dissenters;
};

struct Measurement {
  size_t index = 0;                // into the batch's configs
  std::string binary;              // the hash; empty if the build failed
  std::optional<Outcome> outcome;  // nothing for a duplicate, which is no trial
  Seconds all_cost = 0;
  std::string warning;
  Seconds run_cost = 0;            // what timing it again would take of the device
  std::string device;              // if there are several
  std::vector<std::string> reads;  // of a user's kernel: the files that its compiler read
};

// What a user's kernel is built with and from, its reference and its check included.
struct Provenance {
  std::string compiler;            // its name and version; empty if unknown
  std::vector<std::string> reads;  // absolute paths
  std::string linkage;             // how a Fortran kernel is called; see host_call.h
};

// Its calls throw Interrupted within a fraction of a second, and SetupError when the probe
// fails on a fresh worker, and Uncheckable. Its processes end with it, or with this process.
class Measurer {
 public:
  using Report = std::function<void(const Measurement&)>;

  Measurer() = default;
  Measurer(const Measurer&) = delete;
  Measurer& operator=(const Measurer&) = delete;
  virtual ~Measurer() = default;

  virtual const Target& target() const = 0;
  // A batch keeps the builders busiest if its size is a multiple of this.
  virtual int batch_multiple() const = 0;
  // How many batches should now be in flight, each on a strand of its own.
  virtual int width() const { return 1; }
  // In a cluster's queue, before the first device started.
  virtual Seconds time_queued() const { return 0; }

  // One for each task, from building the default configs side by side. It is empty for a task that is no
  // user's kernel, or whose build has not ended by the deadline.
  virtual std::vector<Provenance> provenance_of(const std::vector<const Task*>& tasks,
                                                std::optional<Seconds> /*deadline*/) {
    return std::vector<Provenance>(tasks.size());
  }

  // Builds, checks and times each config, and reports each as soon as it is known, in any order.
  virtual void measure(const Batch& batch, const Report& report) = 0;

  // Times the configs again, in turns, for about `duration` in all. One outcome for each, or none at
  // all if the deadline came first. A wrong answer is also reported, at once, whatever happens next.
  virtual std::vector<Outcome> compare(const Batch& finalists, Seconds duration,
                                       const Report& report_wrong) = 0;
};

// Starts the processes and proves with the probe that they work.
std::unique_ptr<Measurer> start_measurer(const MeasureOptions& options);

}  // namespace autotune
