// The knobs of a Compute on a GPU. They tile its main nest; each other stage is a kernel with a plain tiling.
#include <algorithm>

#include "schedule/algorithms.h"
#include "schedule/gpu/direct.h"
#include "schedule/gpu/matrix.h"
#include "schedule/knob_space.h"

namespace autotune {
namespace {

// The direct schedule reads kThreadsAcross as its threads and kColumns as its lanes.
enum KnobIndex : uint8_t {
  kRows,
  kColumns,
  kThreadsDown,
  kThreadsAcross,
  kWarpAcross,
  kDepth,
  kUnroll,
  kStaging,
  kPadded,
  kOrder,
  kTeam,
  kSplit,
  kSchedule,
  kAlgorithm,
  kKnobCount,
};

// With this many lines on both sides, a thread for each result is never the fastest.
constexpr int64_t kEnoughLines = 16;
constexpr int64_t kMaxSplit = 128;
constexpr int64_t kMaxUnroll = 16;

// An algorithm's stages, ready to tile.
struct Variant {
  Variant(const Algorithm& algorithm, const GpuLimits& gpu)
      : name(algorithm.name), buffers(buffers_for(algorithm.compute)), main(main_stage(algorithm.compute)) {
    for (const Stage& stage : algorithm.compute.stages)
      nests.push_back(make_nest(flatten(algorithm.compute, stage), buffers));
    product = as_matrix_product(nests[main], gpu);
    for (size_t s = 0; s < nests.size(); ++s) {
      if (s == main || nests[s].result.is_constant()) continue;
      other_seconds += estimate_direct(nests[s], plain_direct(nests[s], gpu), gpu);
    }
  }

  std::string name;
  std::vector<Tensor> buffers;
  size_t main;
  std::vector<Nest> nests;
  std::optional<MatrixProduct> product;
  Seconds other_seconds = 0;
};

// F(6,3) is left out, since its 64 points overflow a thread's registers.
std::vector<Variant> variants_of(const Compute& written, const GpuLimits& gpu) {
  const Compute compute = inline_stages(written);
  if (std::optional<Compute> phased = split_phases(compute))
    return {Variant({"phases", std::move(*phased)}, gpu)};
  std::vector<Variant> variants = {Variant({"direct", compute}, gpu)};
  for (const int outputs : {2, 4}) {
    std::optional<Compute> transformed = variants[0].product ? winograd(compute, outputs) : std::nullopt;
    if (!transformed) continue;
    Variant variant({"winograd" + std::to_string(outputs), std::move(*transformed)}, gpu);
    if (variant.product) variants.push_back(std::move(variant));
  }
  return variants;
}

class GpuSpace final : public KnobSpace {
 public:
  GpuSpace(const Compute& compute, const GpuLimits& gpu, Rounding rounding)
      : gpu_(gpu), rounding_(rounding), variants_(variants_of(compute, gpu)) {
    declare_knobs();
  }

  std::string family() const override { return "gpu"; }

  std::optional<Point> normalize(Point point) const override {
    Point member(kKnobCount);
    member[kSchedule] = point[kSchedule];
    member[kAlgorithm] = algorithm_at(point);
    const auto set = [&](KnobIndex knob, int64_t value) { member[knob] = position_of(knob, value); };
    if (is_tiled(point)) {
      const MatrixTiling t = matrix_at(point);
      set(kRows, t.per_thread[kRowSide]);
      set(kColumns, t.per_thread[kColumnSide]);
      set(kThreadsDown, t.threads[kRowSide]);
      set(kThreadsAcross, t.threads[kColumnSide]);
      set(kWarpAcross, t.warp_across);
      set(kDepth, t.depth);
      set(kUnroll, t.unroll);
      set(kStaging, static_cast<int64_t>(t.staging));
      set(kPadded, t.padded ? 1 : 0);
      set(kSplit, t.split);
      member[kOrder] = t.rows_outer ? 0 : 1;
    } else {
      const DirectTiling t = direct_at(point);
      set(kThreadsAcross, t.threads);
      set(kColumns, t.lanes);
      set(kTeam, t.team);
      set(kUnroll, t.unroll);
      set(kSplit, t.split);
    }
    if (launch_at(member).blocks > gpu_.max_blocks) return std::nullopt;
    return member;
  }

