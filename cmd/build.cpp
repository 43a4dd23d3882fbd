#include <fmt/core.h>

#include <filesystem>

#include "command.h"
#include "compile_flags.h"
#include "deploy/export/model_library.h"
#include "deploy/model/running.h"
#include "measure/c_compiler.h"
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
    flags.flag("--json", json_, "Print the manifest");
  }

  int run() override {
    const model::Model model = flags_.open_model();
    const model::Tuning tuning = flags_.tuning_for(model, device_for(model));
    const std::string name = exported::library_name(
        name_.empty() ? std::filesystem::path(flags_.model_path()).stem().string() : name_);
    const model::Executable executable = compile_model(model, tuning);
    const Json manifest = exported::write_model_library(model, tuning, executable, name, output_, compiler_);
    fmt::print("{}\n", json_ ? manifest.pretty()
                             : printable(fmt::format(
                                   "{0}: lib{1}.so, {1}.h and {1}.weights, for {2}; {3} tuned, {4} untuned",
                                   output_, name, tuning.identity(),
                                   counted(executable.count(true), "kernel"), executable.count(false))));
    return kExitDone;
  }

 private:
  // The log describes the device that it was tuned on, which therefore need not be at hand.
  Target device_for(const model::Model& model) const {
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
    return model::Runner(flags_.devices(), wanted).target();
  }

  CompileFlags flags_;
  std::string output_;
  std::string name_;
  std::string compiler_ = kUsualCompiler;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> build_command() { return std::make_unique<BuildCommand>(); }

}  // namespace autotune
