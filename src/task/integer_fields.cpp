#include "task/integer_fields.h"

#include <fmt/core.h>

#include "task/common_fields.h"

namespace autotune {
namespace {

constexpr std::string_view kIntegerKeys[] = {"weight_dtype", "zero_point", "weight_zero_point",
                                             "weight_range"};

Range ends_of_type(DType dtype) { return Tensor{.dtype = dtype}.range(); }

}  // namespace

std::vector<std::string> with_integer_keys(std::vector<std::string> keys) {
  for (const std::string_view key : kIntegerKeys) keys.emplace_back(key);
  return keys;
}

std::optional<IntegerOperands> read_integer_operands(Fields& fields, DType dtype) {
  if (!is_byte(dtype)) {
    for (const std::string_view key : kIntegerKeys) {
      if (fields.find(key) == nullptr) continue;
      refuse_field(key, fmt::format("it is for integer tasks, and this one is {}", name_of(dtype)),
                   R"(set "dtype" to "uint8" or "int8", or leave it out)");
    }
    return std::nullopt;
  }
  IntegerOperands integers;
  integers.weight_dtype =
      read_dtype_among(fields, "weight_dtype", {DType::kInt8, DType::kUInt8}, DType::kInt8);
  integers.zero_point = fields.flag("zero_point");
  integers.weight_zero_point = fields.flag("weight_zero_point");
  if (const Json* given = fields.find("weight_range"))
    integers.weight_range = promised_range("weight_range", *given, integers.weight_dtype);
  const Range range = integers.weight_range.value_or(ends_of_type(integers.weight_dtype));
  fields.record_plain("weight_range", Json::array({range.least, range.most}), !integers.weight_range);
  return integers;
}

std::optional<Range> promised_range(std::string_view key, const Json& given, DType dtype) {
  if (!given.is_array() || given.as_array().size() != 2)
    refuse_field(key, "expected a list of two whole numbers",
                 "give the least and the most, such as [-64, 64]");
  const Range whole = ends_of_type(dtype);
  const Range range{whole_number(key, given.as_array()[0], -kMaxFieldValue - 1),
                    whole_number(key, given.as_array()[1], -kMaxFieldValue - 1)};
  if (range.least > range.most)
    refuse_field(key, fmt::format("{} is above {}", range.least, range.most), "give the least first");
  if (range.least < whole.least || range.most > whole.most) {
    refuse_field(key, fmt::format("{} holds only {} to {}", name_of(dtype), whole.least, whole.most),
                 "give the range of the values as they are stored, with no zero point taken off");
  }
  return range == whole ? std::nullopt : std::optional(range);
}

std::string operands_text(DType dtype, const std::optional<IntegerOperands>& integers) {
  if (!integers) return dtype_text(dtype);
  const auto less_zero = [](bool has_zero) { return has_zero ? "-zero" : ""; };
  const std::optional<Range>& range = integers->weight_range;
  return fmt::format(" {}{} * {}{}{}", name_of(dtype), less_zero(integers->zero_point),
                     name_of(integers->weight_dtype), less_zero(integers->weight_zero_point),
                     range ? fmt::format(" in {}..{}", range->least, range->most) : "");
}

}  // namespace autotune
