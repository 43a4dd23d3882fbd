// What AutoTVM and auto_scheduler print, perhaps after a trip through a forum.
//
// A "No:" entry, which only debug mode prints, is a trial. auto_scheduler's rows of dots and stars are
// marks: they say how each trial ended and nothing else, and in debug mode they repeat the entries.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "log/reader.h"

namespace autotune::tvm {

class ConsoleParser {
 public:
  explicit ConsoleParser(std::function<void(const LogLine&)> visit) : visit_(std::move(visit)) {}

  // False until some line has shown that this is console output.
  bool take(int64_t number, std::string_view text);
  void finish();

 private:
  struct Entry {
    int64_t line = 0;
    std::string text;
  };

  void end_entry();
  void take_marks(int64_t number, std::string_view text);
  void end_round(std::optional<Seconds> duration);
  LogLine line_of(int64_t number, LineKind kind, Outcome outcome, Seconds all_cost) const;

  std::function<void(const LogLine&)> visit_;
  bool is_console_ = false;
  std::optional<Entry> entry_;  // it may run over many lines
  double last_entry_number_ = 0;
  int runs_ = 0;
  std::string task_ = "task 0";
  std::vector<LogLine> round_;  // marks, whose cost is printed after them
  Seconds cost_of_a_mark_ = 0;
};

}  // namespace autotune::tvm
