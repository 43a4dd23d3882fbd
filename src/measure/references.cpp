#include "measure/references.h"

#include <algorithm>

#include "support/hash.h"

namespace autotune {
namespace {

constexpr size_t kCachedBytes = 320 << 20;

// A GPU runs no algorithm that needs stress inputs.
bool is_stressed(const Target& device) { return device.kind == TargetKind::kCpu; }

std::string cache_key(const Task& task, const Target& device) {
  return task.key + (is_stressed(device) ? "+" : "");
}

int32_t add_upload(Plan& plan, std::string name, const Tensor& like, BufferKey key) {
  plan.buffers.push_back({.name = std::move(name),
                          .bytes = like.bytes().fixed(),
                          .contents = Contents::kUploaded,
                          .key = key,
                          .dtype = like.dtype});
  return static_cast<int32_t>(plan.buffers.size() - 1);
}

}  // namespace

References::References(int threads) : threads_(threads), values_(kCachedBytes) {}

void References::prepare(const Task& task, const Target& device, const Deadline& deadline) {
  if (uploads_.contains(cache_key(task, device))) return;
  const auto values = values_of(task, device, deadline);
  Uploads uploads;
  for (TensorId id = 0; id < std::ssize(task.compute.tensors); ++id) {
    if (task.compute.tensors[id].role != Role::kOutput) continue;
    uploads.outputs.push_back(
        {id, hash_combine(hash_bytes(task.key), id),
         tolerance_for(task.compute, id, values->outputs[id].floats(), threads_, [&] { deadline.check(); })});
  }
  if (const std::optional<StressCase>& stress = values->stress) {
    const uint64_t seed = hash_bytes(task.key + " under stress");
    uploads.stress_image = {stress->image, hash_combine(seed, stress->image)};
    uploads.stress_output = {stress->output, hash_combine(seed, stress->output),
                             uploads.outputs.back().tolerance};
  }
  uploads_.emplace(cache_key(task, device), std::move(uploads));
}

void References::upload(const Task& task, const Target& device, WorkerLink& link, const Deadline& deadline) {
  prepare(task, device, deadline);
  const auto& [outputs, stress_image, stress_output] = uploads_.at(cache_key(task, device));
  const auto is_held = [&](const std::optional<Upload>& each) {
    return !each || link.held().contains(each->key);
  };
  if (std::ranges::all_of(outputs, is_held) && is_held(stress_image) && is_held(stress_output)) return;
  // All of them, since making room for one could evict another.
  const auto values = values_of(task, device, deadline);
  const auto send = [&](const Upload& each, const Elements& elements) {
    link.upload(each.key, std::as_bytes(std::span(*elements.bytes())), deadline);
  };
  for (const Upload& output : outputs) send(output, values->outputs[output.tensor]);
  if (!values->stress) return;
  send(*stress_image, values->stress->values);
  send(*stress_output, values->stress->expected);
}

void References::add_checks(const Task& task, const Target& device, TrialRequest& request) const {
  Plan& plan = request.plan;
  const auto check_of = [&](const Upload& expected) {
    const Tensor& output = task.compute.tensors[expected.tensor];
    return Check{.found = expected.tensor,
                 .expected = add_upload(plan, "the reference of " + output.name, output, expected.key),
                 .absolute = expected.tolerance.absolute,
                 .relative = expected.tolerance.relative,
                 .shape = fixed(output.shape)};
  };
  const auto& [outputs, stress_image, stress_output] = uploads_.at(cache_key(task, device));
  for (const Upload& output : outputs) plan.checks.push_back(check_of(output));
  if (!stress_image) return;
  const Tensor& image = task.compute.tensors[stress_image->tensor];
  request.stress = {stress_image->tensor, add_upload(plan, image.name, image, stress_image->key),
                    check_of(*stress_output)};
  request.stress->check.has_blanks = true;
}

std::shared_ptr<const References::Values> References::values_of(const Task& task, const Target& device,
                                                                const Deadline& deadline) {
  if (const auto* known = values_.find(cache_key(task, device))) return *known;
  const Checkpoint checkpoint = [&] { deadline.check(); };
  Values values{evaluate_reference(task.compute, test_arguments(task.compute), threads_, checkpoint)};
  if (is_stressed(device)) values.stress = stress_case(task.compute, threads_, checkpoint);
  const auto bytes_of = [](const Elements& tensor) { return tensor.size() * size_of(tensor.dtype()); };
  size_t bytes = values.stress ? bytes_of(values.stress->values) + bytes_of(values.stress->expected) : 0;
  for (const Elements& tensor : values.outputs) bytes += bytes_of(tensor);
  return values_.insert(cache_key(task, device), std::make_shared<const Values>(std::move(values)), bytes);
}

}  // namespace autotune
