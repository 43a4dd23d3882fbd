#include "codegen/narrow_moves.h"

#include <bit>
#include <utility>
#include <vector>

#include "codegen/subvectors.h"

namespace autotune {
namespace {

using llvm::Value;

// Neighbouring elements or lanes.
struct Stretch {
  int first = 0;
  int count = 0;
};

// Of a constant mask.
std::vector<Stretch> stretches_in(Value* mask) {
  std::vector<Stretch> stretches;
  for (int i = 0; i < width_in(mask); ++i) {
    if (!llvm::cast<llvm::Constant>(mask)->getAggregateElement(i)->isOneValue()) continue;
    if (stretches.empty() || stretches.back().first + stretches.back().count < i) stretches.push_back({i, 0});
    ++stretches.back().count;
  }
  return stretches;
}

// One or two, whose lengths are powers of two. They may overlap.
std::vector<Stretch> moves_covering(const Stretch& stretch) {
  const auto count = static_cast<unsigned>(stretch.count);
  const auto longest = static_cast<int>(std::bit_floor(count));
  if (longest == stretch.count) return {stretch};
  const auto rest = static_cast<int>(std::bit_ceil(count - longest));
  return {{stretch.first, longest}, {stretch.first + stretch.count - rest, rest}};
}

class NarrowMover {
 public:
  NarrowMover(llvm::IRBuilder<>& builder, const NarrowMove& move)
      : b_(builder), move_(move), width_(width_in(move.mask)) {}

  // What lies between two lanes is in their buffer too, and so may be read.
  Value* load_known(int span) {
    Value* all = llvm::PoisonValue::get(vector_type(span));
    const std::vector<Stretch> lanes = stretches_in(move_.mask);
    if (lanes.empty()) return all;
    const auto stride = static_cast<int>(move_.stride);
    const int first = lanes.front().first * stride;
    const int last = (lanes.back().first + lanes.back().count - 1) * stride;
    std::vector<int> picks(span, llvm::PoisonMaskElem);
    for (const Stretch& part : moves_covering({first, last - first + 1})) {
      Value* loaded = load(vector_type(part.count), at(move_.pointer, b_.getInt64(part.first)));
      for (int i = 0; i < span; ++i) {
        if (picks[i] != llvm::PoisonMaskElem) {
          picks[i] = i;
        } else if (i >= part.first && i < part.first + part.count) {
          picks[i] = span + i - part.first;
        }
      }
      all = b_.CreateShuffleVector(all, subvector(b_, loaded, 0, span), picks);
    }
    return all;
  }

  Value* load_unknown(int span, Value* may_read_all, Value* staging) {
    Value* is_whole = b_.CreateOr(may_read_all, is_solid());
    copy_lanes_unless(is_whole, [&](Value* lane) {
      Value* offset = b_.CreateMul(lane, b_.getInt64(move_.stride));
      Value* element = load(move_.element, at(move_.pointer, offset));
      store(element, at(staging, offset));
    });
    return load(vector_type(span), b_.CreateSelect(is_whole, move_.pointer, staging));
  }

  void store_known(Value* lanes) {
    for (const Stretch& stretch : stretches_in(move_.mask)) {
      for (const Stretch& part : moves_covering(stretch)) {
        Value* elements = subvector(b_, lanes, part.first, part.count);
        store(elements, at(move_.pointer, b_.getInt64(part.first)));
      }
    }
  }

  void store_unknown(Value* lanes, Value* staging) {
    Value* is_whole = is_solid();
    store(lanes, b_.CreateSelect(is_whole, move_.pointer, staging));
    copy_lanes_unless(is_whole, [&](Value* lane) {
      Value* element = load(move_.element, at(staging, lane));
      store(element, at(move_.pointer, b_.CreateMul(lane, b_.getInt64(move_.stride))));
    });
  }

