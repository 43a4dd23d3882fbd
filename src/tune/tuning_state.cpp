#include "tune/tuning_state.h"

#include <algorithm>

#include "log/reader.h"
#include "measure/limits.h"
#include "measure/trial_sizes.h"
#include "support/files.h"
#include "support/interrupt.h"

namespace autotune {

TuningState::TuningState(const std::vector<Task>& tasks, const Target& device, CacheMode cache,
                         const TuneOptions& options, const TuneContext& context,
                         const std::set<std::string>& exact_tasks)
    : target_(identity_of(device, cache)),
      cache_(cache),
      space_version_(context.space_version),
      build_timeout_(options.build_timeout),
      run_timeout_(options.run_timeout),
      make_space_(
          [make = context.make_space, device, cache, exact = options.exact, exact_tasks](const Task& task) {
            return make(task, device, cache,
                        exact || exact_tasks.contains(task.key) ? Rounding::kExact : Rounding::kChecked);
          }),
      tuners_(options.tuner) {
  const auto make = [this, seed = options.seed](TaskSearch& search) {
    std::shared_ptr<const Space> space = make_space_(search.task);
    search.made_tuner = tuners_.make(*space, hash_combine(seed, hash_bytes(search.task.key)));
    if (search.task.kernel) search.binaries = TimedBinaries(search.task.kernel);
    search.made_space = std::move(space);
  };
  for (const Task& task : tasks) {
    by_key_[task.key] =
        &searches_.emplace_back(TaskSearch{.task = task,
                                           .stats = SearchStats(task.count, typical_build(device)),
                                           .timed_sizes = timed_sizes(task),
                                           .make_space_and_tuner = make});
  }
}

TuningState::Replay TuningState::replay(const std::string& log, bool retries_failures) {
  Replay replay;
  Unanswered unanswered;
  PriorTrials prior_trials = new_prior_trials();
  Json options_then = Json::object();
  read_log(log, [&](const LogLine& line) {
    throw_if_interrupted();
    if (!line.record) {
      if (line.kind == LineKind::kUnreadable || line.kind == LineKind::kNewerVersion) ++replay.unreadable;
    } else if (const auto* trial = std::get_if<TrialRecord>(&*line.record)) {
      TrialRecord judged = *trial;
      const ErrorNo error_no = error_no_of(judged.outcome);
      if (deserves_more_time(judged, options_then) ||
          (retries_failures && error_no != ErrorNo::kNone && error_no != ErrorNo::kWrongAnswer))
        std::get<Failure>(judged.outcome).blame = Blame::kEnvironment;
      if (!replay_trial(judged, replay, unanswered)) prior_trials.add(*trial);
    } else if (const auto* final = std::get_if<FinalRecord>(&*line.record)) {
      replay_final(*final);
    } else if (const auto* run = std::get_if<RunRecord>(&*line.record)) {
      options_then = run->options;
      standings_.add(*line.record);
      prior_trials.add(*run);
    } else {
      standings_.add(*line.record);
    }
  });
  for (const auto& [trial, search] : unanswered) {
    search->tuner().retry(trial.second);
    ++search->retries_owed;
  }
  replay.to_retry = std::ssize(unanswered);
  prior_trials.teach(tuners_);
  return replay;
}

// False if the trial is no measurement of ours.
bool TuningState::replay_trial(const TrialRecord& trial, Replay& replay, Unanswered& unanswered) {
  const auto found = by_key_.find(trial.task);
  if (found == by_key_.end()) return false;
  TaskSearch& search = *found->second;
  const std::optional<Point> point = search.space().point_of(trial.config);
  const auto* timing = std::get_if<Timing>(&trial.outcome);
  if (trial.target != target_ || !point || !is_current(trial.space_version) ||
      (timing != nullptr && !search.is_timed_as_today(*timing))) {
    const bool has_left_space = search.task.kernel && !point && is_current(trial.space_version);
    if (!has_left_space) ++(trial.target != target_ ? replay.of_other_targets : replay.stale);
    // A wrong answer disqualifies the config in either cache mode.
    if (error_no_of(trial.outcome) == ErrorNo::kWrongAnswer && is_current(trial.space_version))
      standings_.add(trial);
    return false;
  }

  if (observation_of(*point, trial.outcome)) {
    unanswered.erase({trial.task, *point});
  } else if (!search.tuner().has_tried(*point)) {
    unanswered[{trial.task, *point}] = &search;
  }
  if (search.stats.trials() > 0) search.stats.charge(trial.all_cost);
  add(search, *point, trial);
  return true;
}

bool TuningState::deserves_more_time(const TrialRecord& trial, const Json& options_then) const {
  const ErrorNo error_no = error_no_of(trial.outcome);
  if (error_no != ErrorNo::kBuildTimeout && error_no != ErrorNo::kRunTimeout) return false;
  const bool building = error_no == ErrorNo::kBuildTimeout;
  const std::optional<Seconds> limit = building ? build_timeout_ : run_timeout_;
  const Json* given = options_then.find(building ? "build_timeout" : "run_timeout");
  // An automatic limit is not logged, but the trial has run into it twice.
  const Seconds limit_then = given != nullptr && given->is_number() ? given->as_number() : trial.all_cost / 2;
  return limit && *limit > limit_then;
}

void TuningState::replay_final(FinalRecord final) {
  const auto found = by_key_.find(final.task);
  if (found == by_key_.end() || !is_current(final.space_version)) return;
  std::erase_if(final.finalists, [&](const FinalRecord::Finalist& finalist) {
    return final.target != target_ || !found->second->space().point_of(finalist.config) ||
           !found->second->is_timed_as_today(finalist.timing);
  });
  standings_.add(final);
}

size_t TuningState::learn_from(const std::string& log) {
  PriorTrials prior_trials = new_prior_trials();
  read_any_log(log, [&](const LogLine& line) {
    throw_if_interrupted();
    if (line.tvm_task != nullptr || line.format == LogFormat::kConsole) {
      throw InputError(
          display_name(log) + ": this log is TVM's, whose knobs are not ours, so it has nothing to teach",
          "to tune its tasks, give it to \"autotune resume\"");
    }
    if (line.kind != LineKind::kRecord) return;
    if (const auto* run = std::get_if<RunRecord>(&*line.record)) prior_trials.add(*run);
    if (const auto* trial = std::get_if<TrialRecord>(&*line.record)) prior_trials.add(*trial);
  });
  return prior_trials.teach(tuners_);
}

void TuningState::add(TaskSearch& search, const Point& point, const TrialRecord& trial) {
  search.add(point, trial);
  standings_.add(trial);
}

std::vector<TaskSummary> TuningState::task_summaries() const {
  std::vector<TaskSummary> summaries;
  for (const TaskSearch& search : searches_) {
    const Task& task = search.task;
    TaskSummary& summary = summaries.emplace_back(
        TaskSummary{task.name, task.key, task.count, search.flops(), search.trials, search.failures});
    summary.has_own_knobs = task.own_space() != nullptr;
    summary.is_exhausted = search.is_exhausted;
    summary.is_set_aside = search.is_set_aside;
    summary.duplicates = search.duplicates;
    const Standing* results = standing(search);
    if (results == nullptr) continue;
    summary.dispute = results->dispute();
    summary.wrong = std::ranges::count_if(results->disqualified(), [&](const Disqualified& wrong) {
      return search.made_space && search.made_space->point_of(wrong.config);
    });
    if (results->best() == nullptr || (search.is_unverified && search.is_set_aside)) continue;
    summary.config = results->best()->config;
    summary.seconds = results->best_seconds();
    summary.default_seconds = results->default_seconds();
    summary.by_size = results->best()->by_size();
  }
  return summaries;
}

PriorTrials TuningState::new_prior_trials() const { return {by_key_, make_space_}; }

}  // namespace autotune
