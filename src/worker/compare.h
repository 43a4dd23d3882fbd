// Compares an output with its reference, element by element, at the speed of memory.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "worker/plan.h"

namespace autotune {

// Fills memory that a kernel has yet to write. Repeated, it is a NaN in every float format.
inline constexpr int kPoisonByte = 0xff;

struct WrongElement {
  size_t position = 0;
  float found = 0;
  float expected = 0;
};

// A NaN or an infinity is right only where the reference has the same; poison never is.
std::optional<WrongElement> first_wrong_element(DType dtype, const std::byte* found,
                                                std::span<const float> expected, const Check& check);

inline std::optional<WrongElement> first_wrong_element(std::span<const float> found,
                                                       std::span<const float> expected, const Check& check) {
  return first_wrong_element(DType::kFloat32, std::as_bytes(found).data(), expected, check);
}

std::string describe(const WrongElement& wrong, const std::string& name, const Check& check);

}  // namespace autotune
