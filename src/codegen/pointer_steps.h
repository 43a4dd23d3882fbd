// Gives each address that moves evenly through an innermost loop a pointer of its own, which is stepped.
//
// That is the part of LLVM's loop strength reduction which our loops need. The whole of it weighs every
// access of an unrolled tile against every other, and took a third of the time to compile.
#pragma once

namespace llvm {
class DominatorTree;
}  // namespace llvm

namespace autotune {

void step_pointers(llvm::DominatorTree& dominators);

}  // namespace autotune
