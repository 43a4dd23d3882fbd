// The knobs of a Compute on a CPU, and what each member is: an algorithm, a size of fused block, and
// the tiling of the main nest.
#include <algorithm>
#include <map>
#include <set>

#include "schedule/algorithms.h"
#include "schedule/knob_space.h"
#include "schedule/pipeline.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

enum KnobIndex : uint8_t {
  kRows,
  kVectors,
  kRowBlock,
  kColumnBlock,
  kOrder,
  kReduceBlock,
  kUnroll,
  kPack,
  kPrefetch,
  kFusedBlock,
  kVectorAxis,
  kAlgorithm,
  kKnobCount,
};

constexpr int64_t kMinReduceBlock = 16;
constexpr int64_t kMaxReduceBlock = 1024;
constexpr int64_t kMaxUnroll = 32;
constexpr int64_t kMaxFusedBlock = 256;

std::vector<Json> counting_to(int64_t most) {
  std::vector<Json> values;
  for (int64_t value = 1; value <= most; ++value) values.emplace_back(value);
  return values;
}

std::string vector_axis_name(const Nest& nest, const Orientation& orientation) {
  return orientation.vector_axis ? nest.axes[*orientation.vector_axis].name : "none";
}

// Sizes that cut the axis evenly into a number of blocks that the threads can share.
std::set<int64_t> fused_block_sizes(const Compute& compute, int threads) {
  std::set<int64_t> sizes = {0};
  const std::optional<FusibleRun> run = find_fusible_run(compute);
  if (!run) return sizes;
  const int64_t extent = run->axis.extent.most();
  // One row of an image may fill the first-level cache.
  const bool may_be_rows = is_integer(compute.stages[run->first].dtype());
  if (!run->axis.extent.is_fixed()) {
    if (may_be_rows) sizes.insert({1, 2});
    for (const int64_t size : {4, 8, 12, 16, 24, 32, 48, 72, 96, 144, 240})
      sizes.insert(std::min(size, extent));
    return sizes;
  }
  const int64_t least = std::min<int64_t>(may_be_rows ? 1 : 4, ceil_div(extent, threads));
  for (int64_t rounds = 1; rounds * threads < 2 * extent || rounds == 1;
       rounds += std::max<int64_t>(rounds / 3, 1)) {
    const int64_t size = ceil_div(extent, rounds * threads);
    if (size >= least && size <= kMaxFusedBlock) sizes.insert(size);
  }
  return sizes;
}

class CpuSpace final : public KnobSpace {
 public:
  CpuSpace(const Compute& compute, Target target, CacheMode cache, Rounding rounding)
      : target_(std::move(target)),
        cache_(cache),
        rounding_(rounding),
        algorithms_(algorithms_for(compute, target_)) {
    for (const Algorithm& algorithm : algorithms_)
      fused_sizes_.push_back(fused_block_sizes(algorithm.compute, target_.threads));
    declare_knobs();
  }

  std::string family() const override { return "cpu"; }

  std::optional<Point> normalize(Point point) const override {
    const Member member = member_at(point);
    const Tiling& t = member.tiling;
    point[kAlgorithm] = algorithm_at(point);
    point[kRows] = position_of(kRows, t.rows);
    point[kVectors] = position_of(kVectors, t.vectors);
    point[kRowBlock] = position_of(kRowBlock, t.row_block);
    point[kColumnBlock] = position_of(kColumnBlock, t.column_block);
    point[kOrder] = t.rows_outer ? 0 : 1;
    point[kReduceBlock] = position_of(kReduceBlock, t.reduce_block);
    point[kUnroll] = position_of(kUnroll, t.unroll);
    point[kPack] = t.pack ? 1 : 0;
    point[kPrefetch] = t.prefetch ? 1 : 0;
    point[kFusedBlock] = position_of(kFusedBlock, member.pipeline->block_size());
    const std::vector<Json>& names = knobs_[kVectorAxis].values;
    const auto name =
        std::ranges::find(names, Json(vector_axis_name(member.pipeline->main_nest(), *t.orientation)));
    point[kVectorAxis] = name == names.end() ? 0 : static_cast<int32_t>(name - names.begin());
    return point;
  }

  std::optional<Seconds> estimate(const Point& point) const override {
    const Member member = member_at(point);
    const Pipeline& whole = *member.pipeline;
    const auto cycles_at = [&](size_t sample) {
      return whole.main_estimate(member.tiling, sample).cycles() + whole.other_cycles(sample);
    };
    return geometric_mean(whole.samples(), cycles_at) / kCyclesPerSecond;
  }

