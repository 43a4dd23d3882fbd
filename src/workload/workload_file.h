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

}  // namespace autotune
