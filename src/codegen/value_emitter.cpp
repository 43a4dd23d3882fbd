#include "codegen/value_emitter.h"

#include <llvm/IR/InlineAsm.h>

#include <numeric>

#include "codegen/conversions.h"
#include "codegen/interleaving.h"
#include "codegen/remainder.h"
#include "codegen/subvectors.h"
#include "codegen/vector_math.h"
#include "ir/dot.h"
#include "ir/traverse.h"
#include "support/error.h"
#include "support/hash.h"

namespace autotune {
namespace {

using llvm::Value;

// With room to spare, as the unused lanes of a vector run past the range.
bool is_small(const Range& range) { return range.least > -(1 << 29) && range.most < (1 << 29); }

bool has_exact_reciprocal(const Expr& divisor) {
  constexpr int kMostExponent = 100;
  int exponent = 0;
  return divisor->op == Op::kConstant && is_float(divisor->dtype()) &&
         std::abs(std::frexp(divisor->number, &exponent)) == 0.5 && std::abs(exponent) < kMostExponent;
}

}  // namespace

ValueEmitter::ValueEmitter(llvm::IRBuilder<>& builder, const std::vector<Tensor>& buffers,
                           std::vector<Value*> addresses, Isa isa, DotEmitter& dots)
    : b_(builder), buffers_(buffers), addresses_(std::move(addresses)), isa_(isa), dots_(dots) {}

void ValueEmitter::open_scope() {
  scopes_.emplace_back();
  memo_.open_scope();
}

void ValueEmitter::close_scope() {
  scopes_.pop_back();
  memo_.close_scope();
}

void ValueEmitter::bind(const std::string& variable, Value* index) {
  scopes_.back().emplace_back(variable, index);
}

Value* ValueEmitter::value(const Expr& expr) {
  const auto value_of = [&](const Expr& part) { return value(part); };
  return memo_.get(expr, [&] { return dots_.takes(expr) ? dots_.emit({expr}, value_of)[0] : compute(expr); });
}

Value* ValueEmitter::spread(const Expr& expr, int lanes) {
  return expr->lanes == lanes ? value(expr) : b_.CreateVectorSplat(width_of(lanes), value(expr));
}

llvm::Type* ValueEmitter::index_type(const Expr& expr) {
  return expr->lanes > 1 && is_small(expr->range) ? b_.getInt32Ty() : b_.getInt64Ty();
}

Value* ValueEmitter::index(const Expr& expr, int lanes, llvm::Type* type) {
  Value* cast = b_.CreateSExtOrTrunc(value(expr), vector_of(type, width_of(expr->lanes)));
  return expr->lanes == lanes ? cast : b_.CreateVectorSplat(width_of(lanes), cast);
}

size_t ValueEmitter::depth_of(const Expr& index) const {
  for (size_t depth = scopes_.size(); depth-- > 0;) {
    for (const auto& [name, bound] : scopes_[depth]) {
      if (depends_on(index, name)) return depth;
    }
  }
  return 0;
}

// Outer variables are summed first, so that the back end can hoist them, and vectors last.
Value* ValueEmitter::affine(const Expr& sum) {
  std::vector<std::pair<size_t, size_t>> order;
  for (size_t i = 0; i < sum->args.size(); ++i) {
    order.emplace_back(sum->args[i]->lanes > 1 ? scopes_.size() : depth_of(sum->args[i]), i);
  }
  std::ranges::sort(order);
  llvm::Type* type = index_type(sum);
  Value* total = nullptr;
  for (const auto& [depth, i] : order) {
    Value* term = index(sum->args[i], sum->args[i]->lanes, type);
    if (sum->integers[i] != 1)
      term = b_.CreateMul(term, llvm::ConstantInt::getSigned(term->getType(), sum->integers[i]));
    if (total != nullptr && width_in(total) < width_in(term))
      total = b_.CreateVectorSplat(width_in(term), total);
    total = total != nullptr ? b_.CreateAdd(total, term) : term;
  }
  return sum->integer == 0
             ? total
             : b_.CreateAdd(total, llvm::ConstantInt::getSigned(total->getType(), sum->integer));
}

Value* ValueEmitter::floor_division(const Expr& expr) {
  const int64_t divisor = expr->integer;
  const auto [lifted, lift] = lifted_numerator(expr);
  llvm::Type* type = is_small(lifted->range) && is_small({0, divisor}) ? b_.getInt32Ty() : b_.getInt64Ty();
  Value* numerator = index(lifted, expr->lanes, type);
  Value* by = llvm::ConstantInt::get(numerator->getType(), divisor);
  Value* result = expr->op == Op::kFloorMod ? b_.CreateURem(numerator, by) : b_.CreateUDiv(numerator, by);
  result = b_.CreateZExtOrTrunc(result, vector_of(index_type(expr), width_of(expr->lanes)));
  if (expr->op == Op::kFloorMod || lift == 0) return result;
  return b_.CreateSub(result, llvm::ConstantInt::get(result->getType(), lift));
}

Value* ValueEmitter::product(const Expr& expr) {
  Value* total = nullptr;
  for (const Expr& atom : expr->args) {
    Value* factor = index(atom, expr->lanes, index_type(expr));
    total = total != nullptr ? b_.CreateMul(total, factor) : factor;
  }
  return total;
}

Value* ValueEmitter::open_division(const Expr& expr) {
  const int lanes = expr->lanes;
  const Expr divisor = max(expr->args[1], 1);
  const bool is_short = is_small(expr->args[0]->range) && is_small(divisor->range);
  llvm::Type* type = is_short ? b_.getInt32Ty() : b_.getInt64Ty();
  Value* numerator = index(expr->args[0], lanes, type);
  Value* by = index(divisor, lanes, type);
  // Rounding down, x / d is ~(~x / d) for a negative x.
  Value* sign = expr->args[0]->range.least < 0 ? b_.CreateAShr(numerator, type->getScalarSizeInBits() - 1)
                                               : llvm::Constant::getNullValue(numerator->getType());
  Value* result = b_.CreateXor(numerator, sign);
  if (lanes > 1 && is_short) {
    // Vectors have no division of integers. That of doubles is exact for these.
    llvm::Type* doubles = vector_of(b_.getDoubleTy(), width_of(lanes));
    result = b_.CreateFPToSI(b_.CreateFDiv(b_.CreateSIToFP(result, doubles), b_.CreateSIToFP(by, doubles)),
                             by->getType());
  } else {
    result = b_.CreateUDiv(result, by);
  }
  result = b_.CreateXor(result, sign);
  if (expr->op == Op::kModulo) result = b_.CreateSub(numerator, b_.CreateMul(result, by));
  return b_.CreateSExtOrTrunc(result, vector_of(index_type(expr), width_of(lanes)));
}

// With a constant, which is the usual case, this is one instruction.
Value* ValueEmitter::float_extreme(Op op, Value* a, Value* b) {
  Value* chosen = b_.CreateSelect(op == Op::kMin ? b_.CreateFCmpOLT(b, a) : b_.CreateFCmpOGT(b, a), b, a);
  Value* is_nan = b_.CreateFCmpUNO(b, b);
  const auto* known = llvm::dyn_cast<llvm::Constant>(is_nan);
  return known != nullptr && known->isNullValue() ? chosen : b_.CreateSelect(is_nan, b, chosen);
}

Value* ValueEmitter::arithmetic(Op op, DType dtype, Value* a, Value* b) {
  const bool real = is_float(dtype);
  switch (op) {
    case Op::kAdd: return real ? b_.CreateFAdd(a, b) : b_.CreateAdd(a, b);
    case Op::kSub: return real ? b_.CreateFSub(a, b) : b_.CreateSub(a, b);
    case Op::kMul: return real ? b_.CreateFMul(a, b) : b_.CreateMul(a, b);
    case Op::kDiv:
      return real ? b_.CreateFDiv(a, b) : is_unsigned(dtype) ? b_.CreateUDiv(a, b) : b_.CreateSDiv(a, b);
    case Op::kPower: return emit_power(b_, isa_, a, b);
    case Op::kRemainder: return emit_remainder(b_, isa_, a, b);
    case Op::kBitAnd: return b_.CreateAnd(a, b);
    case Op::kBitOr: return b_.CreateOr(a, b);
    case Op::kBitXor: return b_.CreateXor(a, b);
    case Op::kShiftLeft: return b_.CreateShl(a, b);
    case Op::kShiftRight: return is_unsigned(dtype) ? b_.CreateLShr(a, b) : b_.CreateAShr(a, b);
    default:
      if (real) return float_extreme(op, a, b);
      return b_.CreateSelect(
          op == Op::kMin ? compared(Op::kLess, dtype, b, a) : compared(Op::kLess, dtype, a, b), b, a);
  }
}

Value* ValueEmitter::compared(Op op, DType dtype, Value* a, Value* b) {
  using Predicate = llvm::CmpInst::Predicate;
  const auto pick = [&](Predicate of_floats, Predicate of_unsigned, Predicate of_signed) {
    return b_.CreateCmp(is_float(dtype) ? of_floats : is_unsigned(dtype) ? of_unsigned : of_signed, a, b);
  };
  if (op == Op::kLess) return pick(Predicate::FCMP_OLT, Predicate::ICMP_ULT, Predicate::ICMP_SLT);
  if (op == Op::kLessEqual) return pick(Predicate::FCMP_OLE, Predicate::ICMP_ULE, Predicate::ICMP_SLE);
  return pick(Predicate::FCMP_OEQ, Predicate::ICMP_EQ, Predicate::ICMP_EQ);
}

Value* ValueEmitter::resized(Value* vector, int width) {
  const int have = width_in(vector);
  if (have == width) return vector;
  return have == 1 ? b_.CreateVectorSplat(width, vector) : subvector(b_, vector, 0, width);
}

Value* ValueEmitter::lanes_below(int count, int width) {
  std::vector<llvm::Constant*> bits;
  for (int i = 0; i < width; ++i) bits.push_back(b_.getInt1(i < count));
  return llvm::ConstantVector::get(bits);
}

Value* ValueEmitter::shuffled(const Expr& expr) {
  const int width = width_of(std::max({expr->args[0]->lanes, expr->args[1]->lanes, 2}));
  std::vector<int> picks(width_of(expr->lanes), llvm::PoisonMaskElem);
  for (int i = 0; i < expr->lanes; ++i) {
    const int64_t pick = expr->integers[i];
    const bool is_scalar = expr->args[pick / kSecondVector]->lanes == 1;  // and so the same in every lane
    const int lane = is_scalar ? 0 : static_cast<int>(pick % kSecondVector);
    if (lane < width) picks[i] = pick >= kSecondVector ? width + lane : lane;
  }
  Value* first = resized(value(expr->args[0]), width);
  Value* second = resized(value(expr->args[1]), width);
  Value* picked = interleave_512_bits(b_, first, second, picks);
  if (picked == nullptr) picked = b_.CreateShuffleVector(first, second, picks);
  return expr->lanes == 1 ? b_.CreateExtractElement(picked, uint64_t{0}) : picked;
}

Value* ValueEmitter::across_lanes(const Expr& expr) {
  const auto reduction = static_cast<Reduction>(expr->integer);
  const int lanes = expr->args[0]->lanes;
  Value* vector = value(expr->args[0]);
  if (lanes < width_of(lanes)) {
    vector = b_.CreateSelect(lanes_below(lanes, width_of(lanes)), vector,
                             spread(identity_of(reduction, expr->dtype()), lanes));
  }
  for (int half = width_of(lanes) / 2; half > 0; half /= 2) {
    std::vector<int> upper(half);
    std::iota(upper.begin(), upper.end(), half);
    Value* high = b_.CreateShuffleVector(vector, upper);
    Value* low = resized(vector, half);
    vector = arithmetic(operation_of(reduction), expr->dtype(), low, high);
  }
  return b_.CreateExtractElement(vector, uint64_t{0});
}

Quantizing ValueEmitter::operands_of(const Expr& quantize) {
  const Op source = quantize->args[0]->op;
  return {.x = spread(quantize->args[0], quantize->lanes),
          .zero_point = value(quantize->args[1]),
          .dtype = quantize->dtype(),
          .lanes = quantize->lanes,
          .fits_int32 = static_cast<Magnitude>(quantize->integer) == Magnitude::kWithinInt32,
          .is_quiet = source == Op::kAdd || source == Op::kSub || source == Op::kMul || source == Op::kDiv};
}

Value* ValueEmitter::converted(const Expr& expr, DType dtype) {
  if (expr->op != Op::kQuantize || size_of(arithmetic_type(dtype)) < size_of(DType::kInt32))
    return emit_cast(b_, expr->dtype(), dtype, isa_, value(expr));
  return emit_cast(b_, DType::kInt32, dtype, isa_, emit_quantize_to_int32(b_, isa_, operands_of(expr)));
}

llvm::AllocaInst* ValueEmitter::stack_slot(llvm::Type* type) {
  llvm::BasicBlock& entry = b_.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

llvm::AllocaInst* ValueEmitter::slot_of(const Expr& accumulator) {
  // Fused steps may give one name to sums of two types.
  llvm::AllocaInst*& slot =
      accumulators_[hash_combine(accumulator->hash, static_cast<uint64_t>(accumulator->dtype()))];
  if (slot == nullptr) {
    slot = accumulator_order_.emplace_back(
        stack_slot(vector_of(register_type(b_, accumulator->dtype()), width_of(accumulator->lanes))));
  }
  return slot;
}

// LLVM moves loads of neighbouring addresses together, those of an unrolled loop's next step too, where a
// large tile has no register left for them. Nothing moves across an empty assembly statement.
void ValueEmitter::separate_steps(const Expr& accumulator) {
  constexpr size_t kLargeTile = 10;
  if (step_block_ != b_.GetInsertBlock()) step_.clear();
  step_block_ = b_.GetInsertBlock();
  if (step_.insert(accumulator->hash).second) return;
  if (step_.size() >= kLargeTile) keep_order();
  step_ = {accumulator->hash};
}

void ValueEmitter::keep_order() {
  b_.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(b_.getVoidTy(), false), "", "", true));
}

