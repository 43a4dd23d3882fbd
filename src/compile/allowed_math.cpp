#include "compile/allowed_math.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <string_view>

#include "model/short_weights.h"
#include "schedule/dot_instructions.h"
#include "schedule/schedule.h"
#include "task/task_math.h"

namespace autotune {
namespace {

// A value of a knob that chooses kernels which round their operands.
struct RoundingKernels {
  std::string_view knob;
  std::string_view value;
};

std::optional<RoundingKernels> rounding_kernels(Math math, const Target& device) {
  if (device.kind == TargetKind::kCuda) return RoundingKernels{"schedule", "tensor"};
  if (device.kind != TargetKind::kCpu || math != Math::kBFloat16) return std::nullopt;
  for (const DotInstruction* row : dot_instructions_of(device)) {
    if (row->left == DType::kBFloat16) return RoundingKernels{"algorithm", row->name};
  }
  return std::nullopt;
}

// Nothing if the flag would not change how the task runs.
std::optional<Task> reduced_task(const Task& task, Math math, const Target& device) {
  const std::optional<RoundingKernels> kernels = rounding_kernels(math, device);
  if (!kernels) return std::nullopt;
  Task changed = with_math(task, math);
  if (changed.key == task.key) return std::nullopt;
  const auto space = make_schedule_space(changed.compute, device, CacheMode::kWarm);
  const auto offers_them = [&](const Knob& knob) {
    return knob.name == kernels->knob && std::ranges::count(knob.values, Json(kernels->value)) > 0;
  };
  if (std::ranges::none_of(space->knobs(), offers_them)) return std::nullopt;
  return changed;
}

}  // namespace

Workload under_math(Workload workload, Math math, const Target& device) {
  std::set<std::string> keys;
  std::set<std::string> names;
  for (const Task& task : workload.tasks) {
    keys.insert(task.key);
    names.insert(task.name);
  }
  for (Task& task : workload.tasks) {
    std::optional<Task> changed = reduced_task(task, math, device);
    if (changed && !keys.contains(changed->key) && !names.contains(changed->name)) task = std::move(*changed);
  }
  return workload;
}

void allow_math(model::Model& model, Math math, const Target& device) {
  std::vector<Task> tasks;
  for (Task& task : model.workload.tasks) {
    if (const std::optional<Task> changed = reduced_task(task, math, device)) {
      const auto shared = std::make_shared<const Task>(*changed);
      int64_t plain_uses = 0;
      for (model::Step& step : model.steps) {
        if (!step.task || step.task->key != task.key) continue;
        if (step.needs_plain_sums) {
          ++plain_uses;
        } else {
          step.task = shared;
          step.compute.math = math;
          widen_weights(model, step);  // only products of float32s are rounded
        }
      }
      if (plain_uses < task.count) tasks.emplace_back(*changed).count -= plain_uses;
      task.count = plain_uses;
    }
    if (task.count > 0) tasks.push_back(std::move(task));
  }
  model.workload.tasks = std::move(tasks);
}

void pin_plain_sums(Workload& workload, const model::Model& model) {
  for (Task& task : workload.tasks) {
    const auto plain_uses = std::ranges::count_if(model.steps, [&](const model::Step& step) {
      return step.task && step.task->key == task.key && step.needs_plain_sums;
    });
    if (plain_uses >= task.count) task = make_task(to_json(task).set("math", name_of(Math::kFloat32)));
  }
}

Math math_of(const model::Model& model) {
  for (const model::Step& step : model.steps) {
    if (step.compute.math != Math::kFloat32) return step.compute.math;
  }
  return Math::kFloat32;
}

std::optional<std::string> note_on_idle_math(const Workload& workload, Math math) {
  const auto is_changed = [&](const Task& task) { return task.compute.math == math; };
  if (math == Math::kFloat32 || std::ranges::any_of(workload.tasks, is_changed)) return std::nullopt;
  return fmt::format(
      "note: --math {} changes nothing here, so the tasks stay in float32: it gains only on {}the tensor "
      "cores of "
      "a CUDA card, from sm_{} on, in float32 matrix products and convolutions that suit them and whose "
      "results are not "
      "compared or rounded to whole numbers",
      name_of(math), math == Math::kBFloat16 ? "a CPU with AVX-512 BF16 and on " : "",
      math == Math::kFloat16 ? 75 : 80);
}

}  // namespace autotune
