#include "codegen/conversions.h"

#include <bit>

namespace autotune {
namespace {

using llvm::Value;

constexpr uint32_t kHalfBiasGap = 112 << 23;

// Where there is no instruction, the same steps as in support/dtype.cpp.
class Converter {
 public:
  Converter(llvm::IRBuilder<>& builder, const Value* like)
      : b_(builder), shape_(like->getType()), floats_(of(b_.getFloatTy())), words_(of(b_.getInt32Ty())) {}

  Value* from_bfloat(Value* stored) { return as_float(b_.CreateShl(b_.CreateZExt(stored, words_), 16)); }

  Value* to_bfloat(Value* value) {
    Value* rounded = shift_rounding(as_bits(value), 16);
    return narrow(b_.CreateSelect(b_.CreateFCmpUNO(value, value), word(0x7fc0), rounded));
  }

  Value* from_half(Value* stored, bool native) {
    if (native) return b_.CreateFPExt(b_.CreateBitCast(stored, of(b_.getHalfTy())), floats_);
    Value* half = b_.CreateZExt(stored, words_);
    Value* size = b_.CreateAnd(half, 0x7fff);
    Value* gap = b_.CreateSelect(below(size, 0x7c00), word(kHalfBiasGap), word(2 * kHalfBiasGap));
    Value* normal = b_.CreateAdd(b_.CreateShl(size, 13), gap);
    Value* subnormal =
        as_bits(b_.CreateFMul(b_.CreateSIToFP(size, floats_), llvm::ConstantFP::get(floats_, 0x1p-24)));
    Value* bits = b_.CreateSelect(below(size, 0x400), subnormal, normal);
    return as_float(b_.CreateOr(bits, b_.CreateShl(b_.CreateAnd(half, 0x8000), 16)));
  }

  Value* to_half(Value* value, bool native) {
    if (native) return b_.CreateBitCast(b_.CreateFPTrunc(value, of(b_.getHalfTy())), of(b_.getInt16Ty()));
    Value* size = b_.CreateAnd(as_bits(value), 0x7fffffff);
    Value* beside_half = as_bits(b_.CreateFAdd(as_float(size), llvm::ConstantFP::get(floats_, 0.5)));
    Value* subnormal = b_.CreateSub(beside_half, word(std::bit_cast<uint32_t>(0.5F)));
    Value* normal = shift_rounding(b_.CreateSub(size, word(kHalfBiasGap)), 13);
    Value* finite = b_.CreateSelect(below(size, std::bit_cast<uint32_t>(0x1p-14F)), subnormal, normal);
    Value* beyond = b_.CreateSelect(b_.CreateFCmpUNO(value, value), word(0x7e00), word(0x7c00));
    Value* half = b_.CreateSelect(below(size, std::bit_cast<uint32_t>(65536.0F)), finite, beyond);
    return narrow(b_.CreateOr(half, b_.CreateAnd(b_.CreateLShr(as_bits(value), 16), 0x8000)));
  }

 private:
  llvm::Type* of(llvm::Type* element) const { return shape_->getWithNewType(element); }
  Value* word(uint32_t bits) const { return llvm::ConstantInt::get(words_, bits); }
  Value* as_bits(Value* value) { return b_.CreateBitCast(value, words_); }
  Value* as_float(Value* bits) { return b_.CreateBitCast(bits, floats_); }
  Value* narrow(Value* bits) { return b_.CreateTrunc(bits, of(b_.getInt16Ty())); }
  Value* below(Value* bits, uint32_t bound) { return b_.CreateICmpSLT(bits, word(bound)); }

  // To the nearest, ties to even.
  Value* shift_rounding(Value* bits, int by) {
    Value* odd = b_.CreateAnd(b_.CreateLShr(bits, by), 1);
    return b_.CreateLShr(b_.CreateAdd(b_.CreateAdd(bits, word((1U << (by - 1)) - 1)), odd), by);
  }

  llvm::IRBuilder<>& b_;
  llvm::Type* shape_;
  llvm::Type* floats_;
  llvm::Type* words_;
};

}  // namespace

llvm::Type* stored_type(llvm::IRBuilder<>& builder, DType dtype) {
  if (dtype == DType::kFloat32) return builder.getFloatTy();
  return dtype == DType::kFloat64 ? builder.getDoubleTy() : builder.getIntNTy(8 * size_of(dtype));
}

llvm::Type* register_type(llvm::IRBuilder<>& builder, DType dtype) {
  return dtype == DType::kBool ? builder.getInt1Ty() : stored_type(builder, arithmetic_type(dtype));
}

Value* emit_cast(llvm::IRBuilder<>& builder, DType from, DType to, Isa isa, Value* value) {
  if (is_short_float(to)) return emit_decode(builder, to, isa, emit_encode(builder, to, isa, value));
  llvm::Type* type = value->getType()->getWithNewType(register_type(builder, to));
  return builder.CreateCast(llvm::CastInst::getCastOpcode(value, !is_unsigned(from), type, !is_unsigned(to)),
                            value, type);
}

Value* emit_decode(llvm::IRBuilder<>& builder, DType dtype, Isa isa, Value* stored) {
  if (dtype == DType::kBool) return builder.CreateIsNotNull(stored);
  if (!is_short_float(dtype)) return stored;
  Converter converter(builder, stored);
  return dtype == DType::kBFloat16 ? converter.from_bfloat(stored)
                                   : converter.from_half(stored, isa != Isa::kSse2);
}

Value* emit_encode(llvm::IRBuilder<>& builder, DType dtype, Isa isa, Value* value) {
  if (dtype == DType::kBool) return builder.CreateZExt(value, value->getType()->getWithNewBitWidth(8));
  if (!is_short_float(dtype)) return value;
  Converter converter(builder, value);
  return dtype == DType::kBFloat16 ? converter.to_bfloat(value) : converter.to_half(value, isa != Isa::kSse2);
}

}  // namespace autotune
