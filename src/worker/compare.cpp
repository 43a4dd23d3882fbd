#include "worker/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "support/text.h"

namespace autotune {
namespace {

constexpr size_t kBlock = 256;

bool is_poison(float value) { return std::bit_cast<uint32_t>(value) == kPoisonByte * 0x01010101U; }

float allowance(float expected, const Check& check) {
  return check.absolute + check.relative * std::abs(expected);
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
  if (std::isnan(expected)) return std::isnan(found) && !is_poison(found);
  return found == expected || is_near(found, expected, check) != 0;
}

}  // namespace

std::optional<size_t> first_wrong_element(std::span<const float> found, std::span<const float> expected,
                                          const Check& check) {
  for (size_t first = 0; first < found.size(); first += kBlock) {
    const size_t end = std::min(first + kBlock, found.size());
    if (end - first == kBlock && block_is_near(&found[first], &expected[first], check)) continue;
    for (size_t i = first; i < end; ++i) {
      if (!is_right(found[i], expected[i], check)) return i;
    }
  }
  return std::nullopt;
}

std::string describe_wrong_element(const std::string& name, const Check& check, size_t position, float found,
                                   float expected) {
  std::vector<std::string> indices(check.shape.size());
  for (size_t axis = indices.size(); axis-- > 0; position /= check.shape[axis]) {
    indices[axis] = std::to_string(position % check.shape[axis]);
  }
  return fmt::format("{}[{}] is {}, expected {} within {:.2g}", name, joined(indices, ", "),
                     is_poison(found) ? "unwritten or made from unwritten memory" : fmt::format("{}", found),
                     expected, allowance(expected, check));
}

}  // namespace autotune
