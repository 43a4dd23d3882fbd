#include "diagnose/replay.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/sizes_text.h"
#include "log/reader.h"
#include "log/standings.h"
#include "support/files.h"
#include "support/text.h"
#include "task/user_kernel.h"
#include "workload/logged_tasks.h"

namespace autotune {
namespace {

// A new worker's first calls are slower than those of a run, by half for a kernel that waits for memory.
constexpr Seconds kTimeToSettle = 0.1;
constexpr const char* kWhichLine =
    "name the line of a trial; \"autotune analyze\" gives one for each cause of failure";

std::string indented(std::string_view message) {
  std::string text;
  while (!message.empty()) text += fmt::format("  {}\n", printable(take_line(message)));
  return text;
}

std::optional<Config> truth_for(const Task& task, const Standing* standing) {
  const Result* first = task.kernel && standing != nullptr ? standing->earliest() : nullptr;
  return first != nullptr && task.kernel->space->point_of(first->config) ? std::optional(first->config)
                                                                         : std::nullopt;
}

}  // namespace

LoggedTrial find_trial(const std::string& log, int64_t line) {
  const std::string origin = fmt::format("{}: line {}", printable(display_name(log)), line);
  std::optional<TrialRecord> trial;
  std::vector<RunRecord>
      runs;  // the nearest before the line comes first; a pruned log may have only later ones
  std::string problem = "there is no trial here";
  Standings earlier;
  read_log(log, [&](const LogLine& read) {
    if (read.record && read.number <= line) earlier.add(*read.record);
    if (!read.record) {
      if (read.number == line) problem = printable(read.problem);
    } else if (const auto* run = std::get_if<RunRecord>(&*read.record)) {
      runs.insert(read.number < line ? runs.begin() : runs.end(), *run);
    } else if (read.number == line && std::holds_alternative<TrialRecord>(*read.record)) {
      trial = std::get<TrialRecord>(*read.record);
    }
  });
  if (!trial) throw InputError(origin + ": " + problem, kWhichLine);
  for (const RunRecord& run : runs) {
    if (run.target != trial->target) continue;
    const Workload workload = tasks_of(run, origin);
    const auto task = std::ranges::find(workload.tasks, trial->task, &Task::key);
    if (task == workload.tasks.end()) continue;
    const std::optional<Config> truth = truth_for(*task, earlier.find(trial->task, trial->target));
    return {line, *trial, *task, run.device, options_from_json(run.options), truth};
  }
  throw InputError(origin + ": no \"run\" line defines this trial's task and target",
                   "use the log that \"autotune tune\" wrote");
}

std::string listing_of(const LoggedTrial& logged, Listing listing) {
  if (listing == Listing::kNone) return {};
  if (listing == Listing::kSource && !logged.task.kernel && logged.device.kind == TargetKind::kCpu)
    listing = Listing::kIr;
  return inspect(logged.task, logged.device,
                 {.cache = logged.trial.cache, .config = logged.trial.config, .listing = listing})
      .listing;
}

TrialRecord run_again(const LoggedTrial& logged, const TuneContext& context) {
  validate(logged.options);
  MeasureOptions options = measure_options(logged.options, {.tasks = {logged.task}});
  options.target.more_indices.clear();
  const std::unique_ptr<Measurer> measurer = context.start_measurer(options);
  TrialRecord fresh{.target = identity_of(measurer->target(), logged.trial.cache)};
  const auto keep = [&](const Measurement& measurement) {
    fresh.outcome = measurement.outcome.value();
    fresh.all_cost = measurement.all_cost;
    fresh.warning = measurement.warning;
  };
  fresh.outcome = Failure();
  try {
    const Batch batch{.task = &logged.task,
                      .cache = logged.trial.cache,
                      .configs = {logged.trial.config},
                      .truth = logged.truth};
    measurer->measure(batch, keep);
    if (std::holds_alternative<Timing>(fresh.outcome))
      fresh.outcome = measurer->compare(batch, kTimeToSettle, keep).at(0);
  } catch (const Uncheckable& reason) {
    if (auto* failure = std::get_if<Failure>(&fresh.outcome)) failure->message = reason.what();
  }
  return fresh;
}

std::string heading_of(const LoggedTrial& logged) {
  return fmt::format("line {}: {}, {}\nconfig: {}\n", logged.line, printable(logged.trial.name),
                     printable(logged.task.summary), printable(logged.trial.config.dump()));
}

std::string outcome_text(std::string_view label, const TrialRecord& trial) {
  std::string text = fmt::format("\n{}, on {}:\n", label, printable(trial.target));
  if (const auto* failure = std::get_if<Failure>(&trial.outcome)) {
    text +=
        fmt::format("  error {} ({}) after {}; the {} is at fault\n{}", static_cast<int>(failure->error_no),
                    name_of(failure->error_no), format_seconds(trial.all_cost),
                    failure->blame == Blame::kConfig ? "config" : "environment", indented(failure->message));
  } else {
    const auto& timing = std::get<Timing>(trial.outcome);
    text += fmt::format("  correct, {} a call{}\n", format_seconds(timing.seconds()),
                        timing.by_size.empty() ? "" : " in the geometric mean");
    for (const SizeTime& time : timing.by_size)
      text += fmt::format("    {}: {}\n", printable(sizes_text(time.sizes)), format_seconds(time.seconds));
  }
  return text + indented(trial.warning);
}

Json outcome_json(const TrialRecord& trial) {
  const Json line = Json::parse(to_line(trial));
  Json json = Json::object();
  for (const char* key : {"target", "error_no", "costs", "by_size", "blame", "message", "attempts",
                          "wrong_attempts", "warning", "all_cost"}) {
    if (const Json* value = line.find(key)) json.set(key, *value);
  }
  if (const auto* timing = std::get_if<Timing>(&trial.outcome)) json.set("seconds", timing->seconds());
  return json;
}

}  // namespace autotune
