#include "codegen/dot_emitter.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <ranges>

#include "codegen/conversions.h"
#include "codegen/value_emitter.h"
#include "ir/traverse.h"
#include "support/error.h"

namespace autotune {
namespace {

using llvm::Value;

#if LLVM_VERSION_MAJOR >= 20
constexpr auto kIntrinsicNamed = llvm::Intrinsic::lookupIntrinsicID;
#else
constexpr auto kIntrinsicNamed = llvm::Function::lookupIntrinsicID;
#endif

int words_in(const llvm::Type* type) { return static_cast<int>(type->getPrimitiveSizeInBits() / 32); }

// The row that adds the two 16-bit halves of each lane, if it multiplies them by ones.
const DotInstruction& widening_for(const DotInstruction& row) {
  for (const DotInstruction& other : dot_instructions()) {
    if (other.isa == row.isa && other.left == DType::kInt16 && other.feature.empty()) return other;
  }
  bug("no instruction widens 16-bit sums");
}

const DotInstruction& row_to_emit(const Expr& product) {
  return matrices_of(product).empty() ? by_lanes(instruction_of(product)) : instruction_of(product);
}

}  // namespace

bool DotEmitter::is_native(const Expr& expr) const {
  if (expr->op != Op::kDot) return false;
  const DotInstruction& row = row_to_emit(expr);
  return row.isa == name_of(target_.isa) && target_.has(row.feature);
}

bool DotEmitter::takes(const Expr& expr) const {
  return is_native(expr) || (expr->op == Op::kAdd && (is_native(expr->args[0]) || is_native(expr->args[1])));
}

llvm::Function* DotEmitter::intrinsic_of(const DotInstruction& row) {
  llvm::Module& module = *b_.GetInsertBlock()->getModule();
  if (llvm::Function* declared = module.getFunction(row.intrinsic)) return declared;
  const llvm::Intrinsic::ID id = kIntrinsicNamed(row.intrinsic);
  expect(id != llvm::Intrinsic::not_intrinsic, "LLVM lacks the intrinsic of a dot instruction");
  std::vector<llvm::Type*> types;
  if (llvm::Intrinsic::isOverloaded(id)) {
    types = {vector_of(register_type(b_, row.sum()), target_.float_lanes()),
             vector_of(stored_type(b_, row.left), target_.float_lanes() * row.steps())};
  }
  return llvm::Function::Create(llvm::Intrinsic::getType(b_.getContext(), id, types),
                                llvm::GlobalValue::ExternalLinkage, row.intrinsic, module);
}

// AVX-512 has each instruction for 256 bits too, where many chips run twice as many.
const DotInstruction& DotEmitter::narrowest_row_for(const Expr& product, int lanes) {
  const DotInstruction& row = row_to_emit(product);
  if (target_.isa != Isa::kAvx512 || lanes > target_.float_lanes() / 2) return row;
  for (const DotInstruction& other : dot_instructions()) {
    if (other.name == row.name && other.isa == name_of(Isa::kAvx2)) return other;
  }
  return row;
}

// NEON multiplies by one lane of a register at no cost. LLVM would rather load the word into all lanes,
// which takes a turn of the vector unit and an address of its own, so it is not told where the lane is from.
Value* DotEmitter::in_first_lane(Value* scalar, int lanes) {
  Value*& vector = first_lanes_[{b_.GetInsertBlock(), scalar}];
  if (vector != nullptr) return vector;
  llvm::Type* type = vector_of(scalar->getType(), lanes);
  vector =
      b_.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(type, {type}, false), "", "=w,0", false),
                    {b_.CreateInsertElement(type, scalar, uint64_t{0})});
  return vector;
}

// So many lanes of a vector, which may have fewer, or a scalar in each.
Value* DotEmitter::register_of(Value* value, int first_lane, int lanes) {
  if (!value->getType()->isVectorTy()) {
    if (target_.isa != Isa::kNeon || !llvm::isa<llvm::LoadInst>(value))
      return b_.CreateVectorSplat(lanes, value);
    return b_.CreateShuffleVector(in_first_lane(value, lanes), std::vector(lanes, 0));
  }
  const int have = words_in(value->getType());
  if (have == lanes) return value;
  const int taken = std::min(have, lanes);
  return b_.CreateShuffleVector(value, llvm::createSequentialMask(first_lane, taken, lanes - taken));
}

Value* DotEmitter::call(const DotInstruction& row, std::vector<Value*> arguments) {
  llvm::Function* intrinsic = intrinsic_of(row);
  for (unsigned i = 0; i < arguments.size(); ++i)
    arguments[i] = b_.CreateBitCast(arguments[i], intrinsic->getArg(i)->getType());
  return b_.CreateCall(intrinsic, arguments);
}

