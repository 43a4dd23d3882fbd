#include "schedule/estimate.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/arithmetic.h"

namespace autotune {
namespace {

constexpr double kLatency = 4;
constexpr double kInstructionsPerCycle = 4.5;
constexpr double kSecondLevelBytesPerCycle = 32;
constexpr double kMemoryBytesPerCycle = 4;
constexpr double kTileCycles = 20;
// Quantised models have many sums so short that what surrounds them counts.
constexpr double kUnrolledIntegerTileCycles = 6;
constexpr double kColumnCycles = 8;
constexpr double kItemCycles = 16;
constexpr double kLoopCycles = 3;
constexpr int64_t kPageBytes = 4096;
constexpr int64_t kTlbEntries = 64;
constexpr double kPageMissCycles = 2;
constexpr int64_t kFirstLevelWays = 8;
// The share of a wait for the last-level cache that the hardware's prefetchers do not hide.
constexpr double kExposed = 0.5;

class Estimator {
 public:
  Estimator(const Nest& nest, const Tiling& tiling, const Setting& setting)
      : nest_(nest), t_(tiling), o_(*tiling.orientation), setting_(setting), target_(*setting.target) {
    const double items = real(t_.work_items());
    threads_ = std::min<double>(setting.threads, items);
    share_ = real(ceil_div(t_.work_items(), setting.threads)) / items;
    // Blocks differ by a tile, and few blocks cannot even that out.
    if (items < 4 * threads_) {
      share_ *= real(ceil_div(t_.row_tiles, t_.row_blocks) * ceil_div(t_.column_tiles, t_.column_blocks)) *
                items / real(t_.row_tiles * t_.column_tiles);
    }
    if (o_.panel) {
      const double width = o_.reduces_across_lanes(nest) ? 1 : real(t_.vectors * t_.lanes);
      result_.panel_bytes = real(t_.block_steps(nest)) * terms_ * width * 4;
    }
  }

  Estimate run() {
    add_tiles();
    add_packing();
    if (has_integers())
      result_.edges += real(t_.row_blocks) *
                       (kColumnCycles * real(t_.column_tiles) + kItemCycles * real(t_.column_blocks));
    const double runs = share_ * setting_.repeats;
    result_.loops *= runs;
    result_.edges = result_.edges * runs + (threads_ > 1 ? kHandOffCycles : 0);
    add_traffic();
    add_cold_constants();
    return result_;
  }

 private:
  bool is_packed(size_t operand) const { return o_.prepacked[operand] || (t_.pack && operand == o_.panel); }

  // Where a step has several terms, the first load of a tensor stands for them all.
  bool is_later_term(size_t operand) const { return nest_.shortcut && operand >= 2; }
  double bytes_of(size_t operand) const { return nest_.operands[operand].bytes() * terms_; }

  bool has_integers() const { return is_integer(nest_.dtype()); }

  // Whole tiles, and those cut short along either axis or both.
  void add_tiles() {
    const int64_t rows = o_.row_axis ? nest_.axes[*o_.row_axis].extent.fixed() : 1;
    const bool has_columns = o_.vector_axis && !o_.reduces_across_lanes(nest_);
    const int64_t vectors =
        has_columns ? ceil_div(nest_.axes[*o_.vector_axis].extent.fixed(), t_.lanes) : t_.vectors;
    const double others =
        real(t_.row_tiles * t_.column_tiles) / real(ceil_div(rows, t_.rows) * ceil_div(vectors, t_.vectors));
    for (const auto& [r, down] :
         {std::pair(t_.rows, rows / t_.rows), std::pair(rows % t_.rows, int64_t{1})}) {
      for (const auto& [v, across] :
           {std::pair(t_.vectors, vectors / t_.vectors), std::pair(vectors % t_.vectors, int64_t{1})}) {
        if (r == 0 || v == 0) continue;
        const double count = others * real(down * across);
        result_.loops += count * loop_cycles(real(r), real(v));
        result_.edges += count * edge_cycles(real(r), real(v));
      }
    }
  }

  double loop_cycles(double rows, double vectors) const {
    double steps = real(volume(nest_.reduce).fixed());
    int64_t innermost = nest_.reduce.empty() ? 1 : nest_.reduce.back().extent.fixed();
    if (o_.reduces_across_lanes(nest_)) {
      const int64_t extent = nest_.axes[*o_.vector_axis].extent.fixed();
      innermost = ceil_div(extent, t_.vectors * t_.lanes);
      steps *= real(innermost) / real(extent);
    }
    const double loop_starts = steps / real(std::max(innermost, t_.unroll));
    return steps * step_cycles(rows, vectors) + (nest_.reduce.empty() ? 0 : loop_starts * kLoopCycles);
  }

