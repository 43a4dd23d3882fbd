#include "measure/measurer.h"

#include <algorithm>

#include "measure/limits.h"
#include "measure/rig.h"
#include "support/lru_cache.h"
#include "support/text.h"
#include "task/recorded.h"

namespace autotune {
namespace {

constexpr size_t kCachedBinaryBytes = 8 << 20;
// Short turns and many rounds, so that a slow spell of the machine falls on every finalist.
constexpr int kSamplesPerTurn = 3;
constexpr int kMostRounds = 16;

std::string cache_key(const Batch& batch, size_t config) {
  return batch.task->key + batch.configs[config].dump();
}

size_t weight_of(const Binary& binary) { return wire::encode(binary).size(); }

void add_turn(Outcome& total, Outcome turn) {
  const auto* timing = std::get_if<Timing>(&turn);
  if (timing == nullptr) {
    total = std::move(turn);
    return;
  }
  std::vector<Seconds>& costs = std::get<Timing>(total).costs;
  costs.insert(costs.end(), timing->costs.begin(), timing->costs.end());
}

std::string joined_warnings(std::vector<std::string> warnings) {
  std::erase(warnings, "");
  return joined(warnings, "; ");
}

// However a batch ends, it leaves no builder at work.
class BatchScope {
 public:
  explicit BatchScope(Rig& rig) : rig_(rig) {}
  BatchScope(const BatchScope&) = delete;
  BatchScope& operator=(const BatchScope&) = delete;
  ~BatchScope() { rig_.stop_building(); }

 private:
  Rig& rig_;
};

Outcome recorded_outcome(const RecordedSpace& table, const Config& config) {
  using Status = RecordedSpace::Result::Status;
  const RecordedSpace::Result& result = table.look_up(table.point_of(config).value());
  if (result.status == Status::kOk) return Timing{{result.seconds}};
  return result.status == Status::kCompileError
             ? Failure{ErrorNo::kDeviceCompile, Blame::kConfig, "the table records a compile error"}
             : Failure{ErrorNo::kDeviceRun, Blame::kConfig, "the table records a run-time error"};
}

class ProcessMeasurer final : public Measurer {
 public:
  explicit ProcessMeasurer(const MeasureOptions& options) : rig_(options) {}

  const Target& target() const override { return rig_.target(); }

  // With two rounds, the first is timed while the second is built. An OpenCL driver compiles in the worker,
  // so there the builders have little to do.
  int batch_multiple() const override {
    if (target().kind == TargetKind::kOpenCl) return 1;
    return rig_.builders() * (target().uses_host_cores() ? 1 : 2);
  }

  void measure(const Batch& batch, const std::function<void(const Measurement&)>& report) override {
    if (batch.task->recorded) {
      for (size_t i = 0; i < batch.configs.size(); ++i)
        report({.index = i, .outcome = recorded_outcome(*batch.task->recorded, batch.configs[i])});
      return;
    }
    const BatchScope scope(rig_);
    try {
      require_truth(batch, report);
      Sampling sampling{.cache = batch.cache, .best = batch.best};
      for_each_candidate(batch, [&](size_t config, Candidate candidate) {
        report(measure_one(batch, config, candidate, sampling));
      });
    } catch (const OutOfTime&) {
      return;  // the rest of the batch gets no result
    }
  }

  std::vector<Outcome> compare(const Batch& finalists, Seconds duration) override {
    std::vector<Outcome> outcomes;                  // of whole rounds only
    if (finalists.task->recorded) return outcomes;  // a table has nothing more to say
    const BatchScope scope(rig_);
    try {
      require_truth(finalists, [](const Measurement&) {});
      std::vector<Candidate> candidates(finalists.configs.size());
      for_each_candidate(finalists,
                         [&](size_t config, Candidate built) { candidates[config] = std::move(built); });
      const Seconds end = monotonic_now() + duration;
      for (int round = 0; round < kMostRounds; ++round) {
        const Seconds start = monotonic_now();
        outcomes = with_another_round(finalists, candidates, outcomes);
        const Seconds now = monotonic_now();
        if (now + (now - start) / 2 > end) break;
      }
    } catch (const OutOfTime&) {
      return outcomes;
    }
    return outcomes;
  }

