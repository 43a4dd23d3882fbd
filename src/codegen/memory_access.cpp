// ValueEmitter's loads, stores and prefetches. A false guard is a mask, or a pointer turned aside to
// harmless memory. Only narrow_moves.h may branch.
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>

#include "codegen/conversions.h"
#include "codegen/value_emitter.h"
#include "ir/traverse.h"

namespace autotune {
namespace {

using llvm::Value;

// Up to this stride, moving whole vectors and shuffling is faster than a gather or a scatter.
constexpr int64_t kMaxShuffledStride = 4;
constexpr int kMaxSpan = 16 * kMaxShuffledStride;  // in words, or in larger elements

// LLVM 19 cuts a masked access that is wider than a register in two, and where the mask of one half is then
// constant, it may drop that mask or crash. So it is not told.
Value* opaque(llvm::IRBuilder<>& b, Value* mask) {
  auto* type = llvm::FunctionType::get(b.getInt32Ty(), {b.getInt32Ty()}, false);
  Value* zero = b.CreateCall(llvm::InlineAsm::get(type, "", "=r,0", false), {b.getInt32(0)});
  const auto lanes = llvm::cast<llvm::VectorType>(mask->getType())->getElementCount();
  return b.CreateXor(mask, b.CreateVectorSplat(lanes, b.CreateIsNotNull(zero)));
}

}  // namespace

// The constant part is added last, so that the accesses of a tile share one register.
Value* ValueEmitter::address(TensorId buffer, const Expr& offset) {
  const bool has_constant = offset->op == Op::kAffine || offset->op == Op::kConstant;
  const int64_t constant = has_constant ? offset->integer : 0;
  llvm::Type* element = stored_type(b_, buffers_[buffer].dtype);
  Value* base = b_.CreateGEP(element, addresses_[buffer], value(offset - constant));
  return constant == 0 ? base : b_.CreateGEP(element, base, b_.getInt64(constant));
}

// Lane i goes to position i * stride, with `gaps` between.
Value* ValueEmitter::spaced_out(Value* vector, Value* gaps, const Access& access) {
  if (access.stride <= 1) return vector;
  const int width = static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
  std::vector<int> picks(access.span, width);
  for (int i = 0; i < width; ++i) picks[i * access.stride] = i;
  return b_.CreateShuffleVector(vector, b_.CreateVectorSplat(width, gaps), picks);
}

// Each lane moves a `moved`, which is several of the buffer's elements in a wide load.
ValueEmitter::Access ValueEmitter::plan_access(TensorId buffer, DType moved, const Expr& offset,
                                               const Expr& guard, int lanes, bool reading) {
  const int width = width_of(lanes);
  const int bytes = size_of(moved);
  const int together = bytes / size_of(buffers_[buffer].dtype);
  const std::optional<int64_t> slope = lanes == 1 ? together : slope_across_lanes(offset);
  const int64_t stride = slope && *slope % together == 0 ? *slope / together : 0;
  const bool is_close = stride >= 1 && stride <= kMaxShuffledStride;
  const bool is_narrow = bytes < 4 && (!is_close || isa_ != Isa::kAvx512);
  Access access{.element = stored_type(b_, moved), .stride = 0, .span = width};
  std::vector<Expr> by_lane = conjuncts(guard);
  const Expr start = is_close || (is_narrow && slope) ? at_lane(offset, 0) : Expr();
  access.pointer = start ? address(buffer, start)
                         : b_.CreateGEP(stored_type(b_, buffers_[buffer].dtype), addresses_[buffer],
                                        index(offset, lanes, index_type(offset)));
  if (is_close || is_narrow) {
    // Not left to the mask: a masked access to an unmapped page is harmless, but very slow.
    const auto for_all = std::ranges::stable_partition(by_lane, [](const Expr& e) { return e->lanes > 1; });
    if (!for_all.empty()) access.condition = value(all_of({for_all.begin(), for_all.end()}));
    by_lane.erase(for_all.begin(), for_all.end());
  }
  if (is_close) {
    access.stride = static_cast<int>(stride);
    access.span = width * static_cast<int>(std::bit_ceil(static_cast<uint64_t>(stride)));
    // Only scratch has the room of its upper end in every call.
    const Dim elements = buffers_[buffer].elements();
    const int64_t room = buffers_[buffer].role == Role::kScratch ? elements.most() : elements.least();
    const int64_t last_start = room - int64_t{access.span} * together;
    if (by_lane.empty() && (access.span == lanes || (reading && start->range.most <= last_start)))
      return access;
    if (is_narrow && reading)
      access.may_read_all = value(all_of({at_least(start, 0), at_least(last_start, start)}));
  }
  Value* mask = lanes_below(lanes, width);
  if (!by_lane.empty()) mask = b_.CreateAnd(spread(all_of(by_lane), lanes), mask);
  if (is_narrow) {
    access.narrow = {access.element, access.pointer, stride, mask, is_close ? nullptr : access.condition};
    return access;
  }
  access.mask = spaced_out(mask, b_.getFalse(), access);
  const bool is_split = access.span * bytes > Target{.isa = isa_}.float_lanes() * size_of(DType::kFloat32);
  if (is_split && (bytes == 8 || !llvm::isa<llvm::Constant>(mask))) access.mask = opaque(b_, access.mask);
  return access;
}

Value* ValueEmitter::filled_memory(llvm::Constant* fill) {
  Value*& memory = fills_[fill];
  if (memory == nullptr) {
    const unsigned count = kMaxSpan * std::max(32 / fill->getType()->getScalarSizeInBits(), 1U);
    llvm::Constant* values = llvm::ConstantVector::getSplat(llvm::ElementCount::getFixed(count), fill);
    memory = new llvm::GlobalVariable(*b_.GetInsertBlock()->getModule(), values->getType(), true,
                                      llvm::GlobalValue::PrivateLinkage, values);
  }
  return memory;
}

Value* ValueEmitter::spare_memory() {
  if (spare_ == nullptr) spare_ = stack_slot(llvm::ArrayType::get(b_.getInt64Ty(), kMaxSpan));
  return spare_;
}

Value* ValueEmitter::loaded(const Expr& load) {
  const DType dtype = buffers_[load->tensor()].dtype;
  if (load->type == DType::kWord && size_of(dtype) < size_of(DType::kWord))
    return stored_elements(load, DType::kWord);
  if (load->type != dtype) return value(with_cast_apart(load, dtype));
  return emit_decode(b_, dtype, isa_, stored_elements(load, dtype));
}

Value* ValueEmitter::stored_elements(const Expr& load, DType moved) {
  const int width = width_of(load->lanes);
  Access access = plan_access(load->tensor(), moved, load->offset(), load->guard(), load->lanes, true);
  llvm::Type* type = vector_of(access.element, access.span);
  const llvm::Align alignment(size_of(buffers_[load->tensor()].dtype));
  auto* padding = llvm::cast<llvm::Constant>(emit_encode(b_, moved, isa_, value(load->fill())));
  Value* fill = access.span == 1 ? padding : b_.CreateVectorSplat(access.span, padding);
  if (access.stride == 0) {
    return access.narrow ? gather_narrow_lanes(b_, *access.narrow, padding, filled_memory(padding))
                         : b_.CreateMaskedGather(type, access.pointer, alignment, access.mask, fill);
  }

  Value* pointer = access.pointer;
  if (access.condition != nullptr)
    pointer = b_.CreateSelect(access.condition, pointer, filled_memory(padding));
  Value* elements = nullptr;
  if (access.narrow) {
    access.narrow->pointer = pointer;
    elements = load_close_lanes(b_, *access.narrow, access.span, access.may_read_all, spare_memory());
  } else if (access.mask != nullptr) {
    elements = b_.CreateMaskedLoad(type, pointer, alignment, access.mask, fill);
  } else {
    elements = b_.CreateAlignedLoad(type, pointer, alignment);
  }
  if (access.stride > 1) {
    std::vector<int> picks(width);
    for (int i = 0; i < width; ++i) picks[i] = i * access.stride;
    elements = b_.CreateShuffleVector(elements, picks);
  }
  if (!access.narrow || load->guard()->lanes == 1) return elements;
  return b_.CreateSelect(access.narrow->mask, elements, b_.CreateVectorSplat(width, padding));
}

void ValueEmitter::emit(const Store& store) {
  const int lanes = store.offset->lanes;
  const DType dtype = buffers_[store.buffer].dtype;
  // The store rounds anyway.
  const bool rounds_twice = is_short_float(dtype) && store.value->op == Op::kCast &&
                            store.value->integer == static_cast<int64_t>(dtype);
  const Expr stored = rounds_twice ? store.value->args[0] : cast(store.value, arithmetic_type(dtype));
  Value* elements = emit_encode(b_, dtype, isa_, spread(stored, lanes));
  Access access = plan_access(store.buffer, dtype, store.offset, store.guard, lanes, false);
  const llvm::Align alignment(size_of(dtype));
  Value* pointer = access.pointer;
  if (access.stride > 0 && access.condition != nullptr)
    pointer = b_.CreateSelect(access.condition, pointer, spare_memory());
  if (access.narrow) {
    access.narrow->pointer = pointer;
    (access.stride > 0 ? store_close_lanes : scatter_narrow_lanes)(b_, *access.narrow, elements,
                                                                   spare_memory());
  } else if (access.stride == 0) {
    b_.CreateMaskedScatter(elements, pointer, alignment, access.mask);
  } else if (access.mask != nullptr) {
    b_.CreateMaskedStore(spaced_out(elements, llvm::PoisonValue::get(access.element), access), pointer,
                         alignment, access.mask);
  } else {
    b_.CreateAlignedStore(elements, pointer, alignment);
  }
  memo_.wrote_buffer(store.buffer);
}

void ValueEmitter::emit(const Prefetch& prefetch) {
  constexpr int kForReading = 0;
  constexpr int kIntoSecondLevel = 2;
  constexpr int kAsData = 1;
  b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {b_.getPtrTy()},
                     {address(prefetch.buffer, prefetch.offset), b_.getInt32(kForReading),
                      b_.getInt32(kIntoSecondLevel), b_.getInt32(kAsData)});
}

}  // namespace autotune
