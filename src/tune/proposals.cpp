#include "tune/proposals.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>

#include "compile/layout_choices.h"
#include "compile/step_code.h"
#include "ir/sizes.h"
#include "model/bands.h"
#include "support/arithmetic.h"
#include "support/interrupt.h"
#include "support/parallel.h"
#include "target/host.h"

namespace autotune {
namespace {

using model::BandCut;
using model::Fusion;
using model::StepRun;
using model::Unit;

// Of the model's time. Less is not worth compiling for.
constexpr double kLeastShare = 0.002;
// Each later proposal for the same steps is expected to save this much of the one before.
constexpr double kFading = 0.7;
constexpr size_t kRunnersUp = 2;
constexpr size_t kGuessesForGlue = 3;
// A config that is slower alone than the winner by more has no chance in place.
constexpr double kFarBehind = 1.4;

// By ArrayLayout. To drop a copy saves the most by far.
constexpr std::array<double, 4> kLayoutOdds = {1, 0.02, 0.01, 1};

// The guesses for fusion are rough, and describe no one chip.
constexpr double kFarBytesPerSecond = 40e9;  // for one thread, beyond its own caches
constexpr Seconds kLaunchSeconds = 1e-6;
constexpr size_t kMostStepsWithHalo = 5;
constexpr size_t kMostOuterAxes = 2;
constexpr double kMostPartedBytes = 256 << 20;

Seconds seconds_of(const Incumbent& incumbent, const std::vector<StepRun>& runs) {
  Seconds total = 0;
  for (const StepRun& run : runs) {
    for (size_t s = run.first; s < run.end; ++s) total += incumbent.seconds[s];
  }
  return total;
}

// One for each key, with no config yet.
std::vector<Proposal> weighty_units(const Incumbent& incumbent, bool fused) {
  std::map<std::string, Proposal> by_key;
  for (const Unit& unit : incumbent.arranger.arrange(incumbent.tuning)) {
    if (unit.fusion.has_value() != fused) continue;
    Proposal& proposal = by_key[unit.key];
    proposal.key = unit.key;
    proposal.runs.push_back(unit.run);
    if (fused) proposal.config = to_config(*unit.fusion);
  }
  const Seconds least = kLeastShare * seconds_of(incumbent, {{0, incumbent.seconds.size()}});
  std::vector<Proposal> units;
  for (auto& [key, proposal] : by_key) {
    proposal.promise = seconds_of(incumbent, proposal.runs);
    if (proposal.promise >= least) units.push_back(std::move(proposal));
  }
  return units;
}

void add_in_order(std::vector<Proposal>& proposals, Proposal unit, const std::vector<Config>& configs) {
  for (auto config = configs.begin(); config != configs.end(); ++config) {
    if (*config == unit.config || std::find(configs.begin(), config, *config) != config) continue;
    proposals.push_back({unit.key, unit.runs, *config, unit.promise});
    unit.promise *= kFading;
  }
}

// The best of each other algorithm and of each other way to divide the work, then the runners-up and the
// default.
std::vector<Config> finalists_of(const Standing& standing) {
  const std::vector<const Result*> ranking = standing.ranking();
  std::vector<Config> configs;
  std::vector<Json> kinds;
  for (const Result* result : ranking) {
    Json kind = Json::array();
    for (const char* knob : {"algorithm", "outer"}) {
      if (const Json* value = result->config.find(knob)) kind.push_back(*value);
    }
    if (const Json* block = result->config.find("fused_block")) kind.push_back(*block == Json(0));
    if (result->seconds() > kFarBehind * ranking.front()->seconds() || std::ranges::count(kinds, kind) > 0)
      continue;
    kinds.push_back(std::move(kind));
    configs.push_back(result->config);
  }
  for (size_t i = 1; i <= kRunnersUp && i < ranking.size(); ++i) configs.push_back(ranking[i]->config);
  if (const Result* usual = standing.default_result()) configs.push_back(usual->config);
  return configs;
}

// Each of the space's named choices, with the tile that the estimate likes best; then the nearest guesses.
std::vector<Config> guesses_in(const Space& space, const Point& start) {
  const auto best_beside = [&](const Point& point, size_t held) {
    Point best = point;
    for (const Point& other : space.neighbours(point)) {
      if (other[held] == point[held] && space.estimate(other) < space.estimate(best)) best = other;
    }
    return best;
  };
  std::vector<Config> configs;
  for (size_t k = 0; k < start.size(); ++k) {
    const std::vector<Json>& values = space.knobs()[k].values;
    for (Point other = start;
         values.front().is_string() &&
         (other[k] = (other[k] + 1) % static_cast<int32_t>(values.size())) != start[k];) {
      if (const std::optional<Point> member = space.normalize(other))
        configs.push_back(space.config_of(best_beside(best_beside(*member, k), k)));
    }
  }
  std::vector<Point> near = space.neighbours(start);
  std::ranges::stable_sort(near, {}, [&](const Point& point) { return space.estimate(point); });
  for (size_t i = 0; i < std::min(kGuessesForGlue, near.size()); ++i)
    configs.push_back(space.config_of(near[i]));
  return configs;
}

// In place, a thread does best to go on with the rows that it has just made, or a small kernel with one
// thread.
std::vector<Config> other_shares(const Config& config, int threads) {
  if (threads == 1 || config.find("row_block") == nullptr) return {};
  Config by_rows = config;
  by_rows.set("outer", "rows").set("column_block", INT32_MAX);
  return {by_rows, Config(by_rows).set("row_block", INT32_MAX)};
}

std::vector<Proposal> configs_for(const Incumbent& incumbent, Proposal unit) {
  throw_if_interrupted();
  const model::Tuning& tuning = incumbent.tuning;
  const model::Step& step = incumbent.model.steps[unit.runs.front().first];
  const model::Choice choice = step.task ? tuning.choices.at(step.task->key) : model::Choice();
  // Its winners serve their own intervals of sizes, which a few calls cannot judge.
  if (step.is_update() || !choice.intervals.empty()) return {};
  const auto space = model::space_of(step, tuning);
  const auto timed = tuning.in_place.find(unit.key);
  const Config* chosen = timed != tuning.in_place.end() ? &timed->second
                         : choice.config                ? &*choice.config
                                                        : nullptr;
  const Point present = chosen != nullptr ? model::nearest_member(*space, *chosen) : space->default_point();
  unit.config = space->config_of(present);

  std::vector<Config> configs;
  const Standing* standing =
      step.task ? incumbent.standings.find(step.task->key, tuning.identity()) : nullptr;
  if (standing != nullptr) configs = finalists_of(*standing);
  const std::vector<Config> shares = other_shares(unit.config, tuning.device.threads);
  configs.insert(configs.begin() + std::min<ptrdiff_t>(std::ssize(configs), 3), shares.begin(), shares.end());
  if (!choice.config || !space->point_of(*choice.config))
    std::ranges::copy(guesses_in(*space, present), std::back_inserter(configs));
  for (Config& config : configs) config = space->config_of(model::nearest_member(*space, config));
  std::erase_if(configs, [&](const Config& config) {
    return choice.is_wrong(*space, space->point_of(config).value());
  });
  std::vector<Proposal> proposals;
  add_in_order(proposals, unit, configs);
  return proposals;
}

// The traffic and the launches that it saves, less the halos and the weights that each band reads again.
Seconds promise_of(const Incumbent& incumbent, const BandCut& cut, int64_t rows) {
  const model::Model& model = incumbent.model;
  const Target& device = incumbent.tuning.device;
  const double room = real(device.l2_bytes) / 2;
  const double bands = real(cut.outer_points.most() * ceil_div(cut.rows().most(), rows));
  const double rounds = std::ceil(bands / device.threads);
  double far_bytes = 0;
  for (const auto& [array, passing] : cut.passing) {
    const double bytes = real(model.arrays[array].bytes().most()) / device.threads;
    far_bytes += 2 * bytes * std::clamp(bytes / room, 0.25, 1.0);
  }
  // What one core has written, another may have to fetch.
  for (size_t s = cut.run.first; s + 1 < cut.run.end; ++s) {
    const model::Step& step = model.steps[s];
    far_bytes += real(model.arrays[step.arrays[step.output()]].bytes().most()) / device.threads;
  }
  Seconds saved = kLaunchSeconds * real(static_cast<int64_t>(cut.steps.size()) - 1);
  double weights = 0;
  for (size_t s = 0; s < cut.steps.size(); ++s) {
    const model::Reach& reach = cut.steps[s].reach;
    const double halos =
        real(std::max<int64_t>(reach.before + reach.after, 0)) * (1 - real(rows) / real(cut.rows().most()));
    const double work = (1 + halos / real(reach.scale * rows)) * rounds * device.threads / bands;
    saved -= (work - 1) * incumbent.seconds[cut.run.first + s];
    for (const Tensor& tensor : model.steps[cut.run.first + s].compute.tensors)
      weights += tensor.is_constant() ? real(tensor.bytes().most()) : 0;
  }
  // Much of the wait for weights hides behind their arithmetic.
  if (weights > room) far_bytes -= 0.1 * weights * (rounds - 1.0 / device.threads);
  const double kept = std::clamp(1.5 - passing_bytes(model, cut, rows) / (2 * room), 0.0, 1.0);
  return saved + std::min(far_bytes, kept * far_bytes) / kFarBytesPerSecond;
}

std::vector<int64_t> band_sizes(const Incumbent& incumbent, const BandCut& cut) {
  const Target& device = incumbent.tuning.device;
  std::vector<int64_t> sizes;
  for (const double share : {1.0 / 32, 1.0 / 8, 1.0 / 4, 1.0 / 2, 1.0, 2.0}) {
    const int64_t rows = rows_that_fit(incumbent.model, cut, share * real(device.l2_bytes), device.threads);
    if (sizes.empty() || rows != sizes.back()) sizes.push_back(rows);
  }
  return sizes;
}

std::optional<Proposal> best_fusion(const Incumbent& incumbent, const StepRun& run) {
  std::optional<Proposal> best;
  if (const Target& device = incumbent.tuning.device; device.kind != TargetKind::kCpu) {
    if (const std::optional<Fusion> fusion = incumbent.arranger.attention_fusion(run, device))
      best = {.config = to_config(*fusion), .promise = seconds_of(incumbent, {run})};
    return best;
  }
  for (size_t outer_axes = 0; outer_axes <= kMostOuterAxes; ++outer_axes) {
    const std::optional<BandCut> cut =
        cut_into_bands(incumbent.model, incumbent.arranger.lives(), run, outer_axes);
    if (!cut || (cut->has_halo() && run.size() > kMostStepsWithHalo)) continue;
    for (const int64_t rows : band_sizes(incumbent, *cut)) {
      // Small bands leave tiles half empty.
      const Seconds promise = promise_of(incumbent, *cut, rows) -
                              kLaunchSeconds / 8 *
                                  real(static_cast<int64_t>(run.size()) * cut->outer_points.most() *
                                       ceil_div(cut->rows().most(), rows));
      if (promise > (best ? best->promise : 0))
        best = {.config = to_config(Fusion{outer_axes, rows}), .promise = promise};
    }
  }
  return best;
}

}  // namespace

bool Proposal::overlaps(const Proposal& other) const {
  return std::ranges::any_of(runs, [&](const StepRun& run) {
    return std::ranges::any_of(other.runs, [&](const StepRun& rival) { return run.overlaps(rival); });
  });
}

std::vector<Proposal> other_layouts(const model::Model& dense, const std::vector<Seconds>& seconds,
                                    const std::vector<bool>& open) {
  const model::LayoutOptions options(dense);
  const Seconds least = kLeastShare * std::accumulate(seconds.begin(), seconds.end(), 0.0);
  std::vector<Proposal> proposals;
  for (const auto& [key, arrays] : arrays_by_layout_key(dense)) {
    throw_if_interrupted();
    std::set<size_t> users;
    for (const model::ArrayId array : arrays)
      users.insert(options.users_of(array).begin(), options.users_of(array).end());
    std::vector<StepRun> runs;
    Seconds spent = 0;
    for (const size_t s : users) {
      runs.push_back({s, s + 1});
      spent += seconds[s];
    }
    if (spent < least || !std::ranges::all_of(users, [&](size_t s) { return open[s]; })) continue;
    for (size_t i = 0; i < kLayoutOdds.size(); ++i) {
      if (const auto layout = static_cast<model::ArrayLayout>(i);
          layout == model::ArrayLayout::kDense || options.allows(arrays.front(), layout))
        proposals.push_back({key, runs, to_config(layout), kLayoutOdds[i] * spent});
    }
  }
  return proposals;
}

std::vector<Proposal> other_configs(const Incumbent& incumbent) {
  const std::vector<Proposal> units = weighty_units(incumbent, false);
  std::vector<std::vector<Proposal>> by_unit(units.size());
  in_parallel(std::ssize(units), usable_threads(),
              [&](size_t u) { by_unit[u] = configs_for(incumbent, units[u]); });
  std::vector<Proposal> proposals;
  for (std::vector<Proposal>& of_unit : by_unit) std::ranges::move(of_unit, std::back_inserter(proposals));
  return proposals;
}

std::vector<Proposal> new_fusions(const Incumbent& incumbent) {
  const std::vector<Unit> units = incumbent.arranger.arrange(incumbent.tuning);
  std::map<std::string, std::vector<StepRun>> by_key;
  for (size_t first = 0; first < units.size(); ++first) {
    for (size_t last = first + 1; last < units.size(); ++last) {
      const StepRun run{units[first].run.first, units[last].run.end};
      if (run.size() > model::kMostFusedSteps) break;
      std::vector<StepRun>& runs = by_key[incumbent.arranger.key_of(run, incumbent.tuning)];
      if (runs.empty() || !runs.back().overlaps(run)) runs.push_back(run);
    }
  }
  const Seconds least = kLeastShare * seconds_of(incumbent, {{0, incumbent.seconds.size()}});
  std::vector<Proposal> proposals;
  for (const auto& [key, runs] : by_key) {
    throw_if_interrupted();
    if (seconds_of(incumbent, runs) < least) continue;
    if (const std::optional<Proposal> best = best_fusion(incumbent, runs.front()))
      proposals.push_back({key, runs, best->config, best->promise * real(std::ssize(runs))});
  }
  return proposals;
}

std::vector<Proposal> other_bands(const Incumbent& incumbent) {
  const model::Model& model = incumbent.model;
  std::vector<Proposal> proposals;
  for (const Proposal& unit : weighty_units(incumbent, true)) {
    const StepRun& run = unit.runs.front();
    const Fusion present = model::fusion_of(unit.config);
    if (incumbent.tuning.device.kind != TargetKind::kCpu) {
      add_in_order(proposals, unit,
                   {model::to_config({present.outer_axes, 2 * present.rows}),
                    model::to_config({present.outer_axes, present.rows / 2})});
      continue;
    }
    const BandCut cut = cut_into_bands(model, incumbent.arranger.lives(), run, present.outer_axes).value();
    // An empty config stands for the band's own default.
    std::vector<Fusion> others = {
        {present.outer_axes, present.rows, std::vector(run.size(), Json::object())}};
    std::vector<int64_t> sizes = band_sizes(incumbent, cut);
    std::ranges::stable_sort(
        sizes, {}, [&](int64_t rows) { return std::abs(std::log(real(rows) / real(present.rows))); });
    for (const int64_t rows : sizes) others.push_back({present.outer_axes, rows, present.configs});
    if (!incumbent.tuning.in_place.contains(unit.key) &&
        passing_bytes(model, cut, cut.rows().most()) * real(cut.outer_points.most()) < kMostPartedBytes)
      others.insert(others.begin() + std::min<ptrdiff_t>(std::ssize(others), 4), Fusion());
    for (size_t s = 0; s < run.size(); ++s) {
      Fusion other = present;
      other.configs.resize(run.size());
      other.configs[s] = Json::object();
      others.push_back(other);
      const Task* task = model.steps[run.first + s].task.get();
      const Standing* standing =
          task != nullptr ? incumbent.standings.find(task->key, incumbent.tuning.identity()) : nullptr;
      const std::vector<Config> finalists =
          standing != nullptr ? finalists_of(*standing) : std::vector<Config>();
      for (size_t i = 1; i < std::min<size_t>(finalists.size(), 3); ++i) {
        other.configs[s] = finalists[i];
        others.push_back(other);
      }
    }
    std::vector<Config> configs;
    for (const Fusion& other : others) configs.push_back(to_config(other));
    add_in_order(proposals, unit, configs);
  }
  return proposals;
}

}  // namespace autotune
