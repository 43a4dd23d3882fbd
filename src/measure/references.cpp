#include "measure/references.h"

#include <algorithm>

#include "measure/integer_stress.h"
#include "support/hash.h"

namespace autotune {
namespace {

constexpr size_t kCachedBytes = 320 << 20;

std::string cache_key(const CheckedCall& call, const Target& device) {
  return call.key + (!call.is_stressed ? "" : device.kind == TargetKind::kCpu ? "+" : "+gpu");
}

int64_t bytes_in(const Elements& values) { return values.size() * size_of(values.dtype()); }

}  // namespace

References::References(int threads) : threads_(threads), values_(kCachedBytes) {}

void References::prepare(const CheckedCall& call, const Target& device, const Deadline& deadline) {
  if (uploads_.contains(cache_key(call, device))) return;
  const auto values = values_of(call, device, deadline);
  Uploads uploads;
  for (const auto& [what, inputs, outputs] : *values) {
    const uint64_t seed = hash_combine(hash_bytes(call.key), uploads.size());
    CallUploads& next = uploads.emplace_back(CallUploads{what});
    // By their contents, so that calls share their weights, and what is packed from them.
    for (const auto& [id, elements] : inputs)
      next.inputs.push_back(
          {id, scramble(hash_bytes(*elements.bytes())), bytes_in(elements), elements.dtype()});
    for (const auto& [id, expected] : outputs) {
      const Check check{.absolute = expected.tolerance.absolute,
                        .relative = expected.tolerance.relative,
                        .shape = fixed(call.compute.tensors[id].shape),
                        .has_blanks = expected.has_blanks,
                        .boxes = expected.boxes};
      next.outputs.push_back(
          {id, hash_combine(seed, id), bytes_in(expected.values), expected.values.dtype(), check});
    }
  }
  uploads_.emplace(cache_key(call, device), std::move(uploads));
}

void References::upload(const CheckedCall& call, const Target& device, WorkerLink& link,
                        const Deadline& deadline) {
  prepare(call, device, deadline);
  const Uploads& uploads = uploads_.at(cache_key(call, device));
  const auto is_held = [&](const Upload& each) { return link.held().contains(each.key); };
  const auto is_ready = [&](const CallUploads& each) {
    return std::ranges::all_of(each.inputs, is_held) && std::ranges::all_of(each.outputs, is_held);
  };
  if (std::ranges::all_of(uploads, is_ready)) return;
  // All of them, since making room for one could evict another.
  const auto values = values_of(call, device, deadline);
  BufferKeys sent;
  const auto send = [&](const Upload& each, const Elements& elements) {
    if (sent.insert(each.key).second)
      link.upload(each.key, std::as_bytes(std::span(*elements.bytes())), deadline);
  };
  for (size_t i = 0; i < uploads.size(); ++i) {
    for (const Upload& input : uploads[i].inputs) send(input, (*values)[i].inputs.at(input.tensor));
    for (const Upload& output : uploads[i].outputs)
      send(output, (*values)[i].outputs.at(output.tensor).values);
  }
}

void References::add_checks(const CheckedCall& call, const Target& device, TrialRequest& request) const {
  Plan& plan = request.plan;
  const auto add_buffer = [&](const std::string& prefix, const Upload& upload) {
    plan.buffers.push_back({.name = prefix + call.compute.tensors[upload.tensor].name,
                            .bytes = upload.bytes,
                            .contents = Contents::kUploaded,
                            .key = upload.key,
                            .dtype = upload.dtype});
    return static_cast<int32_t>(plan.buffers.size() - 1);
  };
  const auto checks_of = [&](const CallUploads& each) {
    std::vector<Check> checks;
    for (const Upload& output : each.outputs) {
      Check& check = checks.emplace_back(output.check);
      check.found = output.tensor;
      check.expected = add_buffer("the reference of ", output);
    }
    return checks;
  };
  const Uploads& uploads = uploads_.at(cache_key(call, device));
  plan.checks = checks_of(uploads.front());
  for (const CallUploads& each : std::span(uploads).subspan(1)) {
    StressCall& stress =
        request.stress.emplace_back(StressCall{.what = each.what, .checks = checks_of(each)});
    for (const Upload& input : each.inputs)
      stress.substitutes.push_back({input.tensor, add_buffer("", input)});
  }
}

References::Values References::evaluate(const CheckedCall& call, const Target& device,
                                        const Deadline& deadline) const {
  const Checkpoint checkpoint = [&] { deadline.check(); };
  Values values{{.outputs = expected_outputs(call.compute, call.sample_cost, threads_, checkpoint)}};
  if (!call.is_stressed || values[0].outputs.empty()) return values;
  std::ranges::move(integer_stress_cases(call.compute, threads_, checkpoint), std::back_inserter(values));
  if (device.kind != TargetKind::kCpu) return values;  // a GPU runs no Winograd in floats
  const Tolerance usual = values[0].outputs.rbegin()->second.tolerance;
  if (std::optional<CheckedData> flawed = stress_case(call.compute, usual, threads_, checkpoint))
    values.push_back(std::move(*flawed));
  return values;
}

std::shared_ptr<const References::Values> References::values_of(const CheckedCall& call, const Target& device,
                                                                const Deadline& deadline) {
  if (const auto* known = values_.find(cache_key(call, device))) return *known;
  Values values = evaluate(call, device, deadline);
  size_t bytes = 0;
  for (const CheckedData& data : values) {
    for (const auto& [id, elements] : data.inputs) bytes += bytes_in(elements);
    for (const auto& [id, expected] : data.outputs) bytes += bytes_in(expected.values);
  }
  return values_.insert(cache_key(call, device), std::make_shared<const Values>(std::move(values)), bytes);
}

}  // namespace autotune
