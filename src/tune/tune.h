// The entry points of tuning: `tune` and `resume`.
//
// Both throw InputError before the log is created or changed. Once the run has begun they report its
// results however it ends, and then pass on any Interrupted or EnvironmentError.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/error.h"
#include "tune/context.h"
#include "tune/model_source.h"
#include "tune/options.h"
#include "tune/summary.h"

namespace autotune {

struct TuneRequest {
  Workload workload;
  std::string origin;  // of the workload, for messages
  std::string log;
  std::optional<CacheMode> cache;  // unless given, the usual one
  TuneOptions options;
  bool force = false;  // replace a file of the log's name that is no log
  Demands demands;
  std::optional<ModelSource> model;  // that the workload came from, if `run` takes it
};

// The kind that the workload's own kernels are written for, if they agree, and otherwise the CPU.
TargetKind usual_target_kind(const Workload& workload);

using ReportResults = std::function<void(const Summary&)>;

// Prints on standard output.
ReportResults results_printer(bool as_json);

ExitStatus tune(const TuneRequest& request, const TuneContext& context, const ReportResults& report);

// What a user may say in place of a logged run's options.
struct Overrides {
  std::optional<Seconds> build_timeout;
  std::optional<Seconds> run_timeout;
  // These three are never the log's to name. Empty means the usual one.
  std::string c_compiler;
  std::string opencl_library;
  DeviceOptions devices;
  bool trusts_source = false;
  std::optional<TargetChoice> target;
  Demands demands;

  // Throws InputError if the logged task is a kernel whose source must not be run.
  void require_trust(const Task& task, const std::string& log) const;

  // A note for each flag that the logged run had, and that this one goes without.
  std::vector<std::string> notes(const TuneOptions& logged, const std::string& log) const;

  // Throws InputError if the logged run used a remote device, and none is named now.
  void apply_to(TuneOptions& options, const std::string& log) const;
};

MeasureOptions measure_options(const TuneOptions& options, const Workload& workload);

// With an unlimited budget, finishes what the log's last invocation left.
ExitStatus resume(const std::string& log, const Budget& budget, const TuneContext& context,
                  const ReportResults& report, const Overrides& overrides = {});

}  // namespace autotune
