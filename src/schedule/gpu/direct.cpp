#include "schedule/gpu/direct.h"

#include <algorithm>
#include <cmath>

#include "ir/verify.h"
#include "schedule/estimate.h"
#include "schedule/long_sums.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

constexpr int64_t kMaxUnrolledLoads = 64;
constexpr int64_t kDirectBaseRegisters = 32;
// What Mali allows a kernel with the most registers.
constexpr int64_t kThreadsOfAnyMobileKernel = 64;

bool runs_along_reduction(const Nest& nest) {
  if (nest.reduce.empty() || nest.operands.empty() || nest.keeps_order()) return false;
  // Each step reads a run of words, and the next step the next run.
  if (nest.has_inner_sums) return true;
  const Access& largest = *std::ranges::max_element(nest.operands, {}, &Access::elements);
  // Overlapping windows run along the results too, and those have the more to share.
  const bool along_results =
      !nest.spatial.empty() && largest.strides[nest.spatial.size() - 1] != 0 &&
      largest.strides[nest.spatial.size() - 1] < nest.reduce.back().extent.most() * 2 &&
      nest.reduce.size() > 1;
  return largest.strides.back() == 1 && !along_results;
}

// The axes' values in the vector of this number. Its lanes divide the last extent, so they need no division.
void bind_vector(Bindings& bindings, std::vector<Axis> axes, const Expr& number, int lanes) {
  if (axes.empty()) return;
  axes.back().extent /= lanes;
  bind_position(bindings, axes, number);
  bindings.back().second = bindings.back().second * lanes + lane(lanes);
}

class DirectLowering {
 public:
  DirectLowering(const Nest& nest, const DirectTiling& t, Program& program)
      : nest_(nest),
        t_(t),
        program_(program),
        writer_(nest, t.split, program),
        grid_(t.grid(volume(nest.spatial), volume(nest.reduce))) {
    const Expr block = counter(kWorkItem, grid_.blocks);
    const Expr thread = variable(kThread, {0, t.threads - 1});
    const int64_t teams = t.threads / t.team;
    member_ = t.along_reduction ? thread % t.team : thread / teams;
    part_ = block % t.split;
    const Expr point = block / t.split * teams + (t.along_reduction ? thread / t.team : thread % teams);
    has_point_ = less(point, grid_.points);
    // A thread beyond the end repeats the last point, as it must still reach every barrier.
    body_ = {Let{"$point", min(point, Expr(grid_.points - 1))}};
    bind_vector(point_, nest.spatial, counter("$point", grid_.points), result_lanes());
  }

  const ResultWriter& writer() const { return writer_; }

  Kernel kernel() {
    Expr total = nest_.reduce.empty() ? substitute(nest_.body, point_) : reduce();
    if (t_.team > 1) total = add_up_team(total);
    body_.emplace_back(writer_.store(point_, part_, total, all_of({has_point_, less(member_, 1)})));
    return {nest_.name, grid_.blocks, std::move(body_), nest_.result.is_constant(), t_.threads};
  }

 private:
  int result_lanes() const { return t_.along_reduction ? 1 : static_cast<int>(t_.lanes); }

  Expr term(const Expr& step) const {
    const int lanes = t_.along_reduction ? static_cast<int>(t_.lanes) : 1;
    const Expr place = (part_ * grid_.steps + step) * t_.team + member_;
    const bool is_even = grid_.places.is_multiple_of(t_.team * t_.split);
    Bindings bindings = point_;
    // An empty reduction has no steps, so here there is a last place.
    bind_vector(bindings, nest_.reduce, is_even ? place : min(place, Expr(grid_.places - 1)), lanes);
    const Expr value = substitute(nest_.body, bindings);
    return is_even ? value : select(less(place, grid_.places), value, nest_.identity());
  }

