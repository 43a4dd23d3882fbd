// A plan's tables (runtime/tables.h) as C source.
#pragma once

#include <span>
#include <string>

#include "runtime/c_runtime.h"

namespace autotune::exported {

// What a launch's row has beyond the tables.
struct LaunchNote {
  std::string name;
  size_t ptx = 0;
};

// Defines `static const at_plan NAME`. `device_fields` are the initialisers that say what it runs on.
std::string plan_source(const std::string& name, const at_plan& plan, std::span<const LaunchNote> notes,
                        const std::string& device_fields);

}  // namespace autotune::exported
