// Several logs read as one, exactly as if they had been joined with cat.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "log/reader.h"
#include "log/standings.h"

namespace autotune {

// A line that yielded no record.
struct SkippedLine {
  Place place;
  LineKind kind = LineKind::kUnreadable;
  std::string problem;
};

struct Logs {
  std::vector<std::string> paths;
  Standings standings;
  std::vector<std::string> targets;           // in order of first appearance
  std::map<std::string, RunRecord> last_run;  // of each target that has one
  std::vector<SkippedLine> skipped;
  bool has_tvm_lines = false;

  // "17", or "a.log:17" among several logs.
  std::string line_name(Place place) const;
  // For standard error: the first few skipped lines, each with its reason. Empty if there are none.
  std::string warnings() const;
  // Adds the members that list the skipped lines.
  void add_skipped_to(Json& report) const;
};

// `visit` sees every line, for the reports that need more than the best configs.
Logs read_logs(const std::vector<std::string>& paths,
               const std::function<void(Place, const LogLine&)>& visit = {});

}  // namespace autotune
