#include "worker/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "plan/box_rows.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr size_t kBlock = 256;

// Only the upper half survives the way from a 16-bit format.
bool is_poison(float value) { return std::bit_cast<uint32_t>(value) >> 16 == kPoisonByte * 0x0101U; }

float allowance(float expected, const Check& check) {
  return static_cast<float>(check.absolute) + static_cast<float>(check.relative) * std::abs(expected);
}

// False for anything that is not finite. It has no branch, so that a loop of it vectorises.
int is_near(float found, float expected, const Check& check) {
  const float error = std::abs(found - expected);
  return static_cast<int>(error <= allowance(expected, check)) &
         static_cast<int>(error <= std::numeric_limits<float>::max());
}

bool block_is_near(const float* found, const float* expected, const Check& check) {
  int all = 1;
  for (size_t i = 0; i < kBlock; ++i) all &= is_near(found[i], expected[i], check);
  return all != 0;
}

bool is_right(float found, float expected, const Check& check) {
  if (check.has_blanks && is_poison(expected)) return true;
  if (std::isnan(expected)) return std::isnan(found) && !is_poison(found);
  return found == expected || is_near(found, expected, check) != 0;
}

// On the machines that we run on, a long double holds every value of every type.
long double exact_value(DType dtype, const std::byte* element) {
  if (dtype != DType::kInt64 && dtype != DType::kUInt64) return decode_one(dtype, element);
  uint64_t bits = 0;
  std::memcpy(&bits, element, sizeof bits);
  return dtype == DType::kInt64 ? static_cast<long double>(static_cast<int64_t>(bits)) : bits;
}

std::string spelled(DType dtype, long double value) {
  return is_integer(dtype) ? fmt::format("{:.0f}", value) : fmt::format("{}", static_cast<double>(value));
}

std::optional<WrongElement> first_wrong_in_own_type(const Buffer& output, std::span<const std::byte> found,
                                                    const std::byte* expected, const Check& check) {
  const DType dtype = output.dtype;
  const size_t size = size_of(dtype);
  if (is_integer(dtype) && std::memcmp(found.data(), expected, found.size()) == 0) return std::nullopt;
  for (size_t at = 0; at < found.size(); at += size) {
    const long double value = exact_value(dtype, &found[at]);
    const long double wanted = exact_value(dtype, expected + at);
    const long double allowed = check.absolute + check.relative * std::abs(wanted);
    if (value == wanted || (std::isfinite(wanted) && std::abs(value - wanted) <= allowed)) continue;
    if (check.has_blanks && is_poison(output, expected + at)) continue;
    const bool unwritten = is_poison(output, &found[at]);
    if (std::isnan(wanted) && std::isnan(value) && !unwritten) continue;
    std::optional<std::string> text = unwritten ? std::nullopt : std::optional(spelled(dtype, value));
    // As an integer, the usual poison is an ordinary result.
    if (unwritten && is_integer(dtype) && output.poison == kPoisonByte)
      text = "unwritten or " + spelled(dtype, value);
    return WrongElement{at / size, text, spelled(dtype, wanted), static_cast<double>(allowed)};
  }
  return std::nullopt;
}

// It has no branch, so that it vectorises.
template <typename Word>
bool block_has_poison(const std::byte* found) {
  int any = 0;
  for (size_t i = 0; i < kBlock; ++i) {
    Word word = 0;
    std::memcpy(&word, found + i * sizeof word, sizeof word);
    any |= static_cast<int>(word >> (8 * sizeof word - 16) == kPoisonByte * 0x0101U);
  }
  return any != 0;
}

}  // namespace

std::optional<WrongElement> first_wrong_element(DType dtype, const std::byte* found,
                                                std::span<const float> expected, const Check& check) {
  float block[kBlock];
  for (size_t first = 0; first < expected.size(); first += kBlock) {
    const size_t count = std::min(kBlock, expected.size() - first);
    decode(dtype, found + first * size_of(dtype), {block, count});
    if (count == kBlock && block_is_near(block, &expected[first], check)) continue;
    for (size_t i = 0; i < count; ++i) {
      const float wanted = expected[first + i];
      if (is_right(block[i], wanted, check)) continue;
      return WrongElement{first + i,
                          is_poison(block[i]) ? std::nullopt : std::optional(fmt::format("{}", block[i])),
                          fmt::format("{}", wanted), allowance(wanted, check)};
    }
  }
  return std::nullopt;
}

std::optional<WrongElement> first_wrong_element(const Buffer& output, std::span<const std::byte> found,
                                                DType expected_dtype, const std::byte* expected,
                                                const Check& check) {
  if (expected_dtype != DType::kFloat32) return first_wrong_in_own_type(output, found, expected, check);
  return first_wrong_element(output.dtype, found.data(),
                             {reinterpret_cast<const float*>(expected), found.size() / size_of(output.dtype)},
                             check);
}

std::optional<WrongElement> first_wrong_in_boxes(const Buffer& output, const std::byte* found,
                                                 DType expected_dtype, const std::byte* expected,
                                                 const Check& check) {
  const int64_t size = size_of(output.dtype);
  std::optional<WrongElement> wrong;
  for (const Box& box : check.boxes) {
    for_each_row(box, check.shape, [&](int64_t position, int64_t length) {
      if (wrong) return;
      wrong = first_wrong_element(output, {found + position * size, static_cast<size_t>(length * size)},
                                  expected_dtype, expected, check);
      if (wrong) wrong->position += position;
      expected += length * size_of(expected_dtype);
    });
  }
  return wrong;
}

std::optional<WrongElement> first_unwritten(const Buffer& output, std::span<const std::byte> found) {
  if (!is_float(output.dtype)) return std::nullopt;
  const size_t size = size_of(output.dtype);
  const auto has_poison = size == 2   ? block_has_poison<uint16_t>
                          : size == 4 ? block_has_poison<uint32_t>
                                      : block_has_poison<uint64_t>;
  for (size_t first = 0, count = found.size() / size; first < count; first += kBlock) {
    if (first + kBlock <= count && !has_poison(&found[first * size])) continue;
    for (size_t i = first; i < std::min(first + kBlock, count); ++i) {
      if (is_poison(output, &found[i * size])) return WrongElement{i, std::nullopt, "a value"};
    }
  }
  return std::nullopt;
}

bool is_poison(const Buffer& output, const std::byte* element) {
  const int size = size_of(output.dtype);
  const int telling = std::min(is_integer(output.dtype) ? size : 2, size);
  return !output.initial && std::all_of(element + size - telling, element + size,
                                        [&](std::byte byte) { return byte == std::byte{output.poison}; });
}

std::string element_name(const std::string& name, std::span<const int64_t> shape, size_t position) {
  std::vector<std::string> indices(shape.size());
  for (size_t axis = indices.size(); axis-- > 0; position /= shape[axis]) {
    indices[axis] = std::to_string(position % shape[axis]);
  }
  return fmt::format("{}[{}]", name, joined(indices, ", "));
}

std::string describe(const WrongElement& wrong, const std::string& name, const Check& check) {
  return describe(wrong, element_name(name, check.shape, wrong.position));
}

std::string describe(const WrongElement& wrong, const std::string& element) {
  return fmt::format("{} is {}, expected {}{}", element,
                     wrong.found.value_or("unwritten or made from unwritten memory"), wrong.expected,
                     wrong.allowance > 0 ? fmt::format(" within {:.2g}", wrong.allowance) : "");
}

}  // namespace autotune
