#include "measure/measurer.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "measure/device_pool.h"
#include "measure/limits.h"
#include "support/lru_cache.h"
#include "support/text.h"
#include "task/recorded.h"

namespace autotune {
namespace {

constexpr size_t kCachedBinaryBytes = 8 << 20;
// Short turns and many rounds, so that a slow spell of the machine falls on every finalist. Data that
// fill much of a shared cache take some 0.1 s to settle in it, and the median must lie beyond that.
constexpr int kSamplesPerTurn = 3;
constexpr int kMostRounds = 64;

// A kernel may bring a whole board down, and must not hold up the run for ever.
constexpr int kMostAttemptsCutOff = 4;
constexpr const char* kCutOff = "the device was lost each time that the kernel was under way";

std::string cache_key(const Batch& batch, size_t config) {
  return batch.task->key + batch.configs[config].dump();
}

size_t weight_of(const Binary& binary) { return wire::encode(binary).size(); }

using Round = std::vector<Outcome>;  // by finalist

// A failure is repeated in every later round.
Outcome outcome_over(const std::vector<Round>& rounds, size_t finalist) {
  if (std::holds_alternative<Failure>(rounds.back()[finalist])) return rounds.back()[finalist];
  std::vector<Timing> turns;
  Timing all;
  for (const Round& round : rounds) {
    const Timing& turn = turns.emplace_back(std::get<Timing>(round[finalist]));
    all.costs.insert(all.costs.end(), turn.costs.begin(), turn.costs.end());
  }
  return turns.front().by_size.empty() ? all : pooled_by_size(turns);
}

double flops_timed(const Timing& timing, const Task& task) {
  return timing.by_size.empty() ? task.flops : mean_flops(timing.by_size);
}

std::string joined_warnings(std::vector<std::string> warnings) {
  std::erase(warnings, "");
  return joined(warnings, "; ");
}

Outcome recorded_outcome(const RecordedSpace& table, const Config& config) {
  using Status = RecordedSpace::Result::Status;
  const RecordedSpace::Result& result = table.look_up(table.point_of(config).value());
  if (result.status == Status::kOk) return Timing{{result.seconds}};
  return result.status == Status::kCompileError
             ? Failure{ErrorNo::kDeviceCompile, Blame::kConfig, "the table records a compile error"}
             : Failure{ErrorNo::kDeviceRun, Blame::kConfig, "the table records a run-time error"};
}

using BuiltConfigs = std::map<size_t, BuiltConfig>;  // by config

// A batch outlives the loss of a device, and goes on where it was.
struct BatchProgress {
  std::set<size_t> unreported;
  TrialTerms terms;
  std::map<size_t, int> attempts;
  int attempts_at_truth = 0;
};

std::set<size_t> all_configs(const Batch& batch) {
  std::set<size_t> configs;
  for (size_t config = 0; config < batch.configs.size(); ++config) configs.insert(config);
  return configs;
}

// The default if it is among them, and otherwise the first.
size_t next_for_truth(const Batch& batch, const std::set<size_t>& configs) {
  const Space& space = *batch.task->kernel->space;
  const auto found = std::ranges::find_if(
      configs, [&](size_t config) { return space.point_of(batch.configs[config]) == space.default_point(); });
  return found != configs.end() ? *found : *configs.begin();
}

class ProcessMeasurer final : public Measurer {
 public:
  explicit ProcessMeasurer(const MeasureOptions& options) : host_(options), pool_(host_) {}

  const Target& target() const override { return host_.target.value(); }
  int width() const override { return pool_.width(); }
  Seconds time_queued() const override { return pool_.time_queued(); }

  // With two rounds, the first is timed while the second is built. An OpenCL driver compiles on the device,
  // so there the builders have little to do.
  int batch_multiple() const override {
    if (target().kind == TargetKind::kOpenCl) return std::clamp(pool_.device_compilers(), 1, kMostCompilers);
    const int builders = std::max(host_.builders.size() / std::max(pool_.working_devices(), 1), 1);
    return builders * (pool_.times_while_building() ? 2 : 1);
  }

