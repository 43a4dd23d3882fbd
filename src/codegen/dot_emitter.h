// The dot products of ir/dot.h as the CPU's own instructions.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/IR/IRBuilder.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "ir/dot.h"
#include "target/target.h"

namespace autotune {

class DotEmitter {
 public:
  using ValueOf = llvm::function_ref<llvm::Value*(const Expr&)>;

  DotEmitter(llvm::IRBuilder<>& builder, const Target& target) : b_(builder), target_(target) {}

  // Whether it is a kDot of a row that the target has, or a sum with one. Any other kDot is to be expanded.
  bool takes(const Expr& expr) const;
  // Several advance together, a pair of words at a time.
  std::vector<llvm::Value*> emit(const std::vector<Expr>& exprs, ValueOf value_of,
                                 llvm::function_ref<void()> before_pair = {});
  // The part that it takes of an expression that goes on to do more with one dot product; else empty.
  Expr inner_sum_of(const Expr& expr) const;

  bool was_used() const { return was_used_; }
  // Those that its instructions have needed so far.
  const std::set<std::string>& features() const { return features_; }

 private:
  struct Chain;

  bool is_native(const Expr& expr) const;
  llvm::Function* intrinsic_of(const DotInstruction& row);
  const DotInstruction& narrowest_row_for(const Expr& product, int lanes);
  llvm::Value* register_of(llvm::Value* value, int first_lane, int lanes);
  llvm::Value* in_first_lane(llvm::Value* scalar, int lanes);
  llvm::Value* call(const DotInstruction& row, std::vector<llvm::Value*> arguments);
  std::vector<Chain> chains_of(const Expr& expr);
  void advance(Chain& chain, size_t pair, ValueOf value_of);
  llvm::Value* finish(const std::vector<Chain>& chains, int width, ValueOf value_of);

  llvm::IRBuilder<>& b_;
  const Target& target_;
  bool was_used_ = false;
  std::set<std::string> features_;
  std::map<std::pair<llvm::BasicBlock*, llvm::Value*>, llvm::Value*> first_lanes_;
};

}  // namespace autotune
