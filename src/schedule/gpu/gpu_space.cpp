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

// Both factors are staged before they meet, so the pixel's load must know of the tap.
Stage with_missing_taps_guarded(Stage stage, const std::vector<Tensor>& tensors) {
  if (const std::optional<MissingTaps> missing = find_missing_taps(stage.body, tensors)) {
    stage.body = rewrite(stage.body, Op::kLoad, [&](const Expr& old) {
      return old == missing->pixel ? guarded(old, missing->has_tap) : old;
    });
  }
  return stage;
}

class GpuSpace final : public KnobSpace {
 public:
  GpuSpace(const Algorithm& algorithm, const GpuLimits& gpu)
      : gpu_(gpu), buffers_(buffers_for(algorithm.compute)), main_(main_stage(algorithm.compute)) {
    for (const Stage& stage : algorithm.compute.stages)
      nests_.push_back(
          make_nest(flatten(algorithm.compute, with_missing_taps_guarded(stage, buffers_)), buffers_));
    product_ = as_matrix_product(nest(), gpu);
    for (const Nest& other : nests_) {
      if (&other != &nest() && !other.result.is_constant())
        other_seconds_ += estimate_direct(other, plain_direct(other, gpu), gpu);
    }
    declare_knobs(algorithm.name);
  }

  std::string family() const override { return "gpu"; }

  std::optional<Point> normalize(Point point) const override {
    Point member(kKnobCount);
    member[kSchedule] = point[kSchedule];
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
    return other_seconds_ + (is_tiled(point) ? estimate_matrix(nest(), *product_, matrix_at(point), gpu_)
                                             : estimate_direct(nest(), direct_at(point), gpu_));
  }

  std::vector<float> features(const Point& point) const override {
    const LaunchNeeds launch = launch_at(point);
    std::vector<double> values = {is_tiled(point) ? 1.0 : 0.0, static_cast<double>(point[kOrder]),
                                  *estimate(point) * 1e9, static_cast<double>(launch.blocks) / gpu_.units,
                                  nest().result.bytes()};
    for (const KnobIndex knob : {kRows, kColumns, kThreadsDown, kThreadsAcross, kWarpAcross, kDepth, kUnroll,
                                 kStaging, kPadded, kTeam, kSplit}) {
      values.push_back(static_cast<double>(number(point, knob)));
    }
    for (const int64_t size :
         {number(point, kRows) * number(point, kColumns), number(point, kRows) * number(point, kThreadsDown),
          number(point, kColumns) * number(point, kThreadsAcross), launch.threads, launch.registers,
          launch.shared_bytes, launch.resident_blocks(gpu_), volume(nest().reduce),
          std::ssize(nest().reduce)}) {
      values.push_back(static_cast<double>(size));
    }
    std::vector<float> features;
    for (const double value : values) features.push_back(static_cast<float>(log_size(value)));
    return features;
  }

  Program lower(const Point& point) const override {
    Program program{.buffers = buffers_};
    for (const Nest& each : nests_) {
      if (&each != &nest()) {
        lower_direct(each, plain_direct(each, gpu_), gpu_, program);
      } else if (is_tiled(point)) {
        lower_matrix(nest(), *product_, matrix_at(point), gpu_, program);
      } else {
        lower_direct(nest(), direct_at(point), gpu_, program);
      }
    }
    std::ranges::stable_partition(program.kernels, &Kernel::setup);
    return program;
  }

 private:
  const Nest& nest() const { return nests_[main_]; }
  bool is_tiled(const Point& point) const { return product_ && point[kSchedule] == 0; }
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
    return fit_matrix(nest(), *product_, knobs, gpu_);
  }

  DirectTiling direct_at(const Point& point) const {
    return fit_direct(nest(),
                      {number(point, kThreadsAcross), number(point, kTeam), number(point, kColumns),
                       number(point, kUnroll), number(point, kSplit)},
                      gpu_);
  }

  void declare_knobs(const std::string& algorithm) {
    const std::optional<MatrixProduct>& product = product_;
    const int64_t rows = product ? product->sides[kRowSide].lines() : 1;
    const int64_t columns = product ? product->sides[kColumnSide].lines() : 1;
    const bool direct = std::min(rows, columns) < kEnoughLines;
    const int64_t steps = volume(nest().reduce);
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
    knobs_[kAlgorithm] = {.name = "algorithm", .values = {algorithm}, .neutral = Json(algorithm)};
  }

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
  std::vector<Tensor> buffers_;
  size_t main_;
  std::vector<Nest> nests_;
  std::optional<MatrixProduct> product_;  // of the main nest
  Seconds other_seconds_ = 0;
};

}  // namespace

std::unique_ptr<ScheduleSpace> make_gpu_space(const Compute& compute, const Target& target) {
  return std::make_unique<GpuSpace>(plain_algorithm(compute), target.gpu);
}

}  // namespace autotune