  // Calls `visit` with each lane that may take part, and its address.
  void for_each_lane(Value* elsewhere, const auto& visit) {
    for (int i = 0; i < width_; ++i) {
      Value* takes_part = b_.CreateExtractElement(move_.mask, i);
      if (takes_part == b_.getFalse()) continue;
      Value* address = width_in(move_.pointer) > 1 ? b_.CreateExtractElement(move_.pointer, i)
                                                   : at(move_.pointer, b_.getInt64(i * move_.stride));
      for (Value* condition : {takes_part, move_.condition}) {
        if (condition != nullptr && condition != b_.getTrue())
          address = b_.CreateSelect(condition, address, elsewhere);
      }
      visit(i, address);
    }
  }

  llvm::Type* vector_type(int width) const { return llvm::FixedVectorType::get(move_.element, width); }
  Value* load(llvm::Type* type, Value* address) {
    return b_.CreateAlignedLoad(type, address, llvm::Align(1));
  }
  void store(Value* value, Value* address) { b_.CreateAlignedStore(value, address, llvm::Align(1)); }

 private:
  Value* at(Value* pointer, Value* offset) { return b_.CreateGEP(move_.element, pointer, offset); }

  // Whether the lanes take every element that the vector spans.
  Value* is_solid() {
    if (move_.stride > 1) return b_.getFalse();
    return b_.CreateAndReduce(move_.mask);
  }

  // A loop over the set bits of the mask.
  void copy_lanes_unless(Value* is_needless, const auto& copy) {
    llvm::BasicBlock* before = b_.GetInsertBlock();
    auto* loop = llvm::BasicBlock::Create(b_.getContext(), "", before->getParent());
    auto* after = llvm::BasicBlock::Create(b_.getContext(), "", before->getParent());
    Value* bits = b_.CreateZExt(b_.CreateBitCast(move_.mask, b_.getIntNTy(width_)), b_.getInt64Ty());
    b_.CreateCondBr(b_.CreateOr(is_needless, b_.CreateIsNull(bits)), after, loop);
    b_.SetInsertPoint(loop);
    llvm::PHINode* left = b_.CreatePHI(b_.getInt64Ty(), 2);
    copy(b_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, left, b_.getTrue()));
    Value* rest = b_.CreateAnd(left, b_.CreateSub(left, b_.getInt64(1)));
    left->addIncoming(bits, before);
    left->addIncoming(rest, loop);
    b_.CreateCondBr(b_.CreateIsNull(rest), after, loop);
    b_.SetInsertPoint(after);
  }

  llvm::IRBuilder<>& b_;
  const NarrowMove& move_;
  int width_;
};

}  // namespace

Value* load_close_lanes(llvm::IRBuilder<>& builder, const NarrowMove& move, int span, Value* may_read_all,
                        Value* staging) {
  NarrowMover mover(builder, move);
  if (may_read_all == builder.getTrue()) return mover.load(mover.vector_type(span), move.pointer);
  return llvm::isa<llvm::Constant>(move.mask) ? mover.load_known(span)
                                              : mover.load_unknown(span, may_read_all, staging);
}

void store_close_lanes(llvm::IRBuilder<>& builder, const NarrowMove& move, Value* lanes, Value* staging) {
  if (!llvm::isa<llvm::Constant>(move.mask)) return NarrowMover(builder, move).store_unknown(lanes, staging);
  if (move.stride == 1) return NarrowMover(builder, move).store_known(lanes);
  scatter_narrow_lanes(builder, move, lanes, staging);
}

Value* gather_narrow_lanes(llvm::IRBuilder<>& builder, const NarrowMove& move, llvm::Constant* fill,
                           Value* elsewhere) {
  NarrowMover mover(builder, move);
  Value* lanes = builder.CreateVectorSplat(width_in(move.mask), fill);
  mover.for_each_lane(elsewhere, [&](int lane, Value* address) {
    lanes = builder.CreateInsertElement(lanes, mover.load(move.element, address), lane);
  });
  return lanes;
}

void scatter_narrow_lanes(llvm::IRBuilder<>& builder, const NarrowMove& move, Value* lanes,
                          Value* elsewhere) {
  NarrowMover mover(builder, move);
  mover.for_each_lane(elsewhere, [&](int lane, Value* address) {
    mover.store(builder.CreateExtractElement(lanes, lane), address);
  });
}

}  // namespace autotune
