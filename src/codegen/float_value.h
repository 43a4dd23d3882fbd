// A float or a vector of floats in LLVM's IR, with operators, so that a formula reads as one.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace autotune {

// C++ leaves open the order in which the two operands of an operator are evaluated. So that every compiler
// yields the same code, at most one of them should emit instructions.
class FloatValue {
 public:
  FloatValue(llvm::IRBuilder<>& builder, llvm::Value* value) : b_(&builder), value_(value) {}

  llvm::Value* get() const { return value_; }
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
  llvm::Value* is(double other) const { return b_->CreateFCmpOEQ(value_, number(other).value_); }

 private:
  llvm::IRBuilder<>* b_;
  llvm::Value* value_;
};

}  // namespace autotune
