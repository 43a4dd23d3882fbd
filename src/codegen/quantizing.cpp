#include "codegen/quantizing.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <array>
#include <bit>

#include "codegen/float_value.h"
#include "codegen/interleaving.h"
#include "codegen/subvectors.h"

namespace autotune {
namespace {

using llvm::Value;
namespace intrinsics = llvm::Intrinsic;

// For registers of 128, 256 and 512 bits.
using ByRegisterSize = std::array<intrinsics::ID, 3>;
constexpr ByRegisterSize kPackToInt16 = {intrinsics::x86_sse2_packssdw_128, intrinsics::x86_avx2_packssdw,
                                         intrinsics::x86_avx512_packssdw_512};
constexpr ByRegisterSize kPackToInt8 = {intrinsics::x86_sse2_packsswb_128, intrinsics::x86_avx2_packsswb,
                                        intrinsics::x86_avx512_packsswb_512};
constexpr ByRegisterSize kPackToUInt8 = {intrinsics::x86_sse2_packuswb_128, intrinsics::x86_avx2_packuswb,
                                         intrinsics::x86_avx512_packuswb_512};

class QuantizeEmitter {
 public:
  QuantizeEmitter(llvm::IRBuilder<>& builder, Isa isa, const Quantizing& quantizing)
      : b_(builder),
        is_arm_(isa == Isa::kNeon),
        q_(quantizing),
        width_(std::clamp(width_in(q_.x), 4, Target{.isa = isa}.float_lanes())) {}

  // The limits are whole numbers, so it may come before the rounding.
  Value* clamped() {
    const int values = 1 << 8 * size_of(q_.dtype);
    const int least = is_unsigned(q_.dtype) ? 0 : -values / 2;
    const auto limit = [&](int end) {
      llvm::Type* type = q_.zero_point->getType();
      return b_.CreateSIToFP(b_.CreateSub(llvm::ConstantInt::getSigned(type, end), q_.zero_point),
                             type->getWithNewType(b_.getFloatTy()));
    };
    Value* lowest = limit(least);
    Value* highest = limit(least + values - 1);
    std::vector<Value*> parts;
    for (int first = 0; first < q_.lanes; first += width_) {
      Value* x = part_of(q_.x, first);
      x = not_below(x, part_of(lowest, first));
      Value* most = part_of(highest, first);
      x = rounded(is_arm_ ? b_.CreateMinNum(x, most) : b_.CreateSelect(b_.CreateFCmpOLT(x, most), x, most));
      parts.push_back(b_.CreateAdd(x, part_of(q_.zero_point, first)));
    }
    return as_wide_as_x(parts);
  }

  // By way of 16 bits, in which the zero point is added.
  Value* packed() {
    std::vector<Value*> wholes;
    std::vector<Value*> zeros;
    for (int first = 0; first < q_.lanes; first += width_) {
      const FloatValue x(b_, part_of(q_.x, first));
      // Arm's conversion saturates, and makes a NaN 0. That of x86 gives the least int32 for whatever is
      // amiss.
      wholes.push_back(rounded(q_.fits_int32 ? x.get()
                               : is_arm_     ? not_below(x.get(), x.number(-kFar).get())
                                             : x.at_most(kFar).get()));
      if (width_in(q_.zero_point) > 1) zeros.push_back(part_of(q_.zero_point, first));
    }
    std::vector<Value*> shorts = narrowed_in_pairs(wholes);
    const std::vector<Value*> short_zeros = narrowed_in_pairs(zeros);
    for (size_t i = 0; i < shorts.size(); ++i) {
      Value* zero = zeros.empty() ? b_.CreateVectorSplat(width_in(shorts[i]),
                                                         b_.CreateTrunc(q_.zero_point, b_.getInt16Ty()))
                                  : short_zeros[i];
      shorts[i] = b_.CreateBinaryIntrinsic(intrinsics::sadd_sat, shorts[i], zero);
    }
    std::vector<Value*> bytes = narrowed_in_pairs(shorts);
    for (Value*& part : bytes) part = transposed_words(b_, part);
    return as_wide_as_x(bytes);
  }

 private:
  static constexpr double kFar = 1 << 14;  // no zero point brings it back into a byte

  Value* part_of(Value* value, int first) {
    return width_in(value) == 1 ? b_.CreateVectorSplat(width_, value) : subvector(b_, value, first, width_);
  }

