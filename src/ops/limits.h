// How large an operator may be, so that no offset or count of iterations overflows.
#pragma once

namespace autotune {

inline constexpr double kMaxElements = 0x1p48;    // of a tensor
inline constexpr double kMaxIterations = 0x1p62;  // of a stage

}  // namespace autotune
