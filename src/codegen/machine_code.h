// LLVM's back end: from a module to bytes that run wherever they are mapped.
#pragma once

#include <cstdint>
#include <string>

#include "target/target.h"

namespace llvm {
class Module;
}

namespace autotune {

struct LinkedImage {
  std::string bytes;
  uint64_t entry_offset = 0;
};

struct MachineOptions {
  Isa isa = Isa::kSse2;
  // To shorten a chain, LLVM turns (sum + a) + b into sum + (a + b), and splits a vpdpwssd in two. A tile has
  // chains enough side by side, and no registers for the terms to wait in.
  bool regroups_sums = true;
};

LinkedImage compile_and_link(llvm::Module& module, const std::string& entry, const MachineOptions& options);
std::string compile_to_assembly(llvm::Module& module, const MachineOptions& options);

}  // namespace autotune
