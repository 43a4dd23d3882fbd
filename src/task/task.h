// A thing to tune, and a workload: the tasks of one model.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/compute.h"
#include "ops/flops.h"
#include "support/json.h"
#include "task/dim_spelling.h"

namespace autotune {

class RecordedSpace;
class Space;
struct UserKernel;

struct Task {
  std::string name;
  int64_t count = 1;     // uses in the model
  Json definition;       // canonical: defaults filled in, keys in a fixed order, no name or count
  std::string key;       // hashes the definition
  std::string summary;   // one short line, such as "conv 1x56x56x64 * 64x64x3x3 +bias +relu"
  double flops = 0;      // of one call; where sizes vary, the geometric mean over the usual ones
  Flops operations;      // by the operator's definition; `operations.at(sizes)` is the flops of one call
  TypicalSizes typical;  // no part of the key
  std::vector<std::string>
      notes;  // on what looks like a mistake; printable sentences without the task's name
  // A task is one of these three.
  Compute compute;
  std::shared_ptr<const UserKernel> kernel;
  std::shared_ptr<const RecordedSpace> recorded;

  // Null for a Compute, whose space is the scheduler's to make.
  std::shared_ptr<const Space> own_space() const;
};

struct Workload {
  std::string name;
  std::string description;
  std::vector<Task> tasks;  // with distinct keys and distinct names
};

// From a task as workload files spell it, or from a Task's definition. Throws InputError that starts
// with the field.
// Paths are relative to `folder`.
Task make_task(const Json& spelling, const std::string& folder = {});

// The definition with name and count, which make_task reads back.
Json to_json(const Task& task);

// The bytes of all the workload's constants, counting every use.
double constant_bytes(const Workload& workload);

// The tasks that --task names, with or without their sizes, or all. `origin` names the workload in messages.
Workload chosen_part(const Workload& workload, const std::vector<std::string>& wanted,
                     const std::string& origin);

// Throws InputError if checking some task would take more memory than the device has.
void refuse_oversized(const Workload& workload, const std::string& origin, int64_t memory_bytes);

}  // namespace autotune
