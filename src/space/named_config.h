// A config as a user names it with --config.
#pragma once

#include <string>

#include "space/space.h"

namespace autotune {

// From '{"rows": 4, "type": "float"}' or from rows=4,type=float, also with spaces for commas. Throws
// InputError.
Config parse_config(const std::string& text);

// The default fills in the knobs that are left out. Throws InputError, which names `task`.
Point requested_member(const Space& space, const Config& config, const std::string& task);

// As "rows=4 type=float", which parse_config reads back.
std::string config_text(const Config& config);

}  // namespace autotune