  std::optional<Seconds> estimate(const Point& point) const override {
    return variant(point).other_seconds +
           (is_tiled(point) ? estimate_matrix(nest(point), *variant(point).product, matrix_at(point), gpu_)
                            : estimate_direct(nest(point), direct_at(point), gpu_));
  }

  std::vector<float> features(const Point& point) const override {
    const LaunchNeeds launch = launch_at(point);
    std::vector<double> values = {is_tiled(point) ? 1.0 : 0.0,
                                  static_cast<double>(point[kOrder]),
                                  static_cast<double>(algorithm_at(point)),
                                  *estimate(point) * 1e9,
                                  static_cast<double>(launch.blocks) / gpu_.units,
                                  nest(point).result.bytes()};
    for (const KnobIndex knob : {kRows, kColumns, kThreadsDown, kThreadsAcross, kWarpAcross, kDepth, kUnroll,
                                 kStaging, kPadded, kTeam, kSplit}) {
      values.push_back(static_cast<double>(number(point, knob)));
    }
    for (const int64_t size :
         {number(point, kRows) * number(point, kColumns), number(point, kRows) * number(point, kThreadsDown),
          number(point, kColumns) * number(point, kThreadsAcross), launch.threads, launch.registers,
          launch.shared_bytes, launch.resident_blocks(gpu_), volume(nest(point).reduce),
          std::ssize(nest(point).reduce)}) {
      values.push_back(static_cast<double>(size));
    }
    std::vector<float> features;
    for (const double value : values) features.push_back(static_cast<float>(log_size(value)));
    return features;
  }

  Program lower(const Point& point) const override {
    Program program{.buffers = variant(point).buffers};
    for (const Nest& each : variant(point).nests) {
      if (&each != &nest(point)) {
        lower_direct(each, plain_direct(each, gpu_), gpu_, program);
      } else if (is_tiled(point)) {
        lower_matrix(nest(point), *variant(point).product, matrix_at(point), gpu_, program);
      } else {
        lower_direct(nest(point), direct_at(point), gpu_, program);
      }
    }
    std::ranges::stable_partition(program.kernels, &Kernel::setup);
    return program;
  }

 private:
  // The knobs stay those of the whole space, so that a config means the same in both.
  int32_t algorithm_at(const Point& point) const {
    return rounding_ == Rounding::kExact ? 0 : point[kAlgorithm];
  }
  const Variant& variant(const Point& point) const { return variants_[algorithm_at(point)]; }
  const Nest& nest(const Point& point) const { return variant(point).nests[variant(point).main]; }
  bool is_tiled(const Point& point) const { return variant(point).product && point[kSchedule] == 0; }
  LaunchNeeds launch_at(const Point& point) const {
    return is_tiled(point) ? matrix_at(point).launch : direct_at(point).launch;
  }

  MatrixTiling matrix_at(const Point& point) const {
    const MatrixKnobs knobs{.per_thread = {number(point, kRows), number(point, kColumns)},
                            .threads = {number(point, kThreadsDown), number(point, kThreadsAcross)},
                            .warp_across = number(point, kWarpAcross),
                            .depth = number(point, kDepth),
                            .unroll = number(point, kUnroll),
                            .split = number(point, kSplit),
                            .staging = static_cast<Staging>(number(point, kStaging)),
                            .padded = number(point, kPadded) == 1,
                            .rows_outer = point[kOrder] == 0};
    return fit_matrix(nest(point), *variant(point).product, knobs, gpu_);
  }

  DirectTiling direct_at(const Point& point) const {
    return fit_direct(nest(point),
                      {number(point, kThreadsAcross), number(point, kTeam), number(point, kColumns),
                       number(point, kUnroll), number(point, kSplit)},
                      gpu_);
  }

