// Makes a smaller log out of a log's own lines, byte for byte and in their order.
//
// The result gives the same winners, times and default times, and keeps the run lines that `resume`
// and `--learn-from` need.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "report/logs.h"

namespace autotune {

struct Excerpt {
  std::string text;
  int64_t lines = 0;
  int64_t trials = 0;
};

class Pruner {
 public:
  // Every line, as read_logs visits them.
  void add(Place place, const LogLine& line);

  int64_t trials() const;

  // The best `keep` trials of each task and target; a failure of each that has none, so that it still
  // shows as missing; and every line that could not be read, but for an unfinished last one.
  Excerpt prune(const Standings& standings, int64_t keep) const;
  // The winners of these tasks, and nothing else.
  Excerpt winners(const std::vector<const Standing*>& standings) const;

 private:
  enum class Role : uint8_t { kRun, kTrial, kFinal, kEnd, kUnread };
  struct Line {
    Place place;
    std::string text;
    Role role = Role::kUnread;
    uint64_t owner = 0;  // a hash of the task and the target
  };
  using Places = std::set<Place>;

  Places choose(const std::vector<const Standing*>& standings, int64_t keep) const;
  void add_run_lines(Places& kept) const;
  Standings replay(const Places& kept) const;
  Excerpt excerpt_of(const Places& kept) const;

  std::vector<Line> lines_;
};

}  // namespace autotune
