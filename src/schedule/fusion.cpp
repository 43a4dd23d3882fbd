#include "schedule/fusion.h"

#include <algorithm>
#include <ranges>

#include "ir/sizes.h"
#include "ir/traverse.h"
#include "schedule/tiling.h"

namespace autotune {
namespace {

constexpr const char* kBlockLength = "$block_length";

std::vector<Expr> loads_of(const Stage& stage, TensorId tensor) {
  std::vector<Expr> loads = stage.loads();
  std::erase_if(loads, [&](const Expr& load) { return load->tensor() != tensor; });
  return loads;
}

// The dimension of the stage's output that the axis, and nothing else, indexes.
std::optional<size_t> dimension_along(const Stage& stage, const Axis& axis) {
  const auto uses = [&](const Expr& index) { return depends_on(index, axis.name); };
  const auto found = std::ranges::find(stage.indices, axis.index());
  if (found == stage.indices.end() || std::ranges::count_if(stage.indices, uses) != 1) return std::nullopt;
  return found - stage.indices.begin();
}

bool is_fusible(const Compute& compute, const FusibleRun& run) {
  for (size_t s = run.first; s < run.end; ++s) {
    const Stage& stage = compute.stages[s];
    const auto axis = std::ranges::find(stage.spatial, run.axis.name, &Axis::name);
    if (compute.tensors[stage.output].is_constant() || indexes_table(stage.body, run.axis.name)) return false;
    if (axis == stage.spatial.end() || axis->extent != run.axis.extent) return false;
    if (s + 1 == run.end) break;
    const std::optional<size_t> dimension = dimension_along(stage, run.axis);
    if (!dimension || compute.tensors[stage.output].role != Role::kTemporary) return false;
    for (size_t reader = s + 1; reader < compute.stages.size(); ++reader) {
      for (const Expr& load : loads_of(compute.stages[reader], stage.output)) {
        if (reader >= run.end || load->indices()[*dimension] != run.axis.index()) return false;
      }
    }
  }
  return true;
}

}  // namespace

std::optional<FusibleRun> find_fusible_run(const Compute& compute) {
  for (size_t length = compute.stages.size(); length >= 2; --length) {
    for (size_t first = 0; first + length <= compute.stages.size(); ++first) {
      for (const Axis& axis : compute.stages[first].spatial) {
        FusibleRun run{first, first + length, axis};
        if (axis.extent.most() > 1 && is_fusible(compute, run)) return run;
      }
    }
  }
  return std::nullopt;
}

std::pair<FusibleRun, int64_t> run_before(const Compute& compute, size_t stage) {
  FusibleRun run = find_fusible_run(compute).value();
  run.end = stage;
  int64_t block = std::min<int64_t>(16, run.axis.extent.most());
  while (run.axis.extent.is_fixed() && run.axis.extent % block != 0) --block;
  return {run, block};
}

Compute restrict_to_block(Compute compute, const FusibleRun& run, int64_t block) {
  const bool is_fixed = run.axis.extent.is_fixed();
  const Axis within{run.axis.name, is_fixed ? block : Dim(variable(kBlockLength, {1, block}))};
  const Expr start = variable(kBlockStart, {0, run.axis.extent.most() - (is_fixed ? block : 1)});
  const Bindings placed = {{run.axis.name, start + within.index()}};
  std::vector<std::optional<size_t>> blocked_dimension(compute.tensors.size());
  const auto into_scratch = [&](const Expr& old) {
    std::vector<Expr> indices = old->indices();
    if (const auto dimension = blocked_dimension[old->tensor()]) indices[*dimension] = within.index();
    return load(old->tensor(), indices, old->guard(), old->fill());
  };

  for (size_t s = run.first; s < run.end; ++s) {
    Stage& stage = compute.stages[s];
    const auto reads_it = [&](const Stage& later) { return !loads_of(later, stage.output).empty(); };
    const bool is_handed_on =
        s + 1 < run.end && std::ranges::none_of(compute.stages | std::views::drop(run.end), reads_it);
    const std::optional<size_t> dimension = is_handed_on ? dimension_along(stage, run.axis) : std::nullopt;
    stage.change_expressions(
        [&](const Expr& expr) { return rewrite(substitute(expr, placed), Op::kLoad, into_scratch); });
    *std::ranges::find(stage.spatial, run.axis.name, &Axis::name) = within;
    if (!dimension) continue;
    blocked_dimension[stage.output] = dimension;
    stage.indices[*dimension] = within.index();
    compute.tensors[stage.output].shape[*dimension] = block;
    compute.tensors[stage.output].role = Role::kScratch;
  }
  return compute;
}

FusedBlocks blocks_of(const Compute& compute, const FusibleRun& run, int64_t block, int threads) {
  const Dim& extent = run.axis.extent;
  if (extent.is_fixed()) {
    // The last block is moved back until it is whole. What it repeats, it writes with the same values.
    const Dim count = ceil_div(extent, block);
    const Expr start = min(counter(kWorkItem, count) * block, extent - block);
    return {count, start, start + block, {Let{kBlockStart, start}}};
  }
  // Several passes over the same data are bound by memory, or by functions.
  constexpr int64_t kWeightOfPoint = 4;
  const Dim shares = shares_of(work_of(compute) * kWeightOfPoint, threads);
  const Dim length = max(ceil_div(extent, round_up(max(ceil_div(extent, block), 1), shares)), 1);
  const Dim count = min(ceil_div(extent, length), extent);
  const Expr start = variable(kWorkItem, {0, count.most() - 1}) * length;
  const Expr end = min(start + length, extent);
  return {count, start, end, {Let{kBlockStart, start}, Let{kBlockLength, end - start}}};
}

}  // namespace autotune