  // Winograd's products are smaller than the first algorithm's, whose ranges therefore serve all.
  void declare_knobs() {
    const Variant& first = variants_[0];
    const std::optional<MatrixProduct>& product = first.product;
    const int64_t rows = product ? product->sides[kRowSide].lines() : 1;
    const int64_t columns = product ? product->sides[kColumnSide].lines() : 1;
    const bool direct = std::min(rows, columns) < kEnoughLines;
    const int64_t steps = volume(first.nests[first.main].reduce);
    const int64_t most_threads = std::min(gpu_.max_threads, gpu_.is_serial() ? 256 : 1024);
    const auto up_to = [](int64_t a, int64_t b) { return powers_of_two_covering(std::min(a, b)); };
    knobs_.resize(kKnobCount);
    knobs_[kRows] = {"rows", up_to(rows, 8)};
    knobs_[kColumns] = {"columns",
                        powers_of_two_covering(std::max<int64_t>(
                            std::min<int64_t>(columns, gpu_.vector_lanes * (gpu_.is_serial() ? 4 : 2)),
                            direct ? gpu_.vector_lanes : 1))};
    knobs_[kThreadsDown] = {"threads_down", up_to(rows, 64)};
    knobs_[kThreadsAcross] = {"threads_across",
                              direct ? powers_of_two_covering(most_threads) : up_to(columns, 64)};
    knobs_[kWarpAcross] = {"warp_across", powers_of_two_covering(product ? gpu_.warp : 1)};
    knobs_[kDepth] = {"depth", up_to(product ? steps : 1, gpu_.is_serial() ? 256 : 32)};
    knobs_[kUnroll] = {"unroll", up_to(steps, kMaxUnroll)};
    knobs_[kStaging] = {"staging", product ? listed({0, 1, 2}) : listed({0})};
    knobs_[kPadded] = {"padded", product ? listed({0, 1}) : listed({0})};
    knobs_[kOrder] = {"outer", product ? std::vector<Json>{"rows", "columns"} : std::vector<Json>{"rows"}};
    knobs_[kTeam] = {"team", up_to(direct ? steps : 1, most_threads)};
    knobs_[kSplit] = {"split", up_to(steps, kMaxSplit)};
    knobs_[kSchedule] = {"schedule"};
    if (product) knobs_[kSchedule].values.emplace_back("tiled");
    if (direct) knobs_[kSchedule].values.emplace_back("direct");
    knobs_[kAlgorithm] = {.name = "algorithm", .neutral = Json(first.name)};
    for (const Variant& each : variants_) knobs_[kAlgorithm].values.emplace_back(each.name);
  }

  // None is Winograd's: whether its three kernels beat one is for a measurement to say.
  std::vector<Point> starts() const override {
    std::vector<Point> starts;
    Point start(kKnobCount);
    for (const auto& [knob, value] : {std::pair(kRows, 4),
                                      {kColumns, 4},
                                      {kThreadsDown, 8},
                                      {kThreadsAcross, 16},
                                      {kWarpAcross, 8},
                                      {kDepth, 16},
                                      {kUnroll, 4},
                                      {kPadded, 1}}) {
      start[knob] = position_of(knob, value);
    }
    for (start[kSchedule] = 0; start[kSchedule] < std::ssize(knobs_[kSchedule].values); ++start[kSchedule]) {
      for (const int64_t split : {1, 8}) {
        start[kSplit] = position_of(kSplit, split);
        for (start[kStaging] = 0; start[kStaging] < std::ssize(knobs_[kStaging].values); ++start[kStaging])
          starts.push_back(start);
      }
    }
    return starts;
  }

  std::span<const Move> moves() const override {
    static constexpr Move kMoves[] = {
        {kThreadsDown, kThreadsAcross}, {kRows, kColumns}, {kDepth, kUnroll}, {kRows, kThreadsDown},
        {kColumns, kThreadsAcross},     {kSplit, kTeam},   {kSplit, kRows},   {kThreadsAcross, kTeam}};
    return kMoves;
  }

  GpuLimits gpu_;
  Rounding rounding_;
  std::vector<Variant> variants_;
};

}  // namespace

std::unique_ptr<ScheduleSpace> make_gpu_space(const Compute& compute, const Target& target,
                                              Rounding rounding) {
  return std::make_unique<GpuSpace>(compute, target.gpu, rounding);
}

}  // namespace autotune
