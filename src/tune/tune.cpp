#include "tune/tune.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <limits>

#include "frontend/workload_file.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "support/version.h"
#include "target/host.h"
#include "tune/invocation.h"
#include "tune/last_run.h"

namespace autotune {
namespace {

using Funds = Invocation::Funds;

MeasureOptions measure_options(const TuneOptions& options) {
  const int64_t threads = std::min<int64_t>(options.threads.value_or(0), std::numeric_limits<int>::max());
  return {.target = options.target,
          .threads = static_cast<int>(threads),
          .build_timeout = options.build_timeout,
          .run_timeout = options.run_timeout};
}

// A GPU's reference is made on the host, so a task must fit both.
int64_t memory_for_checking(const Target& device) {
  if (device.kind == TargetKind::kCpu) return device.memory_bytes;
  return std::min(device.memory_bytes, detect_host().target.memory_bytes);
}

std::string resume_command(const std::string& log) {
  const bool plain = std::ranges::all_of(log, [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-+.,/").find(static_cast<char>(c)) != std::string::npos;
  });
  if (plain) return "autotune resume " + log;
  std::string quoted;
  for (const char c : log) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return fmt::format("autotune resume '{}'", printable(quoted));
}

void replay(Campaign& campaign, const std::string& log, Progress& progress) {
  if (!std::filesystem::is_regular_file(log)) return;  // a pipe or a device is only written
  const Campaign::Replay replay = campaign.replay(log);
  const auto mention = [&](int64_t count, std::string_view what) {
    if (count > 0) progress.note(fmt::format("{}: {}: {}", log, what, count));
  };
  mention(replay.unreadable, "unreadable lines, passed over");
  mention(replay.of_other_targets, "trials of other targets, which only guide the search");
  mention(replay.stale, "stale trials, which only guide the search");
}

ExitStatus conclude(const Summary& summary, const ReportResults& report) {
  report(summary);
  return summary.missing().empty() ? kExitDone : kExitIncomplete;
}

// Runs `work`, and reports what there is however it ends.
ExitStatus see_through(const std::function<void()>& work, const Invocation& invocation, LogWriter& log,
                       Progress& progress, const ReportResults& report) {
  const auto wind_up = [&] {
    progress.erase();
    return conclude(invocation.summary(), report);
  };
  try {
    work();
  } catch (const Interrupted&) {
    wind_up();
    log.sync();
    progress.note("interrupted; to go on: " + resume_command(log.path()));
    throw;
  } catch (const EnvironmentError& error) {
    wind_up();
    log.sync();
    if (error.hint().find("autotune resume") != std::string::npos) throw;
    const std::string cure = error.hint().empty() ? "once that is mended" : error.hint() + "; then";
    throw EnvironmentError(error.what(), fmt::format("{}, go on with: {}", cure, resume_command(log.path())));
  }
  return wind_up();
}

ExitStatus invoke(const TuneRequest& request, Funds funds, const Surroundings& surroundings,
                  const ReportResults& report) {
  const TuneOptions& options = request.options;
  validate(options);
  const Workload part = chosen_part(request.workload, request.options.tasks, request.origin);
  lock_log(request.log);  // refuses a log in use before our processes can disturb its writer's timings

  const std::unique_ptr<Measurer> measurer = surroundings.start_measurer(measure_options(options));
  const Target& device = measurer->target();
  refuse_oversized(part, request.origin, memory_for_checking(device));
  const CacheMode cache = request.cache.value_or(usual_cache_mode(request.workload, device));
  Campaign campaign(part.tasks, device, cache, options, surroundings);
  Progress progress(surroundings.progress);
  for (const std::string& other : options.learn_from) {
    progress.note(
        fmt::format("{}: trials to learn from: {}", display_name(other), campaign.learn_from(other)));
  }

  LogWriter log(request.log);
  const Record run = RunRecord{.timestamp = surroundings.started_unix,
                               .program_version = std::string(version()),
                               .target = campaign.target(),
                               .device = device,
                               .cache = campaign.cache(),
                               .workload = to_json(request.workload),
                               .options = to_json(options)};
  log.append(run);
  if (log.trimmed_bytes() > 0) progress.note(log.path() + ": trimmed an unfinished last line");
  replay(campaign, log.path(), progress);

  Invocation invocation(campaign, *measurer, log, progress, surroundings);
  return see_through([&] { invocation.run(options.budget, funds); }, invocation, log, progress, report);
}

// Needs no device: the run line describes the one that was used.
ExitStatus report_finished(const TuneRequest& request, const LastRun& last, const Surroundings& surroundings,
                           const ReportResults& report) {
  Campaign campaign(chosen_part(request.workload, request.options.tasks, request.origin).tasks, last.device,
                    last.cache, request.options, surroundings);
  if (last.ends_in_mid_line) LogWriter(request.log).sync();
  Progress progress(surroundings.progress);
  replay(campaign, request.log, progress);
  progress.note(request.log + ": the run is finished; to tune further, give --time or --trials");
  return conclude({request.log, campaign.target(), campaign.task_summaries(), 0, surroundings.elapsed()},
                  report);
}

}  // namespace

Workload chosen_part(const Workload& workload, const std::vector<std::string>& wanted,
                     const std::string& origin) {
  std::vector<std::string> names;
  for (const Task& task : workload.tasks) names.push_back(task.name);
  for (const std::string& name : wanted) {
    if (std::ranges::find(names, name) != names.end()) continue;
    const std::optional<std::string> meant = nearest_spelling(name, names);
    throw InputError(fmt::format("--task: {} has no task \"{}\"", origin, printable(name)),
                     printable(meant ? fmt::format("did you mean \"{}\"?", *meant)
                                     : "its tasks are " + joined(names, ", ")));
  }
  Workload part = workload;
  std::erase_if(part.tasks, [&](const Task& task) {
    return !wanted.empty() && std::ranges::find(wanted, task.name) == wanted.end();
  });
  return part;
}

CacheMode usual_cache_mode(const Workload& workload, const Target& device) {
  return constant_bytes(workload) > static_cast<double>(device.last_level_bytes) ? CacheMode::kCold
                                                                                 : CacheMode::kWarm;
}

ReportResults results_printer(bool as_json) {
  return [as_json](const Summary& summary) {
    fmt::print("{}", as_json ? to_json(summary).pretty() + "\n" : to_text(summary));
    std::fflush(stdout);  // so that it precedes whatever standard error says next
  };
}

ExitStatus tune(const TuneRequest& request, const Surroundings& surroundings, const ReportResults& report) {
  return invoke(request, Funds::kFresh, surroundings, report);
}

ExitStatus resume(const std::string& log, const Budget& budget, const Surroundings& surroundings,
                  const ReportResults& report) {
  const LastRun last = read_last_run(log);
  TuneRequest request{last.workload, log, log, last.cache, last.options};
  if (last.finished && !budget.is_limited()) return report_finished(request, last, surroundings, report);

  std::erase_if(request.options.learn_from, [&](const std::string& other) {
    if (std::error_code error; std::filesystem::is_regular_file(other, error)) return false;
    Progress(surroundings.progress).note(other + ": gone, so the run goes on without learning from it");
    return true;
  });
  if (budget.is_limited()) request.options.budget = budget;
  return invoke(request, budget.is_limited() ? Funds::kFresh : Funds::kLeftOver, surroundings, report);
}

}  // namespace autotune