  Expr reduce() {
    const Expr total = value_variable("total", nest_.dtype(), static_cast<int>(t_.lanes));
    const auto add = [&](Block& block, const Expr& step) {
      block.emplace_back(Assign{total, combine(nest_.reduction, total, term(step))});
    };
    body_.emplace_back(Assign{total, nest_.identity()});
    const Axis round{"$round", grid_.steps / t_.unroll};
    Block steps;
    Block looped;
    for (int64_t i = 0; i < t_.unroll && round.extent != 0; ++i)
      add(round.extent != 1 ? looped : steps, round.index() * t_.unroll + i);
    if (!looped.empty()) steps.emplace_back(Loop{round.name, 0, round.extent, std::move(looped)});
    const Axis rest{"$rest", grid_.steps % t_.unroll};
    const Expr done = round.extent * t_.unroll;
    if (rest.extent.is_fixed()) {
      for (int64_t i = 0; i < rest.extent.fixed(); ++i) add(steps, done + i);
    } else {
      Block single;
      add(single, done + rest.index());
      steps.emplace_back(Loop{rest.name, 0, rest.extent, std::move(single)});
    }
    append(body_, add_in_blocks(std::move(steps), {total}, blocks_for_sum(nest_, grid_.steps.most())));
    return t_.along_reduction ? horizontal(nest_.reduction, total) : total;
  }

  // Each round halves the members that still hold a part.
  Expr add_up_team(const Expr& own) {
    const int lanes = result_lanes();
    const TensorId shared =
        add_buffer(program_, nest_.name + "_team", t_.threads * lanes, Role::kScratch, nest_.dtype());
    const Expr place = variable(kThread, {0, t_.threads - 1}) * lanes + lane(lanes);
    const int64_t apart = (t_.along_reduction ? 1 : t_.threads / t_.team) * lanes;
    const Expr total = value_variable("team_total", nest_.dtype(), lanes);
    body_.emplace_back(Assign{total, own});
    for (int64_t half = t_.team / 2; half > 0; half /= 2) {
      const Expr gives = all_of({at_least(member_, half), less(member_, 2 * half)});
      body_.emplace_back(Store{shared, place, total, gives});
      body_.emplace_back(Barrier{});
      const Expr given = load(shared, {place + half * apart}, less(member_, half), nest_.identity());
      body_.emplace_back(Assign{total, combine(nest_.reduction, total, given)});
    }
    return total;
  }

  const Nest& nest_;
  const DirectTiling& t_;
  Program& program_;
  ResultWriter writer_;
  DirectGrid<Dim> grid_;
  Expr member_;
  Expr part_;
  Expr has_point_;
  Bindings point_;
  Block body_;
};

}  // namespace

DirectTiling fit_direct(const Nest& nest, const DirectKnobs& knobs, const GpuLimits& gpu) {
  DirectTiling t{knobs, runs_along_reduction(nest)};
  const auto loads = std::max<int64_t>(std::ssize(nest.operands), 1);
  const std::vector<Axis>& vector_axes = t.along_reduction ? nest.reduce : nest.spatial;
  t.lanes = std::min<int64_t>(t.lanes, gpu.vector_lanes);
  while (t.lanes > 1 && (vector_axes.empty() || !vector_axes.back().extent.is_multiple_of(t.lanes)))
    t.lanes /= 2;
  const int64_t results = most_points(nest.spatial);
  const int64_t terms = most_points(nest.reduce);
  const int64_t points = ceil_div(results, t.along_reduction ? 1 : t.lanes);
  const int64_t places = ceil_div(terms, t.along_reduction ? t.lanes : 1);

  const int64_t held = 2 + std::min<int64_t>(loads, 6);
  t.launch.registers = std::min<int64_t>(kDirectBaseRegisters + t.lanes * held * registers_for(nest.dtype()),
                                         gpu.max_registers);
  t.launch.threads =
      power_of_two_within(std::min<int64_t>(std::max<int64_t>(t.threads, gpu.warp), gpu.max_threads));
  while (t.launch.threads > 1 && (!t.launch.registers_fit(gpu) ||
                                  t.launch.threads * t.lanes * size_of(nest.dtype()) > gpu.shared_bytes))
    t.launch.threads /= 2;
  // A team pays only where it has work, and the results alone would not fill the device in some call.
  const int64_t enough_threads = 4 * int64_t{gpu.units} * gpu.threads_per_unit;
  const int64_t filling =
      enough_threads / ceil_div(fewest_points(nest.spatial), t.along_reduction ? 1 : t.lanes);
  const int64_t largest_team = t.along_reduction ? std::max<int64_t>(gpu.warp, filling) : filling;
  t.team = std::min({nest.keeps_order() ? 1 : t.team, t.launch.threads, power_of_two_within(places),
                     power_of_two_within(std::max<int64_t>(largest_team, 1))});
  t.threads = t.launch.threads = std::min(t.launch.threads, power_of_two_from(points) * t.team);
  t.split = fit_split(nest, t.split, ceil_div(places, t.team), gpu);
  const DirectGrid<int64_t> largest = t.grid(results, terms);
  t.unroll = std::min({t.unroll, power_of_two_from(largest.steps),
                       power_of_two_within(std::max<int64_t>(kMaxUnrolledLoads / loads / t.lanes, 1))});
  t.launch.blocks = largest.blocks;
  t.launch.shared_bytes =
      t.team > 1 ? t.threads * (t.along_reduction ? 1 : t.lanes) * size_of(nest.dtype()) : 0;
  return t;
}

