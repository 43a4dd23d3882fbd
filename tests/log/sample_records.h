// Records with one knob, "tile", for the tests of logs and reports.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "log/record.h"

namespace autotune {

inline Config tile(int64_t size) { return Json::object({{"tile", size}}); }

inline RunRecord run_line() {
  return {
      .target = "cpu", .device = {.model = "chip"}, .workload = Json::object(), .options = Json::object()};
}

// Tile 0 is the default.
inline TrialRecord trial(int64_t size, Seconds seconds, const std::string& task = "conv") {
  return {.task = task,
          .name = task,
          .target = "cpu",
          .config = tile(size),
          .outcome = Timing{{seconds}},
          .space_version = 1,
          .is_default = size == 0};
}

inline TrialRecord failed_trial(int64_t size, const std::string& task = "conv") {
  TrialRecord record = trial(size, 1, task);
  record.outcome = Failure{ErrorNo::kRunTimeout, Blame::kConfig, "stopped after 10 s"};
  return record;
}

inline FinalRecord final_of(const std::vector<std::pair<int64_t, Seconds>>& times) {
  FinalRecord record{.task = "conv", .target = "cpu"};
  for (const auto& [size, seconds] : times) record.finalists.push_back({tile(size), {{seconds}}, size == 0});
  return record;
}

inline std::string as_lines(const std::vector<Record>& records) {
  std::string text;
  for (const Record& record : records) text += to_line(record) + "\n";
  return text;
}

}  // namespace autotune
