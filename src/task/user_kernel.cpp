#include "task/user_kernel.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ir/reference.h"
#include "support/files.h"
#include "support/npy.h"
#include "support/text.h"

namespace autotune {
namespace {

std::byte* start_of(std::string& bytes) { return reinterpret_cast<std::byte*>(bytes.data()); }

void encode_value(const KernelArgument& argument, double value, std::byte* element) {
  encode_one(argument.dtype, value, element);
}

// A double would lose the last digits of a 64-bit integer.
void encode_value(const KernelArgument& argument, const Json& value, std::byte* element) {
  if (value.is_int() &&
      (argument.dtype == DType::kInt64 || (argument.dtype == DType::kUInt64 && value.as_int() >= 0))) {
    encode_integer(argument.dtype, value.as_int(), element);
  } else {
    encode_value(argument,
                 value.is_bool() ? static_cast<double>(value.as_bool())
                                 : within(argument.name, [&] { return value.as_number(); }),
                 element);
  }
}

std::string generated(const KernelArgument& argument, const auto& value_at) {
  std::string bytes(argument.bytes(), '\0');
  for (int64_t i = 0, count = argument.elements(); i < count; ++i)
    encode_value(argument, value_at(i), start_of(bytes) + i * size_of(argument.dtype));
  return bytes;
}

std::string contents_of(const DataFile& file, const KernelArgument& argument) {
  const std::string contents = read_data_file(file.path, argument);
  if (hash_bytes(contents) != file.hash)
    throw InputError(file.path + ": it has changed since the run began", "tune the workload again");
  return bytes_in(contents, file.path, argument);
}

std::string bytes_of(const ElementSource& elements, const KernelArgument& argument) {
  if (const auto* file = std::get_if<DataFile>(&elements)) return contents_of(*file, argument);
  if (const auto* formula = std::get_if<Formula>(&elements)) {
    const auto value_at = [&](const Json& i) { return formula->evaluate(std::array{&i}); };
    if (!formula->uses().empty()) return generated(argument, value_at);
    return generated(argument, [constant = value_at(0)](int64_t) { return constant; });
  }
  std::string bytes(argument.bytes(), '\0');
  encode_seeded(argument.dtype, std::get<SeededData>(elements), 0, {start_of(bytes), bytes.size()});
  return bytes;
}

TensorValues reference_arguments(const UserKernel& kernel) {
  const std::vector<Tensor>& tensors = kernel.reference->tensors;
  TensorValues values(tensors.size());
  for (const KernelArgument& argument : kernel.arguments) {
    const auto tensor = std::ranges::find(
        tensors, argument.is_result() ? name_before_call(argument.name) : argument.name, &Tensor::name);
    if (tensor == tensors.end() || !tensor->is_argument()) continue;
    std::string bytes = argument.value ? scalar_bytes(kernel, argument, kernel.space->default_point())
                                       : initial_bytes(argument);
    const Elements given(argument.dtype, std::move(bytes));
    std::string widened(tensor->bytes().fixed(), '\0');
    for (int64_t i = 0; i < given.size(); ++i)
      encode_one(tensor->dtype, given.number(i), start_of(widened) + i * size_of(tensor->dtype));
    values[tensor - tensors.begin()] = Elements(tensor->dtype, std::move(widened));
  }
  return values;
}

}  // namespace

std::string read_data_file(const std::string& path, const KernelArgument& argument) {
  constexpr size_t kSpareBytes = 16 << 20;  // for a header, and so that a near miss gets an exact message
  std::optional<std::string> contents =
      read_file_of_at_most(path, argument.elements() * size_of(DType::kFloat64) + kSpareBytes);
  if (!contents)
    throw InputError(
        fmt::format("{}: it has far more than the argument's {} elements", path, argument.elements()));
  return std::move(*contents);
}

std::string bytes_in(const std::string& contents, const std::string& path, const KernelArgument& argument) {
  const bool is_npy = lower_case(path).ends_with(".npy") || contents.starts_with("\x93NUMPY") ||
                      lower_case(path).ends_with(".npz");
  NpyArray array =
      is_npy ? within(path, [&] { return parse_npy(contents); }) : NpyArray{argument.dtype, {}, contents};
  const int element = size_of(array.dtype);
  if (std::ssize(array.bytes) != argument.elements() * element) {
    throw InputError(fmt::format("{}: it has {} elements, and the argument {}", path,
                                 array.bytes.size() / element, argument.elements()));
  }
  if (array.dtype == argument.dtype) return std::move(array.bytes);
  return generated(argument,
                   [&](int64_t i) { return decode_one(array.dtype, start_of(array.bytes) + i * element); });
}

std::string initial_bytes(const KernelArgument& argument) { return bytes_of(argument.fill, argument); }

std::string scalar_bytes(const UserKernel& kernel, const KernelArgument& scalar, const Point& member) {
  return generated(scalar, [&](int64_t) { return scalar.value->evaluate(kernel.space->values(member)); });
}

std::vector<std::optional<std::string>> expected_bytes(const UserKernel& kernel, int threads,
                                                       const std::function<void()>& checkpoint) {
  TensorValues values;
  if (kernel.reference)
    values = evaluate_reference(*kernel.reference, reference_arguments(kernel), threads, checkpoint);
  std::vector<std::optional<std::string>> expected;
  for (const KernelArgument& argument : kernel.arguments) {
    std::optional<std::string>& bytes = expected.emplace_back();
    for (size_t id = 0; id < values.size() && argument.is_result(); ++id) {
      // Where only the sum is given, the first element holds it.
      if (kernel.reference->tensors[id].name == argument.name)
        bytes = generated(argument,
                          [&](int64_t i) { return i < values[id].size() ? values[id].number(i) : 0.0; });
    }
    if (!std::holds_alternative<std::monostate>(argument.expected))
      bytes = bytes_of(argument.expected, argument);
  }
  return expected;
}

}  // namespace autotune