  std::vector<Provenance> provenance_of(const std::vector<const Task*>& tasks,
                                        std::optional<Seconds> deadline) override {
    return host_.provenance_of(tasks, Deadline(deadline));
  }

  void measure(const Batch& batch, const Report& report) override {
    if (batch.task->recorded) {
      for (size_t i = 0; i < batch.configs.size(); ++i)
        report({.index = i, .outcome = recorded_outcome(*batch.task->recorded, batch.configs[i])});
      return;
    }
    BatchProgress progress{all_configs(batch), {{.cache = batch.cache, .best = batch.best}, batch.winner}};
    try {
      const std::shared_ptr<void> claim = claim_truth(batch);
      pool_.with_device(DevicePool::Pick::kIdlest, Deadline(batch.deadline), [&](DevicePool::Lease& lease) {
        const auto measure_built = [&](BuiltConfigs& built) {
          measure_all(lease, batch, built, progress, report);
        };
        recall_truth(lease, batch, progress.unreported, progress.attempts_at_truth);
        while (lacks_truth(batch) && !progress.unreported.empty()) {
          for_each_built(lease, batch, {next_for_truth(batch, progress.unreported)}, measure_built);
          lease.end_turn();
        }
        for_each_built(lease, batch, progress.unreported, measure_built);
      });
    } catch (const OutOfTime&) {
      return;  // the rest of the batch gets no result
    }
  }

  std::vector<Outcome> compare(const Batch& finalists, Seconds duration,
                               const Report& report_wrong) override {
    if (finalists.task->recorded) return {};  // a table has one time for each config
    std::vector<Round> rounds;
    int attempts = 0;
    int attempts_at_truth = 0;
    const auto compare_on = [&](DevicePool::Lease& lease) {
      rounds.clear();  // they were another device's
      if (++attempts > kMostAttemptsCutOff) return;
      recall_truth(lease, finalists, {}, attempts_at_truth);
      BuiltConfigs candidates;
      for_each_built(lease, finalists, all_configs(finalists),
                     [&](BuiltConfigs& built) { candidates.merge(built); });
      const Seconds end = monotonic_now() + duration;
      for (int round = 0; round < kMostRounds; ++round) {
        const Seconds start = monotonic_now();
        rounds.push_back(run_round(lease, finalists, candidates, report_wrong));
        const Seconds now = monotonic_now();
        if (now + (now - start) / 2 > end) break;
      }
    };
    try {
      pool_.with_device(DevicePool::Pick::kFirst, Deadline(finalists.deadline), compare_on);
    } catch (const OutOfTime&) {  // NOLINT(bugprone-empty-catch): the whole rounds still count
    }
    std::vector<Outcome> outcomes;
    for (size_t i = 0; !rounds.empty() && i < rounds.back().size(); ++i)
      outcomes.push_back(outcome_over(rounds, i));
    return outcomes;
  }

 private:
  bool lacks_truth(const Batch& batch) {
    return batch.task->kernel && host_.data_of(*batch.task, Deadline(batch.deadline)).lacks_truth();
  }

  // Until a task has its truth only one batch of it runs, or two configs could each pass against themselves.
  std::shared_ptr<void> claim_truth(const Batch& batch) {
    if (!lacks_truth(batch)) return nullptr;
    const KernelData& data = host_.data_of(*batch.task, Deadline(batch.deadline));
    std::weak_ptr<void>& claim = truth_claims_[batch.task->key];
    Deadline(batch.deadline).wait([&] { return claim.expired() || !data.lacks_truth(); });
    const std::shared_ptr<void> ours = std::make_shared<char>();
    claim = ours;
    return ours;
  }

