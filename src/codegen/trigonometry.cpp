#include "codegen/trigonometry.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <numbers>
#include <span>
#include <vector>

namespace autotune {
namespace {

using llvm::Value;

// Their sum is pi / 2. Each but the last has 29 bits, so that its product with a count of quarter turns is
// exact up to kLargestNearAngle.
constexpr double kQuarterTurn[] = {0x1.921fb54p+0, 0x1.10b461p-30, 0x1.a626331p-58, 0x1.1701b839a252p-88};
constexpr double kLargestNearAngle = 0x1p24;

// floor(2^kTurnsScale / (2 * pi)), in hexadecimal.
constexpr const char* kTurnsPerRadian =
    "28be60db9391054a7f09d5f47d4d377036d8a5664f10e4107f9458eaf7aef1586dc91b8e909374b801924bba827464873f87"
    "7ac72c4a69cfba208d7d4baed1213a671c09ad17df904e64758e60d4ce7d272117e2ef7e4a0ec7fe25fff7816603fbcbc462"
    "d6829b47db4d9fb3c9f2c26dd3d18fd9a797fa8b5d49eeb1faf97c5ecf41ce7de294a4ba9afed7ec47e3574215";
constexpr int kTurnsScale = 1160;
// Of a fraction of a turn. No float64 comes so near a quarter turn that these would be too few.
constexpr int kTurnBits = 192;

// So many quarter turns, of which only the two lowest bits count, and a rest of at most an eighth of a turn.
struct ReducedAngle {
  Value* quarters;
  FloatValue rest;
};

// Cody and Waite's reduction, of float64s.
ReducedAngle reduce_near_angle(FloatValue x, bool to_all_digits) {
  constexpr double kRounder = 0x1.8p52;
  const FloatValue shifted = x * (2 * std::numbers::inv_pi) + kRounder;
  const FloatValue n = shifted - kRounder;
  FloatValue rest = n * -kQuarterTurn[0] + x;
  if (!to_all_digits) return {shifted.bits(), n * -(kQuarterTurn[1] + kQuarterTurn[2]) + rest};
  for (const double part : std::span(kQuarterTurn).subspan(1)) rest = n * -part + rest;
  return {shifted.bits(), rest};
}

Value* turns_per_radian(llvm::IRBuilder<>& b) {
  constexpr unsigned kTableBits = kTurnsScale + 56;
  llvm::Module& module = *b.GetInsertBlock()->getModule();
  constexpr const char* kName = "turns_per_radian";
  if (llvm::GlobalVariable* known = module.getNamedGlobal(kName)) return known;
  llvm::Constant* bits = b.getInt(llvm::APInt(kTableBits, kTurnsPerRadian, 16));
  return new llvm::GlobalVariable(module, bits->getType(), true, llvm::GlobalValue::InternalLinkage, bits,
                                  kName);
}

// Payne and Hanek's reduction, of one finite float64 that is at least 1 in size. It is m * 2^e, so the digits
// of 1 / (2 * pi) before the e-th only add whole turns, and are skipped.
ReducedAngle reduce_far_angle(FloatValue x) {
  constexpr int kBiasOfLastPlace = 1023 + 52;
  constexpr uint64_t kLeadingOne = uint64_t{1} << 52;
  llvm::IRBuilder<>& b = x.builder();
  Value* bits = x.abs().bits();
  Value* e = b.CreateSub(b.CreateLShr(bits, 52), b.getInt64(kBiasOfLastPlace));
  Value* m = b.CreateOr(b.CreateAnd(bits, kLeadingOne - 1), kLeadingOne);
  // The table is skipped by whole bytes, and m takes the rest of the exponent.
  m = b.CreateShl(m, b.CreateAnd(e, 7));
  Value* first_byte = b.CreateSub(b.getInt64((kTurnsScale - kTurnBits) / 8), b.CreateAShr(e, 3));
  llvm::Type* wide = b.getIntNTy(kTurnBits);
  Value* digits =
      b.CreateAlignedLoad(wide, b.CreateGEP(b.getInt8Ty(), turns_per_radian(b), first_byte), llvm::Align(1));
  Value* negated = b.CreateNeg(m);
  Value* turns = b.CreateMul(b.CreateSExt(b.CreateSelect(x < 0, negated, m), wide), digits);

  const auto word = [&](int below_top) {
    return b.CreateTrunc(b.CreateLShr(turns, kTurnBits - 64 - below_top), b.getInt64Ty());
  };
  const FloatValue high = x.with(b.CreateSIToFP(word(2), b.getDoubleTy()));
  const FloatValue low = x.with(b.CreateUIToFP(word(66), b.getDoubleTy()));
  Value* nearest_quarter = b.CreateLShr(b.CreateAdd(word(0), b.getInt64(uint64_t{1} << 61)), 62);
  return {nearest_quarter, (low * 0x1p-64 + high) * (0x1p-65 * std::numbers::pi)};
}

// The lanes that are far replace their `near` results, in a loop that is seldom entered.
ReducedAngle with_far_lanes(const ReducedAngle& near, FloatValue x) {
  llvm::IRBuilder<>& b = x.builder();
  llvm::BasicBlock* before = b.GetInsertBlock();
  const auto new_block = [&] { return llvm::BasicBlock::Create(b.getContext(), "", before->getParent()); };
  llvm::BasicBlock* loop = new_block();
  llvm::BasicBlock* after = new_block();
  llvm::MDNode* seldom = llvm::MDBuilder(b.getContext()).createBranchWeights(1, 1000);
  b.CreateCondBr(in_any_lane(b, x.abs() > kLargestNearAngle), loop, after, seldom);

  b.SetInsertPoint(loop);
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(x.get()->getType());
  Value* starts[] = {b.getInt64(0), near.quarters, near.rest.get()};
  std::vector<llvm::PHINode*> carried;
  for (Value* start : starts)
    carried.emplace_back(b.CreatePHI(start->getType(), 2))->addIncoming(start, before);
  Value* lane = carried[0];
  const auto in_lane = [&](Value* all) {
    return vector != nullptr ? b.CreateExtractElement(all, lane) : all;
  };
  const FloatValue one = x.with(b.CreateFPExt(in_lane(x.get()), b.getDoubleTy()));
  Value* is_finite = one.abs() < INFINITY;
  Value* is_far = b.CreateAnd(is_finite, one.abs() > kLargestNearAngle);
  const ReducedAngle far = reduce_far_angle(one.number(1).unless(is_far, one));
  const auto updated = [&](Value* all, Value* fresh) {
    llvm::Type* type = all->getType()->getScalarType();
    Value* narrow = type->isIntegerTy() ? b.CreateTrunc(fresh, type) : b.CreateFPTrunc(fresh, type);
    Value* chosen = b.CreateSelect(is_far, narrow, in_lane(all));
    return vector != nullptr ? b.CreateInsertElement(all, chosen, lane) : chosen;
  };
  Value* ends[] = {b.CreateAdd(lane, b.getInt64(1)), updated(carried[1], far.quarters),
                   updated(carried[2], far.rest.get())};
  for (size_t i = 0; i < carried.size(); ++i) carried[i]->addIncoming(ends[i], loop);
  b.CreateCondBr(b.CreateICmpNE(ends[0], b.getInt64(vector != nullptr ? vector->getNumElements() : 1)), loop,
                 after);

  b.SetInsertPoint(after);
  const auto joined = [&](size_t i) {
    llvm::PHINode* either = b.CreatePHI(starts[i]->getType(), 2);
    either->addIncoming(starts[i], before);
    either->addIncoming(ends[i], loop);
    return either;
  };
  return {joined(1), x.with(joined(2))};
}

// A float32 is reduced as a float64, which needs no fused multiply-add.
ReducedAngle reduce_angle(FloatValue given) {
  llvm::IRBuilder<>& b = given.builder();
  const FloatValue x = given.frozen();
  llvm::Type* type = x.get()->getType();
  const FloatValue wide = x.with(b.CreateFPExt(x.get(), type->getWithNewType(b.getDoubleTy())));
  const auto [quarters, rest] = reduce_near_angle(wide, x.is_double());
  const ReducedAngle near{b.CreateTrunc(quarters, x.bits()->getType()),
                          x.with(b.CreateFPTrunc(rest.get(), type))};
  return with_far_lanes(near, x);
}

// What the three functions are made of.
class QuarterTurns {
 public:
  explicit QuarterTurns(FloatValue x) : QuarterTurns(reduce_angle(x)) {}

