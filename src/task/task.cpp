#include "task/task.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ir/sizes.h"
#include "support/hash.h"
#include "support/text.h"
#include "support/units.h"
#include "task/common_fields.h"
#include "task/declared_sizes.h"
#include "task/operators.h"
#include "task/recorded.h"
#include "task/sizes.h"
#include "task/task_math.h"
#include "task/user_kernel.h"

namespace autotune {
namespace {

const Operator& read_operator(Fields& fields) {
  std::vector<std::string> names;
  for (const Operator& op : operators()) names.push_back(op.name);
  const Operator& op = operators()[fields.choice("op", names)];
  std::vector<std::string> keys = {"op", "name", "count"};
  if (op.has_tensors) keys.insert(keys.end(), {"dtype", "epilogue", "math", "dims"});
  keys.insert(keys.end(), op.keys.begin(), op.keys.end());
  fields.allow_only(keys);
  return op;
}

// The host holds every tensor to make the reference. So does the device, which also has the expected
// output and a packed copy of each constant.
double bytes_to_check(const Task& task) {
  double bytes = 0;
  for (const Tensor& tensor : task.compute.tensors) {
    const int copies = tensor.role == Role::kOutput || tensor.role == Role::kConstant ? 3 : 2;
    bytes += copies * static_cast<double>(tensor.bytes().most());
  }
  if (!task.kernel) return bytes;
  for (const KernelArgument& argument : task.kernel->arguments) {
    bytes += (argument.is_result() ? 4 : 2) * static_cast<double>(argument.bytes());
  }
  return bytes;
}

// Constants are packed once, for all calls.
void refuse_varying_constants(const Compute& compute) {
  for (const Tensor& tensor : compute.tensors) {
    const auto varying = std::ranges::find(tensor.shape, false, &Dim::is_fixed);
    if (tensor.role != Role::kConstant || varying == tensor.shape.end()) continue;
    refuse_field(sizes_of(*varying).front().name,
                 fmt::format("the constant {} would be {}, but a constant's shape cannot vary", tensor.name,
                             shape_text(tensor.shape)),
                 fmt::format("fix that size, or do without {} as a constant", tensor.name));
  }
}

// Sizes at which there is nothing to do are left out.
double usual_flops(const Task& task) {
  const OpenSizes open = sizes_of(task.compute);
  if (open.empty()) return task.operations.at({});
  double logarithms = 0;
  int count = 0;
  for (const SizeValues& sizes : usual_sizes(open)) {
    const double flops = task.operations.at(sizes);
    if (flops <= 0) continue;
    logarithms += std::log(flops);
    ++count;
  }
  return count > 0 ? std::exp(logarithms / count) : 0;
}

Task read_task(const Operator& op, Fields& fields) {
  Task task = op.read(fields);
  read_math(fields, task);
  if (op.has_tensors) {
    refuse_varying_constants(task.compute);
    task.typical = record_dims(fields);
    task.flops = usual_flops(task);
  } else {
    task.operations = {{{.per_point = task.flops}}};
  }
  task.definition = fields.definition();
  task.key = to_hex(hash_bytes(fields.essentials().dump_by_value()));

  // Read last, since they are no part of the definition.
  task.count = fields.integer("count", 1, 1);
  task.name = name_without_math(fields.text("name", task.name));
  if (trimmed(task.name).empty()) refuse_field("name", "it is empty", "leave it out to have one made up");
  if (has_control_character(task.name)) refuse_field("name", "it holds a control character");
  if (task.kernel) task.name = name_without_size(task) + size_suffix(task.kernel->size);
  task.name += math_suffix(task.compute.math);
  return task;
}

}  // namespace

Task make_task(const Json& spelling, const std::string& folder) {
  Fields fields(spelling, folder);
  const Operator& op = read_operator(fields);
  if (!op.has_tensors) return read_task(op, fields);
  const Json named = with_ranges_named(spelling);
  Fields with_formulas(named, folder);
  return read_task(read_operator(with_formulas), with_formulas);
}

std::shared_ptr<const Space> Task::own_space() const {
  if (kernel) return kernel->space;
  return recorded;
}

Json to_json(const Task& task) {
  Json json = Json::object({{"name", task.name}});
  for (const auto& [key, value] : task.definition.as_object()) json.set(key, value);
  return json.set("count", task.count);
}

double constant_bytes(const Workload& workload) {
  double bytes = 0;
  for (const Task& task : workload.tasks) {
    for (const Tensor& tensor : task.compute.tensors) {
      if (tensor.role == Role::kConstant)
        bytes += static_cast<double>(task.count) * static_cast<double>(tensor.bytes().most());
    }
  }
  return bytes;
}

Workload chosen_part(const Workload& workload, const std::vector<std::string>& wanted,
                     const std::string& origin) {
  std::vector<std::string> names;
  for (const Task& task : workload.tasks) {
    names.push_back(task.name);
    const std::string stem = name_without_size(task);
    if (stem != task.name && std::ranges::count(names, stem) == 0) names.push_back(stem);
  }
  for (const std::string& name : wanted) {
    if (std::ranges::find(names, name) != names.end()) continue;
    const std::optional<std::string> meant = nearest_spelling(name, names);
    throw InputError(fmt::format("--task: {} has no task \"{}\"", origin, printable(name)),
                     printable(meant ? fmt::format("did you mean \"{}\"?", *meant)
                                     : "its tasks are " + joined(names, ", ")));
  }
  Workload part = workload;
  std::erase_if(part.tasks, [&](const Task& task) {
    return !wanted.empty() && std::ranges::count(wanted, task.name) == 0 &&
           std::ranges::count(wanted, name_without_size(task)) == 0;
  });
  return part;
}

void refuse_oversized(const Workload& workload, const std::string& origin, int64_t memory_bytes) {
  const auto available = static_cast<double>(memory_bytes);
  for (const Task& task : workload.tasks) {
    const double needed = bytes_to_check(task);
    if (needed <= available) continue;
    throw InputError(fmt::format("{}: task \"{}\": {}: checking {} takes {} of memory, and there is only {}",
                                 origin, task.name, largest_field(task.definition), task.summary,
                                 format_bytes(needed), format_bytes(available)),
                     "make the task smaller, or leave it out");
  }
}

}  // namespace autotune
