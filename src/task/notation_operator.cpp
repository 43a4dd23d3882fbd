#include "task/notation_operator.h"

#include <fmt/core.h>

#include <algorithm>

#include "ops/notation.h"
#include "support/syntax.h"
#include "support/text.h"
#include "task/common_fields.h"
#include "task/declared_sizes.h"
#include "task/epilogue_fields.h"

namespace autotune {
namespace {

constexpr size_t kMaxSummaryBytes = 72;
constexpr size_t kMaxExtentsInName = 8;

// A list of strings, or one.
std::vector<std::string> strings_from(std::string_view key, const Json& given) {
  std::vector<std::string> strings;
  for (const Json& element : given.is_array() ? given.as_array() : Json::Array{given}) {
    strings.push_back(within(key, [&] { return element.as_string(); }));
  }
  return strings;
}

// An object, with `read` applied to each member. It is empty if the key is absent.
template <typename Map>
Map map_from(const Fields& fields, std::string_view key, const auto& read) {
  Map map;
  if (const Json* given = fields.find(key)) {
    within(key, [&] {
      const Fields members(*given);  // refuses a name that is given twice
      for (const auto& [name, value] : given->as_object()) map[name] = read(printable(name), value);
    });
  }
  return map;
}

std::vector<std::string> keys_of(const auto& map) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : map) keys.push_back(key);
  return keys;
}

void record_map(Fields& fields, std::string_view key, const auto& map) {
  Json::Object spellings;
  Json::Object essentials;
  for (const auto& [name, value] : map) {
    spellings.emplace_back(name, spelling_of(value));
    essentials.emplace_back(name, essential_of(value));
  }
  fields.record(key, spellings, map.empty() ? Json() : Json(essentials));
}

std::string abridged(const std::string& text) {
  return text.size() <= kMaxSummaryBytes ? text : text.substr(0, kMaxSummaryBytes) + "...";
}

// The mistake is in a field and not in a statement, so the caret goes under the field's names.
void refuse_unknown(std::string_view key, const std::vector<std::string>& names, std::string_view noun,
                    const std::vector<std::string>& known, const Notation& notation) {
  size_t position = 0;
  for (const std::string& name : names) {
    if (std::ranges::find(known, name) == known.end()) {
      const std::optional<std::string> meant = nearest_spelling(name, known);
      refuse_at(joined(names, ", "), position,
                fmt::format("{}: there is no {} \"{}\" in {}", key, noun, printable(abridged(name)),
                            abridged(notation.text)),
                meant ? fmt::format("remove it, or did you mean \"{}\"?", *meant) : "remove it");
    }
    position += name.size() + 2;
  }
}

void record(Fields& fields, const Notation& notation, const std::set<std::string>& constant_names) {
  const std::vector<std::string> constants(constant_names.begin(), constant_names.end());
  fields.record_plain("expression", notation.text, false);
  record_map(fields, "extents", notation.extents);
  record_map(fields, "shapes", notation.shapes);
  fields.record_plain("constants", constants, constants.empty());
}

// "compute_C_64x32x128": the last result, and the extents of the stage with the most axes.
std::string name_of(const Compute& compute) {
  Dims extents;
  for (const Stage& stage : compute.stages) {
    if (stage.spatial.size() + stage.reduce.size() <= extents.size()) continue;
    extents = extents_of(stage.spatial);
    for (const Axis& axis : stage.reduce) extents.push_back(axis.extent);
  }
  extents.resize(std::clamp<size_t>(extents.size(), 1, kMaxExtentsInName), 1);
  return fmt::format("compute_{}_{}", compute.tensors.back().name, shape_text(extents));
}

Task read_compute(Fields& fields) {
  NotationSpec spec{.text = joined(strings_from("expression", fields.require("expression")), "\n")};
  spec.extents = map_from<IndexExtents>(fields, "extents", [&](std::string_view name, const Json& extent) {
    return extent_from(fields, name, extent);
  });
  spec.shapes = map_from<Shapes>(fields, "shapes", [&](std::string_view name, const Json& list) {
    return shape_from(fields, name, list);
  });
  spec.sizes = declared_sizes(fields);
  const Json* given = fields.find("constants");
  const std::vector<std::string> constants = strings_from("constants", given ? *given : Json::array());
  spec.constants.insert(constants.begin(), constants.end());
  spec.dtype = read_dtype(fields);
  spec.epilogue = read_epilogue(fields, spec.dtype, spec.dtype);

  Notation notation = within("expression", [&] { return compile_notation(spec); });
  const std::vector<std::string> tensors(notation.tensors.begin(), notation.tensors.end());
  refuse_unknown("extents", keys_of(spec.extents), "index", keys_of(notation.extents), notation);
  refuse_unknown("shapes", keys_of(spec.shapes), "tensor", tensors, notation);
  refuse_unknown("constants", constants, "tensor", tensors, notation);
  record(fields, notation, spec.constants);
  return {.name = name_of(notation.compute),
          .summary = abridged(notation.text) + dtype_text(spec.dtype) + epilogue_text(spec.epilogue),
          .operations = notation.flops,
          .compute = std::move(notation.compute)};
}

}  // namespace

Operator notation_operator() {
  return {"compute", {"expression", "extents", "shapes", "constants"}, read_compute};
}

}  // namespace autotune
