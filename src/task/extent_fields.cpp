#include "task/extent_fields.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/hash.h"
#include "task/declared_sizes.h"
#include "task/knobs.h"
#include "task/size_formula.h"

namespace autotune {

Dim extent_from(const Fields& fields, std::string_view key, const Json& value, int64_t least) {
  if (!value.is_string()) return whole_number(key, value, least);
  const std::map<std::string, Dim> sizes = declared_sizes(fields);
  if (value.as_string().find("..") != std::string::npos)
    refuse_field(key, "a formula has no \"..\"", R"(write a range as {"from": 1, "to": 512})");
  // Without any sizes, "64" is a slip and no formula.
  const bool has_letter =
      std::ranges::any_of(value.as_string(), [](char c) { return is_identifier({&c, 1}); });
  if (sizes.empty() && !has_letter) return whole_number(key, value, least);
  const Dim formula = within(key, [&] { return read_size_formula(value.as_string(), sizes); });
  if (formula.most() < least)
    refuse_field(key, fmt::format("must reach {}, but is at most {}", least, formula.most()));
  if (formula.most() > kMaxFieldValue) {
    refuse_field(
        key, fmt::format("it reaches {}, which is too large; the most is {}", formula.most(), kMaxFieldValue),
        "narrow the ranges");
  }
  return formula.least() < 0 ? max(formula, Dim(0)) : formula;
}

Dims shape_from(const Fields& fields, std::string_view key, const Json& list) {
  if (!list.is_array()) {
    refuse_field(key, fmt::format("expected a list, found {}", list.kind()), "such as [8, 128]");
  }
  if (list.as_array().size() > kMaxRank) {
    refuse_field(key, fmt::format("it has {} dimensions; the most is {}", list.as_array().size(), kMaxRank));
  }
  Dims shape;
  for (const Json& extent : list.as_array()) shape.push_back(extent_from(fields, key, extent));
  return shape;
}

Dim read_extent(Fields& fields, std::string_view key, const std::optional<Dim>& fallback) {
  Dim extent =
      fallback && fields.find(key) == nullptr ? *fallback : extent_from(fields, key, fields.require(key));
  record_extents(fields, key, extent, fallback && extent == *fallback);
  return extent;
}

Dims read_extents(Fields& fields, std::string_view key, size_t count, std::string_view meaning, int64_t least,
                  std::optional<int64_t> fallback) {
  Dims extents;
  for (const Json& element : fields.list(key, count, meaning, fallback))
    extents.push_back(extent_from(fields, key, element, least));
  record_extents(fields, key, extents, fallback && extents == Dims(count, *fallback));
  return extents;
}

Json essential_of(const Dim& extent) {
  return extent.is_fixed() ? Json(extent.fixed()) : Json(to_hex(fingerprint_of(extent)));
}

Json essential_of(const Dims& extents) {
  Json list = Json::array();
  for (const Dim& extent : extents) list.push_back(essential_of(extent));
  return list;
}

}  // namespace autotune
