// A task's "dims": the sizes that each call gives, with their ranges. Every function throws InputError.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "task/dim_spelling.h"
#include "task/fields.h"

namespace autotune {

// These hold extents or pads: one, a list, or for the last two an object of such.
inline constexpr std::string_view kFieldsThatVary[] = {
    "batch", "batch_a", "batch_b", "m", "n", "k", "channels", "size", "pad", "shape", "extents", "shapes"};

// The same task, with each range that stands in a field moved into "dims". It is named after its place: m,
// size_1, an index's name, or A_0 in the shape of A.
Json with_ranges_named(const Json& spelling);

// By name. A range of one value is that number.
std::map<std::string, Dim> declared_sizes(const Fields& fields);

// Records the entries of "dims" that the definition has come to use, and gives their typical values.
TypicalSizes record_dims(Fields& fields);

}  // namespace autotune
