#include "task/notation_operator.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>

#include "ops/notation.h"
#include "support/syntax.h"
#include "support/text.h"
#include "task/common_fields.h"
#include "task/declared_sizes.h"
#include "task/epilogue_fields.h"
#include "task/integer_fields.h"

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

DType tensor_dtype(std::string_view name, const Json& given) {
  const Json object = Json::object({{std::string(name), given}});
  Fields one(object);
  return read_dtype_among(one, name,
                          {DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kUInt8, DType::kInt8,
                           DType::kUInt16, DType::kInt16, DType::kInt32},
                          DType::kFloat32);
}

void read_types(const Fields& fields, NotationSpec& spec) {
  spec.dtypes = map_from<std::map<std::string, DType>>(fields, "dtypes", tensor_dtype);
  const auto ranges = map_from<std::map<std::string, std::optional<Range>>>(
      fields, "value_ranges", [&](const std::string& name, const Json& given) {
        if (!spec.dtypes.contains(name) || !is_integer(spec.dtypes.at(name)))
          refuse_field(name, "only an integer tensor has a range", R"(give it a type in "dtypes")");
        return promised_range(name, given, spec.dtypes.at(name));
      });
  for (const auto& [name, range] : ranges) {
    if (range) spec.value_ranges[name] = *range;
  }
}

// A result takes the type of its value, so naming that adds nothing to the definition.
void record_types(Fields& fields, const NotationSpec& spec, const Compute& compute) {
  Json dtypes = Json::object();
  Json ranges = Json::object();
  for (const auto& [name, dtype] : spec.dtypes) {
    const Tensor& tensor = *std::ranges::find(compute.tensors, name, &Tensor::name);
    if (tensor.dtype != dtype) {
      refuse_field(
          "dtypes", fmt::format("{} is a result, and its value is {}", name, name_of(tensor.dtype)),
          R"(leave it out: quantize(x, zero) makes integers, and "dtype" is the type of float results)");
    }
    if (tensor.is_argument() && dtype != spec.dtype) dtypes.set(name, name_of(dtype));
    if (!spec.value_ranges.contains(name)) continue;
    if (!tensor.values)
      refuse_field("value_ranges", fmt::format("{} is a result", name), "only inputs have one");
    ranges.set(name, Json::array({tensor.values->least, tensor.values->most}));
  }
  if (!dtypes.as_object().empty()) fields.record_plain("dtypes", dtypes, false);
  if (!ranges.as_object().empty()) fields.record_plain("value_ranges", ranges, false);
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
  read_types(fields, spec);
  const auto compiled = [&] { return within("expression", [&] { return compile_notation(spec); }); };
  const DType result = spec.dtypes.empty() ? spec.dtype : compiled().compute.tensors.back().dtype;
  spec.epilogue = read_epilogue(fields, spec.dtype, result);

  Notation notation = compiled();
  const std::vector<std::string> tensors(notation.tensors.begin(), notation.tensors.end());
  refuse_unknown("extents", keys_of(spec.extents), "index", keys_of(notation.extents), notation);
  refuse_unknown("shapes", keys_of(spec.shapes), "tensor", tensors, notation);
  refuse_unknown("constants", constants, "tensor", tensors, notation);
  refuse_unknown("dtypes", keys_of(spec.dtypes), "tensor", tensors, notation);
  record(fields, notation, spec.constants);
  record_types(fields, spec, notation.compute);
  return {.name = name_of(notation.compute),
          .summary = abridged(notation.text) + dtype_text(spec.dtype) + epilogue_text(spec.epilogue),
          .operations = notation.flops,
          .compute = std::move(notation.compute)};
}

}  // namespace

Operator notation_operator() {
  return {
      "compute", {"expression", "extents", "shapes", "constants", "dtypes", "value_ranges"}, read_compute};
}

}  // namespace autotune