// One register's share of an expression, on its way through the pairs of words.
struct DotEmitter::Chain {
  const DotInstruction* row = nullptr;
  std::vector<Expr> words;
  Expr start;  // or empty
  int first_lane = 0;
  int lanes = 0;
  Value* sum = nullptr;
};

std::vector<DotEmitter::Chain> DotEmitter::chains_of(const Expr& expr) {
  const bool is_sum = expr->op == Op::kAdd;
  const size_t side = is_sum && is_native(expr->args[1]) ? 1 : 0;
  const Expr& product = is_sum ? expr->args[side] : expr;
  was_used_ = true;
  if (const std::string_view feature = row_to_emit(product).feature; !feature.empty())
    features_.emplace(feature);

  const DotInstruction& row = narrowest_row_for(product, expr->lanes);
  const int lanes = words_in(intrinsic_of(row)->getReturnType());
  std::vector<Expr> words = row.is_matrix ? matrices_of(product) : product->args;
  // Only the right operand can be one lane of a register, or one word of memory.
  for (size_t i = 0; i < words.size(); i += 2) {
    if (row.left == row.right && words[i]->lanes == 1) std::swap(words[i], words[i + 1]);
  }
  std::vector<Chain> chains;
  for (int first = 0; first < width_of(expr->lanes); first += lanes)
    chains.push_back({&row, words, is_sum ? expr->args[1 - side] : Expr(), first, lanes});
  return chains;
}

// Each word is asked for as it is needed, and so holds a register no longer than it must.
void DotEmitter::advance(Chain& chain, size_t pair, ValueOf value_of) {
  const auto operand = [&](const Expr& expr) {
    return register_of(value_of(expr), chain.first_lane, chain.lanes);
  };
  const DotInstruction& row = *chain.row;
  if (row.accumulates && pair == 0)
    chain.sum =
        chain.start ? operand(chain.start) : llvm::Constant::getNullValue(intrinsic_of(row)->getReturnType());
  Value* left = operand(chain.words[2 * pair]);
  Value* right = operand(chain.words[2 * pair + 1]);
  if (row.accumulates) {
    chain.sum = call(row, {chain.sum, left, right});
  } else {
    Value* term = call(row, {left, right});
    chain.sum = pair == 0 ? term : b_.CreateAdd(chain.sum, term);
  }
}

Value* DotEmitter::finish(const std::vector<Chain>& chains, int width, ValueOf value_of) {
  std::vector<Value*> registers;
  for (const auto& [row, words, start, first_lane, lanes, chain_sum] : chains) {
    Value* sum = chain_sum;
    if (row->sums_in_16_bits)
      sum = call(widening_for(*row), {sum, llvm::ConstantInt::get(sum->getType(), 1)});
    if (start && !row->accumulates) sum = b_.CreateAdd(register_of(value_of(start), first_lane, lanes), sum);
    registers.push_back(sum);
  }
  if (width == 1) return b_.CreateExtractElement(registers[0], uint64_t{0});
  return registers.size() > 1 ? llvm::concatenateVectors(b_, registers) : register_of(registers[0], 0, width);
}

std::vector<Value*> DotEmitter::emit(const std::vector<Expr>& exprs, ValueOf value_of,
                                     llvm::function_ref<void()> before_pair) {
  std::vector<std::vector<Chain>> chains;
  size_t pairs = 0;
  for (const Expr& expr : exprs)
    pairs = std::max(pairs, chains.emplace_back(chains_of(expr))[0].words.size() / 2);
  for (size_t pair = 0; pair < pairs; ++pair) {
    if (before_pair) before_pair();
    for (Chain& chain : chains | std::views::join) {
      if (2 * pair < chain.words.size()) advance(chain, pair, value_of);
    }
  }
  std::vector<Value*> sums;
  for (size_t i = 0; i < exprs.size(); ++i)
    sums.push_back(finish(chains[i], width_of(exprs[i]->lanes), value_of));
  return sums;
}

Expr DotEmitter::inner_sum_of(const Expr& expr) const {
  if (takes(expr)) return {};
  const std::vector<Expr> products = parts_of(expr, Op::kDot);
  if (products.size() != 1 || !is_native(products[0])) return {};
  for (const Expr& sum : parts_of(expr, Op::kAdd)) {
    if (takes(sum)) return sum;
  }
  return products[0];
}

}  // namespace autotune