  double step_cycles(double rows, double vectors) const {
    double loads = t_.prefetch ? 0.5 / real(t_.unroll) : 0;  // in cycles
    double streamed = 0;                                     // bytes from the second-level cache
    double misses = 0;                                       // in cycles
    const bool panel_stays = t_.row_block > 1 && result_.panel_bytes <= 0.6 * real(target_.l1_bytes);
    for (size_t i = 0; i < nest_.operands.size() && !is_later_term(i); ++i) {
      const Access& operand = nest_.operands[i];
      const bool is_vector = o_.vector_axis && operand.varies(*o_.vector_axis);
      const double count =
          terms_ * (o_.row_axis && operand.varies(*o_.row_axis) ? rows : 1) * (is_vector ? vectors : 1);
      double cycles = 0.5;
      if (is_vector && !is_packed(i)) {
        cycles = vector_access_cycles(operand.strides[*o_.vector_axis], t_.lanes);
        if (is_misaligned(operand)) cycles += 0.5;
      }
      loads += count * cycles;
      if (t_.shares_window(nest_) && i == o_.window->operand)
        loads += window_cycles(rows, vectors, is_vector, cycles);
      if (i == o_.panel && !(panel_stays && is_packed(i)))
        streamed += count * t_.lanes * (is_packed(i) ? 4 : 8);
      if (!is_vector) streamed += count * (rows_evict_each_other(i, rows) ? real(kLineBytes) : 4);
      if (!is_packed(i) && steps_by_pages(operand)) misses += kPageMissCycles;
    }
    const double arithmetic = vectors * (rows * operations_of_cell() + decoding_of_step());
    const double pair_sums = nest_.shortcut ? 2 * rows * vectors : 0;
    const double instructions = arithmetic + pair_sums + 2 * loads + 3 / real(t_.unroll);
    const double bound =
        std::max({arithmetic / 2, loads, streamed / kSecondLevelBytesPerCycle,
                  instructions / kInstructionsPerCycle, nest_.reduce.empty() ? 0 : kLatency});
    // The additions take some of the multipliers' turns.
    const double additions = nest_.has_loose_products && has_integers() ? 0.1 * rows * vectors : 0;
    // No limit is ever quite reached, the less so the nearer the others are.
    return bound + additions + misses + 0.08 * loads + 0.05 * streamed / kSecondLevelBytesPerCycle +
           0.2 / real(t_.unroll);
  }

  double operations_of_cell() const {
    return o_.decoding > 0 && !nest_.has_inner_sums ? 1 : nest_.body_operations * unrolled_work();
  }

  // Shifts and masks have more units than products do.
  double decoding_of_step() const { return t_.pack ? 0 : o_.decoding * (nest_.has_inner_sums ? 0.5 : 1); }

  // No prefetcher follows such steps, and each needs another entry of the TLB.
  bool steps_by_pages(const Access& operand) const {
    const int64_t stride = nest_.reduce.empty() ? 0 : operand.strides.back();
    return stride != kIrregular && std::abs(stride) * 4 >= kPageBytes &&
           volume(nest_.reduce).fixed() > kTlbEntries;
  }

  // Addresses a page apart fall in one set of the first-level cache.
  bool rows_evict_each_other(size_t operand, double rows) const {
    if (!o_.row_axis || is_packed(operand)) return false;
    const int64_t stride = nest_.operands[operand].strides[*o_.row_axis];
    if (stride == 0 || stride == kIrregular) return false;
    return rows > real(kFirstLevelWays * kPageBytes / std::gcd(stride * 4, kPageBytes));
  }

  // Loads that taps share are saved, but need registers: vectors those of the taps' weights, and
  // broadcast values their own.
  double window_cycles(double rows, double vectors, bool is_vector, double per_load) const {
    const double taps = real(nest_.axes[o_.window->axis].extent.fixed());
    const double saved =
        (rows - ((rows - 1) * real(o_.window->step) + taps) / taps) * (is_vector ? vectors : 1);
    const double needed = rows * vectors + 1 + (is_vector ? taps : rows + vectors);
    return std::max(needed - target_.vector_registers(), 0.0) * 2 - saved * per_load;
  }

  // Unrolled points share most of their sums, and half of a table is zeros.
  double unrolled_work() const { return unrolled_points() > 1 ? unrolled_points() / 6 : 1; }

  double unrolled_points() const {
    double points = 1;
    for (size_t axis = 0; axis < nest_.spatial.size(); ++axis) {
      if (nest_.unrolled[axis]) points *= real(nest_.axes[axis].extent.fixed());
    }
    return points;
  }

