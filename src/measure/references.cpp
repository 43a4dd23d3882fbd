#include "measure/references.h"

#include <algorithm>

#include "support/hash.h"

namespace autotune {
namespace {

constexpr size_t kCachedBytes = 320 << 20;

// A GPU runs no algorithm that needs stress inputs.
bool is_stressed(const CheckedCall& call, const Target& device) {
  return call.is_stressed && device.kind == TargetKind::kCpu;
}

std::string cache_key(const CheckedCall& call, const Target& device) {
  return call.key + (is_stressed(call, device) ? "+" : "");
}

int64_t bytes_in(const Elements& values) { return values.size() * size_of(values.dtype()); }

bool takes_sample(const CheckedCall& call, const Tensor& output) {
  return call.sample_cost && !output.shape.empty() &&
         std::ranges::none_of(call.compute.stages, &Stage::is_update);
}

}  // namespace

References::References(int threads) : threads_(threads), values_(kCachedBytes) {}

void References::prepare(const CheckedCall& call, const Target& device, const Deadline& deadline) {
  if (uploads_.contains(cache_key(call, device))) return;
  const auto values = values_of(call, device, deadline);
  Uploads uploads;
  for (const auto& [id, expected] : values->outputs) {
    uploads.outputs.push_back({id, hash_combine(hash_bytes(call.key), id), bytes_in(expected.values),
                               expected.tolerance, expected.boxes});
  }
  if (const std::optional<StressCase>& stress = values->stress) {
    const uint64_t seed = hash_bytes(call.key + " under stress");
    uploads.stress_image = {stress->image, hash_combine(seed, stress->image), bytes_in(stress->values)};
    uploads.stress_output = {stress->output, hash_combine(seed, stress->output), bytes_in(stress->expected),
                             uploads.outputs.back().tolerance};
  }
  uploads_.emplace(cache_key(call, device), std::move(uploads));
}

void References::upload(const CheckedCall& call, const Target& device, WorkerLink& link,
                        const Deadline& deadline) {
  prepare(call, device, deadline);
  const auto& [outputs, stress_image, stress_output] = uploads_.at(cache_key(call, device));
  const auto is_held = [&](const std::optional<Upload>& each) {
    return !each || link.held().contains(each->key);
  };
  if (std::ranges::all_of(outputs, is_held) && is_held(stress_image) && is_held(stress_output)) return;
  // All of them, since making room for one could evict another.
  const auto values = values_of(call, device, deadline);
  const auto send = [&](const Upload& each, const Elements& elements) {
    link.upload(each.key, std::as_bytes(std::span(*elements.bytes())), deadline);
  };
  for (const Upload& output : outputs) send(output, values->outputs.at(output.tensor).values);
  if (!values->stress) return;
  send(*stress_image, values->stress->values);
  send(*stress_output, values->stress->expected);
}

void References::add_checks(const CheckedCall& call, const Target& device, TrialRequest& request) const {
  Plan& plan = request.plan;
  const auto add_buffer = [&](const std::string& prefix, const Upload& upload) {
    const Tensor& like = call.compute.tensors[upload.tensor];
    plan.buffers.push_back({.name = prefix + like.name,
                            .bytes = upload.bytes,
                            .contents = Contents::kUploaded,
                            .key = upload.key,
                            .dtype = like.dtype});
    return static_cast<int32_t>(plan.buffers.size() - 1);
  };
  const auto check_of = [&](const Upload& expected) {
    return Check{.found = expected.tensor,
                 .expected = add_buffer("the reference of ", expected),
                 .absolute = expected.tolerance.absolute,
                 .relative = expected.tolerance.relative,
                 .shape = fixed(call.compute.tensors[expected.tensor].shape),
                 .boxes = expected.boxes};
  };
  const auto& [outputs, stress_image, stress_output] = uploads_.at(cache_key(call, device));
  for (const Upload& output : outputs) plan.checks.push_back(check_of(output));
  if (!stress_image) return;
  request.stress = {stress_image->tensor, add_buffer("", *stress_image), check_of(*stress_output)};
  request.stress->check.has_blanks = true;
}

References::Values References::evaluate(const CheckedCall& call, const Target& device,
                                        const Deadline& deadline) const {
  const Checkpoint checkpoint = [&] { deadline.check(); };
  const Compute& compute = call.compute;
  Values values;
  TensorValues whole;
  for (TensorId id = 0; id < std::ssize(compute.tensors); ++id) {
    const Tensor& tensor = compute.tensors[id];
    if (tensor.role != Role::kOutput || tensor.elements() == 0) continue;
    if (takes_sample(call, tensor)) {
      values.outputs[id] = sample_reference(compute, id, *call.sample_cost, threads_, checkpoint);
      continue;
    }
    if (whole.empty()) whole = evaluate_reference(compute, test_arguments(compute), threads_, checkpoint);
    values.outputs[id] = {
        {}, whole[id], tolerance_for(compute, id, whole[id].floats(), threads_, checkpoint)};
  }
  if (is_stressed(call, device) && !values.outputs.empty())
    values.stress = stress_case(compute, threads_, checkpoint);
  return values;
}

std::shared_ptr<const References::Values> References::values_of(const CheckedCall& call, const Target& device,
                                                                const Deadline& deadline) {
  if (const auto* known = values_.find(cache_key(call, device))) return *known;
  Values values = evaluate(call, device, deadline);
  size_t bytes = values.stress ? bytes_in(values.stress->values) + bytes_in(values.stress->expected) : 0;
  for (const auto& [id, expected] : values.outputs) bytes += bytes_in(expected.values);
  return values_.insert(cache_key(call, device), std::make_shared<const Values>(std::move(values)), bytes);
}

}  // namespace autotune
