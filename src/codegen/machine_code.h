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

LinkedImage compile_and_link(llvm::Module& module, const std::string& entry, Isa isa);
std::string compile_to_assembly(llvm::Module& module, Isa isa);

}  // namespace autotune
