#include "task/task.h"

#include "support/hash.h"
#include "support/text.h"
#include "task/operators.h"
#include "task/recorded.h"
#include "task/user_kernel.h"

namespace autotune {
namespace {

const Operator& read_operator(Fields& fields) {
  std::vector<std::string> names;
  for (const Operator& op : operators()) names.push_back(op.name);
  const Operator& op = operators()[fields.choice("op", names)];
  std::vector<std::string> keys = {"op", "name", "count"};
  if (op.has_tensors) keys.insert(keys.end(), {"dtype", "epilogue"});
  keys.insert(keys.end(), op.keys.begin(), op.keys.end());
  fields.allow_only(keys);
  return op;
}

}  // namespace

Task make_task(const Json& spelling, const std::string& folder) {
  Fields fields(spelling, folder);
  Task task = read_operator(fields).read(fields);
  task.definition = fields.definition();
  task.key = to_hex(hash_bytes(fields.essentials().dump()));

  // Read last, since they are no part of the definition.
  task.count = fields.integer("count", 1, 1);
  task.name = fields.text("name", task.name);
  if (trimmed(task.name).empty()) refuse_field("name", "it is empty", "leave it out to have one made up");
  if (printable(task.name) != task.name) refuse_field("name", "it holds a control character");
  return task;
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
        bytes += static_cast<double>(task.count) * static_cast<double>(tensor.bytes());
    }
  }
  return bytes;
}

}  // namespace autotune
