// One algorithm with one size of fused block: its nests, in order. The knobs tile the main nest, the
// one with the most arithmetic; the others get a plain tiling.
#pragma once

#include <deque>

#include "ir/program.h"
#include "schedule/estimate.h"
#include "schedule/fusion.h"
#include "schedule/streaming.h"
#include "schedule/winograd_guard.h"

namespace autotune {

class Pipeline {
 public:
  // A `block_size` of 0 leaves the stages of the fusible run apart, but for those that prepare a shortcut.
  Pipeline(const Compute& compute, int64_t block_size, const Target& target, CacheMode cache);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() = default;

  const Nest& main_nest() const { return parts_[main_].nest; }
  const std::vector<Orientation>& orientations() const { return parts_[main_].orientations; }
  const Setting& main_setting() const { return parts_[main_].setting; }
  int64_t block_size() const { return run_ && run_->end == main_ && main_nest().shortcut ? 0 : block_size_; }
  // The sizes at which it is estimated: one, unless they vary.
  size_t samples() const { return other_cycles_.size(); }
  Estimate main_estimate(const Tiling& tiling, size_t sample) const {
    return estimate(parts_[main_], tiling, sample);
  }
  // Of all but the main nest.
  double other_cycles(size_t sample) const { return other_cycles_[sample]; }

  // The guard is what `lower_guard` made for the algorithm, or empty.
  Program lower(const Tiling& main_tiling, const LoweredGuard& lowered_guard) const;

 private:
  struct Part {
    Nest nest;
    std::vector<Orientation> orientations;
    Setting setting;
    Tiling tiling;
    bool is_fused = false;
  };

  bool is_fused(size_t stage) const { return run_ && stage >= run_->first && stage < run_->end; }
  double rounds(size_t sample) const;
  Estimate estimate(const Part& part, const Tiling& tiling, size_t sample) const;
  double fusion_cycles(size_t sample) const;

  const Target& target_;
  std::optional<FusibleRun> run_;
  FusedBlocks blocks_;
  std::vector<int64_t> run_extents_;  // by sample
  int64_t block_size_ = 0;
  std::vector<Tensor> buffers_;
  std::vector<TensorId> state_;
  std::vector<Stream> streams_;  // that the main nest asks for
  std::deque<Part> parts_;       // never moved, as each tiling points into its part
  size_t main_ = 0;
  std::vector<double> other_cycles_;
};

}  // namespace autotune
