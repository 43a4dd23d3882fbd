#include <fmt/core.h>

#include "command.h"
#include "compile/task_space.h"
#include "diagnose/inspection.h"
#include "math_flag.h"
#include "model_flags.h"
#include "space/named_config.h"
#include "support/console.h"
#include "support/text.h"
#include "target/presets.h"
#include "tune/tune.h"
#include "worker/device.h"

namespace autotune {
namespace {

Target described_by(const TargetChoice& choice) {
  if (!choice.preset.empty()) return preset_target(choice);
  try {
    return open_device(choice)->target();
  } catch (const EnvironmentError& error) {
    const std::string preset = choice.kind == TargetKind::kCuda ? "cuda:h100" : "opencl:mali-t860";
    throw EnvironmentError(error.what(),
                           joined(std::vector{error.hint(), "or name a preset, such as " + preset}, "; "));
  }
}

int architecture_named(std::string_view name) {
  const std::string_view digits = name.substr(name.starts_with("sm_") ? 3 : 0);
  const int number = parse_number<int>(digits).value_or(0);
  if (number <= 0)
    throw InputError(fmt::format("--arch: \"{}\" is no architecture", printable(name)),
                     "write it like sm_75");
  return number;
}

class SpaceCommand : public Command {
 public:
  Description describe() const override {
    return {"space", "Show each task's knobs and kernels for a target, which need not be here",
            "autotune space resnet50.json --target cuda:h100 --sample 20 --compile"};
  }

  void declare(Flags& flags) override {
    flags.text("workload", "WORKLOAD", workload_, "The workload file or ONNX model; - is standard input");
    flags.text("--target", "TARGET", target_,
               "cpu (the default), with any :PRESET of " + joined(preset_names(TargetKind::kCpu), ", ") +
                   "; or cuda or opencl, with :INDEX or a :PRESET of " + joined(preset_names(), ", "));
    flags.texts("--task", "NAME", tasks_, "Show only this task; may be repeated");
    flags.text("--config", "CONFIG", config_, "Show this config; the default fills in the knobs left out");
    math_.declare(flags);
    flags.integer("--sample", 1, samples_, "Also check this many random configs of each task");
    flags.integer("--seed", 0, seed_, "Seeds the sampling (default: 0)");
    flags.flag("--compile", compile_, "Compile every kernel, and give registers, spills and seconds");
    flags.text("--arch", "sm_NN", architecture_,
               "Compile a GPU's kernels for this CUDA architecture instead");
    flags.text("--cc", "PROGRAM", c_compiler_, "The compiler of your own kernels for the CPU (default: cc)");
    flags.choice("--show", {"ir", "source", "ptx", "asm"}, listing_,
                 "Print the config's kernels in this form");
    model_flags_.declare(flags);
    flags.flag("--json", json_, "Print the results as JSON");
  }

  int run() override {
    InspectOptions options = given_options();
    const TargetChoice choice = parse_target(target_);
    const Workload given = model_flags_.open_workload(workload_, math_.value());
    const Target target = described_by(choice);
    Target scheduled = target;  // tensor cores differ by architecture
    if (target.kind == TargetKind::kCuda && options.architecture != 0)
      scheduled.gpu.architecture = options.architecture;
    const Workload whole = under_math(given, math_.value(), scheduled);
    const Workload workload = chosen_part(whole, tasks_, display_name(workload_));
    math_.note_if_idle(workload);
    refuse_oversized(workload, display_name(workload_), target.memory_bytes);
    options.cache = usual_cache_mode(whole, target);

    bool has_problems = false;
    Json tasks = Json::array();
    for (const Task& task : workload.tasks) {
      const Inspection inspection = inspect(task, scheduled, options);
      has_problems |= inspection.has_problems();
      if (json_) {
        tasks.push_back(to_json(inspection));
      } else {
        if (&task == workload.tasks.data())
          print_result(printable(identity_of(target, options.cache)) + "\n");
        print_result("\n" + to_string(inspection));
      }
    }
    if (json_) {
      const Json json = Json::object({{"target", identity_of(target, options.cache)},
                                      {"device", to_json(target)},
                                      {"tasks", std::move(tasks)}});
      print_result(json.pretty(4) + "\n");
    }
    return has_problems ? kExitIncomplete : kExitDone;
  }

 private:
  InspectOptions given_options() const {
    return {.config = config_.empty() ? std::nullopt : std::optional(parse_config(config_)),
            .samples = samples_.value_or(0),
            .seed = static_cast<uint64_t>(seed_.value_or(0)),
            .compile = compile_ || !architecture_.empty(),
            .architecture = architecture_.empty() ? 0 : architecture_named(architecture_),
            .listing = listing_named(listing_),
            .c_compiler = c_compiler_};
  }

  std::string workload_;
  std::string target_ = "cpu";
  std::vector<std::string> tasks_;
  std::string config_;
  std::optional<int64_t> samples_;
  std::optional<int64_t> seed_;
  bool compile_ = false;
  std::string architecture_;
  std::string listing_;
  std::string c_compiler_;
  MathFlag math_;
  ModelFlags model_flags_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> space_command() { return std::make_unique<SpaceCommand>(); }

}  // namespace autotune
