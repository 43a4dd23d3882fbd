// A kernel's signature and control flow as LLVM IR.
#include "codegen/cpu.h"

#include <llvm/IR/Dominators.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <span>

#include "codegen/machine_code.h"
#include "codegen/pointer_steps.h"
#include "codegen/value_emitter.h"
#include "ir/traverse.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "support/text.h"

namespace autotune {
namespace {

using llvm::BasicBlock;
using llvm::Value;
using Statements = std::span<const Statement>;

constexpr const char* kEntry = "kernel";

class KernelEmitter {
 public:
  KernelEmitter(const Program& program, const Kernel& kernel, const Target& target)
      : module_(kEntry, context_), b_(context_), dots_(b_, target), isa_(target.isa) {
    context_.setDiscardValueNames(true);
    declare_function();
    values_.emplace(b_, program.buffers, find_buffers(program, kernel), isa_, dots_);
    // The formulas of sizes come first, and serve all the items.
    const auto rest = std::ranges::find_if(kernel.body, [](const Statement& statement) {
      const auto* let = std::get_if<Let>(&statement);
      return let == nullptr || depends_on(let->value, kWorkItem);
    });
    emit(Statements(kernel.body.begin(), rest));
    loop(kWorkItem, function_->getArg(1), function_->getArg(2), {rest, kernel.body.end()}, true);
    b_.CreateRetVoid();
    llvm::DominatorTree dominators(*function_);
    llvm::PromoteMemToReg(values_->accumulators(), dominators);
    const auto holds_sizes = [&](TensorId id) { return program.buffers[id].name == kSizesBuffer; };
    const bool hoists = dots_.was_used() || std::ranges::any_of(interface_.arguments, holds_sizes);
    step_pointers(dominators, hoists ? Addresses::kWorthHoisting : Addresses::kPlain);
    allow_features();
  }

  llvm::Module& module() { return module_; }
  // NEON's dot products add for themselves, which leaves LLVM nothing to regroup.
  MachineOptions options() const {
    return {.isa = isa_, .regroups_sums = !dots_.was_used() || isa_ == Isa::kNeon};
  }
  // All but the machine code.
  const CpuCode& interface() const { return interface_; }

 private:
  void declare_function() {
    auto* type = llvm::FunctionType::get(
        b_.getVoidTy(), {b_.getPtrTy(), b_.getInt64Ty(), b_.getInt64Ty(), b_.getPtrTy()}, false);
    function_ = llvm::Function::Create(type, llvm::GlobalValue::ExternalLinkage, kEntry, module_);
    function_->addFnAttr(llvm::Attribute::NoUnwind);
    // Without these LLVM splits 512-bit vectors in two.
    function_->addFnAttr("prefer-vector-width", "512");
    function_->addFnAttr("min-legal-vector-width", "512");
    b_.SetInsertPoint(new_block());
  }

  // Only those that its dot products need, so that the code runs on as many CPUs as it can.
  void allow_features() {
    interface_.features = dots_.features();
    std::vector<std::string> flags;
    for (const std::string& feature : interface_.features) flags.push_back("+" + feature);
    if (!flags.empty()) function_->addFnAttr("target-features", joined(flags, ","));
  }

  std::vector<Value*> find_buffers(const Program& program, const Kernel& kernel) {
    std::vector<Value*> addresses(program.buffers.size());
    for (const TensorId id : buffers_used(kernel).all()) {
      if (program.buffers[id].role == Role::kScratch) {
        addresses[id] = b_.CreateConstGEP1_64(b_.getInt8Ty(), function_->getArg(3), interface_.scratch_bytes);
        interface_.scratch_bytes += round_up(program.buffers[id].bytes().most(), 64);
      } else {
        Value* argument =
            b_.CreateConstGEP1_64(b_.getPtrTy(), function_->getArg(0), interface_.arguments.size());
        addresses[id] = b_.CreateLoad(b_.getPtrTy(), argument);
        interface_.arguments.push_back(id);
      }
    }
    return addresses;
  }

  BasicBlock* new_block() { return BasicBlock::Create(context_, "", function_); }

