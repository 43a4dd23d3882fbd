#include "report/tally.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/text.h"

namespace autotune {
namespace {

constexpr size_t kMaxCauses = 200;
constexpr size_t kMaxStreaks = 5;
constexpr size_t kMaxConfigsOfTask = 20'000;
constexpr size_t kMaxConfigs = 500'000;
constexpr int64_t kLeastStreak = 8;
constexpr double kStreakByChance = 0.01;  // anywhere in the log

TaskTally& tally_of(const std::string& task, TargetTally& target) {
  const auto [found, is_new] = target.task_positions.try_emplace(task, target.tasks.size());
  if (is_new) target.tasks.push_back({.task = task});
  return target.tasks[found->second];
}

bool is_wrong(const Failure& failure) {
  return failure.error_no == ErrorNo::kWrongAnswer && failure.blame == Blame::kConfig;
}

// Before the failure is counted anywhere else.
void extend_streak(const TrialRecord& trial, Place place, const TaskTally& task, TargetTally& target) {
  const auto& failure = std::get<Failure>(trial.outcome);
  Streak& streak = target.streak;
  if (streak.length == 0)
    streak = {.start = place, .first_task = trial.name, .first_message = failure.message};
  if (task.last_trial <= target.histogram.trials() - streak.length) ++streak.tasks;
  if (task.histogram.successes() > 0) ++streak.in_proven_tasks;
  if (is_wrong(failure)) ++streak.wrong_answers;
  ++streak.length;
  streak.seconds += trial.all_cost;
  streak.last_message = failure.message;
  streak.broke_off =
      failure.blame == Blame::kEnvironment ? std::optional(streak.broke_off.value_or(place)) : std::nullopt;
}

void end_streak(TargetTally& target) {
  if (target.streak.length == 0) return;
  if (target.streak.length >= kLeastStreak) target.overcome.push_back(target.streak);
  std::ranges::stable_sort(target.overcome, std::greater(), &Streak::length);
  if (target.overcome.size() > kMaxStreaks) target.overcome.pop_back();
  target.streak = {};
}

// The failures of a kernel that has since been edited are no part of a streak that goes on.
void begin_run(const RunRecord& run, Tally& tally) {
  for (const auto& [key, version] : run.versions) tally.outside[key] = version.outside;
  const auto target = std::ranges::find(tally.targets, run.target, &TargetTally::target);
  if (target == tally.targets.end()) return;
  const auto is_edited_since_failing = [&](const TaskTally& task) {
    const auto kernel = run.kernels.find(task.name);
    return kernel != run.kernels.end() && kernel->second != task.task &&
           task.last_trial > target->histogram.trials() - target->streak.length;
  };
  if (std::ranges::any_of(target->tasks, is_edited_since_failing)) end_streak(*target);
}

void note_failed_finalists(const FinalRecord& final, Place place, Tally& tally) {
  const auto target = std::ranges::find(tally.targets, final.target, &TargetTally::target);
  if (target == tally.targets.end() || !target->task_positions.contains(final.task)) return;
  for (const Config& config : final.failed)
    tally_of(final.task, *target)
        .wrong_answers.push_back({.config = config, .place = place, .in_final = true});
}

// Each number becomes '#'. Signals and error codes keep their names, which tell them apart.
std::string without_numbers(std::string_view line) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (std::ranges::none_of(line, is_digit)) return std::string(line);
  std::string pattern;
  for (size_t i = 0; i < line.size(); ++i) {
    if (!is_digit(line[i])) {
      pattern += line[i];
      continue;
    }
    if (pattern.ends_with('-')) pattern.pop_back();
    pattern += '#';
    i = std::min(line.find_first_not_of("0123456789abcdefx.+-", i), line.size()) - 1;
  }
  return pattern;
}

void count_cause(const TrialRecord& trial, Place place, std::map<std::string, Cause>& causes) {
  const auto& failure = std::get<Failure>(trial.outcome);
  const std::string code = std::to_string(static_cast<int>(failure.error_no));
  std::string line = telling_line(failure.message);
  std::string key = code + " " + without_numbers(line);
  if (causes.size() >= kMaxCauses && !causes.contains(key)) {
    key = code;
    line = "(other messages)";
  }
  Cause& cause = causes.try_emplace(key, Cause{failure.error_no, std::move(line), place}).first->second;
  ++cause.trials;
  cause.seconds += trial.all_cost;
}

}  // namespace

void Histogram::add(const TrialRecord& trial) {
  const auto code = static_cast<size_t>(error_no_of(trial.outcome));
  ++counts[code];
  seconds[code] += trial.all_cost;
}

int64_t Histogram::trials() const { return std::accumulate(counts.begin(), counts.end(), int64_t{0}); }
Seconds Histogram::seconds_lost() const { return std::accumulate(seconds.begin() + 1, seconds.end(), 0.0); }

