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

// Asks for a line to be brought near. The offset may lie outside the buffer.
struct Prefetch {
  TensorId buffer = 0;
  Expr offset;
};

struct Statement : std::variant<Loop, Branch, Let, Assign, Store, Prefetch> {
  using variant::variant;
};

void append(Block& block, Block more);

// The variable that holds the work item's number in a kernel's body.
inline constexpr const char* kWorkItem = "$item";

// Its body runs once for each work item, in any order and on any thread.
struct Kernel {
  std::string name;
  int64_t work_items = 1;
  Block body;
  bool setup = false;  // makes derived buffers, so it runs once rather than in each call
};

struct Program {
  std::vector<Tensor> buffers;  // first the arguments and outputs of the Compute, under the same ids
  std::vector<Kernel> kernels;  // each starts when the one before has ended
};

// The buffers that a kernel touches, in rising order.
struct BufferUse {
  std::vector<TensorId> read;
  std::vector<TensorId> written;
};

BufferUse buffers_used(const Kernel& kernel);

// Equal for kernels that compile to the same code and compute the same from the same buffers.
uint64_t fingerprint(const Program& program, const Kernel& kernel);

}  // namespace autotune
