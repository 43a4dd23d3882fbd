#include <fmt/core.h>

#include <filesystem>

#include "command.h"
#include "model_flags.h"
#include "support/console.h"
#include "support/outputs.h"
#include "support/text.h"
#include "workload/tvm_tasks.h"
#include "workload/written_workloads.h"

namespace autotune {
namespace {

// The first of STEM.json, STEM-2.json... whose contents would not be lost.
std::string free_path(const std::string& stem, const std::string& contents) {
  for (int number = 1;; ++number) {
    std::string path = number == 1 ? stem + ".json" : numbered_path(stem + ".json", number);
    std::error_code error;
    if (!std::filesystem::exists(path, error)) return path;
    if (std::filesystem::file_size(path, error) == contents.size() && read_file(path) == contents)
      return path;
  }
}

class Extract : public Command {
 public:
  Description describe() const override {
    return {"extract", "Find the tasks of an ONNX model or an AutoTVM log, and write them as a workload",
            "autotune extract resnet50.onnx --shape input=8x3x224x224 -o resnet50.json"};
  }

  void declare(Flags& flags) override {
    flags.text("model", "MODEL", model_,
               "The ONNX model or AutoTVM log; a model may be -, which is standard input");
    flags.text("-o,--output", "WORKLOAD", output_,
               "The workload to write; - is standard output (default: MODEL's stem + .json, here)");
    model_flags_.declare(flags);
    flags.force(force_);
    flags.flag("--json", json_, "Print the report as JSON");
  }

  int run() override {
    Outputs outputs(force_);
    outputs.protect_inputs("model", {model_});
    if (!output_.empty()) outputs.claim(output_, kWorkloadFile);
    if (model_ != "-" && !is_model(model_)) {
      if (const std::optional<RecoveredTasks> recovered = recover_tvm_tasks(model_))
        return write_recovered(*recovered, outputs);
    }
    Extraction extraction = extract_model(model_, model_flags_.options());
    const std::optional<std::string> written = write(extraction, outputs);
    outputs.commit(json_ ? to_json(extraction).set("workload", written).pretty() + "\n"
                         : (written ? task_table(extraction) : "") + remarks(extraction) +
                               verdict_text(extraction.scope.value()) + news_of(written));
    if (written) return kExitDone;
    print_note(fmt::format("autotune: {}: {}\n", display_name(model_), why_no_task(extraction)));
    return kExitIncomplete;
  }

 private:
  int write_recovered(const RecoveredTasks& recovered, Outputs& outputs) const {
    model_flags_.refuse_if_given(model_ + " is a log of TVM's");
    Extraction extraction;
    extraction.workload = recovered.workload;
    extraction.workload.description = "The tasks of " + std::filesystem::path(model_).filename().string();
    const std::optional<std::string> written = write(extraction, outputs);
    if (json_) {
      Json skipped = Json::array();
      for (const auto& [task, reason] : recovered.lost)
        skipped.push_back(Json::object({{"op", task}, {"reason", reason}}));
      Json json = to_json(recovered.workload);
      json.set("workload", written).set("notes", extraction.notes).set("skipped", skipped);
      outputs.commit(json.set("unreadable_lines", recovered.unreadable_lines).pretty() + "\n");
    } else {
      outputs.commit(fmt::format("{}{}tasks recovered: {}\n{}", recovered.remarks(), remarks(extraction),
                                 recovered.workload.tasks.size(), news_of(written)));
    }
    return written ? kExitDone : kExitIncomplete;
  }

  // Returns where to; nothing if there is no task.
  std::optional<std::string> write(Extraction& extraction, Outputs& outputs) const {
    if (extraction.workload.tasks.empty()) return std::nullopt;
    const std::string contents = sealed_text(extraction.workload);
    const std::string& stem = extraction.workload.name;
    std::string path = !output_.empty() ? output_ : force_ ? stem + ".json" : free_path(stem, contents);
    outputs.add(path, kWorkloadFile, contents);
    if (output_.empty() && path != stem + ".json") {
      extraction.notes.push_back(
          fmt::format("{}.json holds something else and was kept; --force would replace it", stem));
    }
    return path;
  }

  static std::string news_of(const std::optional<std::string>& written) {
    return written && written != "-" ? fmt::format("wrote {}\n", printable(*written)) : "";
  }

  std::string model_;
  std::string output_;
  ModelFlags model_flags_;
  bool force_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> extract_command() { return std::make_unique<Extract>(); }

}  // namespace autotune
