#include <fmt/core.h>

#include <filesystem>
#include <set>

#include "command.h"
#include "compile_flags.h"
#include "export/cuda_library.h"
#include "export/library.h"
#include "export/model_library.h"
#include "measure/c_compiler.h"
#include "run/checking.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace autotune {
namespace {

class BuildCommand : public Command {
 public:
  Description describe() const override {
    return {"build", "Compile a whole ONNX model into a shared library with a C header",
            "autotune build resnet50.onnx --log resnet50.log -o resnet50"};
  }

  void declare(Flags& flags) override {
    flags_.declare(flags,
                   "cpu, cuda or opencl, with any :INDEX or :PRESET (default: what the log is for, or cpu)");
    flags.text("-o,--output", "DIR", output_, "The folder to write");
    flags.require("--output");
    flags.text("--name", "NAME", name_,
               "Of the library, its header and its functions (default: MODEL's stem)");
    flags.text("--cc", "PROGRAM", compiler_,
               "The C compiler (default: cc, or Debian's cross-compiler for the target)");
    flags.flag("--no-check", skips_check_, "Do not run the kernels and compare them with the reference");
    flags.force(force_);
    flags.flag("--json", json_, "Print the manifest");
  }

  int run() override {
    const std::string name = exported::library_name(
        name_.empty() ? std::filesystem::path(flags_.model_path()).stem().string() : name_);
    Outputs outputs(force_);
    flags_.protect_inputs(outputs);
    outputs.claim_folder(output_);
    const exported::Destination destination{outputs, output_, compiler_};
    exported::claim_model_library(destination, name);

    model::Model model = flags_.open_model();
    catch_interrupts();
    const model::Tuning tuning = flags_.tuning_for(model, device_for(model));
    const model::Executable executable = compile_model(model, tuning);
    const std::optional<std::string> doubt = check(model, executable, tuning.device);
    if (doubt) print_note(fmt::format("note: the kernels were not checked: {}\n", printable(*doubt)));
    const Json manifest = exported::write_model_library(model, tuning, executable, !doubt, name, destination);
    const Json* needs = manifest.find("needs");
    const std::string features = exported::features_text(features_used(executable.plan.call));
    outputs.commit(
        json_ ? manifest.pretty() + "\n"
              : printable(fmt::format("{0}: lib{1}.so, {1}.h and {1}.weights, for {2}; kernels: {3}; {4}",
                                      output_, name, tuning.identity(), tuned_and_untuned(executable),
                                      doubt ? "not checked" : "all checked")) +
                    "\n" + (needs != nullptr ? exported::needs_text(*needs) + "\n" : "") +
                    (features.empty() ? "" : features + "\n"));
    return kExitDone;
  }

 private:
  // The log describes the device that it was tuned on, which therefore need not be at hand.
  Target device_for(const model::Model& model) {
    const OpenRequest wanted = flags_.device();
    if (flags_.names_target()) refuse_idle_flags(wanted.target, wanted.threads > 0);
    if (!wanted.target.preset.empty()) return preset_target(wanted.target);
    if (flags_.devices().names.empty() && wanted.target.index == 0 && !flags_.names_threads_or_cores()) {
      const auto kind = flags_.names_target() ? std::optional(wanted.target.kind) : std::nullopt;
      if (const auto logged = tuned_device(model.workload, kind, detect_host().target, flags_.records())) {
        refuse_idle_flags({.kind = logged->kind, .opencl_library = wanted.target.opencl_library}, false);
        return *logged;
      }
    }
    return runner_.emplace(flags_.devices(), wanted).target();
  }

  // Whether some device that can run the code is at hand. If so, it is the runner's.
  bool open_device_like(const Target& device) {
    if (runner_) return true;
    const TargetChoice like{.kind = device.kind, .opencl_library = flags_.device().target.opencl_library};
    try {
      return runs_code_for(runner_.emplace(flags_.devices(), OpenRequest{like}).target(), device);
    } catch (const Error&) {
      return false;
    }
  }

  // Why not all kernels were checked; nothing if they were.
  std::optional<std::string> check(const model::Model& model, const model::Executable& executable,
                                   Target device) {
    // Of the features, only those count that the kernels use.
    std::set<std::string> used = features_used(executable.plan.call);
    used.merge(features_used(executable.plan.setup));
    device.features.assign(used.begin(), used.end());
    std::optional<std::string> doubt;
    if (skips_check_) {
      doubt = "--no-check was given";
    } else if (!open_device_like(device)) {
      doubt = "no device that can run them is at hand; name one with --device";
    } else if (const int64_t left = check_kernels(model, executable, *runner_); left > 0) {
      doubt = fmt::format("this machine has too little memory for the reference of {} of them{}", left,
                          model.sizes.empty() ? "" : ", or no sizes were found at which they run");
    }
    runner_.reset();
    return doubt;
  }

  CompileFlags flags_;
  std::string output_;
  std::string name_;
  std::string compiler_ = kUsualCompiler;
  std::optional<model::Runner> runner_;
  bool skips_check_ = false;
  bool force_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> build_command() { return std::make_unique<BuildCommand>(); }

}  // namespace autotune
