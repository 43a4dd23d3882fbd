// Workload files, as schemas/workload.schema.json describes them, and T1 problem files.
#pragma once

#include <string>

#include "task/task.h"

namespace autotune {

// "-" is standard input. Equal tasks are merged and their counts added. Throws InputError that names
// the file, the task and the field.
Workload read_workload(const std::string& path);

// `origin` names the place in messages.
Workload workload_from_json(const Json& json, const std::string& origin);
Json to_json(const Workload& workload);

// Throws InputError if checking some task would take more memory than the device has.
void refuse_oversized(const Workload& workload, const std::string& origin, int64_t memory_bytes);

}  // namespace autotune
