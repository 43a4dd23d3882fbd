// How to calculate: kernels made of loops over flat buffers. Every load has one index, its offset.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "ir/compute.h"

namespace autotune {

struct Statement;
using Block = std::vector<Statement>;

// From `begin` up to but without `end`.
struct Loop {
  std::string variable;
  Expr begin;
  Expr end;
  Block body;
};

struct Branch {
  Expr condition;
  Block if_true;
  Block if_false;
};

// Names an index for the rest of the block.
struct Let {
  std::string variable;
  Expr value;
};

// Sets an accumulator, which lives in a register.
struct Assign {
  Expr accumulator;
  Expr value;
};

struct Store {
  TensorId buffer = 0;
  Expr offset;
  Expr value;
  Expr guard = Expr::boolean(true);
};

// Asks for a line to be brought near. Outside the buffer that is harmless, but slow.
struct Prefetch {
  TensorId buffer = 0;
  Expr offset;
};

// Every thread of the work item arrives, and sees what the others stored in scratch, before any goes on.
// On a CPU it only keeps the loads on its two sides apart.
struct Barrier {};

struct Statement : std::variant<Loop, Branch, Let, Assign, Store, Prefetch, Barrier> {
  using variant::variant;
};

void append(Block& block, Block more);

// In a kernel's body, the variables that hold the work item's number and the thread's within it.
inline constexpr const char* kWorkItem = "$item";
inline constexpr const char* kThread = "$thread";

// Its body runs once for each thread of each work item, the items in any order. On a GPU an item is a block.
struct Kernel {
  std::string name;
  int64_t work_items = 1;
  Block body;
  bool setup = false;   // makes derived buffers, so it runs once rather than in each call
  int64_t threads = 1;  // always 1 on a CPU
};

struct Program {
  std::vector<Tensor> buffers;  // first the arguments and outputs of the Compute, under the same ids
  std::vector<Kernel> kernels;  // each starts when the one before has ended
};

// The buffers that a kernel touches, in rising order.
struct BufferUse {
  std::vector<TensorId> read;
  std::vector<TensorId> written;

  std::vector<TensorId> all() const;
};

BufferUse buffers_used(const Kernel& kernel);

// Equal for kernels that compile to the same code and compute the same from the same buffers.
uint64_t fingerprint(const Program& program, const Kernel& kernel);

}  // namespace autotune