  // Of the angle and so many more quarter turns.
  FloatValue sine_after(int more) const {
    llvm::IRBuilder<>& b = sine_.builder();
    Value* quarters = b.CreateAdd(quarters_, llvm::ConstantInt::get(quarters_->getType(), more));
    Value* sign = b.CreateShl(b.CreateAnd(quarters, 2), quarters->getType()->getScalarSizeInBits() - 2);
    return sine_.with_bits(b.CreateXor(sine_.unless(is_odd(quarters), cosine_).bits(), sign));
  }

  FloatValue tangent() const {
    Value* is_turned = is_odd(quarters_);
    const FloatValue above = sine_.unless(is_turned, -cosine_);
    return above / cosine_.unless(is_turned, sine_);
  }

 private:
  explicit QuarterTurns(const ReducedAngle& angle)
      : quarters_(angle.quarters),
        sine_(taylor(angle.rest, 1) * angle.rest),
        cosine_(taylor(angle.rest, 0)) {}

  static FloatValue taylor(FloatValue r, int first_power) {
    return series(r * r, r.is_double() ? 9 : 5,
                  [&](int k) { return (k % 2 == 0 ? 1 : -1) / factorial(2 * k + first_power); });
  }

  Value* is_odd(Value* quarters) const {
    return sine_.builder().CreateIsNotNull(sine_.builder().CreateAnd(quarters, 1));
  }

