// The rows of ir/dot.h that a target has.
#pragma once

#include <vector>

#include "ir/dot.h"
#include "target/target.h"

namespace autotune {

inline std::vector<const DotInstruction*> dot_instructions_of(const Target& target) {
  std::vector<const DotInstruction*> rows;
  for (const DotInstruction& row : dot_instructions()) {
    if (row.isa == isa_name_of(target) && target.has(row.feature)) rows.push_back(&row);
  }
  return rows;
}

}  // namespace autotune
