// What a log says of the last invocation that wrote to it: all that `resume` starts from.
#pragma once

#include <string>

#include "log/record.h"
#include "target/target.h"
#include "task/task.h"
#include "tune/model_source.h"
#include "tune/options.h"

namespace autotune {

struct LastRun {
  Workload workload;
  std::map<std::string, std::string> kernel_keys;  // by name
  std::map<std::string, KernelVersion> versions;   // by those keys
  Target device;
  std::optional<CacheMode> cache;  // nothing if the run ended before it was chosen
  TuneOptions options;             // with what it left of its budget
  std::optional<ModelSource> model;
  bool finished = false;
  bool ends_in_mid_line = false;
};

// Throws InputError if the log has no usable run line.
LastRun read_last_run(const std::string& log);

}  // namespace autotune
