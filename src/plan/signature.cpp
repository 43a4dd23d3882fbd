#include "plan/signature.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "support/text.h"

namespace autotune {
namespace {

using Passing = Parameter::Passing;
using Form = Parameter::Form;
using Cure = std::optional<std::string>;  // nothing if all is well

std::optional<DType> number_named(std::string_view name) {
  using enum DType;
  static const std::map<std::string_view, DType> types = {{"float", kFloat32},
                                                          {"double", kFloat64},
                                                          {"half", kFloat16},
                                                          {"__half", kFloat16},
                                                          {"_Float16", kFloat16},
                                                          {"__nv_bfloat16", kBFloat16},
                                                          {"bool", kBool},
                                                          {"char", kInt8},
                                                          {"signed char", kInt8},
                                                          {"uchar", kUInt8},
                                                          {"unsigned char", kUInt8},
                                                          {"short", kInt16},
                                                          {"ushort", kUInt16},
                                                          {"unsigned short", kUInt16},
                                                          {"int", kInt32},
                                                          {"uint", kUInt32},
                                                          {"unsigned int", kUInt32},
                                                          {"long", kInt64},
                                                          {"long long", kInt64},
                                                          {"longlong", kInt64},
                                                          {"ulong", kUInt64},
                                                          {"unsigned long", kUInt64},
                                                          {"unsigned long long", kUInt64},
                                                          {"ulonglong", kUInt64}};
  const auto found = types.find(name);
  return found != types.end() ? std::optional(found->second) : std::nullopt;
}

std::string other_dtype(DType wanted) {
  return fmt::format(R"(give it "dtype": "{}" ("Type" in a T1 file))",
                     name_of(wanted == DType::kBool ? DType::kUInt8 : wanted));
}

// Where a language has no 16-bit floats, they are passed as their bits.
bool shares_bits(DType a, DType b) {
  if (size_of(a) != size_of(b)) return false;
  return a == b || (size_of(a) == 2 ? !is_float(a) || !is_float(b) : !is_float(a) && !is_float(b));
}

bool holds_elements_of(const Parameter& parameter, DType dtype) {
  if (parameter.form == Form::kOpaque || size_of(parameter.element) == 1) return true;
  if (shares_bits(parameter.element, dtype)) return true;
  // Wide loads of any data are written with vectors of integers, and of 16-bit floats with float4 too.
  return parameter.form == Form::kVector &&
         (is_integer(parameter.element) || (parameter.element == DType::kFloat32 && is_short_float(dtype)));
}

Cure cure_for_array(const Buffer& array, const Parameter& parameter, Scalars scalars) {
  if (parameter.passing == Passing::kValue) {
    const bool wraps_pointer =
        scalars == Scalars::kCopied && parameter.form == Form::kOpaque && parameter.bytes == sizeof(void*);
    return wraps_pointer ? Cure() : R"(give it a "value" and no "shape")";
  }
  if (parameter.passing == Passing::kReference && array.bytes > size_of(array.dtype))
    return R"(give it no "shape", or [1] for a result)";
  const bool wants_local = parameter.passing == Passing::kLocalPointer;
  if (wants_local != (array.contents == Contents::kLocal))
    return wants_local ? R"(give it "role": "local")" : R"(give it a "role" other than "local")";
  return holds_elements_of(parameter, array.dtype) ? Cure() : other_dtype(parameter.element);
}

long double exact_value(DType dtype, const std::byte* element) {
  if (is_float(dtype)) return decode_one(dtype, element);
  const int64_t integer = decode_integer(dtype, element);
  return is_unsigned(dtype) ? static_cast<long double>(static_cast<uint64_t>(integer))
                            : static_cast<long double>(integer);
}

// A float is never taken for an integer: most often the argument lacks its dtype, and float32 rounds large
// sizes.
bool converts_safely(const Buffer& scalar, DType wanted) {
  // To C, a bfloat16 is its bits.
  if (scalar.dtype == DType::kBFloat16 || wanted == DType::kBFloat16)
    return is_integer(wanted) && size_of(wanted) == 2;
  if (is_float(scalar.dtype) == is_float(wanted) && size_of(scalar.dtype) == size_of(wanted)) return true;
  if (is_float(scalar.dtype) && !is_float(wanted)) return false;
  const auto* given = reinterpret_cast<const std::byte*>(scalar.value.data());
  std::array<std::byte, sizeof(int64_t)> converted{};
  if (is_float(wanted)) {
    encode_one(wanted, decode_one(scalar.dtype, given), converted.data());
    // 0.1 is no less right as a float than as a double.
    if (is_float(scalar.dtype) && std::isnormal(decode_one(wanted, converted.data()))) return true;
  } else {
    encode_integer(wanted, wrap_to(wanted, decode_integer(scalar.dtype, given)), converted.data());
  }
  return exact_value(wanted, converted.data()) == exact_value(scalar.dtype, given);
}

Cure cure_for_scalar(const Buffer& scalar, const Parameter& parameter, Scalars scalars) {
  if (parameter.passing != Passing::kValue && parameter.passing != Passing::kReference) {
    const bool is_null = parameter.passing == Passing::kPointer && is_integer(scalar.dtype) &&
                         scalar.value.find_first_not_of('\0') == std::string::npos &&
                         (scalars == Scalars::kConverted || scalar.bytes == sizeof(void*));
    return is_null ? Cure() : R"(give it a "shape")";
  }
  if (parameter.form != Form::kNumber) {
    const bool fits =
        scalars == Scalars::kCopied && (parameter.bytes == scalar.bytes || parameter.bytes == 0);
    return fits ? Cure() : "let the function take its members one by one, or a pointer to them";
  }
  const bool is_converted = scalars == Scalars::kConverted && parameter.passing == Passing::kValue;
  const bool suits = is_converted ? converts_safely(scalar, parameter.element)
                                  : shares_bits(parameter.element, scalar.dtype);
  return suits ? Cure() : other_dtype(parameter.element);
}

std::string as_given(const Buffer& buffer) {
  const char* form = buffer.contents == Contents::kScalar  ? "a scalar"
                     : buffer.contents == Contents::kLocal ? "local memory"
                                                           : "an array";
  return fmt::format("{} of {}", form, name_of(buffer.dtype));
}

}  // namespace

std::string base_type_of(std::string_view type) {
  type = type.substr(0, type.find_first_of("*&[(<"));
  std::vector<std::string> words;
  while (!(type = trimmed(type)).empty()) {
    const std::string_view word = type.substr(0, type.find(' '));
    type.remove_prefix(word.size());
    if (!is_among(word, {"const", "volatile", "__global", "__local", "__constant", "__private"}))
      words.emplace_back(word);
  }
  return joined(words, " ");
}

Parameter parameter_of_type(const std::string& type) {
  Parameter parameter{.type = type};
  // What a template's arguments hold is its own business.
  const std::string_view outer = std::string_view(type).substr(type.rfind('>') + 1);
  const auto stars = std::ranges::count(outer, '*');
  if (stars > 0) parameter.passing = Passing::kPointer;
  const std::string base = base_type_of(type);
  const std::string_view stem = std::string_view(base).substr(0, base.find_last_not_of("0123456789") + 1);
  if (stars > 1) {
    parameter.form = Form::kUnusable;
  } else if (const std::optional<DType> number = number_named(base)) {
    parameter.form = Form::kNumber;
    parameter.element = *number;
  } else if (const std::optional<DType> lane = number_named(stem);
             lane && is_among(base.substr(stem.size()), {"1", "2", "3", "4", "8", "16"})) {
    parameter.form = Form::kVector;
    parameter.element = *lane;
    parameter.bytes = int64_t{size_of(*lane)} * std::stoi(base.substr(stem.size()));
  }
  return parameter;
}

std::optional<DType> dtype_with(bool is_float, bool is_signed, int64_t bytes) {
  return dtype_named(fmt::format("{}{}", is_float ? "float" : is_signed ? "int" : "uint", 8 * bytes));
}

std::optional<std::string> argument_mistake(const Plan& plan, const Launch& launch,
                                            const Signature& signature, Scalars scalars) {
  // First, since Fortran adds parameters for the lengths of such texts.
  if (const auto unusable = std::ranges::find(signature, Form::kUnusable, &Parameter::form);
      unusable != signature.end()) {
    return fmt::format(
        "argument {}: {} takes {}, which a task cannot give; call it from a function that takes numbers and "
        "plain arrays",
        unusable - signature.begin() + 1, launch.name, unusable->type);
  }
  if (signature.size() != launch.arguments.size()) {
    std::vector<std::string> types;
    for (const Parameter& parameter : signature) types.push_back(parameter.type);
    return fmt::format("{} takes {}, and the task gives it {}; list one for each of ({})", launch.name,
                       counted(std::ssize(signature), "argument"), launch.arguments.size(),
                       joined(types, ", "));
  }
  for (size_t i = 0; i < signature.size(); ++i) {
    const Buffer& buffer = plan.buffers[launch.arguments[i]];
    const Parameter& parameter = signature[i];
    const Cure cure = buffer.contents == Contents::kScalar ? cure_for_scalar(buffer, parameter, scalars)
                                                           : cure_for_array(buffer, parameter, scalars);
    if (!cure) continue;
    return fmt::format(R"(argument {}, "{}": {} takes {}, and the task gives {}; {})", i + 1, buffer.name,
                       launch.name, parameter.type, as_given(buffer), *cure);
  }
  return std::nullopt;
}

}  // namespace autotune
