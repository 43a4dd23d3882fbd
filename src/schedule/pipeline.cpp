#include "schedule/pipeline.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "ir/sizes.h"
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
      state_(state_in(compute)),
      main_(main_stage(compute)),
      other_cycles_(sizes_of(compute).empty() ? 1 : kUsualShares.size()) {
  if (!run_ && compute.stages[main_].shortcut) std::tie(run_, block_size_) = run_before(compute, main_);
  if (run_) blocks_ = blocks_of(compute, *run_, block_size_, target.threads);
  for (size_t i = 0; run_ && i < samples(); ++i)
    run_extents_.push_back(sample_of(run_->axis.extent, kUsualShares[i]));
  const Compute blocked = run_ ? restrict_to_block(compute, *run_, block_size_) : compute;
  buffers_ = buffers_for(blocked);
  for (size_t s = 0; s < blocked.stages.size(); ++s) {
    Part& part = parts_.emplace_back(Part{make_nest(flatten(blocked, blocked.stages[s]), buffers_)});
    part.orientations = orientations_of(part.nest, target.float_lanes());
    part.setting = is_fused(s) ? Setting{&target, cache, 1, rounds(samples() / 2)}
                               : Setting{&target, cache, target.threads};
    part.is_fused = is_fused(s);
    if (s == main_) continue;
    // The code must not depend on the cache mode.
    Setting warm = part.setting;
    warm.cache = CacheMode::kWarm;
    part.tiling = plain_tiling(part.nest, part.orientations, warm);
    for (size_t i = 0; i < samples() && !part.nest.result.is_constant(); ++i)
      other_cycles_[i] += estimate(part, part.tiling, i).cycles();
  }
  for (size_t i = 0; run_ && i < samples(); ++i) other_cycles_[i] += fusion_cycles(i);
  const Stage& main = compute.stages[main_];
  if (is_fused(main_) && main_ > run_->first && is_float(main.dtype()) &&
      (main.shortcut || main.is_contraction())) {
    streams_ = streams_around(parts_[run_->first].nest, parts_[run_->end - 1].nest, run_->axis.extent,
                              block_size_, main_ + 1 < run_->end, compute.tensors, target);
  }
}

// The blocks on the busiest thread. Along an axis that varies, they are cut evenly.
double Pipeline::rounds(size_t sample) const {
  const int64_t extent = run_extents_[sample];
  if (run_->axis.extent.is_fixed()) return real(ceil_div(ceil_div(extent, block_size_), target_.threads));
  return real(ceil_div(extent, target_.threads)) / real(block_size_);
}

Estimate Pipeline::estimate(const Part& part, const Tiling& tiling, size_t sample) const {
  Setting setting = part.setting;
  if (part.is_fused) setting.repeats = rounds(sample);
  return estimate_nest(part.nest, tiling, setting, sample);
}

// Scratch that overflows the core's own cache travels like any temporary.
double Pipeline::fusion_cycles(size_t sample) const {
  double scratch = 0;
  for (const Tensor& buffer : buffers_)
    scratch += buffer.role == Role::kScratch ? real(sample_of(buffer.bytes(), kUsualShares[sample])) : 0;
  const double overflow = std::clamp(scratch / static_cast<double>(target_.l2_bytes) - 0.4, 0.0, 1.0);
  const bool hands_off = blocks_.count.most() > 1;
  // Short sums of integers do too little with each byte to hide even the second level.
  constexpr double kSecondLevelShare = 1.0 / 32;  // in cycles for each byte
  const double beyond_first =
      is_integer(main_nest().dtype()) ? std::clamp(scratch / real(target_.l1_bytes) - 0.5, 0.0, 1.0) : 0;
  return rounds(sample) * 2 * overflow * scratch / kLastLevelBytesPerCycle +
         rounds(sample) * beyond_first * scratch * kSecondLevelShare + (hands_off ? kHandOffCycles : 0);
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
      for (const TensorId id : state_) {
        if (!parts_[s].nest.reduce.empty())
          prefetch_state(program.kernels.back().body, id, size_of(buffers_[id].dtype));
      }
      continue;
    }
    if (s == run_->first) fused = blocks_.definitions;
    Block code = lower_in_place(parts_[s].nest, tiling, target_, program,
                                s == main_ ? streams_ : std::vector<Stream>());
    prefetch_streams(code, parts_[s].nest, parts_[run_->end - 1].nest, block_size_, buffers_, target_);
    append(fused, std::move(code));
    if (s == run_->first && fuses_energies)
      fused.emplace_back(Loop{lowered_guard.tile, blocks_.start, blocks_.end, lowered_guard.tile_energies});
    if (s + 1 < run_->end) continue;
    program.kernels.push_back({parts_[s].nest.name, blocks_.count, std::exchange(fused, {})});
    verify(program.kernels.back(), program.buffers, "fuse-blocks");
  }
  if (!guard.kernels.empty()) program.kernels.push_back(guard.kernels.back());
  std::ranges::stable_partition(program.kernels, &Kernel::setup);
  return program;
}

}  // namespace autotune
