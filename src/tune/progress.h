// What a run shows while it works: a table redrawn in place on a terminal, a line now and then in a pipe.
//
// It draws only when called, which is between measurements: a thread of its own would disturb them.
#pragma once

#include <cstdio>
#include <string>
#include <vector>

#include "tune/summary.h"

namespace autotune {

struct Screen {
  size_t rows = 24;
  size_t columns = 80;
  bool colour = true;
};

// The live table, cut to the screen. The active task is always among the rows.
std::vector<std::string> live_lines(const Summary& summary, size_t active, const std::string& status,
                                    const Screen& screen);

class Progress {
 public:
  explicit Progress(std::FILE* out);

  // Whether `show` is worth calling yet.
  bool due(Seconds elapsed) const { return elapsed >= next_due_; }
  void show(const Summary& summary, size_t active, const std::string& status);
  // A line that stays, above the table.
  void note(const std::string& text);
  // Whether `run` takes the model, if the tasks are a model's.
  void note_verdict(const Whole& whole);
  void erase();

 private:
  std::string erasure() const;
  void write(const std::string& text);

  std::FILE* out_;
  bool live_;
  size_t lines_shown_ = 0;
  Seconds next_due_ = 0;
};

}  // namespace autotune
