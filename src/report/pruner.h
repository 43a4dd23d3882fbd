// Makes a smaller log out of a log's own lines, byte for byte and in their order.
//
// The result gives the same winners, times and default times, and keeps the run lines that `resume`
// and `--learn-from` need. It keeps every wrong answer too, or that config could be tried again and win.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "report/logs.h"
#include "support/outputs.h"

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
  Excerpt prune(const Standings& standings, int64_t keep, bool keeps_comments = false) const;
  // The winners of these tasks, and nothing else.
  Excerpt winners(const std::vector<const Standing*>& standings) const;

  // That of `excerpt` as a file. An excerpt has nothing but a log's own lines, so one that has lost its stamp
  // is known only by holding a selection of what these logs hold. It lasts as long as the arguments.
  FileKind file_kind(const Excerpt& excerpt, const Logs& logs) const;

 private:
  enum class Role : uint8_t { kRun, kTrial, kFinal, kModel, kEnd, kUnread, kForeign, kComment, kTvmTrial };
  struct StoredLine {
    Place place;
    std::string text;
    Role role = Role::kUnread;
    uint64_t owner = 0;  // a hash of the task and the target

    bool is_trial() const { return role == Role::kTrial || role == Role::kTvmTrial; }
  };
  using Places = std::set<Place>;

  Places choose(std::vector<const Standing*> standings, int64_t keep, Places kept = {}) const;
  void add_run_lines(Places& kept) const;
  Standings replay(const Places& kept) const;
  Excerpt excerpt_of(const Places& kept, bool has_unread_lines) const;
  bool has_selection(std::string_view text, const Logs& logs, bool may_be_whole) const;

  void add_tvm_trial(Place place, const LogLine& line);
  void keep_tvm_winners(int64_t keep, Places& kept) const;

  std::vector<StoredLine> lines_;
  // The first trial to read each file that its run line does not list, by owner and path. Only these tell
  // that the file has changed.
  std::map<std::pair<uint64_t, std::string>, Place> first_readers_;
  bool has_tvm_lines_ = false;
  int64_t tvm_failures_ = 0;  // which are not stored
  std::map<uint64_t, std::vector<std::pair<Seconds, Place>>> tvm_slots_;
};

}  // namespace autotune
