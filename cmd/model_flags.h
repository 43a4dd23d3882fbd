// The flags that go wherever a model does, and the opening of a file that is either a workload or a model.
#pragma once

#include <algorithm>
#include <filesystem>

#include "command.h"
#include "compile/allowed_math.h"
#include "model/extraction.h"
#include "report/logs.h"
#include "support/console.h"
#include "support/error.h"
#include "support/files.h"
#include "tune/model_source.h"
#include "workload/typical_sizes.h"
#include "workload/workload_file.h"

namespace autotune {

class ModelFlags {
 public:
  void declare(Flags& flags) {
    flags.texts(
        "--shape", "INPUT=1x3x224x224", shapes_,
        "The shape of a model's input, where an extent may be a range such as 32..960; may be repeated");
    flags.texts(
        "--dim", "NAME=N", dims_,
        "The size of a model's open or data-dependent dimension, or a range such as 1..512; may be repeated");
    flags.texts("--typical", "NAME=16,128", typical_,
                "The sizes within a dimension's range that matter most; may be repeated");
    flags.texts("--value", "INPUT=N", values_,
                "The value of a model's scalar input that picks a branch; may be repeated");
    flags.choice("--layout", {"channels-last", "channels-first", "NHWC", "NCHW"}, layout_,
                 "The layout of a model's images (default: the target's best, channels-last)");
  }

  // Dimensions that have no flag may be bound as in the last run on a model; of this name, if there is one.
  void fall_back_on(const Logs& logs, const std::string& path) { earlier_flags_ = logs.size_flags_for(path); }

  // The same, ahead of a command's own reading of these logs, which will say what is wrong with them.
  void fall_back_on_files(std::vector<std::string> logs, const std::string& path) {
    std::error_code error;
    std::erase_if(logs, [&](const std::string& log) {
      return log == "-" || !std::filesystem::is_regular_file(log, error);
    });
    try {
      if (!logs.empty() && !path.empty() && is_model(path)) fall_back_on(read_logs(logs), path);
    } catch (const InputError&) {
      earlier_flags_.clear();
    }
  }

  ModelSource source(const std::string& path) const {
    return {path,
            shapes_,
            dims_,
            values_,
            typical_,
            earlier_flags_,
            layout_ == "channels-first" || layout_ == "NCHW"};
  }

  ExtractOptions options() const { return source({}).options(); }

  // For when there is no model that the flags could apply to.
  void refuse_if_given(const std::string& why) const {
    refuse_if_only_for_models(why);
    if (!typical_.empty()) throw InputError("--typical applies to a workload or an ONNX model, and " + why);
  }

  // A model's remarks go to standard error.
  Workload open_workload(const std::string& path, Math math) const {
    if (!is_model(path)) {
      Workload workload = read_workload(path);
      refuse_if_only_for_models(display_name(path) + " is a workload");
      return with_typical_sizes(std::move(workload), options().model.typical);
    }
    Extraction extraction = extract_model(path, options());
    print_note(remarks(extraction));
    if (extraction.workload.tasks.empty()) {
      print_note(verdict_text(extraction.scope.value()));
      throw InputError(display_name(path) + ": " + why_no_task(extraction));
    }
    // Only the whole model shows which tasks `run` will keep in float32.
    if (math != Math::kFloat32 && extraction.model) pin_plain_sums(extraction.workload, *extraction.model);
    return std::move(extraction.workload);
  }

 private:
  void refuse_if_only_for_models(const std::string& why) const {
    if (!shapes_.empty() || !dims_.empty() || !values_.empty() || !layout_.empty())
      throw InputError("--shape, --dim, --value and --layout apply to an ONNX model, and " + why);
  }

  std::vector<std::string> shapes_;
  std::vector<std::string> dims_;
  std::vector<std::string> values_;
  std::vector<std::string> typical_;
  std::string layout_;
  std::vector<std::string> earlier_flags_;
};

}  // namespace autotune
