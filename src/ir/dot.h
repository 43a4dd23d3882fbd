// The instructions that multiply narrow elements and add up their products, as one table.
//
// All of them work on words (DType::kWord): a lane of 4 bytes meets another, and yields one sum. So a tile of
// such sums is laid out as one of float32s is, and a new instruction is a row.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/expr.h"

namespace autotune {

struct DotInstruction {
  std::string_view name;       // its mnemonic, which is also the name of the algorithm that uses it
  std::string_view isa;        // as `isa_name_of` spells it
  std::string_view feature;    // that it needs besides, or CUDA's first architecture; empty if none
  DType left = DType::kUInt8;  // of the elements
  DType right = DType::kInt8;
  std::string_view intrinsic;  // LLVM's, for a whole register; or a function of codegen/inline_ptx.h
  // It yields two sums of two products, each saturated to 16 bits. Those of all the pairs of words are added
  // in 16 bits, and then widened. Whoever uses it must know that nothing overflows.
  bool sums_in_16_bits = false;
  bool accumulates = false;  // it also adds the result to a sum
  // It does a whole `matrix_product`. Any other dot product of this row is left to `by_lanes`. CUDA's are
  // a whole warp's, and so a statement (MultiplyFragments).
  bool is_matrix = false;

  int steps() const { return size_of(DType::kWord) / size_of(left); }  // of a reduction, in one word
  DType sum() const { return is_float(left) ? DType::kFloat32 : DType::kInt32; }
};

std::span<const DotInstruction> dot_instructions();

// The sum of the products of the elements of these words: a left one, its right one, and so on. The
// instruction is a row of the table.
Expr dot(const DotInstruction& instruction, const std::vector<Expr>& words);
const DotInstruction& instruction_of(const Expr& dot);

// Each operand has two rows of two words, and lane 2 * i + j is the dot product of the left's row i with the
// right's row j. It is a kDot like any other, of shuffles.
Expr matrix_product(const DotInstruction& instruction, const Expr& left, const Expr& right);
// The two operands, if it is one of those and its row does it whole; otherwise none.
std::vector<Expr> matrices_of(const Expr& dot);
// The row of the same types that works lane by lane. Most are their own.
const DotInstruction& by_lanes(const DotInstruction& instruction);

// As many elements of that type as fill a word, the first in the lowest bits. Each is cast to the type.
Expr word_of(const std::vector<Expr>& elements, DType dtype);
// The reverse, as an int32 or a float32.
Expr element_of(const Expr& word, int position, DType dtype);

// A kDot or a kQuantize in plain arithmetic. This is what they mean, and serves where no instruction does.
Expr expansion_of(const Expr& expr);

}  // namespace autotune