  void emit(Statements block) {
    while (!block.empty()) {
      const std::vector<const Assign*> step = step_at_start(block);
      if (step.size() > 1) values_->prepare_step(step);
      const size_t count = std::max<size_t>(step.size(), 1);
      for (const Statement& statement : block.first(count))
        std::visit([&](const auto& kind) { emit(kind); }, statement);
      block = block.subspan(count);
    }
  }

  // The assignments before the first accumulator comes round again.
  static std::vector<const Assign*> step_at_start(Statements block) {
    std::vector<const Assign*> step;
    for (const Statement& statement : block) {
      const auto* assign = std::get_if<Assign>(&statement);
      if (assign == nullptr || (!step.empty() && assign->accumulator == step[0]->accumulator)) break;
      step.push_back(assign);
    }
    return step;
  }

  void emit(const Loop& s) {
    Value* begin = values_->value(s.begin);
    loop(s.variable, begin, values_->value(s.end), s.body, !is_true(less(s.begin, s.end)));
  }

  void loop(const std::string& variable, Value* begin, Value* end, Statements body, bool may_be_empty) {
    BasicBlock* before = b_.GetInsertBlock();
    BasicBlock* head = new_block();
    BasicBlock* after = BasicBlock::Create(context_);
    if (may_be_empty) {
      b_.CreateCondBr(b_.CreateICmpSLT(begin, end), head, after);
    } else {
      b_.CreateBr(head);
    }
    b_.SetInsertPoint(head);
    llvm::PHINode* counter = b_.CreatePHI(b_.getInt64Ty(), 2);
    values_->open_scope();
    values_->bind(variable, counter);
    emit(body);
    values_->close_scope();
    Value* next = b_.CreateNSWAdd(counter, b_.getInt64(1));
    counter->addIncoming(begin, before);
    counter->addIncoming(next, b_.GetInsertBlock());
    b_.CreateCondBr(b_.CreateICmpNE(next, end), head, after);
    after->insertInto(function_);
    b_.SetInsertPoint(after);
  }

  void emit(const Branch& s) {
    BasicBlock* if_true = BasicBlock::Create(context_);
    BasicBlock* if_false = BasicBlock::Create(context_);
    BasicBlock* after = BasicBlock::Create(context_);
    b_.CreateCondBr(values_->value(s.condition), if_true, if_false);
    for (const auto& [start, block] : {std::pair(if_true, &s.if_true), std::pair(if_false, &s.if_false)}) {
      start->insertInto(function_);
      b_.SetInsertPoint(start);
      values_->open_scope();
      emit(Statements(*block));
      values_->close_scope();
      b_.CreateBr(after);
    }
    after->insertInto(function_);
    b_.SetInsertPoint(after);
  }

  void emit(const Let& s) { values_->bind(s.variable, values_->value(s.value)); }
  void emit(const Assign& s) { values_->emit(s); }
  void emit(const Store& s) { values_->emit(s); }
  void emit(const Prefetch& s) { values_->emit(s); }
  void emit(const Barrier&) { values_->keep_order(); }  // a work item has one thread
  static void emit(const auto&) { bug("a CPU has no tensor cores"); }

  llvm::LLVMContext context_;
  llvm::Module module_;
  llvm::IRBuilder<> b_;
  DotEmitter dots_;
  Isa isa_;
  llvm::Function* function_ = nullptr;
  std::optional<ValueEmitter> values_;
  CpuCode interface_;
};

}  // namespace

CpuCode compile_for_cpu(const Program& program, const Kernel& kernel, const Target& target) {
  KernelEmitter emitter(program, kernel, target);
  LinkedImage image = compile_and_link(emitter.module(), kEntry, emitter.options());
  CpuCode code = emitter.interface();
  code.image = std::move(image.bytes);
  code.entry_offset = image.entry_offset;
  return code;
}

std::string cpu_assembly(const Program& program, const Kernel& kernel, const Target& target) {
  KernelEmitter emitter(program, kernel, target);
  return compile_to_assembly(emitter.module(), emitter.options());
}

}  // namespace autotune
