// Speed against size, of a task whose sizes vary: what a call takes at each size that was timed, with the
// config that a built library would use there.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "log/intervals.h"
#include "report/logs.h"

namespace autotune {

// It points into the standing that it came from.
struct SizeSpeeds {
  struct Entry {
    const SizeTime* time = nullptr;
    const Result* result = nullptr;
    std::optional<Seconds> default_seconds;

    std::optional<double> gflops() const;
  };

  std::string name;
  std::vector<Entry> entries;  // by rising work; none if the task's shapes are fixed
  std::vector<WorkInterval> intervals;
};

// `best` is one of the standing's results, or null. Those that rank above it are passed over.
SizeSpeeds size_speeds_of(std::string name, const Standing& standing, const Result* best);

// "2.50x", or "-" without a default.
std::string gain_text(Seconds seconds, std::optional<Seconds> default_seconds);

// Adds `by_size` and `intervals` to a task's entry in a report, if its sizes vary.
Json with_size_speeds(Json task, const SizeSpeeds& speeds, const Logs& logs);
// One table, after an empty line. Empty if no task's sizes vary.
std::string size_speeds_text(const std::vector<SizeSpeeds>& tasks, const Logs& logs);

}  // namespace autotune
