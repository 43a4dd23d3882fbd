#include <fmt/core.h>

#include "command.h"
#include "compile/listing.h"
#include "compile_flags.h"
#include "run/running.h"
#include "support/interrupt.h"

namespace autotune {
namespace {

constexpr int64_t kMostCalls = 1'000'000;

const FileKind kArrayFile{"array", [](const ExistingFile& file) { return is_npy_of_ours(file.head); }};

class RunCommand : public Command {
 public:
  Description describe() const override {
    return {"run", "Compile a whole ONNX model with a log's best configs, run it and time it",
            "autotune run resnet50.onnx --log resnet50.log --input image=cat.npy -o results"};
  }

  void declare(Flags& flags) override {
    flags_.declare(flags, "cpu, cuda[:INDEX] or opencl[:INDEX] (default: cpu)");
    flags.texts("--input", "NAME=FILE.npy", inputs_, "An input's values (default: random); may be repeated");
    flags.text("-o,--output", "DIR", output_, "Write the outputs here, as 0.npy, 1.npy...");
    flags.integer("--repeat", 1, repeat_, "Time this many calls (default: as many as fill a second)");
    flags.flag("--profile", profile_, "Show each kernel's time beside what the log promised");
    flags.flag("--steps", steps_, "Print the model's steps and what each calculates, and run nothing");
    flags.flag("--programs", programs_, "The same, with each step's loops");
    flags.force(force_);
    flags.flag("--json", json_, "Print the results as JSON");
  }

  int run() override {
    const Seconds started = monotonic_now();
    if (repeat_ > kMostCalls) throw InputError(fmt::format("--repeat: the most is {}", kMostCalls));
    const bool lists = steps_ || programs_;
    if (lists && (!output_.empty() || repeat_ || profile_ || json_)) {
      throw InputError(
          "--steps and --programs run nothing, so --output, --repeat, --profile and --json do not apply",
          "leave those out");
    }
    const OpenRequest device = flags_.device();
    const model::GivenInputs given = model::read_inputs(inputs_);
    model::Model model = flags_.open_model(given);
    Outputs outputs(force_);
    if (lists) return list(model, device, outputs);
    flags_.protect_inputs(outputs);
    for (const auto& [name, file] : given) outputs.protect_inputs("input", {file->path()});
    const size_t saved = output_.empty() ? 0 : model.outputs.size();
    if (!output_.empty()) outputs.claim_folder(output_);
    for (size_t i = 0; i < saved; ++i) outputs.claim(output_path(i), kArrayFile);

    const SizeValues sizes = sizes_of_call(model, given);
    std::vector<std::string> inputs = input_bytes(model, given, sizes);
    for (const model::Port& port : model.inputs) {
      if (!given.empty() && !given.contains(port.name))
        print_note(
            fmt::format("note: '{}' has no --input, so its values are made up\n", printable(port.name)));
    }
    catch_interrupts();
    model::Runner runner(flags_.devices(), device);
    model::Model in_float32 = flags_.names_math() ? model : model::Model();
    const model::Tuning tuning = flags_.tuning_for(model, runner.target());
    const model::Executable executable = compile_model(model, tuning);
    const Seconds compile_seconds = monotonic_now() - started;

    std::vector<std::string> results = runner.run(model, executable, inputs, sizes);
    model::RunReport report{model,           tuning, executable, runner.time(repeat_, profile_),
                            compile_seconds, sizes};
    if (math_of(model) != Math::kFloat32) {
      const model::Tuning plain = flags_.float32_tuning_for(in_float32, runner.target());
      const std::vector<std::string> exact =
          runner.run(in_float32, compile_model(in_float32, plain), std::move(inputs), sizes);
      for (size_t i = 0; i < exact.size(); ++i) {
        const NpyArray rounded = array_of(model.outputs[i], results[i], sizes);
        const NpyArray wanted = array_of(model.outputs[i], exact[i], sizes);
        report.drifts.push_back(
            model::drift_of({rounded.dtype, rounded.bytes}, {wanted.dtype, wanted.bytes}));
      }
    }
    for (size_t i = 0; i < saved; ++i)
      outputs.add(output_path(i), kArrayFile,
                  npy_file(array_of(model.outputs[i], std::move(results[i]), sizes)));
    outputs.commit(json_ ? to_json(report).pretty() + "\n" : to_text(report));
    return kExitDone;
  }

 private:
  int list(model::Model& model, const OpenRequest& device, Outputs& outputs) const {
    catch_interrupts();
    const Target target = device.target.preset.empty() ? model::Runner(flags_.devices(), device).target()
                                                       : preset_target(device.target);
    const model::Tuning tuning = flags_.tuning_for(model, target);
    outputs.commit(list_steps(model, compile_model(model, tuning), programs_));
    return kExitDone;
  }

  std::string output_path(size_t position) const { return fmt::format("{}/{}.npy", output_, position); }

  CompileFlags flags_;
  std::vector<std::string> inputs_;
  std::string output_;
  std::optional<int64_t> repeat_;
  bool profile_ = false;
  bool steps_ = false;
  bool programs_ = false;
  bool force_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<RunCommand>(); }

}  // namespace autotune
