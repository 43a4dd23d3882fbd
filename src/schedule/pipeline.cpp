#include "schedule/pipeline.h"

#include <algorithm>
#include <utility>

#include "ir/verify.h"
#include "schedule/lower_nest.h"
#include "schedule/streaming.h"
#include "support/arithmetic.h"

namespace autotune {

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

Program Pipeline::lower(const Tiling& main_tiling, const LoweredGuard& lowered_guard) const {
  const Program& guard = lowered_guard.program;
  // The guard's buffers come before any that depend on a knob, so that its code is always the same.
  Program program = guard;
  program.buffers.resize(std::max(program.buffers.size(), buffers_.size()));
  std::ranges::copy(buffers_, program.buffers.begin());
  if (!guard.kernels.empty()) program.kernels.pop_back();
  const bool fuses_energies =
      run_ && run_->axis.name == lowered_guard.tile && !lowered_guard.tile_energies.empty();
  if (fuses_energies) program.kernels.erase(std::ranges::find(program.kernels, false, &Kernel::setup));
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
    Block code = lower_in_place(parts_[s].nest, tiling, target_, program);
    prefetch_streams(code, parts_[s].nest, parts_[run_->end - 1].nest, block_size_, buffers_, target_);
    append(fused, std::move(code));
    if (s == run_->first && fuses_energies)
      fused.emplace_back(Loop{lowered_guard.tile, start, start + block_size_, lowered_guard.tile_energies});
    if (s + 1 < run_->end) continue;
    program.kernels.push_back({parts_[s].nest.name, blocks_, std::exchange(fused, {})});
    verify(program.kernels.back(), program.buffers, "fuse-blocks");
  }
  if (!guard.kernels.empty()) program.kernels.push_back(guard.kernels.back());
  std::ranges::stable_partition(program.kernels, &Kernel::setup);
  return program;
}

}  // namespace autotune
