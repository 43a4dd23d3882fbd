// The fields that hold extents or pads. Each is a number, or a formula of the task's "dims".
//
// A number is at least `least`, and so is a formula at some sizes. At others it may be 0, and it counts as 0
// where it is negative: a model's formulas are, at sizes that it refuses.
#pragma once

#include <optional>
#include <string_view>

#include "task/dim_spelling.h"
#include "task/fields.h"

namespace autotune {

inline constexpr size_t kMaxRank = 16;

// These two record nothing. The list may be empty.
Dim extent_from(const Fields& fields, std::string_view key, const Json& value, int64_t least = 1);
Dims shape_from(const Fields& fields, std::string_view key, const Json& list);

// Like Fields::integer and Fields::integers.
Dim read_extent(Fields& fields, std::string_view key, const std::optional<Dim>& fallback = std::nullopt);
Dims read_extents(Fields& fields, std::string_view key, size_t count, std::string_view meaning, int64_t least,
                  std::optional<int64_t> fallback = std::nullopt);

// What a task's key takes from them.
Json essential_of(const Dim& extent);
Json essential_of(const Dims& extents);

template <typename DimOrDims>
void record_extents(Fields& fields, std::string_view key, const DimOrDims& value, bool is_default = false) {
  fields.record(key, spelling_of(value), is_default ? Json() : essential_of(value));
}

}  // namespace autotune
