#include "task/task_math.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "ir/contraction.h"
#include "ir/traverse.h"

namespace autotune {
namespace {

constexpr std::string_view kSuffixStart = "[math=";

bool has_float32_products(const Task& task) {
  if (task.own_space()) return false;  // its Compute is only a reference
  const Compute& compute = task.compute;
  return std::ranges::any_of(compute.stages,
                             [&](const Stage& stage) { return multiplies_float32(compute, stage); });
}

// Whether the task compares what a product gives, or rounds it to whole numbers. Rounded operands would
// flip some results, and a tolerance with room for those would let any wrong kernel pass.
bool has_jump_after_product(const Json& definition, const Compute& compute) {
  // An activation's joint is no jump.
  if (definition.at("op") != Json("compute"))
    return !parts_of(compute.stages.back().tail, Op::kQuantize).empty();
  std::set<TensorId> inexact;
  for (const Stage& stage : compute.stages) {
    const auto is_inexact = [&](const Expr& expr) {
      return (stage.is_contraction() && depends_on(expr, reduced()->name)) ||
             std::ranges::any_of(parts_of(expr, Op::kLoad),
                                 [&](const Expr& load) { return inexact.contains(load->tensor()); });
    };
    const auto jumps = [&](const Expr& part) {
      const auto function = static_cast<Function>(part->integer);
      return (part->op != Op::kFunction || function == Function::kFloor || function == Function::kCeil) &&
             is_inexact(part);
    };
    const Expr whole = stage.is_contraction() ? stage.tail : apply_tail(stage.tail, stage.body);
    for (const Op op : {Op::kLess, Op::kLessEqual, Op::kEqual, Op::kFunction, Op::kQuantize}) {
      if (std::ranges::any_of(parts_of(whole, op), jumps)) return true;
    }
    if (stage.is_contraction() || is_inexact(whole)) inexact.insert(stage.output);
  }
  return false;
}

}  // namespace

std::vector<std::string> math_names() { return {std::begin(kMathNames), std::end(kMathNames)}; }

std::optional<Math> math_named(std::string_view name) {
  const auto* found = std::ranges::find(kMathNames, name);
  if (found == std::end(kMathNames)) return std::nullopt;
  return static_cast<Math>(found - std::begin(kMathNames));
}

void read_math(Fields& fields, Task& task) {
  // It is in the definition only where it is given, for then even "float32" holds against --math.
  if (fields.find("math") == nullptr) return;
  task.compute.math = static_cast<Math>(fields.choice("math", math_names(), 0));
  if (task.compute.math == Math::kFloat32) return;
  if (!has_float32_products(task)) {
    refuse_field("math", "it applies to sums of products of two float32 tensors, and this task has none",
                 "leave it out");
  }
  if (has_jump_after_product(fields.definition(), task.compute)) {
    refuse_field("math",
                 "this task compares a product or rounds it to whole numbers, so rounded operands would "
                 "change its answer",
                 "leave it out, or make the product a task of its own");
  }
  task.summary += fmt::format(", operands rounded to {}", name_of(task.compute.math));
}

Task with_math(const Task& task, Math math) {
  if (math == Math::kFloat32 || task.definition.find("math") != nullptr || !has_float32_products(task) ||
      has_jump_after_product(task.definition, task.compute))
    return task;
  return make_task(to_json(task).set("math", name_of(math)));
}

Task without_math(const Task& task) {
  if (task.definition.find("math") == nullptr) return task;
  Json::Object spelling = to_json(task).as_object();
  std::erase_if(spelling, [](const auto& member) { return member.first == "math"; });
  return make_task(spelling);
}

std::string math_suffix(Math math) {
  return math == Math::kFloat32 ? "" : fmt::format("{}{}]", kSuffixStart, name_of(math));
}

Math math_in_name(std::string_view name) {
  if (!name.ends_with(']')) return Math::kFloat32;
  name.remove_suffix(1);
  const size_t start = name.rfind(kSuffixStart);
  if (start == std::string_view::npos) return Math::kFloat32;
  return math_named(name.substr(start + kSuffixStart.size())).value_or(Math::kFloat32);
}

std::string name_without_math(std::string_view name) {
  while (math_in_name(name) != Math::kFloat32) name.remove_suffix(math_suffix(math_in_name(name)).size());
  return std::string(name);
}

}  // namespace autotune
