// The rows of ir/dot.h that a target has.
#pragma once

#include <string>
#include <vector>

#include "ir/dot.h"
#include "target/target.h"

namespace autotune {

// Of one of CUDA's.
inline int first_architecture(const DotInstruction& row) {
  return std::stoi(std::string(row.feature.substr(row.feature.find('_') + 1)));
}

inline std::vector<const DotInstruction*> dot_instructions_of(const Target& target) {
  std::vector<const DotInstruction*> rows;
  for (const DotInstruction& row : dot_instructions()) {
    if (row.isa != isa_name_of(target)) continue;
    if (target.kind == TargetKind::kCuda ? target.gpu.architecture >= first_architecture(row)
                                         : target.has(row.feature))
      rows.push_back(&row);
  }
  return rows;
}

}  // namespace autotune