  Value* quarters_;
  FloatValue sine_;  // of the rest
  FloatValue cosine_;
};

// atan(y / x), where neither is negative. The point is first turned back by the nearest multiple of pi / 4.
FloatValue angle_of_point(FloatValue x, FloatValue y) {
  constexpr double kTanOfSixteenthTurn = std::numbers::sqrt2 - 1;
  Value* is_raised = y > x * kTanOfSixteenthTurn;
  Value* is_steep = y * kTanOfSixteenthTurn > x;
  const FloatValue above = y.unless(is_raised, y - x);
  const FloatValue below = x.unless(is_raised, y + x).unless(is_steep, y);
  const FloatValue slope = above.unless(is_steep, -x) / below;
  const FloatValue square = slope * slope;
  const FloatValue eighths = x.number(0).unless(is_raised, 1).unless(is_steep, 2);
  const FloatValue later =
      series(square, x.is_double() ? 19 : 8, [](int k) { return (k % 2 == 0 ? -1.0 : 1.0) / (2 * k + 3); }) *
      square;
  // The sum may lose a leading digit, so pi / 4 comes in two parts.
  constexpr long double kEighthTurn = std::numbers::pi_v<long double> / 4;
  const double high = x.is_double() ? static_cast<double>(kEighthTurn) : static_cast<float>(kEighthTurn);
  const FloatValue low = eighths * static_cast<double>(kEighthTurn - high);
  const FloatValue rest = later * slope + low + slope;
  return eighths * high + rest;
}

// sqrt(1 - x^2), without the cancellation.
FloatValue other_leg(FloatValue x) {
  const FloatValue below = x.number(1) - x;
  return (below * (x + 1)).sqrt();
}

}  // namespace

FloatValue sine(FloatValue x) { return QuarterTurns(x).sine_after(0); }
FloatValue cosine(FloatValue x) { return QuarterTurns(x).sine_after(1); }
FloatValue tangent(FloatValue x) { return QuarterTurns(x).tangent(); }

FloatValue arc_sine(FloatValue x) {
  const FloatValue size = x.abs();
  return angle_of_point(other_leg(size), size).with_sign_of(x);
}

FloatValue arc_cosine(FloatValue x) {
  const FloatValue size = x.abs();
  const FloatValue acute = angle_of_point(size, other_leg(size));
  Value* is_obtuse = x < 0;
  return acute.unless(is_obtuse, x.number(std::numbers::pi) - acute);
}

FloatValue arc_tangent(FloatValue x) { return angle_of_point(x.number(1), x.abs()).with_sign_of(x); }

}  // namespace autotune
