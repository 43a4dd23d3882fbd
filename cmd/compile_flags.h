// What `run` and `build` have in common: a model, the logs that tune it, and the device that it is for.
#pragma once

#include <fmt/core.h>

#include "command.h"
#include "compile/layout_choices.h"
#include "compile/tuning.h"
#include "device_flags.h"
#include "math_flag.h"
#include "model/inputs.h"
#include "model/state.h"
#include "model_flags.h"
#include "report/logs.h"
#include "support/console.h"
#include "support/outputs.h"
#include "support/text.h"
#include "target_flags.h"
#include "worker/protocol.h"

namespace autotune {

class CompileFlags {
 public:
  void declare(Flags& flags, const std::string& target_help) {
    flags.text("model", "MODEL", model_, "The ONNX model");
    flags.texts("--log", "LOG", log_paths_, "Take each task's best config from this log; may be repeated");
    flags.flag("--strict", strict_, "Refuse a model with a task that the log has no config for");
    flags.flag("--exact", exact_, "Use no algorithm that rounds more than a plain sum, such as Winograd's");
    flags.texts("--state", "OUTPUT=INPUT", states_,
                "Keep an output in the memory of the input that it is for the next call; may be repeated");
    math_.declare(flags);
    flags.text("--target", "TARGET", target_, target_help);
    declare_devices(flags, devices_);
    declare_threads(flags, threads_);
    declare_cores(flags, cores_);
    declare_opencl_library(flags, opencl_library_);
    model_flags_.declare(flags);
  }

  const std::string& model_path() const { return model_; }
  const DeviceOptions& devices() const { return devices_; }
  bool names_math() const { return math_.value() != Math::kFloat32; }
  bool names_target() const { return !target_.empty(); }
  bool names_threads_or_cores() const { return threads_.has_value() || !cores_.empty(); }

  void protect_inputs(Outputs& outputs) const {
    outputs.protect_inputs("model", {model_});
    outputs.protect_inputs("log", log_paths_);
  }

  OpenRequest device() const {
    TargetChoice choice = names_target() ? parse_target(target_) : TargetChoice();
    choice.opencl_library = opencl_library_;
    return {choice, static_cast<int32_t>(std::min<int64_t>(threads_.value_or(0), INT32_MAX)),
            cores_.empty() ? Cores::kBig : cores_named(cores_)};
  }

  // Remarks go to standard error, here and below.
  model::Model open_model(const model::GivenInputs& given = {}) {
    logs_ = read_logs(log_paths_);
    print_note(logs_.warnings());
    model_flags_.fall_back_on(logs_, model_);
    model::Model model = model::open_model(model_, model_flags_.options(), given);
    bind_state(model, states_);
    for (const std::string& note : model.notes) print_note("note: " + printable(note) + "\n");
    return model;
  }

  model::Records records() const { return {logs_.standings, logs_.last_run, math_.value()}; }

  // It first applies --math to the model, as only the device can say which tasks that changes.
  model::Tuning tuning_for(model::Model& model, const Target& device) const {
    allow_math(model, math_.value(), device);
    math_.note_if_idle(model.workload);
    if (const auto note = note_on_other_maths(model.workload, records())) print_note(*note + "\n");
    model::Tuning tuning = model::tuning_for(model.workload, device, records(), rounding());
    lay_out(model, tuning);
    if (const auto note = note_on_other_features(model.workload, tuning, records())) print_note(*note + "\n");
    const std::vector<std::string> untuned = untuned_tasks(model.workload, tuning);
    if (untuned.empty()) return tuning;
    const std::string list =
        fmt::format("{} of {} untuned:\n  {}", untuned.size(),
                    counted(std::ssize(model.workload.tasks), "task"), joined(untuned, "\n  "));
    const std::string cure =
        !tuning.note.empty()
            ? printable(tuning.note)
            : fmt::format("tune with \"autotune tune {}{} --log LOG\", and give that --log",
                          printable(shell_word(model_)),
                          math_.is_given() ? fmt::format(" --math {}", name_of(math_.value())) : "");
    if (strict_) throw InputError("--strict: " + list, cure);
    // With one cause for them all, their names would only bury it.
    const bool has_one_cause = untuned.size() == model.workload.tasks.size() && !tuning.note.empty();
    print_note(fmt::format(
        "{}\nThey run with their defaults; {}\n",
        has_one_cause ? fmt::format("All {} are untuned.", counted(std::ssize(untuned), "task")) : list,
        cure));
    return tuning;
  }

  // For the model as it was before that, with no remarks.
  model::Tuning float32_tuning_for(model::Model& model, const Target& device) const {
    model::Tuning tuning =
        model::tuning_for(model.workload, device, {logs_.standings, logs_.last_run}, rounding());
    lay_out(model, tuning);
    return tuning;
  }

 private:
  Rounding rounding() const { return exact_ ? Rounding::kExact : Rounding::kChecked; }

  std::string model_;
  std::vector<std::string> log_paths_;
  std::vector<std::string> states_;
  bool strict_ = false;
  bool exact_ = false;
  MathFlag math_;
  std::string target_;
  DeviceOptions devices_;
  std::optional<int64_t> threads_;
  std::string cores_;
  std::string opencl_library_;
  ModelFlags model_flags_;
  Logs logs_;
};

}  // namespace autotune