  // Ratios and logarithms, so that what one task teaches holds for the others.
  std::vector<float> features(const Point& point) const override {
    const Member member = member_at(point);
    const Nest& main = member.pipeline->main_nest();
    const size_t sample = member.pipeline->samples() - 1;
    const Nest& nest = main.is_open() ? main.samples.back() : main;
    const Tiling t = main.is_open() ? tiling_at(nest, member.tiling) : member.tiling;
    const Estimate parts = member.pipeline->main_estimate(member.tiling, sample);
    const double cycles = parts.cycles() + member.pipeline->other_cycles(sample);
    const auto size = [](auto n) { return log_size(static_cast<double>(n)); };
    const int64_t rows_per_block = ceil_div(t.row_tiles, t.row_blocks);
    const std::initializer_list<double> features = {
        size(t.rows),
        size(t.vectors),
        size(t.rows * t.vectors),
        size(t.unroll),
        size(t.unroll * t.rows * t.vectors),
        size(rows_per_block),
        size(rows_per_block * t.rows),
        size(ceil_div(t.column_tiles, t.column_blocks)),
        size(t.row_blocks),
        size(t.column_blocks),
        size(t.reduce_blocks),
        size(t.block_steps(nest)),
        size(t.work_items()),
        size(t.rows_outer),
        size(t.pack),
        size(t.prefetch),
        size(t.orientation->transposed),
        size(t.orientation->reduces_across_lanes(nest)),
        size(point[kAlgorithm]),
        size(nest.shortcut.has_value()),
        size(member.pipeline->block_size()),
        size(parts.panel_bytes),
        size(parts.row_block_bytes),
        size(volume(nest.reduce).fixed()),
        size(nest.reduce.size()),
        size(nest.result.bytes()),
        size(nest.tail_operands.size()),
        size(t.orientation->panel ? nest.operands[*t.orientation->panel].bytes() : 0),
        size(cycles),
        parts.loops / cycles,
        parts.edges / cycles,
        parts.traffic / cycles,
        parts.cold / cycles,
        member.pipeline->other_cycles(sample) / cycles};
    return {features.begin(), features.end()};
  }

  Program lower(const Point& point) const override {
    const Member member = member_at(point);
    return member.pipeline->lower(member.tiling, guard_of(algorithm_at(point)));
  }

 private:
  struct Member {
    const Pipeline* pipeline = nullptr;
    Tiling tiling;
  };

  const Pipeline& pipeline(size_t algorithm, int64_t block_size) const {
    const std::set<int64_t>& sizes = fused_sizes_[algorithm];
    block_size = block_size > *sizes.rbegin() ? *sizes.rbegin() : *sizes.lower_bound(block_size);
    return pipelines_
        .try_emplace({algorithm, block_size}, algorithms_[algorithm].compute, block_size, target_, cache_)
        .first->second;
  }

  const LoweredGuard& guard_of(size_t algorithm) const {
    LoweredGuard& lowered = guards_[algorithm];
    const auto& [name, compute, guard, needs_trial] = algorithms_[algorithm];
    if (guard && lowered.program.kernels.empty()) lowered = lower_guard(compute, *guard, target_);
    return lowered;
  }

  // The knobs stay those of the whole space, so that a config means the same in both.
  int32_t algorithm_at(const Point& point) const {
    const bool is_allowed = rounding_ != Rounding::kExact || algorithms_[point[kAlgorithm]].is_exact();
    return is_allowed ? point[kAlgorithm] : 0;
  }

  Member member_at(const Point& point) const {
    const Pipeline& chosen = pipeline(algorithm_at(point), number(point, kFusedBlock));
    const Nest& nest = chosen.main_nest();
    const Orientation* orientation = &chosen.orientations().front();
    for (const Orientation& other : chosen.orientations()) {
      if (vector_axis_name(nest, other) == knobs_[kVectorAxis].values[point[kVectorAxis]].as_string())
        orientation = &other;
    }
    const TilingKnobs wanted{.rows = number(point, kRows),
                             .vectors = number(point, kVectors),
                             .unroll = number(point, kUnroll),
                             .reduce_block = number(point, kReduceBlock),
                             .row_block = number(point, kRowBlock),
                             .column_block = number(point, kColumnBlock),
                             .rows_outer = point[kOrder] == 0,
                             .pack = point[kPack] == 1,
                             .prefetch = point[kPrefetch] == 1};
    return {&chosen, fit_tiling(nest, *orientation, wanted, target_, chosen.main_setting().threads)};
  }

