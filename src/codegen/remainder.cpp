#include "codegen/remainder.h"

#include "codegen/float_value.h"
#include "codegen/vector_math.h"

namespace autotune {
namespace {

// The divisor times a power of two, such that `rest` holds it so few times that half a float's digits count
// them.
FloatValue scaled_divisor(FloatValue rest, FloatValue divisor) {
  constexpr double kNormalising = 0x1p64;
  llvm::IRBuilder<>& b = rest.builder();
  const double least_normal = std::ldexp(1, 1 - rest.exponent_bias());
  const double step = std::ldexp(1, 1 - rest.fraction_bits() / 2);
  const uint64_t fraction_mask = (uint64_t{1} << rest.fraction_bits()) - 1;
  const auto normal_bits = [&](FloatValue x) {
    llvm::Value* is_subnormal = x < least_normal;
    return x.unless(is_subnormal, x * kNormalising).bits();
  };
  llvm::Value* fraction = b.CreateAnd(normal_bits(divisor), fraction_mask);
  llvm::Value* exponent =
      b.CreateShl(b.CreateLShr(normal_bits(rest), rest.fraction_bits()), rest.fraction_bits());
  const FloatValue factor = rest.number(step).unless(rest < least_normal, step / kNormalising);
  const FloatValue scaled = rest.with_bits(b.CreateOr(exponent, fraction)) * factor;
  return divisor.unless(scaled > divisor, scaled);
}

// One step of a long division. Nothing is rounded but the quotient, which may so be too large by 1.
FloatValue reduced_once(Isa isa, FloatValue rest, FloatValue divisor) {
  const FloatValue by = scaled_divisor(rest, divisor);
  const FloatValue quotient =
      rest.with(emit_function(rest.builder(), isa, Function::kFloor, (rest / by).get()));
  const FloatValue high = by.high_half();
  const FloatValue nearly = rest - quotient * high;
  const FloatValue left = nearly - quotient * (by - high);
  llvm::Value* is_overdrawn = left < 0;
  return left.unless(is_overdrawn, left + by);
}

}  // namespace

llvm::Value* emit_remainder(llvm::IRBuilder<>& b, Isa isa, llvm::Value* dividend, llvm::Value* divisor) {
  const FloatValue x = FloatValue(b, dividend).frozen();
  const FloatValue y = FloatValue(b, divisor).frozen().abs();
  const FloatValue size = x.abs();
  llvm::Value* is_finite = size < INFINITY;
  llvm::Value* is_defined = b.CreateAnd(is_finite, y > 0);
  // The other lanes divide 0 by 1, so that the loop ends.
  llvm::Value* divides = b.CreateAnd(is_defined, y < INFINITY);
  const FloatValue start = x.number(0).unless(divides, size);
  const FloatValue by = x.number(1).unless(divides, y);

  llvm::BasicBlock* before = b.GetInsertBlock();
  llvm::BasicBlock* loop = llvm::BasicBlock::Create(b.getContext(), "", before->getParent());
  llvm::BasicBlock* after = llvm::BasicBlock::Create(b.getContext(), "", before->getParent());
  b.CreateBr(loop);
  b.SetInsertPoint(loop);
  llvm::PHINode* rest = b.CreatePHI(dividend->getType(), 2);
  const FloatValue left = reduced_once(isa, x.with(rest), by);
  rest->addIncoming(start.get(), before);
  rest->addIncoming(left.get(), loop);
  b.CreateCondBr(in_any_lane(b, b.CreateFCmpOGE(left.get(), by.get())), loop, after);

  b.SetInsertPoint(after);
  const FloatValue result = x.unless(divides, left.with_sign_of(x));
  return x.number(NAN).unless(is_defined, result).get();
}

}  // namespace autotune