  bool is_misaligned(const Access& operand) const {
    for (size_t axis = 0; axis < nest_.axes.size(); ++axis) {
      if (axis != o_.vector_axis && operand.strides[axis] != kIrregular &&
          operand.strides[axis] % t_.lanes != 0)
        return true;
    }
    return false;
  }

  double edge_cycles(double rows, double vectors) const {
    double results = rows * vectors * unrolled_points();
    const bool is_unrolled = has_integers() && t_.unrolled_loops == std::ssize(nest_.reduce);
    double cycles = (is_unrolled ? kUnrolledIntegerTileCycles : kTileCycles) +
                    real(t_.reduce_blocks - 1) * (kTileCycles + 1.5 * results);
    const bool turned = o_.transposed && t_.rows > 1;
    const bool scalar = o_.reduces_across_lanes(nest_) || !o_.vector_axis;
    if (o_.reduces_across_lanes(nest_)) {
      cycles += results + 5 * rows;
      results = rows;
    } else if (turned) {
      results = vectors * t_.lanes * real(ceil_div(static_cast<int64_t>(rows), t_.lanes));
      cycles += 3 * rows * vectors + results;
    }
    const auto access = [&](const Access& a) {
      return vector_access_cycles(scalar ? 0 : a.strides[turned ? *o_.row_axis : *o_.vector_axis], t_.lanes);
    };
    double per_result = 0.5 + access(nest_.result) + 0.5 * nest_.tail_operations;
    for (const Access& operand : nest_.tail_operands) {
      const bool is_shared = has_integers() && !turned && o_.row_axis && !operand.varies(*o_.row_axis);
      per_result += access(operand) / (is_shared ? rows : 1);
    }
    return cycles + results * (per_result + (scalar || turned ? 0 : short_store_cycles(vectors)));
  }

  // For each vector. Four that become bytes are one store if they are neighbours (partial_stores.h).
  double short_store_cycles(double vectors) const {
    if (nest_.result.element_bytes > 1 || o_.lanes_per_word > 1) return 0;
    const auto count = static_cast<int>(vectors);
    return count % 4 == 0 ? 0 : count % 2 == 0 ? 0.5 : count > 1 ? 0.8 : 1.5;
  }

  void add_packing() {
    if (!t_.pack) return;
    const Access& panel = nest_.operands[*o_.panel];
    const bool can_turn = std::ranges::count(panel.strides, 1) > 0;
    const double read =
        o_.decoding > 0 ? 0.5 * o_.decoding : vector_access_cycles(panel.strides[*o_.vector_axis], t_.lanes);
    const double vectors =
        real(t_.row_blocks * t_.column_tiles * t_.vectors) * real(volume(nest_.reduce).fixed());
    result_.edges += vectors * (2.5 + (can_turn ? std::min(read, 5.0) : read));
  }

  // How often an operand enters some core's second-level cache. Each of `blocks` needs all of it, and
  // `inner` says that they follow each other, with `part` bytes of it in use meanwhile.
  double passes(double bytes, double part, int64_t blocks, bool inner) const {
    if ((inner ? part : bytes) > cache_bytes()) return real(blocks);
    return inner ? 1 : std::min(threads_, real(blocks));
  }

  double cache_bytes() const { return 0.5 * real(target_.l2_bytes); }

  // The column tiles that share one operand of the rows; a batch axis, for one, gives each its own.
  int64_t columns_sharing(const Access& operand) const {
    int64_t columns = 1;
    for (size_t axis = 0; axis < nest_.spatial.size(); ++axis) {
      if (o_.is_column[axis] && !operand.varies(axis))
        columns *= ceil_div(nest_.axes[axis].extent.fixed(), t_.tile_extent(nest_, axis));
    }
    return columns;
  }

  double operand_traffic(size_t i) {
    const Access& operand = nest_.operands[i];
    const double whole = bytes_of(i);
    if (i == o_.panel)
      return whole * passes(whole, whole / real(t_.column_blocks), t_.row_blocks, !t_.rows_outer);
    const int64_t sharing = columns_sharing(operand);
    const double bytes = whole * real(sharing) / real(t_.column_tiles);
    const double part = bytes / real(t_.row_blocks);
    result_.row_block_bytes += part;
    if (part + result_.panel_bytes > 1.5 * cache_bytes()) return whole * real(sharing);
    return whole * passes(bytes, part, ceil_div(sharing, t_.column_block), t_.rows_outer);
  }

  // A block of integers that has whole rows, and so few that they stay in the first-level cache.
  bool fills_lines_at_once() const {
    return has_integers() && t_.column_blocks == 1 &&
           nest_.result.bytes() / real(t_.row_blocks) <= 0.25 * real(target_.l1_bytes);
  }

