// Compares an output with its reference, element by element, at the speed of memory.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "plan/plan.h"

namespace autotune {

struct WrongElement {
  size_t position = 0;
  std::optional<std::string> found;  // nothing for poison
  std::string expected;
  double allowance = 0;
};

// A NaN or an infinity is right only where the reference has the same; poison never is.
std::optional<WrongElement> first_wrong_element(DType dtype, const std::byte* found,
                                                std::span<const float> expected, const Check& check);

inline std::optional<WrongElement> first_wrong_element(std::span<const float> found,
                                                       std::span<const float> expected, const Check& check) {
  return first_wrong_element(DType::kFloat32, std::as_bytes(found).data(), expected, check);
}

// `found` is some of the output's elements, and `expected` as many of the reference's.
std::optional<WrongElement> first_wrong_element(const Buffer& output, std::span<const std::byte> found,
                                                DType expected_dtype, const std::byte* expected,
                                                const Check& check);

// For a check that has boxes. `found` is the whole output.
std::optional<WrongElement> first_wrong_in_boxes(const Buffer& output, const std::byte* found,
                                                 DType expected_dtype, const std::byte* expected,
                                                 const Check& check);
// Among some of the output's elements. Only a float can be told from poison with no reference.
std::optional<WrongElement> first_unwritten(const Buffer& output, std::span<const std::byte> found);

// Whether nothing was written to this element of the output, or what was is made from poison.
bool is_poison(const Buffer& output, const std::byte* element);

// Such as "y[3, 0]".
std::string element_name(const std::string& name, std::span<const int64_t> shape, size_t position);
// Such as "y[3, 0] is 1, expected 2".
std::string describe(const WrongElement& wrong, const std::string& element);
std::string describe(const WrongElement& wrong, const std::string& name, const Check& check);

}  // namespace autotune