  // From the config that the log knows, or else from the default, unless that is about to have its trial.
  void recall_truth(DevicePool::Lease& lease, const Batch& batch, const std::set<size_t>& coming,
                    int& attempts) {
    if (!lacks_truth(batch)) return;
    const Space& space = *batch.task->kernel->space;
    const bool is_known = batch.truth && space.point_of(*batch.truth);
    if (!is_known) {
      const bool is_coming =
          !coming.empty() &&
          space.point_of(batch.configs[next_for_truth(batch, coming)]) == space.default_point();
      if (is_coming) tried_defaults_.insert(batch.task->key);
      if (tried_defaults_.contains(batch.task->key)) return;
    }
    std::optional<Failure> failure = Failure{.message = kCutOff};
    if (++attempts <= kMostAttemptsCutOff) {
      lease.take_turn(Deadline(batch.deadline));
      failure =
          lease.runner().seek_truth(batch, is_known ? *batch.truth : default_config_of(*batch.task->kernel));
      lease.end_turn();
    }
    tried_defaults_.insert(batch.task->key);
    if (!failure || !is_known) return;
    // Another config's output might not be the one that the log's winners gave.
    throw Uncheckable(
        fmt::format("with no \"reference\", outputs are compared with those of {}, which now fails: {}",
                    knobs_text(*batch.truth), telling_line(failure->message)));
  }

  // On all the builders at once. `use` gets them in one or more groups, while the lease has its turn.
  void for_each_built(DevicePool::Lease& lease, const Batch& batch, const std::set<size_t>& configs,
                      const std::function<void(BuiltConfigs&)>& use) {
    TrialRunner& runner = lease.runner();
    BuiltConfigs built;
    std::map<size_t, BuilderPool::Order> orders;
    for (const size_t config : configs) {
      if (const Binary* known = timed_binaries_.find(cache_key(batch, config))) {
        built[config] = {*known};
      } else {
        orders[config] = runner.order(batch, config);
      }
    }
    const Deadline deadline(batch.deadline);
    const auto is_finished = [](const auto& entry) { return entry.second->has_value(); };
    const auto has_a_group = [&] {
      return runner.times_while_building() ? !built.empty() || std::ranges::any_of(orders, is_finished)
                                           : std::ranges::all_of(orders, is_finished);
    };
    while (!built.empty() || !orders.empty()) {
      host_.builders.wait(has_a_group, deadline);
      lease.take_turn(deadline);
      for (const auto& [config, order] : orders) {
        if (order->has_value()) built[config] = runner.settle(batch, config, std::move(**order));
      }
      std::erase_if(orders, [&](const auto& entry) { return built.contains(entry.first); });
      use(built);
      built.clear();
    }
  }

  static void send_ahead(TrialRunner& runner, const Batch& batch, const BuiltConfigs& candidates,
                         const TrialTerms& terms) {
    // It serves only to hide a link's delay, or to feed a driver's compilers.
    if (!runner.link().launcher().is_remote && runner.target().kind != TargetKind::kOpenCl) return;
    std::set<std::string> hashes;
    std::vector<size_t> configs;
    std::vector<const Binary*> binaries;
    for (const auto& [config, candidate] : candidates) {
      const auto* binary = std::get_if<Binary>(&candidate.built);
      if (binary == nullptr) continue;
      if (batch.already_timed &&
          (batch.already_timed(config, binary->hash) || !hashes.insert(binary->hash).second))
        continue;
      configs.push_back(config);
      binaries.push_back(binary);
    }
    runner.announce(binaries);
    if (!runner.link().launcher().is_remote) return;
    for (size_t i = 0; i < configs.size(); ++i) {
      if (!runner.send_ahead(batch, configs[i], *binaries[i], terms)) return;
    }
  }

