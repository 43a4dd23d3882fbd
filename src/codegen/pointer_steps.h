// Gives each address that moves evenly through an innermost loop a pointer of its own, which is stepped.
//
// That is the part of LLVM's loop strength reduction which our loops need. The whole of it weighs every
// access of an unrolled tile against every other, and took a third of the time to compile.
#pragma once

#include <cstdint>

namespace llvm {
class DominatorTree;
}  // namespace llvm

namespace autotune {

// Open strides leave products in every address, and the two ways of a branch spell each address anew. The
// back end would work those out again in each round, so they are first hoisted.
enum class Addresses : uint8_t { kPlain, kWorthHoisting };

void step_pointers(llvm::DominatorTree& dominators, Addresses addresses);

}  // namespace autotune