  // Each knob goes only as far as some algorithm can use it.
  void declare_knobs() {
    std::vector<Json> names;
    std::vector<Json> axes;
    std::set<int64_t> fused;
    std::set<int64_t> reduce_blocks = {0};
    std::set<int64_t> unrolls = {1};
    int64_t longest = 1;
    int64_t row_tiles = 1;
    int64_t column_tiles = 1;
    for (size_t a = 0; a < algorithms_.size(); ++a) {
      names.emplace_back(algorithms_[a].name);
      fused.insert(fused_sizes_[a].begin(), fused_sizes_[a].end());
      const Nest& nest = pipeline(a, 0).main_nest();
      for (const Axis& axis : nest.axes) longest = std::max(longest, axis.extent.most());
      for (const Orientation& orientation : pipeline(a, 0).orientations()) {
        const Json name = vector_axis_name(nest, orientation);
        if (std::ranges::count(axes, name) == 0) axes.push_back(name);
        for (const TilingKnobs& knobs : {TilingKnobs{}, TilingKnobs{.vectors = kMaxVectors}}) {
          const Tiling smallest = fit_tiling(nest, orientation, knobs, target_, 1);
          row_tiles = std::max(row_tiles, smallest.row_tiles);
          column_tiles = std::max(column_tiles, smallest.column_tiles);
        }
        const int64_t blockable =
            orientation.blocked_axis ? nest.axes[*orientation.blocked_axis].extent.fixed() : 0;
        for (int64_t size = kMinReduceBlock; size < blockable && size <= kMaxReduceBlock; size *= 2)
          reduce_blocks.insert(size);
      }
      // A further value would change which of a log's configs are members.
      if (algorithms_[a].needs_trial) continue;
      int64_t inner_steps = 1;
      for (auto axis = nest.reduce.rbegin(); axis != nest.reduce.rend() && inner_steps <= kMaxUnroll;
           ++axis) {
        unrolls.insert({2, 4});
        inner_steps *= axis->extent.most();
        if (inner_steps <= kMaxUnroll) unrolls.insert(inner_steps);
      }
    }
    knobs_.resize(kKnobCount);
    knobs_[kRows] = {"rows", counting_to(std::min(longest, kMaxRows))};
    knobs_[kVectors] = {"vectors",
                        counting_to(std::min(ceil_div(longest, target_.float_lanes()), kMaxVectors))};
    knobs_[kRowBlock] = {"row_block", powers_of_two_covering(row_tiles)};
    knobs_[kColumnBlock] = {"column_block", powers_of_two_covering(column_tiles)};
    knobs_[kOrder] = {"outer", {"rows", "columns"}};
    knobs_[kReduceBlock] = {"reduce_block", listed(reduce_blocks)};
    knobs_[kUnroll] = {"unroll", listed(unrolls)};
    knobs_[kPack] = {"pack", {0, 1}};
    knobs_[kPrefetch] = {"prefetch", {0, 1}};
    knobs_[kFusedBlock] = {"fused_block", listed(fused)};
    knobs_[kVectorAxis] = {"vector_axis", axes};
    knobs_[kAlgorithm] = {"algorithm", names};
  }

  std::vector<Point> starts() const override {
    std::vector<Point> starts;
    Point start(kKnobCount);
    for (start[kAlgorithm] = 0; start[kAlgorithm] < std::ssize(algorithms_); ++start[kAlgorithm]) {
      if (algorithms_[start[kAlgorithm]].needs_trial) continue;
      for (start[kVectorAxis] = 0; start[kVectorAxis] < std::ssize(knobs_[kVectorAxis].values);
           ++start[kVectorAxis]) {
        for (const int32_t order : {0, 1}) {
          start[kOrder] = start[kPrefetch] = order;
          start[kRowBlock] = position_of(kRowBlock, order == 0 ? 2 : 64);
          starts.push_back(start);
        }
      }
    }
    return starts;
  }

  std::span<const Move> moves(const Point&) const override {
    static constexpr Move kMoves[] = {{kRows, kVectors},         {kRowBlock, kColumnBlock},
                                      {kReduceBlock, kPrefetch}, {kOrder, kRowBlock},
                                      {kPack, kUnroll},          {kFusedBlock, kRows}};
    return kMoves;
  }

  Target target_;
  CacheMode cache_;
  Rounding rounding_;
  std::vector<Algorithm> algorithms_;
  std::vector<std::set<int64_t>> fused_sizes_;  // by algorithm
  mutable std::map<std::pair<size_t, int64_t>, Pipeline> pipelines_;
  mutable std::map<size_t, LoweredGuard> guards_;
};

}  // namespace

std::unique_ptr<ScheduleSpace> make_cpu_space(const Compute& compute, const Target& target, CacheMode cache,
                                              Rounding rounding) {
  return std::make_unique<CpuSpace>(compute, target, cache, rounding);
}

}  // namespace autotune
