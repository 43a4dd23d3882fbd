// The knobs of a Compute on a GPU. They tile its main nest; each other stage is a kernel with a plain tiling.
#include <algorithm>

#include "ir/sizes.h"
#include "schedule/estimate.h"
#include "schedule/gpu/direct.h"
#include "schedule/gpu/gpu_algorithm.h"
#include "schedule/gpu/tensor.h"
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
  // The rest exist only where tensor cores are offered.
  kWarpRows,
  kWarpColumns,
  kWarpsDown,
  kWarpsAcross,
  kStageDepth,
  kStages,
  kUnrollStages,
  kGroup,
  kKnobCount,
};

enum class Schedule : uint8_t { kTiled, kDirect, kTensor };

constexpr const char* kScheduleNames[] = {"tiled", "direct", "tensor"};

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
  GpuSpace(const Algorithm& algorithm, Math math, const Target& target)
      : gpu_(target.gpu), buffers_(buffers_for(algorithm.compute)), main_(main_stage(algorithm.compute)) {
    for (const Stage& stage : algorithm.compute.stages)
      nests_.push_back(
          make_nest(flatten(algorithm.compute, with_missing_taps_guarded(stage, buffers_)), buffers_));
    if (std::optional<MatrixProduct> matrix = as_matrix_product(nest(), buffers_, gpu_)) {
      tensor_ = as_tensor_product(*matrix, buffers_, math, target);
      if (matrix->reuses_both()) product_ = std::move(matrix);
    }
    other_seconds_.resize(sizes_of(algorithm.compute).empty() ? 1 : kUsualShares.size());
    for (const Nest& other : nests_) {
      if (&other == &nest() || other.result.is_constant()) continue;
      const DirectTiling plain = plain_direct(other, gpu_);
      for (size_t sample = 0; sample < other_seconds_.size(); ++sample)
        other_seconds_[sample] += estimate_direct(sample_at(other, sample), plain, gpu_);
    }
    declare_knobs(algorithm.name);
    if (tensor_) declare_tensor_knobs();
  }

  std::string family() const override { return "gpu"; }

  std::optional<Point> normalize(Point point) const override {
    Point member(knobs_.size());
    choose(schedule_of(point), member);
    const auto set = [&](KnobIndex knob, int64_t value) { member[knob] = position_of(knob, value); };
    if (schedule_of(point) == Schedule::kTensor) {
      const TensorTiling t = tensor_at(point);
      set(kWarpRows, t.per_warp[kRowSide]);
      set(kWarpColumns, t.per_warp[kColumnSide]);
      set(kWarpsDown, t.warps[kRowSide]);
      set(kWarpsAcross, t.warps[kColumnSide]);
      set(kStageDepth, t.depth);
      set(kStages, t.stages);
      set(kUnrollStages, t.unrolled ? 1 : 0);
      set(kGroup, t.group);
      set(kSplit, t.split);
    } else if (schedule_of(point) == Schedule::kTiled) {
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
    const auto mean = [&](const auto& estimate_one, const auto&... tiled) {
      return geometric_mean(other_seconds_.size(), [&](size_t sample) {
        return other_seconds_[sample] + estimate_one(sample_at(nest(), sample), tiled..., gpu_);
      });
    };
    switch (schedule_of(point)) {
      case Schedule::kTensor: return mean(estimate_tensor, *tensor_, tensor_at(point));
      case Schedule::kTiled: return mean(estimate_matrix, *product_, matrix_at(point));
      case Schedule::kDirect: break;
    }
    return mean(estimate_direct, direct_at(point));
  }

  std::vector<float> features(const Point& point) const override {
    const LaunchNeeds launch = launch_at(point);
    std::vector<double> values = {schedule_of(point) == Schedule::kTiled ? 1.0 : 0.0,
                                  static_cast<double>(point[kOrder]), *estimate(point) * 1e9,
                                  static_cast<double>(launch.blocks) / gpu_.units, nest().result.bytes()};
    for (const KnobIndex knob : {kRows, kColumns, kThreadsDown, kThreadsAcross, kWarpAcross, kDepth, kUnroll,
                                 kStaging, kPadded, kTeam, kSplit}) {
      values.push_back(static_cast<double>(number(point, knob)));
    }
    for (const int64_t size :
         {number(point, kRows) * number(point, kColumns), number(point, kRows) * number(point, kThreadsDown),
          number(point, kColumns) * number(point, kThreadsAcross), launch.threads, launch.registers,
          launch.shared_bytes, launch.resident_blocks(gpu_), most_points(nest().reduce),
          std::ssize(nest().reduce)}) {
      values.push_back(static_cast<double>(size));
    }
    const bool is_tensor = schedule_of(point) == Schedule::kTensor;
    for (size_t knob = kWarpRows; knob < kKnobCount; ++knob)
      values.push_back(is_tensor ? static_cast<double>(number(point, knob)) : 0);
    for (const auto& [lines, warps] : {std::pair(kWarpRows, kWarpsDown), {kWarpColumns, kWarpsAcross}})
      values.push_back(is_tensor ? static_cast<double>(number(point, lines) * number(point, warps)) : 0);
    std::vector<float> features;
    for (const double value : values) features.push_back(static_cast<float>(log_size(value)));
    return features;
  }

  Program lower(const Point& point) const override {
    Program program{.buffers = buffers_};
    for (const Nest& each : nests_) {
      if (&each != &nest()) {
        lower_direct(each, plain_direct(each, gpu_), gpu_, program);
      } else if (schedule_of(point) == Schedule::kTensor) {
        lower_tensor(nest(), *tensor_, tensor_at(point), gpu_, program);
      } else if (schedule_of(point) == Schedule::kTiled) {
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

  // For bytes each instruction is an algorithm, as on a CPU. That knob then decides about tensor cores.
  bool has_tensor_algorithm() const { return tensor_ && tensor_->of_bytes != nullptr; }

  Schedule schedule_of(const Point& point) const {
    const Schedule named = schedules_[point[kSchedule]];
    if (!has_tensor_algorithm()) return named;
    if (point[kAlgorithm] == 1) return Schedule::kTensor;
    return named == Schedule::kTensor ? schedules_[0] : named;
  }

  void choose(Schedule schedule, Point& point) const {
    point[kSchedule] = static_cast<int32_t>(std::ranges::find(schedules_, schedule) - schedules_.begin());
    point[kAlgorithm] = schedule == Schedule::kTensor && has_tensor_algorithm() ? 1 : 0;
  }

  LaunchNeeds launch_at(const Point& point) const {
    if (schedule_of(point) == Schedule::kTensor) return tensor_at(point).launch;
    return schedule_of(point) == Schedule::kTiled ? matrix_at(point).launch : direct_at(point).launch;
  }

  TensorTiling tensor_at(const Point& point) const {
    const TensorKnobs knobs{.per_warp = {number(point, kWarpRows), number(point, kWarpColumns)},
                            .warps = {number(point, kWarpsDown), number(point, kWarpsAcross)},
                            .depth = number(point, kStageDepth),
                            .stages = number(point, kStages),
                            .unrolled = number(point, kUnrollStages) == 1,
                            .group = number(point, kGroup),
                            .split = number(point, kSplit)};
    return fit_tensor(nest(), *tensor_, knobs, gpu_);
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
    const int64_t rows = product ? product->largest.lines[kRowSide] : 1;
    const int64_t columns = product ? product->largest.lines[kColumnSide] : 1;
    const bool direct = !product || std::ranges::any_of(product->sides, [](const MatrixProduct::Side& side) {
      return fewest_points(side.axes) < kEnoughLines;
    });
    const int64_t steps = most_points(nest().reduce);
    const int64_t most_threads = std::min(gpu_.max_threads, gpu_.is_serial() ? 256 : 1024);
    const auto up_to = [](int64_t a, int64_t b) { return powers_of_two_covering(std::min(a, b)); };
    knobs_.resize(kAlgorithm + 1);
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
    if (product) offer(Schedule::kTiled);
    if (direct) offer(Schedule::kDirect);
    knobs_[kAlgorithm] = {.name = "algorithm", .values = {algorithm}, .neutral = Json(algorithm)};
  }

  void offer(Schedule schedule) {
    schedules_.push_back(schedule);
    knobs_[kSchedule].values.emplace_back(kScheduleNames[static_cast<size_t>(schedule)]);
  }

  void declare_tensor_knobs() {
    const auto add = [&](const char* name, const std::set<int64_t>& values) {
      knobs_.push_back({.name = name, .values = listed(values), .neutral = Json(*values.begin())});
    };
    const int64_t slice = tensor_->slice();
    add("warp_rows", {16, 32, 64});
    add("warp_columns", {16, 32, 64});
    add("warps_down", {1, 2, 4, 8});
    add("warps_across", {1, 2, 4, 8});
    add("stage_depth", {2 * slice, 4 * slice, 8 * slice});
    add("stages", {2, 3, 4, 5});
    add("unroll_stages", {0, 1});
    add("group", {1, 2, 4, 8, 16});
    offer(Schedule::kTensor);
    if (has_tensor_algorithm()) knobs_[kAlgorithm].values.emplace_back(std::string(tensor_->of_bytes->name));
  }

  Point point_with(std::initializer_list<std::pair<KnobIndex, int64_t>> values, Point point) const {
    for (const auto& [knob, value] : values) point[knob] = position_of(knob, value);
    return point;
  }

  std::vector<Point> starts() const override {
    std::vector<Point> starts;
    Point start = point_with({{kRows, 4},
                              {kColumns, 4},
                              {kThreadsDown, 8},
                              {kThreadsAcross, 16},
                              {kWarpAcross, 8},
                              {kDepth, 16},
                              {kUnroll, 4},
                              {kPadded, 1}},
                             Point(knobs_.size()));
    for (const Schedule schedule : schedules_) {
      choose(schedule, start);
      // The schedules' estimates are too rough to overrule tensor cores where nothing slows their copies.
      if (tensor_ && tensor_->moves_whole_chunks() && schedule != Schedule::kTensor) continue;
      // Offered for the smallest calls, it would be far the slowest in the largest, which its estimate
      // misses.
      if (schedule == Schedule::kDirect && product_ &&
          std::ranges::min(product_->largest.lines) >= kEnoughLines)
        continue;
      for (const int64_t split : {1, 8}) {
        start[kSplit] = position_of(kSplit, split);
        if (schedule == Schedule::kTensor) {
          for (const int64_t lines : {32, 64})
            starts.push_back(point_with(
                {{kWarpRows, lines}, {kWarpColumns, lines}, {kWarpsDown, 2}, {kWarpsAcross, 2}, {kStages, 3}},
                start));
          continue;
        }
        for (start[kStaging] = 0; start[kStaging] < std::ssize(knobs_[kStaging].values); ++start[kStaging])
          starts.push_back(start);
        start[kStaging] = 0;
      }
    }
    return starts;
  }

  std::span<const Move> moves(const Point& start) const override {
    static constexpr Move kMoves[] = {
        {kThreadsDown, kThreadsAcross}, {kRows, kColumns}, {kDepth, kUnroll}, {kRows, kThreadsDown},
        {kColumns, kThreadsAcross},     {kSplit, kTeam},   {kSplit, kRows},   {kThreadsAcross, kTeam}};
    static constexpr Move kTensorMoves[] = {
        {kStageDepth, kStages},  {kWarpsDown, kWarpsAcross},   {kWarpRows, kWarpColumns},
        {kWarpRows, kWarpsDown}, {kWarpColumns, kWarpsAcross}, {kSplit, kWarpRows},
        {kSplit, kGroup},        {kStages, kUnrollStages}};
    if (schedule_of(start) == Schedule::kTensor) return kTensorMoves;
    return kMoves;
  }

  GpuLimits gpu_;
  std::vector<Tensor> buffers_;
  size_t main_;
  std::vector<Nest> nests_;
  std::optional<MatrixProduct> product_;  // of the main nest
  std::optional<TensorProduct> tensor_;
  std::vector<Schedule> schedules_;     // as their knob lists them
  std::vector<Seconds> other_seconds_;  // of the other nests, by sample
};

}  // namespace

std::unique_ptr<ScheduleSpace> make_gpu_space(const Compute& compute, const Target& target) {
  return std::make_unique<GpuSpace>(gpu_algorithm(compute, target), compute.math, target);
}

}  // namespace autotune
