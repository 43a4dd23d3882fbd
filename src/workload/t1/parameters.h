// The ConfigurationSpace of a T1 file: its parameters, their defaults and its conditions.
#pragma once

#include <string>
#include <vector>

#include "space/constrained_space.h"

namespace autotune::t1 {

struct Parameter {
  std::string name;
  Json values;
  std::optional<Json> usual;  // its Default, if that is one of the values
};

// These two add to `notes` what becomes of a Default that cannot be kept.
std::vector<Parameter> read_parameters(const Json& space, std::vector<std::string>& notes);
// The Defaults, as far as the conditions allow. Nothing if there are none.
std::optional<Config> default_config(const std::vector<Parameter>& parameters, const ConstrainedSpace& space,
                                     std::vector<std::string>& notes);

}  // namespace autotune::t1
