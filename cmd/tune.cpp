#include "tune/tune.h"

#include <filesystem>

#include "command.h"
#include "demand_flags.h"
#include "device_flags.h"
#include "log/redirection.h"
#include "math_flag.h"
#include "model_flags.h"
#include "space/named_config.h"
#include "support/files.h"
#include "support/interrupt.h"
#include "target_flags.h"

namespace autotune {
namespace {

class TuneCommand : public Command {
 public:
  Description describe() const override {
    return {"tune", "Search for the fastest kernel of every task in a workload or an ONNX model",
            "autotune tune resnet50.json --time 60s --log resnet50.log"};
  }

  void declare(Flags& flags) override {
    flags.text("workload", "WORKLOAD", workload_, "The workload file or ONNX model; - is standard input");
    flags.text("--log", "LOG", log_, "The log, created or built on (default: WORKLOAD's stem + .log, here)");
    flags.duration("--time", options_.budget.time, "Tune for at most this long in all, such as 90s or 5m");
    flags.integer("--trials", 1, options_.budget.trials,
                  "Run this many trials in all (with neither limit: until more no longer pay)");
    flags.texts("--task", "NAME", options_.tasks, "Tune only this task; may be repeated");
    flags.texts("--config", "CONFIG", configs_,
                "Time this config, such as TILE=8,UNROLL=2, and search only if a limit is given too; may be "
                "repeated");
    flags.choice("--share", {"even", "gain"}, options_.share,
                 "How the tasks share the budget (default: even for your own kernels, otherwise by gain)");
    declare_demands(flags, demands_);
    flags.choice("--tuner", tuner_names(), options_.tuner, "The search method (default: xgb)");
    flags.texts("--learn-from", "LOG", options_.learn_from, "Let this log guide the search; may be repeated");
    flags.flag("--exact", options_.exact,
               "Leave out the algorithms that round more than a plain sum, such as Winograd's");
    math_.declare(flags);
    flags.integer("--seed", 0, seed_, "Seeds the search (default: 0)");
    flags.text(
        "--target", "TARGET", target_,
        "cpu, cuda[:INDEX,...] or opencl[:INDEX,...] (default: cpu, or what your own kernels are for)");
    flags.text("--cc", "PROGRAM", options_.c_compiler,
               "The compiler of C, C++ and Fortran kernels (default: cc and its siblings)");
    declare_opencl_library(flags, opencl_library_);
    declare_devices(flags, options_.devices);
    declare_cores(flags, cores_);
    declare_threads(flags, options_.threads);
    flags.choice("--cache", {"warm", "cold"}, cache_,
                 "How kernels meet their weights (default: cold if they overflow the last-level cache)");
    flags.duration("--build-timeout", options_.build_timeout,
                   "Limit on one build (default: scaled to the task)");
    flags.duration("--run-timeout", options_.run_timeout, "Limit on one run (default: scaled to the task)");
    model_flags_.declare(flags);
    flags.force(force_);
    flags.flag("--json", json_, "Print the results as JSON");
  }

  int run() override {
    const TuneContext context = real_context();
    context.hold_to(options_.budget.time);
    const std::string log = keep_console_out_of(log_.empty() ? default_log() : log_);
    if (!target_.empty()) options_.target = parse_target(target_);
    options_.target.opencl_library = library_path();
    // Tasks get the flag's suffix only once the device is known.
    for (std::string& name : options_.tasks) {
      if (math_.value() != Math::kFloat32 && math_in_name(name) == math_.value())
        name = name_without_math(name);
    }
    model_flags_.fall_back_on_files({log}, workload_);
    TuneRequest request{.workload = model_flags_.open_workload(workload_, math_.value()),
                        .origin = display_name(workload_),
                        .log = log,
                        .options = options_,
                        .force = force_,
                        .demands = demands_};
    const std::optional<ModelScope> scope = scope_in(request.workload.description);
    if (workload_ != "-" && scope && scope->runs() && std::filesystem::is_regular_file(workload_) &&
        is_model(workload_))
      request.model = model_flags_.source(workload_);
    for (const std::string& config : configs_) request.demands.configs.push_back(parse_config(config));
    if (!configs_.empty() && !options_.budget.is_limited()) request.options.budget.trials = 0;
    if (target_.empty())
      request.options.target.kind =
          usual_target_kind(chosen_part(request.workload, options_.tasks, request.origin));
    request.options.cores = cores_named(cores_);
    request.options.math = math_.value();
    request.options.seed = seed_.value_or(0);
    if (!cache_.empty()) request.cache = cache_mode_named(cache_);
    catch_interrupts();
    return tune(request, context, results_printer(json_));
  }

 private:
  std::string default_log() const {
    return (workload_ == "-" ? "workload" : std::filesystem::path(workload_).stem().string()) + ".log";
  }

  // A file of this machine is named in full, as the run may be resumed from another folder. Any other name is
  // the loader's to find.
  std::string library_path() const {
    std::error_code error;
    return !options_.devices.has_remote() && std::filesystem::exists(opencl_library_, error)
               ? std::filesystem::absolute(opencl_library_).string()
               : opencl_library_;
  }

  std::string workload_;
  std::string log_;
  std::string target_;
  std::string opencl_library_;
  std::string cores_ = "big";
  std::string cache_;
  std::optional<int64_t> seed_;
  std::vector<std::string> configs_;
  TuneOptions options_;
  Demands demands_;
  MathFlag math_;
  ModelFlags model_flags_;
  bool force_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> tune_command() { return std::make_unique<TuneCommand>(); }

}  // namespace autotune
