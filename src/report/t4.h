// T4, the format in which Kernel Tuner, KTT and their benchmark collections exchange results.
#pragma once

#include "log/record.h"
#include "support/outputs.h"

namespace autotune {

class T4Results {
 public:
  // A failure of the environment says nothing of its config, and is left out.
  void add(const TrialRecord& trial);
  std::string text() const;

 private:
  std::string results_;
};

extern const FileKind kT4File;

}  // namespace autotune
