// Makes a smaller log out of a log's own lines, byte for byte and in their order.
//
// The result gives the same winners, times and default times, and keeps the run lines that `resume`
// and `--learn-from` need.
#pragma once

#include <map>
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
  // TVM cannot load a file with a line that is no record, so such lines are dropped from its logs.
  bool drops_unreadable_lines() const { return has_tvm_lines_; }

  // The best `keep` trials of each task and target; a failure of each that has none, so that it still
  // shows as missing; and every line that could not be read, but for an unfinished last one. Of TVM's
  // records, the best `keep` in each of its slots.
  Excerpt prune(const Standings& standings, int64_t keep) const;
  // The winners of these tasks, and nothing else.
  Excerpt winners(const std::vector<const Standing*>& standings) const;

 private:
  enum class Role : uint8_t { kRun, kTrial, kFinal, kEnd, kUnread, kForeign, kTvmTrial };
  struct Line {
    Place place;
    std::string text;
    Role role = Role::kUnread;
    uint64_t owner = 0;  // a hash of the task and the target

    bool is_trial() const { return role == Role::kTrial || role == Role::kTvmTrial; }
  };
  using Places = std::set<Place>;

  Places choose(std::vector<const Standing*> standings, int64_t keep) const;
  void add_run_lines(Places& kept) const;
  Standings replay(const Places& kept) const;
  Excerpt excerpt_of(const Places& kept) const;

  void add_tvm_trial(Place place, const LogLine& line);
  void keep_tvm_winners(int64_t keep, Places& kept) const;

  std::vector<Line> lines_;
  bool has_tvm_lines_ = false;
  int64_t tvm_failures_ = 0;  // which are not stored
  std::map<uint64_t, std::vector<std::pair<Seconds, Place>>> tvm_slots_;
};

}  // namespace autotune