 private:
  // If the default config fails at supplying it, that is the default's trial.
  void require_truth(const Batch& batch, const std::function<void(const Measurement&)>& report) {
    if (!batch.task->kernel) return;
    const Seconds start = monotonic_now();
    const std::optional<Failure> failure = rig_.prepare_kernel(batch);
    if (!failure) return;
    const Space& space = *batch.task->kernel->space;
    for (size_t i = 0; i < batch.configs.size(); ++i) {
      if (space.point_of(batch.configs[i]) == space.default_point())
        report({.index = i, .outcome = *failure, .all_cost = monotonic_now() - start});
    }
    throw Uncheckable(
        "with no \"reference\", the truth is the default config's output, and that config failed: " +
        failure->message);
  }

  void for_each_candidate(const Batch& batch, const std::function<void(size_t, Candidate)>& use) {
    std::vector<size_t> unbuilt;
    for (size_t config = 0; config < batch.configs.size(); ++config) {
      if (const Binary* known = timed_binaries_.find(cache_key(batch, config))) {
        use(config, {*known});
      } else {
        unbuilt.push_back(config);
      }
    }
    rig_.build(batch, unbuilt, use);
  }

  // Keeps the sampling's best time up to date, for the rest of the batch to be judged by.
  Measurement measure_one(const Batch& batch, size_t config, Candidate& candidate, Sampling& sampling) {
    Measurement result{.index = config, .all_cost = candidate.build_seconds};
    auto* binary = std::get_if<Binary>(&candidate.built);
    if (binary == nullptr) {
      result.outcome = std::get<Failure>(candidate.built);
      return result;
    }
    // A trial that is cut short costs the worker, and on OpenCL with it the finalists' compiled kernels.
    Patience(batch.deadline).check(target().kind == TargetKind::kOpenCl ? -typical_build(target()) : 0);
    result.binary = binary->hash;
    if (batch.already_timed && batch.already_timed(binary->hash)) return result;

    rig_.prepare(batch);
    const Seconds start = monotonic_now();
    RunResult ran = rig_.run(batch, config, *binary, sampling);
    result.outcome = std::move(ran.outcome);
    result.all_cost += monotonic_now() - start;
    if (const auto* timing = std::get_if<Timing>(&*result.outcome)) {
      const Seconds seconds = timing->seconds();
      result.warning = joined_warnings(
          {ran.printed, implausibility(seconds, batch.task->flops, target()), binary->warning});
      sampling.best = std::min(seconds, sampling.best.value_or(seconds));
      timed_binaries_.insert(cache_key(batch, config), *binary, weight_of(*binary));
    }
    return result;
  }

  std::vector<Outcome> with_another_round(const Batch& finalists, std::vector<Candidate>& candidates,
                                          std::vector<Outcome> outcomes) {
    outcomes.resize(candidates.size());
    const Sampling sampling{.cache = finalists.cache, .most_samples = kSamplesPerTurn};
    for (size_t config = 0; config < candidates.size(); ++config) {
      if (const auto* failure = std::get_if<Failure>(&candidates[config].built)) outcomes[config] = *failure;
      if (std::holds_alternative<Failure>(outcomes[config])) continue;
      add_turn(outcomes[config],
               rig_.run(finalists, config, std::get<Binary>(candidates[config].built), sampling).outcome);
    }
    return outcomes;
  }

  Rig rig_;
  // So that finalists need not be compiled again.
  LruCache<std::string, Binary> timed_binaries_{kCachedBinaryBytes};
};

}  // namespace

std::unique_ptr<Measurer> start_measurer(const MeasureOptions& options) {
  return std::make_unique<ProcessMeasurer>(options);
}

}  // namespace autotune
