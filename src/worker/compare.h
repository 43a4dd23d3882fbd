// Compares an output with its reference, element by element, at the speed of memory.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "worker/plan.h"

namespace autotune {

// Fills memory that a kernel has yet to write. Repeated, it is a NaN in every float format.
inline constexpr int kPoisonByte = 0xff;

// A NaN or an infinity is right only where the reference has the same; poison never is.
std::optional<size_t> first_wrong_element(std::span<const float> found, std::span<const float> expected,
                                          const Check& check);

std::string describe_wrong_element(const std::string& name, const Check& check, size_t position, float found,
                                   float expected);

}  // namespace autotune
