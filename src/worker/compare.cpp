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

// Only the upper half survives the way from a 16-bit format.
bool is_poison(float value) { return std::bit_cast<uint32_t>(value) >> 16 == kPoisonByte * 0x0101U; }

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

std::optional<WrongElement> first_wrong_element(DType dtype, const std::byte* found,
                                                std::span<const float> expected, const Check& check) {
  float block[kBlock];
  for (size_t first = 0; first < expected.size(); first += kBlock) {
    const size_t count = std::min(kBlock, expected.size() - first);
    decode(dtype, found + first * size_of(dtype), {block, count});
    if (count == kBlock && block_is_near(block, &expected[first], check)) continue;
    for (size_t i = 0; i < count; ++i) {
      if (!is_right(block[i], expected[first + i], check))
        return WrongElement{first + i, block[i], expected[first + i]};
    }
  }
  return std::nullopt;
}

std::string describe(const WrongElement& wrong, const std::string& name, const Check& check) {
  auto [position, found, expected] = wrong;
  std::vector<std::string> indices(check.shape.size());
  for (size_t axis = indices.size(); axis-- > 0; position /= check.shape[axis]) {
    indices[axis] = std::to_string(position % check.shape[axis]);
  }
  return fmt::format("{}[{}] is {}, expected {} within {:.2g}", name, joined(indices, ", "),
                     is_poison(found) ? "unwritten or made from unwritten memory" : fmt::format("{}", found),
                     expected, allowance(expected, check));
}

}  // namespace autotune