  Value* as_wide_as_x(const std::vector<Value*>& parts) {
    Value* all = concatenated(b_, parts);
    return width_in(q_.x) == 1 ? b_.CreateExtractElement(all, uint64_t{0})
                               : subvector(b_, all, 0, width_in(q_.x));
  }

  // A NaN becomes `least`.
  Value* not_below(Value* x, Value* least) {
    if (!is_arm_) return b_.CreateSelect(b_.CreateFCmpOGT(x, least), x, least);
    // Arm's maximum passes over a NaN only if it is quiet, as any operation leaves it.
    constexpr double kBeyondAllTypes = 1 << 17;
    if (!q_.is_quiet) x = b_.CreateMinimum(x, llvm::ConstantFP::get(x->getType(), kBeyondAllTypes));
    return b_.CreateMaxNum(x, least);
  }

  Value* rounded(Value* x) {
    llvm::Type* wholes = x->getType()->getWithNewType(b_.getInt32Ty());
    if (is_arm_) return b_.CreateIntrinsic(intrinsics::aarch64_neon_fcvtns, {wholes, x->getType()}, {x});
    if (width_ == 4) return b_.CreateIntrinsic(intrinsics::x86_sse2_cvtps2dq, {}, {x});
    if (width_ == 8) return b_.CreateIntrinsic(intrinsics::x86_avx_cvt_ps2dq_256, {}, {x});
    constexpr int kCurrentRounding = 4;
    return b_.CreateIntrinsic(
        intrinsics::x86_avx512_mask_cvtps2dq_512, {},
        {x, llvm::Constant::getNullValue(wholes), b_.getInt16(0xffff), b_.getInt32(kCurrentRounding)});
  }

  // Two registers become one, whose elements are half as wide and saturated. The second may be missing.
  Value* narrowed(Value* low, Value* high) {
    const unsigned bits = low->getType()->getScalarSizeInBits();
    const bool to_unsigned = bits == 16 && is_unsigned(q_.dtype);
    if (!is_arm_) {
      const ByRegisterSize& packs = bits == 32 ? kPackToInt16 : to_unsigned ? kPackToUInt8 : kPackToInt8;
      return b_.CreateIntrinsic(packs[std::countr_zero(bits * width_in(low) / 128)], {},
                                {low, high != nullptr ? high : low});
    }
    const auto half = [&](Value* part) -> Value* {
      return b_.CreateIntrinsic(
          to_unsigned ? intrinsics::aarch64_neon_sqxtun : intrinsics::aarch64_neon_sqxtn,
          {part->getType()->getWithNewBitWidth(bits / 2)}, {part});
    };
    Value* first = half(low);
    return concatenated(b_, {first, high == nullptr ? llvm::PoisonValue::get(first->getType()) : half(high)});
  }

  std::vector<Value*> narrowed_in_pairs(std::vector<Value*> parts) {
    // A lone register's halves make a pair, which leaves less to put in order.
    if (parts.size() == 1 && width_ > 4 && parts[0]->getType()->getScalarSizeInBits() == 32) {
      Value* whole = parts[0];
      parts = {subvector(b_, whole, 0, width_ / 2), subvector(b_, whole, width_ / 2, width_ / 2)};
    }
    std::vector<Value*> narrow;
    for (size_t i = 0; i < parts.size(); i += 2)
      narrow.push_back(narrowed(parts[i], i + 1 < parts.size() ? parts[i + 1] : nullptr));
    return narrow;
  }

  llvm::IRBuilder<>& b_;
  bool is_arm_;
  const Quantizing& q_;
  int width_;  // of each register of floats
};

}  // namespace

Value* emit_quantize(llvm::IRBuilder<>& builder, Isa isa, const Quantizing& quantizing) {
  QuantizeEmitter emitter(builder, isa, quantizing);
  if (size_of(quantizing.dtype) == 1) return emitter.packed();
  Value* wide = emitter.clamped();
  return builder.CreateTrunc(wide, wide->getType()->getWithNewBitWidth(16));
}

Value* emit_quantize_to_int32(llvm::IRBuilder<>& builder, Isa isa, const Quantizing& quantizing) {
  return QuantizeEmitter(builder, isa, quantizing).clamped();
}

}  // namespace autotune
