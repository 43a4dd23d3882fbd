#include "schedule/long_sums.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "ir/contraction.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

struct SumLimits {
  int64_t longest_whole;
  int64_t block;
};

// A product's tile fills the registers, so its totals live in memory and are visited seldom. The longest sum
// of an ordinary layer, 3 x 3 x 512, stays whole even when a schedule pads it.
constexpr SumLimits kContractionLimits{5120, 512};
constexpr SumLimits kOtherLimits{256, 64};
constexpr int64_t kMostPlainBlocks = 64;

Expr beside(const Expr& accumulator, const char* suffix) {
  return value_variable(accumulator->name + suffix, accumulator->dtype(), accumulator->lanes);
}

class LoopCutter {
 public:
  LoopCutter(const std::vector<Expr>& accumulators, const SumBlocks& blocks)
      : accumulators_(accumulators), blocks_(blocks) {
    for (const Expr& accumulator : accumulators) hashes_.insert(accumulator->hash);
  }

  Block cut(Block block) const {
    bool has_loose_terms = false;
    for (Statement& statement : block) {
      const double terms = terms_in(statement);
      auto* loop = std::get_if<Loop>(&statement);
      if (loop != nullptr && terms > real(blocks_.length)) {
        // A loop that sizes decide may have no round, and then empties nothing.
        has_loose_terms &= loop->end->is_open;
        *loop = cut(std::move(*loop));
      } else if (terms > 0) {
        has_loose_terms = true;
      }
    }
    if (has_loose_terms) append(block, emptying());
    return block;
  }

 private:
  static int64_t most_rounds(const Loop& loop) {
    return std::max<int64_t>((loop.end - loop.begin)->range.most, 0);
  }

  // At most, for the average accumulator.
  double terms_in(const Statement& statement) const {
    if (const auto* loop = std::get_if<Loop>(&statement))
      return real(most_rounds(*loop)) * terms_in(loop->body);
    if (const auto* branch = std::get_if<Branch>(&statement))
      return std::max(terms_in(branch->if_true), terms_in(branch->if_false));
    // An mma rounds once, however many products it adds.
    if (const auto* multiply = std::get_if<MultiplyFragments>(&statement))
      return real(std::ssize(multiply->sums)) / real(std::ssize(hashes_));
    const auto* assign = std::get_if<Assign>(&statement);
    return assign != nullptr && hashes_.contains(assign->accumulator->hash) ? 1 / real(std::ssize(hashes_))
                                                                            : 0;
  }

  double terms_in(const Block& block) const {
    double terms = 0;
    for (const Statement& statement : block) terms += terms_in(statement);
    return terms;
  }

  Loop cut(Loop loop) const {
    const int64_t rounds_that_fit = std::llround(real(blocks_.length) / terms_in(loop.body));
    if (rounds_that_fit <= 1) {
      loop.body = cut(std::move(loop.body));
      return loop;
    }
    const Axis block{loop.variable + "$sum", ceil_div(most_rounds(loop), rounds_that_fit)};
    const int64_t rounds = ceil_div(most_rounds(loop), block.extent.fixed());
    const Expr blocks =
        loop.end->is_open ? min((loop.end - loop.begin + rounds - 1) / rounds, block.extent) : block.extent;
    const Expr first = loop.begin + block.index() * rounds;
    Block body;
    body.emplace_back(Loop{loop.variable, first, min(first + rounds, loop.end), std::move(loop.body)});
    append(body, emptying());
    return {block.name, 0, blocks, std::move(body)};
  }

  Block emptying() const {
    Block block;
    for (const Expr& accumulator : accumulators_) {
      const Expr total = total_beside(accumulator);
      const Expr before = beside(accumulator, "_before");
      Expr rest = structural_zero(accumulator->dtype());
      if (blocks_.compensated) {
        block.emplace_back(Assign{before, total});
        // An infinite total would leave a NaN.
        rest = select(less(call(Function::kAbs, total), kInfinity), accumulator - (total - before), rest);
      }
      block.emplace_back(Assign{total, total + accumulator});
      block.emplace_back(Assign{accumulator, rest});
    }
    return block;
  }

  const std::vector<Expr>& accumulators_;
  SumBlocks blocks_;
  std::unordered_set<uint64_t> hashes_;
};

}  // namespace

std::optional<SumBlocks> blocks_for_sum(const FlatStage& stage, int64_t terms, int64_t pieces) {
  if (stage.reduction != Reduction::kSum || !is_float(stage.dtype())) return std::nullopt;
  const bool is_product = stage.shortcut || (is_contraction(stage.reduce, stage.reduction, stage.body) &&
                                             stage.body->args[0] != stage.body->args[1]);
  const SumLimits limits = is_product ? kContractionLimits : kOtherLimits;
  // A sum may be long although the schedule shares it among so many accumulators that each part is not.
  const bool is_long = volume(stage.reduce).most() * stage.terms_of_step() > kContractionLimits.longest_whole;
  if (terms <= (is_long ? limits.block : limits.longest_whole)) return std::nullopt;
  return SumBlocks{limits.block, std::max(terms / limits.block, pieces) > kMostPlainBlocks};
}

Expr total_beside(const Expr& accumulator) { return beside(accumulator, "_total"); }

Block add_to_totals(Block loops, const std::vector<Expr>& accumulators, const SumBlocks& blocks) {
  return LoopCutter(accumulators, blocks).cut(std::move(loops));
}

Block add_in_blocks(Block loops, const std::vector<Expr>& accumulators,
                    const std::optional<SumBlocks>& blocks) {
  if (!blocks) return loops;
  Block block;
  for (const Expr& accumulator : accumulators)
    block.emplace_back(Assign{total_beside(accumulator), structural_zero(accumulator->dtype())});
  append(block, add_to_totals(std::move(loops), accumulators, *blocks));
  for (const Expr& accumulator : accumulators)
    block.emplace_back(Assign{accumulator, total_beside(accumulator)});
  return block;
}

}  // namespace autotune
