#include "codegen/pointer_steps.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/Transforms/Utils/Local.h>

#include <optional>
#include <vector>

#include <map>
#include <tuple>

namespace autotune {
namespace {

using llvm::Value;

// More pointers than this would leave too few registers.
constexpr size_t kMostPointers = 6;
// Rows that lie an open stride apart need a register each anyway.
constexpr size_t kMostOpenPointers = 10;

// How much a value grows in one round, if it is made of the counter by sums and constant factors.
std::optional<int64_t> step_of(Value* value, const llvm::Loop& loop, const llvm::PHINode* counter) {
  if (value == counter) return 1;
  if (loop.isLoopInvariant(value)) return 0;
  auto* made = llvm::cast<llvm::Instruction>(value);
  if (llvm::isa<llvm::PHINode>(made) || made->mayReadOrWriteMemory()) return std::nullopt;
  std::vector<int64_t> steps;
  for (Value* operand : made->operands()) {
    const std::optional<int64_t> step = step_of(operand, loop, counter);
    if (!step) return std::nullopt;
    steps.push_back(*step);
  }
  if (llvm::all_of(steps, [](int64_t step) { return step == 0; })) return 0;
  if (made->getOpcode() == llvm::Instruction::Add) return steps[0] + steps[1];
  const auto* factor = made->getOpcode() == llvm::Instruction::Mul
                           ? llvm::dyn_cast<llvm::ConstantInt>(made->getOperand(1))
                           : nullptr;
  return factor != nullptr ? std::optional(steps[0] * factor->getSExtValue()) : std::nullopt;
}

// A copy, in front of the loop, of such a value as it is in the first round.
Value* at_first_round(Value* value, const llvm::Loop& loop, llvm::PHINode* counter,
                      llvm::IRBuilder<>& before) {
  if (value == counter) return counter->getIncomingValueForBlock(before.GetInsertBlock());
  if (loop.isLoopInvariant(value)) return value;
  llvm::Instruction* copy = llvm::cast<llvm::Instruction>(value)->clone();
  for (llvm::Use& operand : copy->operands())
    operand.set(at_first_round(operand.get(), loop, counter, before));
  return before.Insert(copy);
}

llvm::PHINode* counter_of(const llvm::Loop& loop) {
  for (llvm::PHINode& phi : loop.getHeader()->phis()) {
    if (phi.getType()->isIntegerTy()) return &phi;
  }
  return nullptr;
}

// Makes one of the equal sums and products in different blocks.
void merge_indices(const llvm::Loop& loop, const llvm::DominatorTree& dominators) {
  if (loop.getNumBlocks() == 1) return;
  std::map<std::tuple<unsigned, Value*, Value*>, llvm::Instruction*> known;
  for (llvm::BasicBlock* block : loop.blocks()) {
    for (llvm::Instruction& made : llvm::make_early_inc_range(*block)) {
      const unsigned opcode = made.getOpcode();
      if (!made.getType()->isIntegerTy(64) || made.hasPoisonGeneratingFlags() ||
          (opcode != llvm::Instruction::Add && opcode != llvm::Instruction::Mul))
        continue;
      llvm::Instruction* first =
          known.try_emplace({opcode, made.getOperand(0), made.getOperand(1)}, &made).first->second;
      llvm::BasicBlock* common = dominators.findNearestCommonDominator(first->getParent(), block);
      if (first == &made || (common == block && first->getParent() != block)) continue;
      if (common != first->getParent()) first->moveBefore(common->getTerminator());
      made.replaceAllUsesWith(first);
      made.eraseFromParent();
    }
  }
}

void hoist_indices(const llvm::Loop& loop, llvm::Instruction* before) {
  for (llvm::BasicBlock* block : loop.blocks()) {
    for (llvm::Instruction& instruction : llvm::make_early_inc_range(*block)) {
      if (instruction.getType()->isIntOrPtrTy() && loop.hasLoopInvariantOperands(&instruction) &&
          !llvm::isa<llvm::PHINode>(instruction) && !instruction.mayReadOrWriteMemory() &&
          llvm::isSafeToSpeculativelyExecute(&instruction))
        instruction.moveBefore(before);
    }
  }
}

void step_pointers(const llvm::Loop& loop, const llvm::DominatorTree& dominators, Addresses addresses) {
  llvm::PHINode* counter = counter_of(loop);
  llvm::BasicBlock* entry = loop.getLoopPredecessor();
  llvm::BasicBlock* latch = loop.getLoopLatch();
  if (counter == nullptr || entry == nullptr || latch == nullptr) return;
  if (addresses == Addresses::kWorthHoisting) {
    merge_indices(loop, dominators);
    hoist_indices(loop, entry->getTerminator());
  }

  // The same address is spelled anew for each access.
  struct Stream {
    int64_t step = 0;
    std::vector<llvm::GetElementPtrInst*> addresses;
  };
  llvm::MapVector<std::pair<Value*, Value*>, Stream> streams;
  for (llvm::BasicBlock* block : loop.blocks()) {
    for (llvm::Instruction& instruction : *block) {
      auto* address = llvm::dyn_cast<llvm::GetElementPtrInst>(&instruction);
      if (address == nullptr || address->getType()->isVectorTy() ||
          !loop.isLoopInvariant(address->getPointerOperand()))
        continue;
      const auto [stream, is_new] =
          streams.try_emplace({address->getPointerOperand(), address->getOperand(1)});
      if (is_new) stream->second.step = step_of(address->getOperand(1), loop, counter).value_or(0);
      stream->second.addresses.push_back(address);
    }
  }
  streams.remove_if([](const auto& stream) { return stream.second.step == 0; });
  if (streams.size() > (addresses == Addresses::kWorthHoisting ? kMostOpenPointers : kMostPointers)) return;

  llvm::IRBuilder<> before(entry->getTerminator());
  llvm::IRBuilder<> after(llvm::cast<llvm::Instruction>(counter->getIncomingValueForBlock(latch)));
  for (const auto& [parts, stream] : streams) {
    llvm::GetElementPtrInst* first = stream.addresses.front();
    llvm::PHINode* pointer = llvm::IRBuilder<>(counter).CreatePHI(first->getType(), 2);
    pointer->addIncoming(at_first_round(first, loop, counter, before), entry);
    pointer->addIncoming(after.CreateGEP(first->getSourceElementType(), pointer, after.getInt64(stream.step)),
                         latch);
    for (llvm::GetElementPtrInst* address : stream.addresses) {
      address->replaceAllUsesWith(pointer);
      llvm::RecursivelyDeleteTriviallyDeadInstructions(address);
    }
  }
}

}  // namespace

void step_pointers(llvm::DominatorTree& dominators, Addresses addresses) {
  const llvm::LoopInfo loops(dominators);
  for (const llvm::Loop* loop : loops.getLoopsInPreorder()) {
    if (loop->isInnermost()) step_pointers(*loop, dominators, addresses);
  }
}

}  // namespace autotune
