#include "workload/t1/parameters.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"
#include "task/kernel_fields.h"
#include "task/knobs.h"
#include "workload/t1/members.h"

namespace autotune::t1 {
namespace {

Json::Array values_in(const Json& parameter) {
  const Json made = Formula(expression_of(required(parameter, "Values")), {}).evaluate();
  Json::Array values = listed(&made);
  for (Json& value : values) {
    if (value.is_int() && is_among(word(parameter, "Type"), {"float", "double"}))
      value = Json::floating(value.as_number());
  }
  return values;
}

// It gives up as few Defaults as it easily can, and moves them no further than it must.
Point allowed_near(const Point& wanted, const std::vector<Parameter>& parameters,
                   const ConstrainedSpace& space) {
  const auto cost = [&](const Point& point) {
    std::pair<int, int64_t> total;
    for (size_t k = 0; k < point.size(); ++k) {
      total.first += point[k] != wanted[k] && parameters[k].usual ? 1 : 0;
      total.second += std::abs(point[k] - wanted[k]);
    }
    return total;
  };
  std::vector<Point> candidates = space.neighbours(wanted);
  candidates.push_back(space.member_from(wanted).value_or(space.default_point()));
  Point best = std::ranges::min(candidates, {}, cost);
  for (size_t step = 0; step < wanted.size(); ++step) {
    candidates = space.neighbours(best);
    const auto nearer = std::ranges::min_element(candidates, {}, cost);
    if (nearer == candidates.end() || cost(*nearer) >= cost(best)) break;
    best = *nearer;
  }
  return best;
}

}  // namespace

std::vector<Parameter> read_parameters(const Json& space, std::vector<std::string>& notes) {
  std::vector<Parameter> parameters;
  for (const Json& given : listed(&required(space, "TuningParameters"))) {
    const std::string name = text_of(required(given, "Name"));
    if (std::ranges::count(parameters, name, &Parameter::name) > 0)
      refuse_field(printable(name), "an earlier parameter has this name too", "remove one of them");
    const Json::Array values = within(printable(name), [&] { return values_in(given); });
    Parameter& parameter = parameters.emplace_back(Parameter{name, values});
    const Json::Array usual = listed(member(&given, "Default"));
    if (usual.empty()) continue;
    if (std::ranges::count(values, usual[0]) > 0) {
      parameter.usual = usual[0];
    } else {
      notes.push_back(printable(fmt::format("the Default of {}, {}, is none of its values, and is ignored",
                                            name, usual[0].dump().substr(0, 60))));
    }
  }
  return parameters;
}

std::optional<Config> default_config(const std::vector<Parameter>& parameters, const ConstrainedSpace& space,
                                     std::vector<std::string>& notes) {
  if (std::ranges::none_of(parameters, [](const Parameter& p) { return p.usual.has_value(); }))
    return std::nullopt;
  Point wanted;
  for (const Parameter& parameter : parameters) {
    const Json value = parameter.usual.value_or(parameter.values.as_array().front());
    wanted.push_back(position_among(space.knobs()[wanted.size()].values, value));
  }
  if (space.broken_by(wanted) == nullptr) return space.config_of(wanted);
  const Point allowed = allowed_near(wanted, parameters, space);
  for (size_t k = 0; k < wanted.size(); ++k) {
    if (allowed[k] == wanted[k] || !parameters[k].usual) continue;
    Point kept = allowed;
    kept[k] = wanted[k];
    const Formula* broken = space.broken_by(kept);
    const Knob& knob = space.knobs()[k];
    notes.push_back(printable(fmt::format(
        "the Default of {}, {}, breaks the condition \"{}\", so the default config has {}", knob.name,
        knob.values[wanted[k]].dump(), (broken != nullptr ? broken : space.broken_by(wanted))->text(),
        knob.values[allowed[k]].dump())));
  }
  return space.config_of(allowed);
}

}  // namespace autotune::t1