Seconds estimate_direct(const Nest& nest, const DirectTiling& t, const GpuLimits& gpu) {
  constexpr double kSectorBytes = 32;
  const DirectGrid<int64_t> grid = t.grid(most_points(nest.spatial), most_points(nest.reduce));
  const double per_vector = gpu.is_serial() ? 1 : real(t.lanes);
  const size_t along = t.along_reduction ? nest.axes.size() - 1 : nest.spatial.size() - 1;
  const double neighbours =
      gpu.is_serial() ? kSectorBytes : real(t.along_reduction ? t.team : t.threads / t.team);
  double per_step = per_vector * nest.body_operations + 3 / real(t.unroll) +
                    (t.unroll < grid.steps ? 4 * real(std::ssize(nest.reduce) - 1) : 0);
  double traffic = 0;
  for (const Access& operand : nest.operands) {
    const int64_t stride =
        nest.axes.empty() || (nest.spatial.empty() && !t.along_reduction) ? 0 : operand.strides[along];
    per_step += 4 * (stride == 0 || stride == 1 ? 1 : real(t.lanes));
    // Memory moves in sectors, of which scattered threads use little.
    const double used = stride == 0 ? kSectorBytes : stride == 1 ? 4 * real(t.lanes) * neighbours : 4;
    traffic += operand.bytes() * std::max(kSectorBytes / used, 1.0);
  }
  const double tree = std::log2(real(t.team)) * (gpu.is_serial() ? 40 : 8);
  const ThreadWork work{real(grid.steps) * per_step + tree + 12 + 4 * real(std::ssize(nest.spatial)) +
                            per_vector * nest.tail_operations,
                        real(ceil_div(grid.steps, t.unroll)) + 1};
  return launch_seconds(nest, t.launch, grid.blocks, work, traffic, gpu) + split_seconds(nest, t.split, gpu);
}

DirectTiling plain_direct(const Nest& nest, const GpuLimits& gpu) {
  std::optional<std::pair<Seconds, DirectTiling>> best;
  for (const int64_t threads : {128, 256}) {
    for (int64_t team = 1; team <= threads; team *= 2) {
      for (const int64_t lanes : {gpu.vector_lanes, 1}) {
        for (const int64_t split : {1, 16, 128}) {
          DirectTiling tiling = fit_direct(nest, {threads, team, lanes, 4, split}, gpu);
          // The runtime can split a block that a driver finds too large, but not one that has a barrier.
          if (gpu.emulated_shared && tiling.team > 1)
            tiling = fit_direct(nest, {kThreadsOfAnyMobileKernel, team, lanes, 4, split}, gpu);
          const Seconds seconds = geometric_mean(nest.samples.size(), [&](size_t sample) {
            return estimate_direct(sample_at(nest, sample), tiling, gpu);
          });
          if (!best || seconds < best->first) best.emplace(seconds, tiling);
        }
      }
    }
  }
  return best->second;
}

void lower_direct(const Nest& nest, const DirectTiling& tiling, const GpuLimits& gpu, Program& program) {
  DirectLowering lowering(nest, tiling, program);
  Kernel kernel = lowering.kernel();
  verify(kernel, program.buffers, "lower-direct");
  program.kernels.push_back(std::move(kernel));
  if (const std::optional<FlatStage> sum = lowering.writer().summing_stage())
    lower_plainly(*sum, gpu, program);
}

void lower_plainly(const FlatStage& stage, const GpuLimits& gpu, Program& program) {
  const Nest nest = make_nest(stage, program.buffers);
  lower_direct(nest, plain_direct(nest, gpu), gpu, program);
}

}  // namespace autotune