// Cell by cell, each sum would be one long chain, and all the words that the cells share would stay in
// registers.
void ValueEmitter::prepare_step(const std::vector<const Assign*>& step) {
  std::vector<Expr> sums;
  for (const Assign* assign : step) {
    sums.push_back(dots_.inner_sum_of(assign->value));
    if (!sums.back()) return;
  }
  const std::vector<Value*> values =
      dots_.emit(sums, [&](const Expr& part) { return value(part); }, [&] { keep_order(); });
  for (size_t i = 0; i < sums.size(); ++i) memo_.get(sums[i], [&] { return values[i]; });
}

// Where a multiply-add is the last to use a factor, x86's overwrites that and not the accumulator, which must
// then be copied back. So factors that are sums get one more use, by no instruction.
void ValueEmitter::keep_factors(const Assign& assign, Value* result) {
  const Expr& sum = assign.value;
  const int bits = static_cast<int>(result->getType()->getPrimitiveSizeInBits());
  const int widest = isa_ == Isa::kAvx512 ? 512 : isa_ == Isa::kAvx2 ? 256 : 0;
  if (sum->op != Op::kAdd || sum->args[0] != assign.accumulator || sum->args[1]->op != Op::kMul ||
      sum->dtype() != DType::kFloat32 || bits < 128 || bits > widest)
    return;
  std::vector<Value*> kept = {result};
  for (const Expr& factor : sum->args[1]->args) {
    if (factor->op != Op::kAdd || factor->lanes != sum->lanes) return;
    kept.push_back(value(factor));
  }
  const std::vector<llvm::Type*> types(kept.size(), result->getType());
  b_.CreateCall(
      llvm::InlineAsm::get(llvm::FunctionType::get(b_.getVoidTy(), types, false), "", "v,v,v", true), kept);
}

