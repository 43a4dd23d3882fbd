// Computing stages inside one another, a block at a time, so that what they hand on stays in cache.
#pragma once

#include <optional>
#include <utility>

#include "ir/program.h"

namespace autotune {

// Consecutive stages that share a spatial axis, and hand each other only the values at the same
// place along it.
struct FusibleRun {
  size_t first = 0;
  size_t end = 0;
  Axis axis;
};

std::optional<FusibleRun> find_fusible_run(const Compute& compute);

// The part of that run before this stage, and the size of a block that stays in the first-level cache. Its
// blocks never overlap, so later stages may read whatever it makes.
std::pair<FusibleRun, int64_t> run_before(const Compute& compute, size_t stage);

// In the stages that `restrict_to_block` returns, where along the axis the block starts.
inline constexpr const char* kBlockStart = "$block_start";

// The run's stages now cover `block` places from kBlockStart on, and what only they read is scratch.
Compute restrict_to_block(Compute compute, const FusibleRun& run, int64_t block);

// Those blocks as a kernel's work items. Where the axis's extent varies, `block` is only the longest.
struct FusedBlocks {
  Dim count;
  Expr start;
  Expr end;
  Block definitions;  // of the variables that the restricted stages mention
};
FusedBlocks blocks_of(const Compute& compute, const FusibleRun& run, int64_t block, int threads);

}  // namespace autotune
