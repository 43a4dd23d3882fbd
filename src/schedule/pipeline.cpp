#include "schedule/pipeline.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/verify.h"
#include "schedule/lower_nest.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

// In sizes of a core's own cache.
double caches_read_by(const Kernel& kernel, const Program& program, const Target& target) {
  int64_t bytes = 0;
  for (const TensorId id : buffers_used(kernel).read) bytes += program.buffers[id].bytes();
  return static_cast<double>(bytes) / static_cast<double>(target.l2_bytes);
}

// For one of so many work items of another kernel, the part of this one's that is `ahead` items further on.
Loop share_of(const Kernel& kernel, int64_t items, int64_t ahead) {
  const Expr item = (variable(kWorkItem, {0, items - 1}) + ahead) % items;
  return {kWorkItem, item * kernel.work_items / items, (item + 1) * kernel.work_items / items, kernel.body};
}

}  // namespace

// The main stage is chosen before fusing, so that the knobs mean the same nest at every block size.
Pipeline::Pipeline(const Compute& compute, int64_t block_size, const Target& target, CacheMode cache)
    : target_(target),
      run_(block_size > 0 ? find_fusible_run(compute) : std::nullopt),
      block_size_(block_size),
      main_(main_stage(compute)) {
  if (run_) blocks_ = ceil_div(run_->axis.extent, block_size_);
  const Compute blocked = run_ ? restrict_to_block(compute, *run_, block_size_) : compute;
  buffers_ = buffers_for(blocked);
  for (size_t s = 0; s < blocked.stages.size(); ++s) {
    Part& part = parts_.emplace_back(Part{make_nest(flatten(blocked, blocked.stages[s]), buffers_)});
    part.orientations = orientations_of(part.nest, target.float_lanes());
    part.setting = is_fused(s) ? Setting{&target, cache, 1, ceil_div(blocks_, target.threads)}
                               : Setting{&target, cache, target.threads};
    if (s == main_) continue;
    // The code must not depend on the cache mode.
    Setting warm = part.setting;
    warm.cache = CacheMode::kWarm;
    part.tiling = plain_tiling(part.nest, part.orientations, warm);
    if (!part.nest.result.is_constant())
      other_cycles_ += estimate_nest(part.nest, part.tiling, part.setting).cycles();
  }
  if (run_) other_cycles_ += fusion_cycles();
}

// Scratch that overflows the core's own cache travels like any temporary.
double Pipeline::fusion_cycles() const {
  double scratch = 0;
  for (const Tensor& buffer : buffers_)
    scratch += buffer.role == Role::kScratch ? static_cast<double>(buffer.bytes()) : 0;
  const double overflow = std::clamp(scratch / static_cast<double>(target_.l2_bytes) - 0.4, 0.0, 1.0);
  const auto rounds = static_cast<double>(ceil_div(blocks_, target_.threads));
  return rounds * 2 * overflow * scratch / kLastLevelBytesPerCycle + (blocks_ > 1 ? kHandOffCycles : 0);
}

Program Pipeline::lower(const Tiling& main_tiling, const Program& guard) const {
  // The guard's buffers come before any that depend on a knob, so that its code is always the same.
  Program program = guard;
  program.buffers.resize(std::max(program.buffers.size(), buffers_.size()));
  std::ranges::copy(buffers_, program.buffers.begin());
  if (!guard.kernels.empty()) program.kernels.pop_back();
  // Where the image overflows the caches, a pass over it for the guard's energies costs several percent.
  // Within the fused blocks, and one cache's worth ahead of them, that pass also fetches their data.
  std::optional<Loop> energies;
  if (const auto pass = std::ranges::find(program.kernels, false, &Kernel::setup);
      run_ && pass != program.kernels.end()) {
    if (const double caches = caches_read_by(*pass, program, target_); caches > 2 * target_.threads) {
      energies = share_of(*pass, blocks_, std::llround(static_cast<double>(blocks_) / caches));
      program.kernels.erase(pass);
    }
  }
  Block fused;
  for (size_t s = 0; s < parts_.size(); ++s) {
    const Tiling& tiling = s == main_ ? main_tiling : parts_[s].tiling;
    if (!is_fused(s)) {
      lower_as_kernel(parts_[s].nest, tiling, target_, program);
      continue;
    }
    // The last block is moved back until it is whole. What it repeats, it writes with the same values.
    const Expr start =
        min(variable(kWorkItem, {0, blocks_ - 1}) * block_size_, run_->axis.extent - block_size_);
    if (s == run_->first) fused = {Let{kBlockStart, start}};
    append(fused, lower_in_place(parts_[s].nest, tiling, target_, program));
    if (s + 1 < run_->end) continue;
    if (energies) fused.emplace_back(*energies);
    program.kernels.push_back({parts_[s].nest.name, blocks_, std::exchange(fused, {})});
    verify(program.kernels.back(), program.buffers, "fuse-blocks");
  }
  if (!guard.kernels.empty()) program.kernels.push_back(guard.kernels.back());
  std::ranges::stable_partition(program.kernels, &Kernel::setup);
  return program;
}

}  // namespace autotune
