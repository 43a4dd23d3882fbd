// How to calculate: kernels made of loops over flat buffers. Every load has one index, its offset.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "ir/compute.h"

namespace autotune {

struct DotInstruction;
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

// Starts to copy a vector into scratch, bit for bit. It is there once a WaitForCopies has seen to it.
struct AsyncCopy {
  TensorId buffer = 0;
  Expr offset;
  Expr source;  // a load of 4, 8 or 16 aligned bytes under one guard, whose fill is 0
};

// Makes a group of the thread's copies since the last one, even if there are none.
struct CommitCopies {};

// Waits for all but the thread's latest groups. Other threads see their results after a Barrier.
struct WaitForCopies {
  int pending = 0;
};

// Those below work on words: accumulators of uint32, each with the bits of one float32, two 16-bit
// floats or four bytes, the earliest in its lowest bits.

// Loads a vector into words, rounded to `dtype` if its tensor has another type.
struct LoadWords {
  std::vector<Expr> words;
  Expr source;
  DType dtype = DType::kFloat32;
};

// Of 4, 8 or 16 aligned bytes.
struct StoreWords {
  TensorId buffer = 0;
  Expr offset;
  std::vector<Expr> words;
};

// A warp's ldmatrix, of four matrices of 8 rows of 16 bytes in scratch. Lane 8j + r names row r of matrix j.
// Lane 4g + t gets word t of row g of each, or if `transposed`, element g of rows 2t and 2t + 1.
struct LoadFragments {
  std::vector<Expr> words;
  TensorId buffer = 0;
  Expr offset;
  bool transposed = false;
};

// A warp's mma: adds the product of 16 rows by 8 columns to `sums`. schedule/gpu/fragments.h has the layouts.
struct MultiplyFragments {
  Math operands = Math::kFloat16;
  std::vector<Expr> sums;     // 4 accumulators of float32, or of int32
  std::vector<Expr> rows;     // 4 words, or 2 for half the depth
  std::vector<Expr> columns;  // half as many
  // If the words hold bytes: its row in dot.h. `operands` then says nothing.
  const DotInstruction* of_bytes = nullptr;
};

// Rounds the float32 in a word to the nearest TF32. Tensor cores would cut it off.
struct RoundToTf32 {
  Expr word;
};

struct Statement
    : std::variant<Loop, Branch, Let, Assign, Store, Prefetch, Barrier, AsyncCopy, CommitCopies,
                   WaitForCopies, LoadWords, StoreWords, LoadFragments, MultiplyFragments, RoundToTf32> {
  using variant::variant;
};

void append(Block& block, Block more);
// Puts `change(expr)` in place of each whole expression that may hold an index.
void change_expressions(Block& block, const std::function<Expr(const Expr&)>& change);

// In a kernel's body, the variables that hold the work item's number and the thread's within it.
inline constexpr const char* kWorkItem = "$item";
inline constexpr const char* kThread = "$thread";

// Its body runs once for each thread of each work item, the items in any order. On a GPU an item is a block.
struct Kernel {
  std::string name;
  Dim work_items = 1;
  Block body;
  bool setup = false;   // makes derived buffers, so it runs once rather than in each call
  int64_t threads = 1;  // always 1 on a CPU
};

struct Program {
  std::vector<Tensor> buffers;  // first the arguments and outputs of the Compute, under the same ids
  std::vector<Kernel> kernels;  // each starts when the one before has ended
};

// The name of the input that holds a call's sizes, as int64s in the order given to `bind_sizes`.
inline constexpr const char* kSizesBuffer = "$sizes";

// Adds that input as the last buffer, unless `sizes` is empty, and makes each kernel start by working out its
// formulas from it. Code generators take only such programs: the bodies then mention no size, though the
// buffers' shapes and the counts of work items still do.
Program bind_sizes(Program program, const OpenSizes& sizes);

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
