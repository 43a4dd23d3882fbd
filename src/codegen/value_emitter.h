// Expressions and memory accesses as LLVM IR.
//
// No optimisation pass runs afterwards, so this emits each expression once wherever it can, and picks
// the form of each access itself. A vector of any number of lanes is held in the next power of two;
// the spare lanes hold anything, and never reach memory.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "codegen/dot_emitter.h"
#include "codegen/memo.h"
#include "codegen/narrow_moves.h"
#include "codegen/quantizing.h"
#include "ir/program.h"
#include "target/target.h"

namespace autotune {

class ValueEmitter {
 public:
  // `addresses` has the start of each buffer that the kernel uses, by TensorId.
  ValueEmitter(llvm::IRBuilder<>& builder, const std::vector<Tensor>& buffers,
               std::vector<llvm::Value*> addresses, Isa isa, DotEmitter& dots);

  llvm::Value* value(const Expr& expr);
  // Before the assignments of a step, one to each accumulator: forms the dot products within them together.
  void prepare_step(const std::vector<const Assign*>& step);
  void emit(const Assign& assign);
  // No load moves across this point. It costs no instruction.
  void keep_order();
  void emit(const Store& store);
  void emit(const Prefetch& prefetch);

  // What is bound or emitted within a scope is forgotten at its end, where it no longer dominates.
  void open_scope();
  void close_scope();
  void bind(const std::string& variable, llvm::Value* index);

  // The stack slots that stand for accumulators until they are promoted to registers.
  std::vector<llvm::AllocaInst*> accumulators() const { return accumulator_order_; }

 private:
  using Variables = std::vector<std::pair<std::string, llvm::Value*>>;

  // Where an access goes and which of its lanes take part.
  struct Access {
    llvm::Type* element = nullptr;
    llvm::Value* pointer = nullptr;    // a vector of pointers if the lanes are scattered
    llvm::Value* mask = nullptr;       // over the elements spanned; null if all take part
    llvm::Value* condition = nullptr;  // for all lanes alike; null if true
    int stride = 1;                    // in elements; 0 if scattered
    int span = 1;                      // the elements moved to or from memory
    // In place of the mask, where the processor has none for such elements.
    std::optional<NarrowMove> narrow;
    llvm::Value* may_read_all = nullptr;  // with that: the whole span lies in the buffer
  };

  llvm::Value* compute(const Expr& expr);
  llvm::Value* spread(const Expr& expr, int lanes);
  llvm::Value* index(const Expr& expr, int lanes, llvm::Type* type);
  llvm::Type* index_type(const Expr& expr);
  llvm::Value* affine(const Expr& sum);
  llvm::Value* floor_division(const Expr& expr);
  llvm::Value* product(const Expr& expr);
  llvm::Value* open_division(const Expr& expr);
  llvm::Value* float_extreme(Op op, llvm::Value* a, llvm::Value* b);
  llvm::Value* arithmetic(Op op, DType dtype, llvm::Value* a, llvm::Value* b);
  llvm::Value* compared(Op op, DType dtype, llvm::Value* a, llvm::Value* b);
  llvm::Value* shuffled(const Expr& expr);
  llvm::Value* across_lanes(const Expr& expr);
  Quantizing operands_of(const Expr& quantize);
  llvm::Value* converted(const Expr& expr, DType dtype);
  llvm::Value* resized(llvm::Value* vector, int width);
  llvm::Value* lanes_below(int count, int width);
  llvm::AllocaInst* slot_of(const Expr& accumulator);
  llvm::AllocaInst* stack_slot(llvm::Type* type);
  void keep_factors(const Assign& assign, llvm::Value* result);
  void separate_steps(const Expr& accumulator);
  size_t depth_of(const Expr& index) const;

  // In memory_access.cpp.
  Access plan_access(TensorId buffer, DType moved, const Expr& offset, const Expr& guard, int lanes,
                     bool reading);
  llvm::Value* address(TensorId buffer, const Expr& offset);
  llvm::Value* loaded(const Expr& load);
  llvm::Value* stored_elements(const Expr& load, DType moved);
  llvm::Value* spaced_out(llvm::Value* vector, llvm::Value* gaps, const Access& access);
  llvm::Value* filled_memory(llvm::Constant* fill);
  llvm::Value* spare_memory();

  llvm::IRBuilder<>& b_;
  const std::vector<Tensor>& buffers_;
  std::vector<llvm::Value*> addresses_;
  Isa isa_;
  DotEmitter& dots_;
  Memo<llvm::Value*> memo_;
  std::vector<Variables> scopes_ = std::vector<Variables>(1);
  std::unordered_map<uint64_t, llvm::AllocaInst*> accumulators_;
  std::vector<llvm::AllocaInst*> accumulator_order_;
  std::map<llvm::Constant*, llvm::Value*> fills_;
  llvm::Value* spare_ = nullptr;
  std::set<uint64_t> step_;  // the accumulators assigned, once each, by the latest statements of step_block_
  llvm::BasicBlock* step_block_ = nullptr;
};

inline int width_of(int lanes) {
  return lanes == 1 ? 1 : static_cast<int>(std::bit_ceil(std::max(lanes, 4) + 0U));
}

inline llvm::Type* vector_of(llvm::Type* element, int width) {
  return width == 1 ? element : llvm::FixedVectorType::get(element, width);
}

}  // namespace autotune