  void measure_all(DevicePool::Lease& lease, const Batch& batch, BuiltConfigs& built, BatchProgress& progress,
                   const Report& report) {
    if (progress.attempts.empty()) send_ahead(lease.runner(), batch, built, progress.terms);
    for (auto& [config, candidate] : built) {
      Measurement result{.index = config,
                         .outcome = Failure{ErrorNo::kDeviceRun, Blame::kEnvironment, kCutOff}};
      if (++progress.attempts[config] <= kMostAttemptsCutOff)
        result = measure_one(lease.runner(), batch, config, candidate, progress.terms);
      result.device = lease.device_name();
      progress.unreported.erase(config);
      report(result);
    }
  }

  // Keeps the terms' best times up to date, for the rest of the batch to be judged by.
  Measurement measure_one(TrialRunner& runner, const Batch& batch, size_t config, BuiltConfig& candidate,
                          TrialTerms& terms) {
    Measurement result{.index = config, .all_cost = candidate.build_seconds, .reads = candidate.reads};
    auto* binary = std::get_if<Binary>(&candidate.built);
    if (binary == nullptr) {
      result.outcome = std::get<Failure>(candidate.built);
      return result;
    }
    // A trial that is cut short costs the worker, and on OpenCL with it the finalists' compiled kernels.
    Deadline(batch.deadline).check(target().kind == TargetKind::kOpenCl ? -typical_build(target()) : 0);
    result.binary = binary->hash;
    if (batch.already_timed && batch.already_timed(config, binary->hash)) return result;

    runner.prepare(batch, config);
    const Seconds start = monotonic_now();
    RunResult ran = runner.run(batch, config, *binary, terms);
    result.outcome = std::move(ran.outcome);
    result.run_cost = monotonic_now() - start;
    result.all_cost += result.run_cost;
    result.run_cost -= ran.untimed_cost;
    result.warning = binary->warning;
    if (const auto* timing = std::get_if<Timing>(&*result.outcome)) {
      const Seconds seconds = timing->seconds();
      result.warning =
          joined_warnings({ran.printed, implausibility(seconds, flops_timed(*timing, *batch.task), target()),
                           binary->warning});
      terms.sampling.best = std::min(seconds, terms.sampling.best.value_or(seconds));
      if (terms.winner && seconds < terms.winner->seconds()) terms.winner = *timing;
      timed_binaries_.insert(cache_key(batch, config), *binary, weight_of(*binary));
    }
    return result;
  }

  // A finalist that fails stays among the candidates, as its failure.
  static Round run_round(DevicePool::Lease& lease, const Batch& finalists, BuiltConfigs& candidates,
                         const Report& report_wrong) {
    TrialRunner& runner = lease.runner();
    Round outcomes(candidates.size());
    const TrialTerms terms{
        {.cache = finalists.cache, .most_samples = kSamplesPerTurn}, finalists.winner, true};
    send_ahead(runner, finalists, candidates, terms);
    for (auto& [config, candidate] : candidates) {
      auto* binary = std::get_if<Binary>(&candidate.built);
      const Seconds start = monotonic_now();
      outcomes[config] = binary != nullptr ? runner.run(finalists, config, *binary, terms).outcome
                                           : std::get<Failure>(candidate.built);
      if (binary != nullptr && error_no_of(outcomes[config]) == ErrorNo::kWrongAnswer) {
        report_wrong({.index = config,
                      .binary = binary->hash,
                      .outcome = outcomes[config],
                      .all_cost = monotonic_now() - start,
                      .device = lease.device_name()});
      }
      if (const auto* failure = std::get_if<Failure>(&outcomes[config])) candidate.built = *failure;
    }
    return outcomes;
  }

  HostResources host_;
  DevicePool pool_;
  std::map<std::string, std::weak_ptr<void>> truth_claims_;  // by task key
  std::set<std::string> tried_defaults_;                     // of those tasks
  // So that finalists need not be compiled again.
  LruCache<std::string, Binary> timed_binaries_{kCachedBinaryBytes};
};

}  // namespace

std::unique_ptr<Measurer> start_measurer(const MeasureOptions& options) {
  return std::make_unique<ProcessMeasurer>(options);
}

}  // namespace autotune
