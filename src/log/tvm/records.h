// The JSON records of AutoTVM 0.1 and 0.2, auto_scheduler 0.2 to 0.6 and MetaSchedule, as trials.
//
// These logs run to gigabytes, so what repeats from line to line is worked out once. Past a task's first
// few thousand records, only one that leads keeps its knobs.
#pragma once

#include <limits>
#include <memory>
#include <string_view>
#include <vector>

#include "log/reader.h"
#include "log/tvm/operators.h"

namespace autotune::tvm {

struct LoggedTask {
  std::string key;
  std::string target;
  OperatorInfo op;
  std::vector<uint64_t> slots;  // see slots.h
  int64_t records = 0;
  Seconds best = std::numeric_limits<Seconds>::infinity();
  bool latest_leads = false;  // its latest record is its first, or its fastest yet
};

class RecordParser {
 public:
  RecordParser();
  RecordParser(const RecordParser&) = delete;
  RecordParser& operator=(const RecordParser&) = delete;
  ~RecordParser();

  // False if the text is no JSON of TVM's. Otherwise it fills in the line, as unreadable if need be.
  bool parse(std::string_view text, LogLine& line);
  // Takes back a line that has been used, so that the next needs no new memory.
  void recycle(LogLine& line);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace autotune::tvm
