// The workloads that autotune writes. Their description starts with "The tasks of ".
#pragma once

#include <string>

#include "support/outputs.h"
#include "task/task.h"

namespace autotune {

extern const FileKind kWorkloadFile;

// People edit workloads, so it is sealed like a source.
std::string sealed_text(Workload workload);

}  // namespace autotune