Histogram& Histogram::operator+=(const Histogram& other) {
  for (size_t code = 0; code < kCodes; ++code) {
    counts[code] += other.counts[code];
    seconds[code] += other.seconds[code];
  }
  return *this;
}

// By Laplace's rule.
double Histogram::chance_of_failing(int64_t times) const {
  const auto other_failures = static_cast<double>(std::max<int64_t>(failures() - times, 0));
  return std::pow((other_failures + 1) / (other_failures + static_cast<double>(successes()) + 2), times);
}

bool TaskTally::never_compiled() const {
  const auto count = [&](ErrorNo code) { return histogram.counts[static_cast<size_t>(code)]; };
  return count(ErrorNo::kHostCompile) + count(ErrorNo::kDeviceCompile) == histogram.trials();
}

Histogram TargetTally::present() const {
  Histogram sum;
  for (const TaskTally& task : tasks) {
    if (!task.is_superseded) sum += task.histogram;
  }
  return sum;
}

int64_t TargetTally::wrong_answers() const {
  int64_t count = 0;
  for (const TaskTally& task : tasks) count += std::ssize(task.wrong_answers);
  return count;
}

std::vector<Streak> TargetTally::telling_streaks() const {
  std::vector<Streak> streaks = overcome;
  streaks.push_back(streak);
  std::erase_if(streaks, [&](const Streak& each) {
    const auto starts = static_cast<double>(histogram.successes());
    return each.length < kLeastStreak || starts * histogram.chance_of_failing(each.length) > kStreakByChance;
  });
  std::ranges::stable_sort(streaks, std::greater(), &Streak::length);
  return streaks;
}

void Tally::add(const Record& record, Place place, LogFormat format) {
  if (std::holds_alternative<EndRecord>(record) && !targets.empty())
    targets[open_target].streak.broke_off.reset();
  const auto* run = std::get_if<RunRecord>(&record);
  start_error = run != nullptr && !run->reached_device() ? std::optional(run->error) : std::nullopt;
  if (run != nullptr) begin_run(*run, *this);
  if (const auto* final = std::get_if<FinalRecord>(&record)) note_failed_finalists(*final, place, *this);
  const auto* trial = std::get_if<TrialRecord>(&record);
  if (trial == nullptr) return;
  open_target = std::ranges::find(targets, trial->target, &TargetTally::target) - targets.begin();
  if (open_target == targets.size()) targets.push_back({trial->target});
  TargetTally& target = targets[open_target];
  target.is_from_results = is_results(format);
  TaskTally& task = tally_of(trial->task, target);
  if (const auto* failure = std::get_if<Failure>(&trial->outcome)) {
    extend_streak(*trial, place, task, target);
    count_cause(*trial, place, causes);
    task.last_message = failure->message;
    task.last_failure = place;
    if (is_wrong(*failure))
      task.wrong_answers.push_back(
          {trial->config, place, telling_line(failure->message), failure->against_config});
  } else {
    end_streak(target);
  }
  for (Histogram* each : {&histogram, &target.histogram, &task.histogram}) each->add(*trial);
  task.name = trial->name;
  task.last_trial = target.histogram.trials();
  if (trial->config.is_object() && task.configs.size() < kMaxConfigsOfTask && configs_kept < kMaxConfigs) {
    task.configs.add(trial->config, error_no_of(trial->outcome), task.last_trial);
    ++configs_kept;
  }
}

void Tally::settle(const Standings& standings) {
  for (TargetTally& target : targets) {
    for (TaskTally& task : target.tasks) {
      const Standing* standing = standings.find(task.task, target.target);
      if (standing == nullptr) continue;
      task.is_users_kernel = standings.latest_kernel(*standing) != nullptr;
      task.is_superseded = standings.is_superseded(*standing);
      if (!task.is_superseded) task.dispute = standing->dispute();
      const std::vector<Config>& left = outside[task.task];
      // A new version of a generated kernel's space forgets what was disqualified in the old one.
      const bool is_forgotten = standing->space_version() != 0 && standing->disqualified().empty();
      std::erase_if(task.wrong_answers, [&](const WrongAnswer& wrong) {
        return task.is_superseded || is_forgotten || std::ranges::find(left, wrong.config) != left.end();
      });
    }
  }
}

int64_t Tally::wrong_answers() const {
  int64_t count = 0;
  for (const TargetTally& target : targets) count += target.wrong_answers();
  return count;
}

std::vector<Cause> Tally::ranked_causes() const {
  std::vector<Cause> ranked;
  for (const auto& entry : causes) ranked.push_back(entry.second);
  std::ranges::stable_sort(ranked, std::greater(), &Cause::trials);
  return ranked;
}

}  // namespace autotune
