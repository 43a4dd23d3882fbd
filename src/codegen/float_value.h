// A float or a vector of floats in LLVM's IR, with operators, so that a formula reads as one.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <cmath>

namespace autotune {

// C++ leaves open the order in which the two operands of an operator are evaluated. So that every compiler
// yields the same code, at most one of them should emit instructions.
class FloatValue {
 public:
  FloatValue(llvm::IRBuilder<>& builder, llvm::Value* value) : b_(&builder), value_(value) {}

  llvm::Value* get() const { return value_; }
  llvm::IRBuilder<>& builder() const { return *b_; }
  bool is_double() const { return value_->getType()->getScalarType()->isDoubleTy(); }
  int fraction_bits() const { return is_double() ? 52 : 23; }
  int exponent_bias() const { return is_double() ? 1023 : 127; }
  // Of the same type.
  FloatValue number(double number) const { return {*b_, llvm::ConstantFP::get(value_->getType(), number)}; }
  FloatValue with(llvm::Value* other) const { return {*b_, other}; }

  llvm::Value* bits() const {
    llvm::Type* type = value_->getType();
    return b_->CreateBitCast(value_, type->getWithNewType(b_->getIntNTy(type->getScalarSizeInBits())));
  }
  FloatValue with_bits(llvm::Value* bits) const { return with(b_->CreateBitCast(bits, value_->getType())); }

  // With half its digits, so that the product of two is exact.
  FloatValue high_half() const {
    return with_bits(b_->CreateAnd(bits(), is_double() ? ~0x7ffffffULL : 0xfffff000));
  }
  // A spare lane may be undefined. From here on it holds some one value, so that a branch may depend on it.
  FloatValue frozen() const {
    return llvm::isa<llvm::Constant>(value_) ? *this : with(b_->CreateFreeze(value_));
  }

  FloatValue sqrt() const { return with(b_->CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, value_)); }
  FloatValue abs() const { return with(b_->CreateUnaryIntrinsic(llvm::Intrinsic::fabs, value_)); }
  FloatValue with_sign_of(FloatValue other) const { return with(b_->CreateCopySign(value_, other.value_)); }
  // A NaN survives these three.
  FloatValue at_least(double least) const { return unless(*this < least, least); }
  FloatValue at_most(double most) const { return unless(*this > most, most); }
  FloatValue within(double size) const { return at_least(-size).at_most(size); }

  FloatValue unless(llvm::Value* condition, FloatValue other) const {
    return with(b_->CreateSelect(condition, other.value_, value_));
  }
  FloatValue unless(llvm::Value* condition, double other) const { return unless(condition, number(other)); }

  FloatValue operator-() const { return with(b_->CreateFNeg(value_)); }
  FloatValue operator+(FloatValue other) const { return with(b_->CreateFAdd(value_, other.value_)); }
  FloatValue operator-(FloatValue other) const { return with(b_->CreateFSub(value_, other.value_)); }
  FloatValue operator*(FloatValue other) const { return with(b_->CreateFMul(value_, other.value_)); }
  FloatValue operator/(FloatValue other) const { return with(b_->CreateFDiv(value_, other.value_)); }
  FloatValue operator+(double other) const { return *this + number(other); }
  FloatValue operator-(double other) const { return *this - number(other); }
  FloatValue operator*(double other) const { return *this * number(other); }
  llvm::Value* operator<(double other) const { return b_->CreateFCmpOLT(value_, number(other).value_); }
  llvm::Value* operator>(double other) const { return b_->CreateFCmpOGT(value_, number(other).value_); }
  llvm::Value* operator>(FloatValue other) const { return b_->CreateFCmpOGT(value_, other.value_); }
  llvm::Value* is(double other) const { return b_->CreateFCmpOEQ(value_, number(other).value_); }

 private:
  llvm::IRBuilder<>* b_;
  llvm::Value* value_;
};

inline double factorial(int n) { return std::tgamma(n + 1); }

// The sum of coefficient(k) * x^k for k below `terms`.
FloatValue series(FloatValue x, int terms, const auto& coefficient) {
  FloatValue total = x.number(coefficient(terms - 1));
  for (int k = terms - 2; k >= 0; --k) total = total * x + coefficient(k);
  return total;
}

inline llvm::Value* in_any_lane(llvm::IRBuilder<>& builder, llvm::Value* condition) {
  return condition->getType()->isVectorTy() ? builder.CreateOrReduce(condition) : condition;
}

}  // namespace autotune