void ValueEmitter::emit(const Assign& assign) {
  separate_steps(assign.accumulator);
  Value* result = spread(cast(assign.value, assign.accumulator->dtype()), assign.accumulator->lanes);
  b_.CreateStore(result, slot_of(assign.accumulator));
  keep_factors(assign, result);
  memo_.wrote_accumulator();
}

Value* ValueEmitter::compute(const Expr& expr) {
  const std::vector<Expr>& args = expr->args;
  const int lanes = expr->lanes;
  // Named in order: the order in which a call's arguments are evaluated is up to the compiler.
  const auto both = [&](auto make) {
    Value* a = spread(args[0], lanes);
    return make(a, spread(args[1], lanes));
  };
  const auto calculated = [&](Value* a, Value* b) { return arithmetic(expr->op, expr->dtype(), a, b); };
  switch (expr->op) {
    case Op::kConstant:
      if (is_float(expr->dtype()))
        return llvm::ConstantFP::get(register_type(b_, expr->dtype()), expr->number);
      return llvm::ConstantInt::get(register_type(b_, expr->dtype()), expr->integer,
                                    !is_unsigned(expr->dtype()));
    case Op::kVariable:
      if (!expr->is_index()) return b_.CreateLoad(slot_of(expr)->getAllocatedType(), slot_of(expr));
      for (const Variables& scope : llvm::reverse(scopes_)) {
        for (const auto& [name, bound] : scope) {
          if (name == expr->name) return bound;
        }
      }
      bug("the variable " + expr->name + " is not bound");
    case Op::kLane: {
      std::vector<uint32_t> numbers(width_of(lanes));
      std::iota(numbers.begin(), numbers.end(), 0);
      return llvm::ConstantDataVector::get(b_.getContext(), numbers);
    }
    case Op::kAffine: return affine(expr);
    case Op::kFloorDiv:
    case Op::kFloorMod: return floor_division(expr);
    case Op::kSize: bug("a program's sizes must be bound");
    case Op::kProduct: return product(expr);
    case Op::kQuotient:
    case Op::kModulo: return open_division(expr);
    case Op::kMin:
    case Op::kMax: {
      if (!expr->is_index()) return both(calculated);
      Value* a = index(args[0], lanes, b_.getInt64Ty());
      Value* result =
          b_.CreateBinaryIntrinsic(expr->op == Op::kMin ? llvm::Intrinsic::smin : llvm::Intrinsic::smax, a,
                                   index(args[1], lanes, b_.getInt64Ty()));
      return b_.CreateTrunc(result, vector_of(index_type(expr), width_of(lanes)));
    }
    case Op::kNonNegative: return b_.CreateIsNotNeg(value(args[0]));
    case Op::kLess:
    case Op::kLessEqual:
    case Op::kEqual:
      return both([&](Value* a, Value* b) { return compared(expr->op, args[0]->dtype(), a, b); });
    case Op::kNot: return b_.CreateNot(value(args[0]));
    case Op::kAll: {
      const Expr rest = all_of({args.begin(), args.end() - 1});
      Value* others = spread(rest, lanes);
      return b_.CreateAnd(others, spread(args.back(), lanes));
    }
    case Op::kSelect: {
      const auto choice = [&](const Expr& e) {
        return expr->is_index() ? index(e, lanes, index_type(expr)) : spread(e, lanes);
      };
      Value* condition = value(args[0]);
      Value* if_true = choice(args[1]);
      return b_.CreateSelect(condition, if_true, choice(args[2]));
    }
    case Op::kAdd:
    case Op::kSub:
    case Op::kMul:
    case Op::kPower:
    case Op::kRemainder:
    case Op::kBitAnd:
    case Op::kBitOr:
    case Op::kBitXor:
    case Op::kShiftLeft:
    case Op::kShiftRight: return both(calculated);
    case Op::kDiv:
      if (has_exact_reciprocal(args[1])) return value(args[0] * constant(1 / args[1]->number, expr->dtype()));
      if (is_float(expr->dtype()) || args[1]->lanes == 1 || lanes == width_of(lanes)) return both(calculated);
      // A spare lane may hold a 0, which would trap.
      return both([&](Value* a, Value* b) {
        return calculated(a, b_.CreateSelect(lanes_below(lanes, width_of(lanes)), b,
                                             llvm::ConstantInt::get(b->getType(), 1)));
      });
    case Op::kFunction: return emit_function(b_, isa_, static_cast<Function>(expr->integer), value(args[0]));
    case Op::kCast: return converted(args[0], static_cast<DType>(expr->integer));
    case Op::kBitCast:
      return b_.CreateBitCast(value(args[0]), vector_of(register_type(b_, expr->dtype()), width_of(lanes)));
    case Op::kToIndex: return b_.CreateTrunc(value(args[0]), vector_of(index_type(expr), width_of(lanes)));
    case Op::kDot: return spread(expansion_of(expr), lanes);
    case Op::kQuantize: return emit_quantize(b_, isa_, operands_of(expr));
    case Op::kTable: bug("the axes that index a table must be unrolled");
    case Op::kLoad: return loaded(expr);
    case Op::kShuffle: return shuffled(expr);
    case Op::kHorizontal: return across_lanes(expr);
  }
  bug("unknown operation");
}

}  // namespace autotune
