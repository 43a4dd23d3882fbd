// The flags that go wherever a model does, and the opening of a file that is either a workload or a model.
#pragma once

#include "command.h"
#include "compile/allowed_math.h"
#include "model/extraction.h"
#include "support/console.h"
#include "support/error.h"
#include "support/files.h"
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

  ExtractOptions options() const {
    ExtractOptions options{.model = graph::parse_model_options(shapes_, dims_, values_, typical_)};
    if (layout_ == "channels-first" || layout_ == "NCHW") options.layout = Layout::kChannelsFirst;
    return options;
  }

  // For when there is no model that the flags could apply to.
  void refuse_if_given(const std::string& why) const {
    if (!shapes_.empty() || !dims_.empty() || !values_.empty() || !typical_.empty() || !layout_.empty())
      throw InputError("--shape, --dim, --typical, --value and --layout apply to an ONNX model, and " + why);
  }

  // A model's remarks go to standard error.
  Workload open_workload(const std::string& path, Math math) const {
    if (!is_model(path)) {
      Workload workload = read_workload(path);
      refuse_if_given(display_name(path) + " is a workload");
      return workload;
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
  std::vector<std::string> shapes_;
  std::vector<std::string> dims_;
  std::vector<std::string> values_;
  std::vector<std::string> typical_;
  std::string layout_;
};

}  // namespace autotune
