#include "task/recorded_table.h"

#include <fmt/core.h>

#include <map>

#include "log/results/results.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr size_t kMaxDigestBytes = 32 << 20;

// The configs of one task on one target, each once, in the order of their first results.
class Digest {
 public:
  // Returns the bytes that it adds.
  size_t add(const TrialRecord& trial) {
    const ErrorNo error_no = error_no_of(trial.outcome);
    if (error_no == ErrorNo::kInstantiation) return 0;  // it is not in the space
    const auto [found, is_new] = positions_.try_emplace(values_of(trial.config), rows_.size());
    if (is_new) rows_.push_back({&found->first, error_no});
    Measured& row = rows_[found->second];
    // A wrong answer stands for good, and any other failure until the config runs.
    if (error_no == ErrorNo::kWrongAnswer) row.error_no = error_no;
    if (error_no == ErrorNo::kNone && row.error_no != ErrorNo::kWrongAnswer && row.seconds == 0)
      row = {row.values, error_no, std::get<Timing>(trial.outcome).seconds()};
    return is_new ? line_for(row).size() : 0;
  }

  std::string text() const {
    std::string text = Json::object({{"knobs", knobs_}}).dump() + "\n";
    for (const Measured& row : rows_) text += line_for(row);
    return text;
  }

 private:
  struct Measured {
    const std::string* values = nullptr;
    ErrorNo error_no = ErrorNo::kNone;
    Seconds seconds = 0;
  };

  static std::string line_for(const Measured& row) {
    const bool compiled = row.error_no != ErrorNo::kHostCompile && row.error_no != ErrorNo::kDeviceCompile;
    const Json result = row.error_no == ErrorNo::kNone ? Json(row.seconds)
                                                       : Json(compiled ? "runtime_error" : "compile_error");
    return fmt::format("[{}{}]\n", *row.values, result.dump());
  }

  // Each with a comma after it.
  std::string values_of(const Config& config) {
    if (rows_.empty()) {
      for (const auto& [knob, value] : config.as_object()) knobs_.push_back(knob);
    }
    if (config.as_object().size() != knobs_.size())
      throw InputError("its knobs are not those of the first result");
    std::string values;
    for (const std::string& knob : knobs_) values += config.at(knob).dump() + ",";
    return values;
  }

  std::vector<std::string> knobs_;
  std::map<std::string, size_t> positions_;  // by values
  std::vector<Measured> rows_;
};

struct Series {
  std::string name;
  std::string target;
  Digest digest;
};

const Series& series_named(const std::map<std::string, Series>& all, const std::string& name) {
  constexpr size_t kMostListed = 10;
  if (all.empty()) throw InputError("it has no results");
  std::vector<const Series*> fitting;
  std::vector<std::string> listed;
  for (const auto& [key, series] : all) {
    if (all.size() == 1 || series.name == name) fitting.push_back(&series);
    if (listed.size() < kMostListed)
      listed.push_back(fmt::format("\"{}\" on {}", series.name, series.target));
  }
  if (fitting.size() == 1) return *fitting.front();
  throw InputError("it has the results of several tasks or targets: " + printable(joined(listed, ", ")),
                   "give this task the \"name\" of one of them; a table is of one target");
}

// `name` chooses among several tasks.
std::string digest_of(const std::string& path, const std::string& name) {
  std::map<std::string, Series> all;  // by task and target
  size_t bytes = 0;
  const auto add = [&](const LogLine& line) {
    // An interrupted run of Kernel Tuner loses only the config that it was writing.
    if (line.kind == LineKind::kUnfinished && line.format == LogFormat::kKernelTuner) return;
    if (!line.record) throw InputError(line.problem);
    if (!std::holds_alternative<TrialRecord>(*line.record)) return;
    const auto& trial = std::get<TrialRecord>(*line.record);
    Series& series =
        all.try_emplace(trial.task + " " + trial.target, Series{trial.name, trial.target}).first->second;
    bytes += series.digest.add(trial);
    if (bytes > kMaxDigestBytes)
      throw InputError(
          fmt::format("the configs and their times take more than {}", format_bytes(kMaxDigestBytes)));
  };
  TextStream stream(path, Bytes::kDecoded);
  read_results(stream, [&](const LogLine& line) {
    within(fmt::format("{}: line {}", path, line.number), [&] { add(line); });
  });
  if (stream.is_cut_short())
    throw InputError(path + ": the compressed data is cut short", "copy or compress it again");
  return within(path, [&] { return series_named(all, name).digest.text(); });
}

}  // namespace

SourceFile read_table(Fields& fields) {
  const std::filesystem::path path =
      fields.path(within("table", [&] { return fields.require("table").as_string(); }));
  if (fields.find("files") != nullptr || !within("table", [&] { return is_results_file(path); }))
    return read_sources(fields, "table", /*headers=*/false).front();
  const Json* name = fields.find("name");
  SourceFile table{path.filename().string(),
                   within("table", [&] { return digest_of(path, name != nullptr ? name->text() : ""); })};
  // As read_sources will, when it finds the digest in a log.
  fields.record("table", path.string(), table.text);
  fields.record("files", Json::object({{table.name, table.text}}), Json());
  return table;
}

}  // namespace autotune
