// The log that a command writes with -o: replaced in one step, and never under a tuner's hands.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"

namespace autotune {

class OutputLog {
 public:
  // Make it before reading the inputs: it may be one of them, and nothing appended in between may be
  // lost. Throws InputError if a tuner is writing it. "-" is standard output.
  explicit OutputLog(std::string path);

  bool is_standard_output() const { return path_ == "-"; }
  // Under whatever name.
  bool is_among(const std::vector<std::string>& inputs) const;
  void write(std::string_view text) const;

 private:
  std::string path_;
  Descriptor lock_;
};

}  // namespace autotune
