#include <fmt/core.h>

#include <filesystem>

#include "command.h"
#include "frontend/tvm_tasks.h"
#include "model_flags.h"
#include "support/text.h"

namespace autotune {
namespace {

// The first of STEM.json, STEM-2.json... whose contents would not be lost.
std::string free_path(const std::string& stem, const std::string& contents) {
  for (int number = 1;; ++number) {
    std::string path = number == 1 ? stem + ".json" : fmt::format("{}-{}.json", stem, number);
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
    flags.flag("--json", json_, "Print the report as JSON");
  }

  int run() override {
    if (std::error_code error; std::filesystem::equivalent(model_, output_, error))
      throw InputError(output_ + ": the workload would replace its own model", "name another file");
    if (model_ != "-" && !is_model(model_)) {
      if (const std::optional<RecoveredTasks> recovered = recover_tvm_tasks(model_))
        return write_recovered(*recovered);
    }
    Extraction extraction = extract_model(model_, model_flags_.options());
    const bool has_tasks = !extraction.workload.tasks.empty();
    const std::optional<std::string> written = has_tasks ? std::optional(write(extraction)) : std::nullopt;

    std::FILE* report = output_ == "-" ? stderr : stdout;
    if (json_) {
      fmt::print(report, "{}\n", to_json(extraction).set("workload", written).pretty());
    } else {
      fmt::print(report, "{}{}", has_tasks ? task_table(extraction) : "", remarks(extraction));
      if (written && output_ != "-") fmt::print(report, "wrote {}\n", printable(*written));
    }
    if (has_tasks) return kExitDone;
    fmt::print(stderr, "autotune: {}: {}\n", display_name(model_), why_no_task(extraction));
    return kExitIncomplete;
  }

 private:
  int write_recovered(const RecoveredTasks& recovered) const {
    model_flags_.refuse_if_given(model_ + " is a log of TVM's");
    Extraction extraction;
    extraction.workload = recovered.workload;
    const size_t count = recovered.workload.tasks.size();
    const std::optional<std::string> written = count > 0 ? std::optional(write(extraction)) : std::nullopt;
    std::FILE* report = output_ == "-" ? stderr : stdout;
    if (json_) {
      Json skipped = Json::array();
      for (const auto& [task, reason] : recovered.lost)
        skipped.push_back(Json::object({{"op", task}, {"reason", reason}}));
      Json json = to_json(recovered.workload);
      json.set("workload", written).set("notes", extraction.notes).set("skipped", skipped);
      fmt::print(report, "{}\n", json.set("unreadable_lines", recovered.unreadable_lines).pretty());
    } else {
      fmt::print(report, "{}{}tasks recovered: {}\n", recovered.remarks(), remarks(extraction), count);
      if (written && output_ != "-") fmt::print(report, "wrote {}\n", printable(*written));
    }
    return written ? kExitDone : kExitIncomplete;
  }

  // Returns where to.
  std::string write(Extraction& extraction) const {
    const std::string contents = to_json(extraction.workload).pretty() + "\n";
    if (output_ == "-") {
      fmt::print("{}", contents);
      return output_;
    }
    const std::string& stem = extraction.workload.name;
    std::string path = output_.empty() ? free_path(stem, contents) : output_;
    replace_file(path, contents);
    if (output_.empty() && path != stem + ".json") {
      extraction.notes.push_back(
          fmt::format("{0}.json holds something else and was kept; -o {0}.json would replace it", stem));
    }
    return path;
  }

  std::string model_;
  std::string output_;
  ModelFlags model_flags_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> extract_command() { return std::make_unique<Extract>(); }

}  // namespace autotune
