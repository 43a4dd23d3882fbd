#include "task/epilogue_fields.h"

#include <fmt/core.h>

#include <vector>

#include "task/common_fields.h"

namespace autotune {
namespace {

constexpr size_t kMaxEpilogueSteps = 16;

// `stored` is the type of the value before the step, or of the bytes that it is the mean of.
DType read_step_dtype(Fields& fields, const EpilogueKind& kind, DType of_task, DType stored) {
  if (!kind.dequantizes) {
    return read_dtype_among(fields, "dtype", {DType::kUInt8, DType::kInt8, DType::kUInt16, DType::kInt16},
                            is_byte(of_task) ? of_task : DType::kUInt8);
  }
  if (is_float(stored) || (kind.quantizes && size_of(stored) > 2)) {
    refuse_field(
        "op", fmt::format("{} takes a quantised value, but the value here is {}", kind.name, name_of(stored)),
        R"(put "requantize" or "quantize" before it)");
  }
  return stored;
}

EpilogueStep read_step(Fields& fields, DType of_task, DType stored) {
  std::vector<std::string> names;
  for (const EpilogueKind& kind : epilogue_kinds()) names.emplace_back(kind.name);
  const EpilogueKind& kind = epilogue_kinds()[fields.choice("op", names)];
  EpilogueStep step{&kind};

  std::vector<std::string> keys = {"op"};
  for (const auto& parameter : kind.parameters) keys.emplace_back(parameter.name);
  if (kind.quantizes && !kind.dequantizes) keys.emplace_back("dtype");
  fields.allow_only(keys);
  for (const auto& [name, fallback] : kind.parameters)
    step.parameters.push_back(fields.number(name, fallback));
  if (kind.name == "clip" && step.parameters[0] > step.parameters[1]) {
    refuse_field("min", fmt::format("{} is above the max of {}", step.parameters[0], step.parameters[1]));
  }
  if (kind.quantizes || kind.dequantizes) step.dtype = read_step_dtype(fields, kind, of_task, stored);
  return step;
}

// A step that has only its name is spelled as that name.
Json shortest_spelling(const Json& step) { return step.as_object().size() == 1 ? step.at("op") : step; }

}  // namespace

Epilogue read_epilogue(Fields& fields, DType dtype, DType result) {
  const Json* given = fields.find("epilogue");
  if (given != nullptr && !given->is_array()) {
    refuse_field("epilogue", fmt::format("expected a list, found {}", given->kind()),
                 R"(such as ["bias", "relu"])");
  }
  const Json::Array steps = given ? given->as_array() : Json::Array();
  if (steps.size() > kMaxEpilogueSteps) {
    refuse_field("epilogue", fmt::format("it has {} steps; the most is {}", steps.size(), kMaxEpilogueSteps));
  }
  Epilogue epilogue;
  Json definition = Json::array();
  Json essentials = Json::array();
  for (const Json& step : steps) {
    within(fmt::format("epilogue: step {}", epilogue.size() + 1), [&] {
      const Json spelling = step.is_object() ? step : Json::object({{"op", step}});
      Fields step_fields(spelling);
      epilogue.push_back(
          read_step(step_fields, dtype, epilogue.empty() && is_float(result) ? dtype : result));
      result = epilogue.back().type_after(result);
      definition.push_back(shortest_spelling(step_fields.definition()));
      essentials.push_back(shortest_spelling(step_fields.essentials()));
    });
  }
  fields.record("epilogue", definition, steps.empty() ? Json() : essentials);
  return epilogue;
}

std::string epilogue_text(const Epilogue& epilogue) {
  std::string text;
  for (const EpilogueStep& step : epilogue) text.append(" +").append(step.kind->name);
  return text;
}

}  // namespace autotune
