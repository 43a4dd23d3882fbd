#include "compile/arrangement.h"

#include <algorithm>
#include <map>
#include <set>

#include "compile/gpu_attention.h"
#include "model/bands.h"
#include "support/arithmetic.h"
#include "support/hash.h"

namespace autotune::model {
namespace {

// By default, steps are fused only where what they hand on dwarfs all else, as attention's scores do.
constexpr double kLeastPassingRatio = 2;
constexpr size_t kMostOuterAxes = 3;
// Each band reads all of the other operands again, so it has enough rows to make that worth while.
// The fewest hold even where the longest rows outgrow the room, since a range's calls are mostly far shorter.
constexpr int64_t kFewestRows = 24;
constexpr int64_t kAmpleRows = 96;
constexpr double kRoomyPassingBytes = 2 << 20;
// A GPU's fused attention uses no tensor cores, and a thread for each query. So it is the default only where
// the scores would strain the memory.
constexpr double kLargeScores = 256 << 20;
constexpr int64_t kQueriesOfBlock = 64;

}  // namespace

Config to_config(const Fusion& fusion) {
  return Json::object(
      {{"outer_axes", fusion.outer_axes}, {"rows", fusion.rows}, {"configs", fusion.configs}});
}

Fusion fusion_of(const Config& config) {
  try {
    return {static_cast<size_t>(std::max<int64_t>(config.at("outer_axes").as_int(), 0)),
            std::max<int64_t>(config.at("rows").as_int(), 0), config.at("configs").as_array()};
  } catch (const InputError&) {
    return {};
  }
}

Arranger::Arranger(const Model& model) : model_(model), lives_(model) {
  for (const Step& step : model.steps) signatures_.push_back(signature_of(step));
}

std::string Arranger::key_of(const StepRun& run, const Tuning& tuning) const {
  uint64_t hash = kSpaceVersion;
  std::map<ArrayId, size_t> numbers;
  for (size_t s = run.first; s < run.end; ++s) {
    hash = hash_combine(hash, signatures_[s]);
    if (run.size() == 1) break;
    for (const ArrayId array : model_.steps[s].arrays) {
      if (array == kNoArray) continue;
      const size_t number = numbers.try_emplace(array, numbers.size()).first->second;
      hash = hash_combine(hash, 2 * number + (lives_.passes_within(array, run) ? 1 : 0));
    }
  }
  if (const Task* task = model_.steps[run.first].task.get(); task != nullptr && run.size() == 1) {
    if (const std::optional<Config>& winner = tuning.choices.at(task->key).config)
      hash = hash_combine(hash, hash_bytes(autotune::key_of(*winner)));
  }
  return to_hex(hash);
}

std::optional<Fusion> Arranger::default_fusion(const StepRun& run, const Target& device) const {
  double least_passing = INFINITY;
  double largest_other = 0;
  for (size_t s = run.first; s < run.end; ++s) {
    const Step& step = model_.steps[s];
    if (lives_.passes_within(step.arrays[step.output()], run) != (s + 1 < run.end)) return std::nullopt;
    for (TensorId id = 0; id < std::ssize(step.arrays); ++id) {
      if (step.arrays[id] == kNoArray) continue;
      if (step.compute.tensors[id].is_constant()) return std::nullopt;
      const double bytes = real(model_.arrays[step.arrays[id]].bytes().most());
      if (lives_.passes_within(step.arrays[id], run)) {
        least_passing = std::min(least_passing, bytes);
      } else {
        largest_other = std::max(largest_other, bytes);
      }
    }
  }
  if (least_passing < std::max(kLeastPassingRatio * largest_other, real(device.l2_bytes) / 4))
    return std::nullopt;
  if (device.kind != TargetKind::kCpu) {
    const bool is_large = least_passing > std::min(kLargeScores, real(device.memory_bytes) / 8);
    return is_large ? attention_fusion(run, device) : std::nullopt;
  }
  const double room = real(device.l2_bytes) / 8;
  std::optional<Fusion> fusion;
  for (size_t outer_axes = 0; outer_axes <= kMostOuterAxes; ++outer_axes) {
    const std::optional<BandCut> cut = cut_into_bands(model_, lives_, run, outer_axes);
    if (!cut || cut->has_halo()) continue;
    const double enough = std::clamp(kRoomyPassingBytes, passing_bytes(model_, *cut, kFewestRows),
                                     passing_bytes(model_, *cut, kAmpleRows));
    const bool fits = passing_bytes(model_, *cut, 1) <= room;
    fusion = Fusion{
        outer_axes,
        rows_that_fit(model_, *cut, fits && outer_axes == 0 ? room : std::max(room, enough), device.threads)};
    if (fits) break;
  }
  return fusion;
}

std::optional<Fusion> Arranger::attention_fusion(const StepRun& run, const Target& device) const {
  for (size_t outer_axes = 0; outer_axes <= kMostOuterAxes; ++outer_axes) {
    Fusion fusion{outer_axes, std::min<int64_t>(kQueriesOfBlock, device.gpu.max_threads)};
    if (can_fuse(run, fusion, device)) return fusion;
  }
  return std::nullopt;
}

bool Arranger::can_fuse(const StepRun& run, const Fusion& fusion, const Target& device) const {
  const std::optional<BandCut> cut =
      fusion.rows > 0 ? cut_into_bands(model_, lives_, run, fusion.outer_axes) : std::nullopt;
  return cut && (device.kind == TargetKind::kCpu ||
                 (fusion.rows <= device.gpu.max_threads && suits_gpu(model_, *cut)));
}

std::vector<Unit> Arranger::arrange(const Tuning& tuning) const {
  const size_t steps = model_.steps.size();
  std::vector<Unit> units;
  std::vector<bool> is_taken(steps);
  // Each takes the longest run that it fuses. What was timed goes before the defaults.
  const auto take_runs = [&](const auto& fusion_for) {
    for (size_t first = 0; first < steps; ++first) {
      StepRun run{first, first};
      while (run.end < steps && run.size() < kMostFusedSteps && !is_taken[run.end]) ++run.end;
      for (; run.size() > 1; --run.end) {
        const std::optional<Fusion> fusion = fusion_for(run);
        if (!fusion || !can_fuse(run, *fusion, tuning.device)) continue;
        units.push_back({run, key_of(run, tuning), fusion});
        for (size_t s = run.first; s < run.end; ++s) is_taken[s] = true;
        break;
      }
    }
  };
  const auto timed = [&](const StepRun& run) -> std::optional<Fusion> {
    if (tuning.in_place.empty()) return std::nullopt;
    const auto choice = tuning.in_place.find(key_of(run, tuning));
    return choice == tuning.in_place.end() ? std::nullopt : std::optional(fusion_of(choice->second));
  };
  take_runs(timed);
  take_runs([&](const StepRun& run) {
    const std::optional<Fusion> fusion = default_fusion(run, tuning.device);
    return fusion && !timed(run) ? fusion : std::nullopt;
  });
  for (size_t s = 0; s < steps; ++s) {
    if (!is_taken[s]) units.push_back({{s, s + 1}, key_of({s, s + 1}, tuning)});
  }
  std::ranges::sort(units, {}, [](const Unit& unit) { return unit.run.first; });
  return units;
}

int64_t rows_that_fit(const Model& model, const BandCut& cut, double bytes, int threads) {
  const int64_t extent = cut.rows().most();
  int64_t rows = 1;
  for (int64_t step = power_of_two_from(extent); step > 0; step /= 2) {
    if (rows + step <= extent && passing_bytes(model, cut, rows + step) <= bytes) rows += step;
  }
  if (!cut.rows().is_fixed()) return rows;
  const int64_t outer = cut.outer_points.least();
  int64_t bands = ceil_div(extent, rows);
  while (bands < extent && bands * outer % threads != 0 && bands * outer < 8 * threads) ++bands;
  // Bands of one length share their code.
  for (int64_t even = bands; even <= std::min(extent, bands + bands / 3); ++even) {
    if (extent % even == 0 && even * outer % threads == 0) return extent / even;
  }
  return ceil_div(extent, bands);
}

Step joined_step(const Model& model, const ArrayLives& lives, const StepRun& run) {
  const Step& first = model.steps[run.first];
  Step joined{.name = first.name + " to " + model.steps[run.end - 1].name, .condition = first.condition};
  std::set<std::pair<ArrayId, bool>> known;
  for (size_t s = run.first; s < run.end; ++s) {
    const Step& step = model.steps[s];
    for (TensorId id = 0; id < std::ssize(step.arrays); ++id) {
      const ArrayId array = step.arrays[id];
      const Tensor& tensor = step.compute.tensors[id];
      if (array == kNoArray || lives.passes_within(array, run) ||
          !known.emplace(array, tensor.is_constant()).second)
        continue;
      joined.arrays.push_back(array);
      joined.compute.add({tensor.name + "#" + std::to_string(s - run.first),
                          {model.arrays[array].elements},
                          tensor.role,
                          tensor.dtype});
    }
  }
  return joined;
}

}  // namespace autotune::model
