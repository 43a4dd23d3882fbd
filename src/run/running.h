// A compiled model on a worker: its outputs, and how long it takes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/executable.h"
#include "measure/worker_link.h"
#include "run/drift.h"
#include "target/presets.h"

namespace autotune::model {

// The link to the device is gone, which no model is to blame for.
struct DeviceLost : EnvironmentError {
  using EnvironmentError::EnvironmentError;
};

// One worker on one device. Its calls throw EnvironmentError, with the device's own words.
class Runner {
 public:
  // Opens the device.
  Runner(const DeviceOptions& devices, const OpenRequest& request);

  const Target& target() const { return target_; }
  // A link that has ended is opened again by the next run, and then has lost the models in all slots.
  int reconnections() const { return reconnections_; }

  // The contents of a plan's uploaded buffers, by position.
  using Uploads = std::vector<std::pair<int32_t, std::string_view>>;
  // Runs it once, as a trial. `flops` scales the time-out.
  void run(const Plan& plan, const Uploads& uploads, double flops);
  std::string fetch(const FetchRequest& range);

  // Runs a model once on the inputs, in the runtime that `build` ships, and returns the outputs. All are
  // dense, states too. Throws InputError if one of its assertions fails. It replaces only the model in
  // that slot.
  std::vector<std::string> run(const Model& model, const Executable& executable,
                               std::vector<std::string> inputs, const SizeValues& sizes = {},
                               int32_t slot = 0);
  // Then again and again.
  Timed time(std::optional<int64_t> calls, bool by_launch, int32_t slot = 0, bool warms_up = true);

 private:
  template <typename Work>
  auto asking(const Work& work);
  template <typename Request>
  void upload_for(const Request& request, const Uploads& uploads);

  WorkerLink link_;
  Target target_;
  Seconds call_limit_ = 0;
  int reconnections_ = 0;
};

struct RunReport {
  const Model& model;
  const Tuning& tuning;
  const Executable& executable;
  Timed timed;
  Seconds compile_seconds = 0;
  SizeValues sizes;
  std::vector<Drift> drifts;  // by output, if --math has changed the model
};

// Such as "52 tuned, 1 untuned".
std::string tuned_and_untuned(const Executable& executable);

std::string to_text(const RunReport& report);
Json to_json(const RunReport& report);

}  // namespace autotune::model