  void add_traffic() {
    double moved = 0;
    double distinct = 0;
    std::optional<TensorId> previous;
    for (size_t i = 0; i < nest_.operands.size() && !is_later_term(i); ++i) {
      const Access& operand = nest_.operands[i];
      if (std::exchange(previous, operand.load->tensor()) == operand.load->tensor()) continue;
      const double traffic = operand_traffic(i);
      if (operand.role == Role::kScratch) continue;
      moved += traffic * (t_.prefetch && i == o_.panel ? 0.3 : 1);
      distinct += bytes_of(i);
    }
    // A block that writes narrow strips of a wide result defeats the prefetchers.
    const bool in_strips =
        t_.column_tiles > 1 && (t_.row_block > 2 || (t_.column_blocks > 1 && !t_.rows_outer));
    const double streaming =
        in_strips && !fills_lines_at_once()
            ? 1 + 2 / real(t_.vectors) * (has_integers() ? 4.0 / nest_.result.element_bytes : 1)
            : 1;
    double results = nest_.result.role == Role::kScratch ? 0 : 2 * nest_.result.bytes();
    for (const Access& operand : nest_.tail_operands) results += operand.bytes();
    moved += results * streaming;
    distinct += results;
    const double spilled =
        std::clamp(distinct * setting_.repeats / threads_ / (2 * cache_bytes()), 0.05, 1.0);
    const double repeated = distinct > cache_bytes() ? setting_.repeats : 0.5 * setting_.repeats;
    result_.traffic = kExposed * spilled * moved * repeated * share_ / kLastLevelBytesPerCycle;
  }

  void add_cold_constants() {
    if (setting_.cache != CacheMode::kCold) return;
    for (size_t i = 0; i < nest_.operands.size() && !is_later_term(i); ++i) {
      if (!nest_.operands[i].is_constant()) continue;
      const bool divided = (i == o_.panel) != t_.rows_outer;
      const double cycles = bytes_of(i) / (divided ? threads_ : 1) / kMemoryBytesPerCycle;
      if (!t_.prefetch || i != o_.panel) {
        result_.cold += 0.8 * cycles;
        continue;
      }
      // Only the first pass over the weights has anything to hide, and the first panel comes unasked.
      const double passes =
          setting_.repeats * (t_.rows_outer ? std::max(real(t_.row_blocks) / threads_, 1.0) : 1);
      const double per_panel = t_.rows_outer ? 1 : real(t_.row_blocks);
      result_.cold += std::max(cycles - result_.loops / passes / per_panel, 0.0) + 0.1 * cycles +
                      0.8 * std::min(result_.panel_bytes / kMemoryBytesPerCycle, cycles);
    }
  }

  const Nest& nest_;
  const Tiling& t_;
  const Orientation& o_;
  const Setting& setting_;
  const Target& target_;
  double terms_ = real(nest_.terms_of_step());
  double threads_ = 1;  // that have work
  double share_ = 1;    // of the work, on the busiest
  Estimate result_;
};

}  // namespace

Estimate estimate_nest(const Nest& nest, const Tiling& tiling, const Setting& setting, size_t sample) {
  if (!nest.is_open()) return Estimator(nest, tiling, setting).run();
  const Tiling there = tiling_at(nest.samples[sample], tiling);
  return Estimator(nest.samples[sample], there,
                   {setting.target, setting.cache, there.threads, setting.repeats})
      .run();
}

Tiling plain_tiling(const Nest& nest, const std::vector<Orientation>& orientations, const Setting& setting) {
  constexpr int64_t kWhole = int64_t{1} << 40;
  constexpr int64_t kMaxPlainVectors = 4;  // a larger tile without a reduction only takes longer to compile
  const Target& target = *setting.target;
  std::optional<std::pair<double, Tiling>> best;
  for (const Orientation& orientation : orientations) {
    for (const int64_t rows : {1, 2, 4, 6, target.float_lanes()}) {
      for (const int64_t vectors : {4, 2, 1}) {
        const bool square = orientation.transposed && rows == target.float_lanes() && vectors == 1;
        if (nest.reduce.empty() && rows * vectors > kMaxPlainVectors && !square) continue;
        for (const int64_t row_block : {int64_t{1}, int64_t{8}, kWhole}) {
          for (const int64_t column_block : {kWhole, int64_t{1}}) {
            const TilingKnobs knobs{
                .rows = rows, .vectors = vectors, .row_block = row_block, .column_block = column_block};
            const Tiling tiling = fit_tiling(nest, orientation, knobs, target, setting.threads);
            const double cycles = geometric_mean(nest.samples.size(), [&](size_t sample) {
              return estimate_nest(nest, tiling, setting, sample).cycles();
            });
            if (!best || cycles < best->first) best.emplace(cycles, tiling);
          }
        }
      }
    }
  }
  return best->second;
}

}  // namespace autotune
