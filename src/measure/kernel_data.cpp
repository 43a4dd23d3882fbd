#include "measure/kernel_data.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "support/hash.h"
#include "worker/compare.h"

namespace autotune {
namespace {

// Any integer is a possible answer, so it takes two runs to tell an unwritten one.
constexpr uint8_t kOtherPoisonByte = 0x5a;
// Of a float32 that has been through a sum in another order: a floor, and a random walk's growth.
constexpr double kLeastError = 1e-4;
constexpr double kErrorPerRootOfTerms = 4e-7;
constexpr double kFloat64Share = 1e-6;
constexpr double kLastExactFloat32 = 0x1p24;

const std::byte* element_of(const std::string& bytes, DType dtype, int64_t position) {
  return reinterpret_cast<const std::byte*>(bytes.data()) + position * size_of(dtype);
}

UserKernel::Tolerance usual_tolerance(const UserKernel& kernel, const KernelArgument& result,
                                      const std::string& reference, bool is_from_float32) {
  double squares = 0;
  double largest = 0;
  for (int64_t i = 0; i < result.elements(); ++i) {
    const double value = std::abs(decode_one(result.dtype, element_of(reference, result.dtype, i)));
    if (!std::isfinite(value)) continue;
    squares += value * value;
    largest = std::max(largest, value);
  }
  if (is_integer(result.dtype) && (!is_from_float32 || largest < kLastExactFloat32)) return {};

  // How long the sums are is not known. The fewer the results, the more may have gone into each.
  const auto elements = static_cast<double>(result.elements());
  double terms = 0;
  for (const KernelArgument& argument : kernel.arguments)
    terms += static_cast<double>(argument.elements()) / elements;
  double relative = kLeastError + kErrorPerRootOfTerms * std::sqrt(terms);
  if (result.dtype == DType::kFloat64 && !is_from_float32) relative *= kFloat64Share;
  relative += 2 * precision_of(result.dtype);
  const double scale = largest > 0 ? std::min(std::sqrt(squares / elements), largest) : 1;
  return {relative * scale + least_positive(result.dtype), relative};
}

// The byte that, repeated, is least often the right answer.
uint8_t poison_for(const KernelArgument& result, std::string_view reference) {
  if (!is_integer(result.dtype)) return kPoisonByte;
  std::array<int64_t, 256> uses{};
  for (const size_t size = size_of(result.dtype); !reference.empty(); reference.remove_prefix(size)) {
    if (reference.substr(0, size).find_first_not_of(reference[0]) == std::string_view::npos)
      ++uses[static_cast<uint8_t>(reference[0])];
  }
  return uses[kOtherPoisonByte] == 0 ? kOtherPoisonByte
                                     : static_cast<uint8_t>(std::ranges::min_element(uses) - uses.begin());
}

// `second` is from a run in which integers had other poison.
void require_written(const KernelArgument& output, const std::string& first, const std::string& second) {
  const Buffer buffer{.dtype = output.dtype};
  const size_t size = size_of(output.dtype);
  for (int64_t i = 0; i < output.elements(); ++i) {
    const bool is_written = is_integer(output.dtype)
                                ? first.compare(i * size, size, second, i * size, size) == 0
                                : !is_poison(buffer, element_of(first, output.dtype, i));
    if (is_written) continue;
    throw DeviceFailed(
        {FaultKind::kWrongAnswer,
         element_name(output.name, output.shape, i) +
             " is unwritten or made from unwritten memory; if that is meant, make its role inout"});
  }
}

int32_t add_upload(Plan& plan, const std::string& name, const KernelArgument& argument, BufferKey key) {
  plan.buffers.push_back({.name = name,
                          .bytes = argument.bytes(),
                          .contents = Contents::kUploaded,
                          .key = key,
                          .dtype = argument.dtype});
  return static_cast<int32_t>(plan.buffers.size() - 1);
}

}  // namespace

KernelData::KernelData(const Task& task, int threads, const Deadline& deadline)
    : kernel_(task.kernel),
      task_hash_(hash_bytes(task.key)),
      fills_(kernel_->arguments.size()),
      references_(kernel_->arguments.size()) {
  std::vector<std::optional<std::string>> expected =
      expected_bytes(*kernel_, threads, [&] { deadline.check(); });
  for (size_t i = 0; i < expected.size(); ++i) {
    deadline.check();
    const KernelArgument& argument = kernel_->arguments[i];
    const bool is_seeded = std::holds_alternative<SeededData>(argument.fill);
    if (argument.role == KernelArgument::Role::kInout ||
        (argument.role == KernelArgument::Role::kInput && !is_seeded))
      fills_[i] = HostBuffer{initial_bytes(argument), key_of(i, false)};
    if (expected[i])
      set_reference(i, std::move(*expected[i]), std::holds_alternative<std::monostate>(argument.expected));
  }
}

bool KernelData::lacks_reference() const {
  for (size_t i = 0; i < references_.size(); ++i) {
    if (lacks_reference(i)) return true;
  }
  return false;
}

void KernelData::adopt_results(const TrialRequest& request, WorkerLink& link, const Deadline& deadline) {
  const std::vector<KernelArgument>& arguments = kernel_->arguments;
  const auto is_output = [](const KernelArgument& a) { return a.role == KernelArgument::Role::kOutput; };
  const bool has_integers =
      std::ranges::any_of(arguments, [&](const auto& a) { return is_output(a) && is_integer(a.dtype); });
  std::vector<std::string> first = results_with(kPoisonByte, request, link, deadline);
  const std::vector<std::string> second = has_integers
                                              ? results_with(kOtherPoisonByte, request, link, deadline)
                                              : std::vector<std::string>(first.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (lacks_reference(i) && is_output(arguments[i])) require_written(arguments[i], first[i], second[i]);
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (lacks_reference(i)) set_reference(i, std::move(first[i]), false);
  }
}

std::vector<std::string> KernelData::results_with(uint8_t integer_poison, TrialRequest request,
                                                  WorkerLink& link, const Deadline& deadline) const {
  complete(request.plan);
  request.sampling.most_samples = 0;
  std::vector<std::string> results(references_.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (lacks_reference(i) && is_integer(kernel_->arguments[i].dtype))
      request.plan.buffers[i].poison = integer_poison;
  }
  upload(link, deadline);
  link.run(request, deadline);
  for (int32_t i = 0; i < std::ssize(results); ++i) {
    if (lacks_reference(i)) results[i] = link.fetch({i, 0, kernel_->arguments[i].bytes()}, deadline);
  }
  return results;
}

void KernelData::upload(WorkerLink& link, const Deadline& deadline) const {
  std::vector<const HostBuffer*> arrays;
  for (size_t i = 0; i < fills_.size(); ++i) {
    if (fills_[i]) arrays.push_back(&*fills_[i]);
    if (references_[i]) arrays.push_back(&references_[i]->array);
  }
  if (std::ranges::all_of(arrays, [&](const HostBuffer* array) { return link.held().contains(array->key); }))
    return;
  // All of them, since making room for one could evict another.
  for (const HostBuffer* array : arrays)
    link.upload(array->key, std::as_bytes(std::span(array->bytes)), deadline);
}

void KernelData::complete(Plan& plan) const {
  for (int32_t i = 0; i < std::ssize(fills_); ++i) {
    const KernelArgument& argument = kernel_->arguments[i];
    if (argument.role == KernelArgument::Role::kInput) {
      Buffer& input = plan.buffers[i];
      input.key = key_of(i, false);
      input.contents = fills_[i] ? Contents::kUploaded : Contents::kSeeded;
      if (!fills_[i]) input.data = std::get<SeededData>(argument.fill);
    } else if (fills_[i]) {
      const int32_t initial =
          add_upload(plan, "the initial contents of " + argument.name, argument, fills_[i]->key);
      plan.buffers[i].initial = initial;
    }
    if (!references_[i]) continue;
    const auto& [array, tolerance, poison] = *references_[i];
    plan.buffers[i].poison = poison;
    plan.checks.push_back({i, add_upload(plan, "the reference of " + argument.name, argument, array.key),
                           tolerance.absolute, tolerance.relative, argument.shape});
  }
}

BufferKey KernelData::key_of(size_t argument, bool is_reference) const {
  return hash_combine(hash_combine(task_hash_, argument), is_reference ? 1 : 0);
}

void KernelData::set_reference(size_t argument, std::string bytes, bool is_from_float32) {
  const KernelArgument& result = kernel_->arguments[argument];
  const UserKernel::Tolerance tolerance =
      kernel_->tolerance ? *kernel_->tolerance : usual_tolerance(*kernel_, result, bytes, is_from_float32);
  const uint8_t poison = poison_for(result, bytes);
  references_[argument] = Expected{{std::move(bytes), key_of(argument, true)}, tolerance, poison};
}

}  // namespace autotune
