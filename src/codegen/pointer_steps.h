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

// Open strides leave products in every address. The back end would work those out again in each round, so
// they are first moved out of the loop.
enum class Strides : uint8_t { kFixed, kOpen };

void step_pointers(llvm::DominatorTree& dominators, Strides strides);

}  // namespace autotune
