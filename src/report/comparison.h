// What `compare` says: each task's best time in an old log and in a new one.
//
// Tasks are paired by name, since an edit or another compiler changes a key. Targets are paired first, the
// most alike first, so that the logs of two machines can be compared and a CPU's times never meet a GPU's
// while there is a choice.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/analysis.h"

namespace autotune {

// It points into the analyses that it came from.
struct Comparison {
  struct Side {
    const Standing* standing = nullptr;  // null if the log lacks the task
    const Result* best = nullptr;
    std::string reason;  // why there is no best
  };

  struct Pair {
    std::string name;
    Side old_side;
    Side new_side;

    // New over old. Nothing also if they are means over different sizes.
    std::optional<double> ratio() const;
    bool is_lost() const { return old_side.best != nullptr && new_side.best == nullptr; }
  };

  // A target is absent if it has no counterpart.
  struct Section {
    std::optional<std::string> old_target;
    std::optional<std::string> new_target;
    std::vector<Pair> pairs;
  };

  std::vector<Section> sections;
  std::optional<double> limit;  // by which a task may be slower; 0.05 is 5%
  int64_t wrong_answers = 0;    // in the new log

  // Whether there is a limit, and a task is past it or lost.
  bool has_regression() const;
};

struct CompareOptions {
  std::optional<double> limit;
  std::string target;  // only those whose names hold this text
};

Comparison compare(const Analysis& old_log, const Analysis& new_log, const CompareOptions& options);

Json to_json(const Comparison& comparison);
std::string to_text(const Comparison& comparison);

}  // namespace autotune
