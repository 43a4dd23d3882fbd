// A Compute whose sizes vary: which sizes it has, and what it is at given ones.
#pragma once

#include <array>

#include "ir/compute.h"

namespace autotune {

// Sorted by name; none for a Compute of fixed shapes.
OpenSizes sizes_of(const Compute& compute);

// The same tensors and stages with these numbers in place of the sizes. Extents may come out as 0.
Compute at_sizes(const Compute& compute, const SizeValues& values);

// The points of all its stages. It tells small calls from large ones, whichever sizes make them so.
Dim work_of(const Compute& compute);

// Each size `share` of the way through its range, by ratio, from 1 where the range starts at 0.
SizeValues sizes_along(const OpenSizes& sizes, double share);

// Where a task is judged if nobody has said which sizes matter: a few places along the ranges, rising. The
// top is left out, as its calls are the longest by far and teach little more.
inline constexpr std::array kUsualShares = {0.15, 0.5, 0.8};
std::vector<SizeValues> usual_sizes(const OpenSizes& sizes);

}  // namespace autotune
