// Long sums of floats are added in blocks.
//
// In one accumulator, each term is rounded to the size of the sum so far: millions of like terms lose
// several percent. So the accumulator is emptied into a total after every block. Where the blocks are many
// too, what that addition rounds off stays in the accumulator for the next block (Kahan's compensation),
// and the error does not grow with the length at all.
#pragma once

#include <optional>
#include <vector>

#include "ir/program.h"
#include "schedule/nest.h"

namespace autotune {

struct SumBlocks {
  int64_t length = 0;  // in terms for each accumulator
  bool compensated = false;
};

// Nothing unless the stage is a sum of floats whose accumulators each take many `terms`. `pieces` is the
// number of runs into which the schedule already cuts them.
std::optional<SumBlocks> blocks_for_sum(const FlatStage& stage, int64_t terms, int64_t pieces = 1);

Expr total_beside(const Expr& accumulator);

// Cuts the loops that add to these accumulators. Afterwards the sums are in the totals, and each accumulator
// holds only its compensation.
Block add_to_totals(Block loops, const std::vector<Expr>& accumulators, const SumBlocks& blocks);

// The same from totals of zero, with the sums back in the accumulators. Without `blocks` it changes nothing.
Block add_in_blocks(Block loops, const std::vector<Expr>& accumulators,
                    const std::optional<SumBlocks>& blocks);

}  // namespace autotune
