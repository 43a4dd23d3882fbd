// T4, the format in which Kernel Tuner, KTT and their benchmark collections exchange results.
#pragma once

#include <vector>

#include "report/logs.h"
#include "support/outputs.h"

namespace autotune {

class T4Results {
 public:
  // A failure of the environment says nothing of its config, and is left out.
  void add(const TrialRecord& trial);
  // T4 knows no versions, so those of a kernel that was edited since are left out. A config that may not win
  // is written as wrong, even where its trial passed.
  std::string text(const Logs& logs) const;

 private:
  std::vector<TrialRecord> trials_;
};

extern const FileKind kT4File;

}  // namespace autotune
