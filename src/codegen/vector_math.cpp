#include "codegen/vector_math.h"

#include <cmath>
#include <numbers>

#include "support/error.h"

namespace autotune {
namespace {

using llvm::Value;

class MathEmitter {
 public:
  MathEmitter(llvm::IRBuilder<>& builder, llvm::Type* type)
      : b_(builder), type_(type), bits_type_(type->getWithNewType(builder.getInt32Ty())) {}

  Value* abs(Value* x) { return b_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x); }

  // e^x = 2^n * e^r with |r| <= ln(2) / 2. The clamps leave n from -127, which scales by 0, to 127.
  // Near overflow r is therefore larger, up to 1, and the product decides. NaN passes through.
  Value* exp(Value* x) {
    x = b_.CreateSelect(b_.CreateFCmpOLT(x, number(-88.0)), number(-88.0), x);
    x = b_.CreateSelect(b_.CreateFCmpOGT(x, number(89.0)), number(89.0), x);
    // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits, with the exponent's bias.
    Value* rounder = number(0x1.8p23 + 127);
    Value* shifted = multiply_add(x, number(std::numbers::log2e), rounder);
    Value* most = number(0x1.8p23 + 127 + 127);
    shifted = b_.CreateSelect(b_.CreateFCmpOGT(shifted, most), most, shifted);
    Value* n = b_.CreateFSub(shifted, rounder);
    constexpr double kLn2High = 0.693359375;  // few bits, so that n times it is exact
    Value* r = multiply_add(n, number(-kLn2High), x);
    r = multiply_add(n, number(kLn2High - std::numbers::ln2), r);
    Value* power = b_.CreateBitCast(b_.CreateShl(bits(shifted), 23), type_);
    return b_.CreateFMul(polynomial(r, {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720}), power);
  }

  // x = 2^n * m with m near 1, and log(m) = 2 * atanh((m - 1) / (m + 1)).
  Value* log(Value* x) {
    Value* exponent = b_.CreateAShr(b_.CreateSub(bits(x), bits(number(std::sqrt(0.5)))), 23);
    Value* m = b_.CreateBitCast(b_.CreateSub(bits(x), b_.CreateShl(exponent, 23)), type_);
    Value* s = b_.CreateFDiv(b_.CreateFSub(m, number(1)), b_.CreateFAdd(m, number(1)));
    Value* log_m = b_.CreateFMul(s, polynomial(b_.CreateFMul(s, s), {2, 2. / 3, 2. / 5, 2. / 7, 2. / 9}));
    Value* result = multiply_add(b_.CreateSIToFP(exponent, type_), number(std::numbers::ln2), log_m);
    result = b_.CreateSelect(b_.CreateFCmpOLT(x, number(INFINITY)), result, x);
    result = b_.CreateSelect(b_.CreateFCmpOEQ(x, number(0)), number(-INFINITY), result);
    return b_.CreateSelect(b_.CreateFCmpOLT(x, number(0)), number(NAN), result);
  }

  Value* tanh(Value* x) {
    Value* size = abs(x);
    Value* decay = exp(b_.CreateFMul(size, number(-2)));
    Value* far = b_.CreateFDiv(b_.CreateFSub(number(1), decay), b_.CreateFAdd(number(1), decay));
    return odd_function(x, size, 0.125, {1, -1. / 3, 2. / 15, -17. / 315}, far);
  }

  // Away from zero, formula 7.1.26 of Abramowitz and Stegun.
  Value* erf(Value* x) {
    Value* size = abs(x);
    Value* t = b_.CreateFDiv(number(1), multiply_add(size, number(0.3275911), number(1)));
    Value* factor =
        b_.CreateFMul(t, polynomial(t, {-0.254829592, 0.284496736, -1.421413741, 1.453152027, -1.061405429}));
    Value* far = multiply_add(factor, exp(b_.CreateFNeg(b_.CreateFMul(x, x))), number(1));
    constexpr double kSlope = 2 * std::numbers::inv_sqrtpi;
    return odd_function(x, size, 0.125, {kSlope, -kSlope / 3, kSlope / 10}, far);
  }

 private:
  Value* number(double value) { return llvm::ConstantFP::get(type_, value); }
  Value* bits(Value* x) { return b_.CreateBitCast(x, bits_type_); }
  Value* multiply_add(Value* a, Value* b, Value* c) { return b_.CreateFAdd(b_.CreateFMul(a, b), c); }

  // Coefficients from the constant term up.
  Value* polynomial(Value* x, std::initializer_list<double> coefficients) {
    Value* total = nullptr;
    for (const double c : llvm::reverse(coefficients))
      total = total != nullptr ? multiply_add(total, x, number(c)) : number(c);
    return total;
  }

  // `far` cancels near zero, so below `limit` the Taylor series in x^2 takes over.
  Value* odd_function(Value* x, Value* size, double limit, std::initializer_list<double> series, Value* far) {
    Value* near = b_.CreateFMul(x, polynomial(b_.CreateFMul(x, x), series));
    return b_.CreateSelect(b_.CreateFCmpOLT(size, number(limit)), near, b_.CreateCopySign(far, x));
  }

  llvm::IRBuilder<>& b_;
  llvm::Type* type_;
  llvm::Type* bits_type_;
};

}  // namespace

Value* emit_function(llvm::IRBuilder<>& builder, Function function, Value* argument) {
  MathEmitter math(builder, argument->getType());
  switch (function) {
    case Function::kAbs: return math.abs(argument);
    case Function::kSqrt: return builder.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, argument);
    case Function::kExp: return math.exp(argument);
    case Function::kLog: return math.log(argument);
    case Function::kTanh: return math.tanh(argument);
    case Function::kErf: return math.erf(argument);
  }
  bug("unknown function");
}

}  // namespace autotune
