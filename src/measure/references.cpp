#include "measure/references.h"

#include <algorithm>

#include "support/hash.h"

namespace autotune {
namespace {

constexpr size_t kCachedBytes = 320 << 20;

}  // namespace

References::References(int threads) : threads_(threads), values_(kCachedBytes) {}

void References::prepare(const Task& task, const Deadline& deadline) {
  if (expected_.contains(task.key)) return;
  const auto values = values_of(task, deadline);
  std::vector<Expected> outputs;
  for (TensorId id = 0; id < std::ssize(task.compute.tensors); ++id) {
    if (task.compute.tensors[id].role != Role::kOutput) continue;
    outputs.push_back({id, hash_combine(hash_bytes(task.key), id),
                       tolerance_for(task.compute, id, (*values)[id].floats())});
  }
  expected_.emplace(task.key, std::move(outputs));
}

void References::upload(const Task& task, WorkerLink& link, const Deadline& deadline) {
  prepare(task, deadline);
  const std::vector<Expected>& outputs = expected_.at(task.key);
  const auto is_held = [&](const Expected& expected) { return link.held().contains(expected.key); };
  if (std::ranges::all_of(outputs, is_held)) return;
  // All of them, since making room for one could evict another.
  const auto values = values_of(task, deadline);
  for (const Expected& expected : outputs) {
    const std::vector<float> floats = (*values)[expected.output].floats();
    link.upload(expected.key, std::as_bytes(std::span(floats)), deadline);
  }
}

void References::add_checks(const Task& task, Plan& plan) {
  for (const Expected& expected : expected_.at(task.key)) {
    const Tensor& output = task.compute.tensors[expected.output];
    plan.checks.push_back({.found = expected.output,
                           .expected = static_cast<int32_t>(plan.buffers.size()),
                           .absolute = expected.tolerance.absolute,
                           .relative = expected.tolerance.relative,
                           .shape = output.shape});
    plan.buffers.push_back({.name = "the reference of " + output.name,
                            .bytes = output.elements() * size_of(DType::kFloat32),
                            .contents = Contents::kUploaded,
                            .key = expected.key});
  }
}

std::shared_ptr<const TensorValues> References::values_of(const Task& task, const Deadline& deadline) {
  if (const auto* known = values_.find(task.key)) return *known;
  TensorValues values =
      evaluate_reference(task.compute, test_arguments(task.compute), threads_, [&] { deadline.check(); });
  size_t bytes = 0;
  for (const Elements& tensor : values) bytes += tensor.size() * size_of(tensor.dtype());
  return values_.insert(task.key, std::make_shared<const TensorValues>(std::move(values)), bytes);
}

}  // namespace autotune
