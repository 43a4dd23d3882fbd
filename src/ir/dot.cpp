#include "ir/dot.h"

#include "ir/node.h"
#include "support/error.h"

namespace autotune {
namespace {

constexpr DType kU8 = DType::kUInt8;
constexpr DType kS8 = DType::kInt8;
constexpr DType kS16 = DType::kInt16;
constexpr DType kBf16 = DType::kBFloat16;

constexpr DotInstruction kDotInstructions[] = {
    {"pmaddwd", "sse2", "", kS16, kS16, "llvm.x86.sse2.pmadd.wd"},
    {"vpmaddubsw", "avx2", "", kU8, kS8, "llvm.x86.avx2.pmadd.ub.sw", true},
    {"vpmaddwd", "avx2", "", kS16, kS16, "llvm.x86.avx2.pmadd.wd"},
    {"vpdpbusd", "avx2", "avxvnni", kU8, kS8, "llvm.x86.avx512.vpdpbusd.256", false, true},
    {"vpdpwssd", "avx2", "avxvnni", kS16, kS16, "llvm.x86.avx512.vpdpwssd.256", false, true},
    {"vpmaddubsw", "avx512", "", kU8, kS8, "llvm.x86.avx512.pmaddubs.w.512", true},
    {"vpmaddwd", "avx512", "", kS16, kS16, "llvm.x86.avx512.pmaddw.d.512"},
    {"vpdpbusd", "avx512", "avx512vnni", kU8, kS8, "llvm.x86.avx512.vpdpbusd.512", false, true},
    {"vpdpwssd", "avx512", "avx512vnni", kS16, kS16, "llvm.x86.avx512.vpdpwssd.512", false, true},
    {"vdpbf16ps", "avx512", "avx512bf16", kBf16, kBf16, "llvm.x86.avx512bf16.dpbf16ps.512", false, true},
    {"sdot", "neon", "dotprod", kS8, kS8, "llvm.aarch64.neon.sdot.v4i32.v16i8", false, true},
    {"udot", "neon", "dotprod", kU8, kU8, "llvm.aarch64.neon.udot.v4i32.v16i8", false, true},
    {"usdot", "neon", "i8mm", kU8, kS8, "llvm.aarch64.neon.usdot.v4i32.v16i8", false, true},
    {"smmla", "neon", "i8mm", kS8, kS8, "llvm.aarch64.neon.smmla.v4i32.v16i8", false, true, true},
    {"usmmla", "neon", "i8mm", kU8, kS8, "llvm.aarch64.neon.usmmla.v4i32.v16i8", false, true, true},
    {"ummla", "neon", "i8mm", kU8, kU8, "llvm.aarch64.neon.ummla.v4i32.v16i8", false, true, true},
    {"dp4a", "cuda", "sm_61", kU8, kS8, "dp4a_uint8_int8", false, true},
    {"dp4a", "cuda", "sm_61", kS8, kS8, "dp4a_int8_int8", false, true},
    {"dp4a", "cuda", "sm_61", kU8, kU8, "dp4a_uint8_uint8", false, true},
    {"mma", "cuda", "sm_80", kU8, kS8, "mma_uint8_int8_k32", false, true, true},
    {"mma", "cuda", "sm_80", kS8, kU8, "mma_int8_uint8_k32", false, true, true},
    {"mma", "cuda", "sm_80", kS8, kS8, "mma_int8_int8_k32", false, true, true},
    {"mma", "cuda", "sm_80", kU8, kU8, "mma_uint8_uint8_k32", false, true, true},
    // No instruction, but plain code. A GPU that has none still gains by moving four bytes at a time.
    {"words", "", "", kU8, kS8, ""},
    {"words", "", "", kS8, kS8, ""},
    {"words", "", "", kU8, kU8, ""},
};

Expr expanded_dot(const Expr& expr) {
  const DotInstruction& instruction = instruction_of(expr);
  const auto product = [&](size_t pair, int position) {
    return element_of(expr->args[pair], position, instruction.left) *
           element_of(expr->args[pair + 1], position, instruction.right);
  };
  Expr total = structural_zero(instruction.sum());
  for (int first = 0; first < instruction.steps(); first += 2) {
    Expr part = structural_zero(instruction.sum());
    for (size_t pair = 0; pair < expr->args.size(); pair += 2) {
      const Expr two = product(pair, first) + product(pair, first + 1);
      part = part + (instruction.sums_in_16_bits ? min(max(two, -32768.0), 32767.0) : two);
    }
    total = total + (instruction.sums_in_16_bits ? cast(cast(part, DType::kInt16), DType::kInt32) : part);
  }
  return total;
}

Expr expanded_quantize(const Expr& expr) {
  constexpr double kBeyond = 1 << 17;  // no zero point brings it back into 16 bits
  const Expr& x = expr->args[0];
  const Expr near = select(less(-kBeyond, x), min(x, kBeyond), -kBeyond);
  const Expr whole = conversion(rounded(near), DType::kInt32) + expr->args[1];
  const auto end = [&](Reduction of) { return cast(identity_of(of, expr->dtype()), DType::kInt32); };
  return cast(min(max(whole, end(Reduction::kMax)), end(Reduction::kMin)), expr->dtype());
}

}  // namespace

std::span<const DotInstruction> dot_instructions() { return kDotInstructions; }

Expr dot(const DotInstruction& instruction, const std::vector<Expr>& words) {
  Node node{.op = Op::kDot, .type = instruction.sum(), .integer = &instruction - kDotInstructions};
  for (size_t pair = 0; pair < words.size(); pair += 2) {
    expect(words[pair]->type == DType::kWord && words.at(pair + 1)->type == DType::kWord,
           "a dot product is of words");
    if (!is_structural_zero(words[pair]) && !is_structural_zero(words[pair + 1]))
      node.args.insert(node.args.end(), {words[pair], words[pair + 1]});
  }
  return node.args.empty() ? structural_zero(instruction.sum()) : seal(std::move(node));
}

const DotInstruction& instruction_of(const Expr& dot) { return kDotInstructions[dot->integer]; }

Expr matrix_product(const DotInstruction& instruction, const Expr& left, const Expr& right) {
  return dot(instruction, {shuffle(left, left, {0, 0, 2, 2}), shuffle(right, right, {0, 2, 0, 2}),
                           shuffle(left, left, {1, 1, 3, 3}), shuffle(right, right, {1, 3, 1, 3})});
}

std::vector<Expr> matrices_of(const Expr& dot) {
  std::vector<Expr> matrices;
  for (const Expr& word : {dot->args[0], dot->args[1]}) {
    if (!instruction_of(dot).is_matrix || word->op != Op::kShuffle || word->args[0]->lanes != 4) return {};
    matrices.push_back(word->args[0]);
  }
  return dot == matrix_product(instruction_of(dot), matrices[0], matrices[1]) ? matrices
                                                                              : std::vector<Expr>();
}

const DotInstruction& by_lanes(const DotInstruction& instruction) {
  for (const DotInstruction& row : kDotInstructions) {
    if (!row.is_matrix && (instruction.is_matrix || &row == &instruction) && row.isa == instruction.isa &&
        row.left == instruction.left && row.right == instruction.right)
      return row;
  }
  bug("a matrix instruction has no row for single lanes");
}

Expr word_of(const std::vector<Expr>& elements, DType dtype) {
  const int bits = 8 * size_of(dtype);
  Expr word;
  for (size_t i = 0; i < elements.size(); ++i) {
    const Expr element = cast(elements[i], dtype);
    const Expr low = dtype == DType::kBFloat16
                         ? bitwise(Op::kShiftRight, bit_cast(element, DType::kWord), 16)
                         : cast(cast(element, bits == 8 ? DType::kUInt8 : DType::kUInt16), DType::kWord);
    word = i == 0 ? low : bitwise(Op::kBitOr, word, bitwise(Op::kShiftLeft, low, static_cast<int>(i) * bits));
  }
  return word;
}

Expr element_of(const Expr& word, int position, DType dtype) {
  const Expr low = bitwise(Op::kShiftRight, word, position * 8 * size_of(dtype));
  return dtype == DType::kBFloat16 ? bit_cast(bitwise(Op::kShiftLeft, low, 16), DType::kFloat32)
                                   : cast(cast(low, dtype), DType::kInt32);
}

Expr expansion_of(const Expr& expr) {
  return expr->op == Op::kDot ? expanded_dot(expr) : expanded_quantize(expr);
}

}  // namespace autotune
