#include "tune/tune.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <set>

#include "compile/allowed_math.h"
#include "compile/task_space.h"
#include "measure/kernel_planner.h"
#include "measure/recipe.h"
#include "space/named_config.h"
#include "support/console.h"
#include "support/files.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "support/version.h"
#include "target/host.h"
#include "task/task_math.h"
#include "tune/invocation.h"
#include "tune/kernel_keys.h"
#include "tune/last_run.h"
#include "tune/trust.h"
#include "tune/whole_model.h"
#include "workload/logged_tasks.h"
#include "workload/workload_file.h"

namespace autotune {
namespace {

using BudgetKind = Invocation::BudgetKind;

std::set<TargetKind> kinds_needed(const Workload& workload) {
  std::set<TargetKind> kinds;
  for (const Task& task : workload.tasks) {
    if (task.kernel) kinds.insert(target_kind_for(task.kernel->language));
  }
  return kinds;
}

void refuse_foreign_kernels(const Workload& workload, const std::string& origin, const TargetChoice& target) {
  for (const Task& task : workload.tasks) {
    if (!task.kernel || target_kind_for(task.kernel->language) == target.kind) continue;
    throw InputError(
        fmt::format("{}: task \"{}\": the {} cannot run on the target {}", origin, task.name, task.summary,
                    to_string(target)),
        fmt::format("use --target {}{}", name_of(target_kind_for(task.kernel->language)),
                    kinds_needed(workload).size() > 1 ? ", and choose its tasks with --task" : ""));
  }
}

void note_edited_sources(const Workload& workload, Progress& progress) {
  for (const Task& task : workload.tasks) {
    if (!task.kernel) continue;
    for (const std::string& path : edited_sources(*task.kernel)) {
      progress.note(path +
                    ": it differs from the log's copy, which the run goes on with; to tune the new one, use "
                    "\"autotune tune\"");
    }
  }
}

// The reference is made on the host, so a task must fit both.
int64_t memory_for_checking(const Target& device) { return std::min(device.memory_bytes, usable_memory()); }

std::string device_flags(const std::vector<std::string>& devices) {
  std::string flags;
  for (const std::string& device : devices) flags += " --device " + shell_word(device);
  return printable(flags);
}

std::string resume_command(const TuneRequest& request, const LogWriter& log) {
  std::string command = "autotune resume " + shell_word(log.path());
  if (!request.options.c_compiler.empty()) command += " --cc " + shell_word(request.options.c_compiler);
  if (const std::string& library = request.options.target.opencl_library; !library.empty())
    command += " --opencl-library " + shell_word(library);
  for (const std::string& word : request.options.devices.as_flags()) command += " " + shell_word(word);
  return printable(command);
}

[[noreturn]] void throw_with_way_on(const EnvironmentError& error, const TuneRequest& request,
                                    const LogWriter& log) {
  if (error.hint().find("autotune resume") != std::string::npos) throw EnvironmentError(error);
  const std::string cure = error.hint().empty() ? "once that is mended" : error.hint() + "; then";
  throw EnvironmentError(error.what(), fmt::format("{}, go on with: {}", cure, resume_command(request, log)));
}

RunRecord run_record(const TuneRequest& request, const TuneContext& context) {
  RunRecord run{.timestamp = context.started_unix,
                .program_version = std::string(version()),
                .workload = to_json(request.workload),
                .options = to_json(request.options)};
  if (request.model) run.options.set("model", to_json(*request.model, request.log));
  return run;
}

LogWriter open_log(const TuneRequest& request, Progress& progress) {
  return LogWriter(request.log, {.replaces_other_file = request.force,
                                 .note = [&progress](const std::string& text) { progress.note(text); }});
}

void require_compilers(const UserKernel& kernel, const Target& device, const std::string& cc) {
  const std::string asked = cc.empty() ? kUsualCompiler : cc;
  for (const UserKernel* part : parts_of(kernel)) {
    if (runs_on_cpu(part->language))
      require_host_compiler(*part, part == &kernel ? device : detect_host().target, asked);
  }
}

// If the set-up is broken, the log still gets what `resume` needs after the repair.
std::unique_ptr<Measurer> start_measuring(const TuneRequest& request, const Workload& part,
                                          const TuneContext& context, Progress& progress) {
  MeasureOptions options = measure_options(request.options, part);
  options.note = [&progress](const std::string& text) { progress.note(text); };
  try {
    try {
      std::unique_ptr<Measurer> measurer = context.start_measurer(options);
      for (const Task& task : part.tasks) {
        if (task.kernel) require_compilers(*task.kernel, measurer->target(), options.c_compiler);
      }
      return measurer;
    } catch (const Overtime&) {
      throw EnvironmentError("the device or the compiler had not got going when --time ran out",
                             "see whether \"autotune doctor\" finds a fault, or give more time");
    }
  } catch (const EnvironmentError& error) {
    context.hold_to(std::nullopt);
    RunRecord run = run_record(request, context);
    run.error = error.what();
    if (request.cache) run.options.set("cache", name_of(*request.cache));
    LogWriter log = open_log(request, progress);
    log.append(run);
    log.sync();
    throw_with_way_on(error, request, log);
  }
}

void replay(TuningState& state, const TuneRequest& request, const std::string& log, Progress& progress) {
  if (!std::filesystem::is_regular_file(log)) return;  // a pipe or a device is only written
  const TuningState::Replay replay = state.replay(log, request.demands.retries_failures);
  const auto mention = [&](int64_t count, std::string_view what) {
    if (count > 0) progress.note(fmt::format("{}: {}: {}", log, what, count));
  };
  mention(replay.unreadable, "unreadable lines, passed over");
  mention(replay.of_other_targets, "trials of other targets, which only guide the search");
  mention(replay.stale, "stale trials, which only guide the search");
  mention(replay.to_retry,
          request.demands.retries_failures
              ? "failed configs to try again"
              : "configs owed a retry, after a fault of the environment or a lower time limit");
}

ExitStatus conclude(const Summary& summary, const Demands& demands, const ReportResults& report,
                    Progress& progress) {
  report(summary);
  const auto failed_earlier = [](const TaskSummary& task) {
    return !task.seconds && task.trials > task.wrong && !task.dispute;
  };
  if (summary.new_trials == 0 && std::ranges::any_of(summary.tasks, failed_earlier))
    progress.note("the failures are those of an earlier run; if their cause has gone, give --retry-failed");
  const auto has_failed = [](const NamedTrial& trial) {
    return error_no_of(trial.outcome) != ErrorNo::kNone;
  };
  const auto has_wrong = [](const TaskSummary& task) { return task.wrong > 0; };
  const bool falls_short = !summary.missing().empty() ||
                           std::ranges::any_of(summary.tasks, &TaskSummary::is_set_aside) ||
                           std::ranges::any_of(summary.named, has_failed) ||
                           (demands.fails_on_wrong && std::ranges::any_of(summary.tasks, has_wrong));
  return falls_short ? kExitIncomplete : kExitDone;
}

// Users' kernels with no count are no layers of one model, and the small sizes matter as much as the large.
Sharing sharing_for(const Workload& part, const TuneOptions& options) {
  const auto stands_alone = [](const Task& task) { return task.own_space() && task.count == 1; };
  const auto has_sizes = [](const Task& task) {
    return task.kernel && !task.kernel->size.as_object().empty();
  };
  const bool is_even = options.share.empty() ? std::ranges::all_of(part.tasks, stands_alone) ||
                                                   std::ranges::any_of(part.tasks, has_sizes)
                                             : options.share == "even";
  if (!is_even) return Sharing::kByGain;
  return options.budget.time && !options.budget.trials ? Sharing::kEvenTime : Sharing::kEvenTrials;
}

void prepare_searches(TuningState& state, const RunRecord& run, const std::set<std::string>& unverified,
                      const std::vector<Config>& named) {
  for (TaskSearch& search : state.searches()) {
    search.is_unverified = unverified.contains(search.task.key);
    if (const auto version = run.versions.find(search.task.key); version != run.versions.end())
      search.reads = search.all_reads = version->second.reads;
    for (const Config& config : named)
      search.named.push_back(requested_member(search.space(), config, search.task.name));
  }
}

// A second job might wait in the queue for longer than the run has taken.
bool times_whole_model(const TuneRequest& request, BudgetKind budget_kind) {
  return request.model && request.options.tasks.empty() && request.demands.configs.empty() &&
         budget_kind != BudgetKind::kRetriesOnly && !request.options.devices.may_queue();
}

// Runs `work`, and reports what there is however it ends.
ExitStatus see_through(const std::function<void()>& work, const TuneRequest& request,
                       const std::function<Summary()>& summary, LogWriter& log, Progress& progress,
                       const TuneContext& context, const ReportResults& report) {
  const auto wind_up = [&] {
    context.hold_to(std::nullopt);
    progress.erase();
    log.sync();
    return conclude(summary(), request.demands, report, progress);
  };
  try {
    work();
    log.append(EndRecord{context.timestamp()});
  } catch (const Overtime&) {
    log.append(EndRecord{context.timestamp()});
  } catch (const Interrupted&) {
    wind_up();
    progress.note("interrupted; to go on: " + resume_command(request, log));
    throw;
  } catch (const EnvironmentError& error) {
    wind_up();
    throw_with_way_on(error, request, log);
  }
  return wind_up();
}

ExitStatus invoke(TuneRequest request, BudgetKind budget_kind, TuneContext context,
                  const ReportResults& report) {
  const TuneOptions& options = request.options;
  validate(options);
  Workload part = chosen_part(request.workload, request.options.tasks, request.origin);
  refuse_foreign_kernels(part, request.origin, options.target);
  lock_if_present(request.log);  // refuses a log in use before our processes can disturb its writer's timings
  for (const Task& task : part.tasks) remember_kernel(task);

  Progress progress(context.progress);
  const Whole whole = whole_of(request.workload);
  progress.note_verdict(whole);
  for (const Task& task : part.tasks) {
    for (const std::string& note : task.notes) progress.note(fmt::format("warning: {}: {}", task.name, note));
  }
  if (options.devices.may_queue()) context.hold_to(std::nullopt);
  std::unique_ptr<Measurer> measurer = start_measuring(request, part, context, progress);
  context.started += measurer->time_queued();  // a wait in a queue is not taken from the budget
  context.started_unix += measurer->time_queued();
  // What an interrupted run left may be less than it takes to start.
  if (budget_kind == BudgetKind::kFresh) context.hold_to(options.budget.time);
  const Target device = measurer->target();
  request.workload = under_math(std::move(request.workload), options.math, device);
  part = chosen_part(request.workload, options.tasks, request.origin);
  if (const auto note = note_on_idle_math(part, options.math)) progress.note(*note);
  refuse_oversized(part, request.origin, memory_for_checking(device));
  const CacheMode cache = request.cache.value_or(usual_cache_mode(request.workload, device));
  RunRecord run = run_record(request, context);
  run.target = identity_of(device, cache);
  run.device = device;
  run.cache = cache;
  const std::set<std::string> unverified = assign_kernel_keys(
      request, part, *measurer,
      options.budget.time ? std::optional(context.started + *options.budget.time) : std::nullopt, run,
      progress);
  TuningState state(part.tasks, device, cache, options, context,
                    request.demands.configs.empty() ? plain_sum_tasks(request) : std::set<std::string>());
  prepare_searches(state, run, unverified, request.demands.configs);
  for (const std::string& other : options.learn_from) {
    progress.note(fmt::format("{}: trials to learn from: {}", display_name(other), state.learn_from(other)));
  }

  LogWriter log = open_log(request, progress);
  log.append(run);
  replay(state, request, log.path(), progress);

  Invocation invocation(state, *measurer, log, progress, context, whole);
  context.hold_to(budget_kind == BudgetKind::kRetriesOnly ? std::nullopt : options.budget.time);
  const bool goes_on = times_whole_model(request, budget_kind);
  std::optional<MeasuredLatency> measured;
  const auto work = [&] {
    const Budget of_tasks = goes_on ? share_of_tasks(options.budget) : options.budget;
    const bool stops_early = !of_tasks.is_limited() || (goes_on && !of_tasks.trials);
    invocation.run(of_tasks, budget_kind, sharing_for(part, options),
                   stops_early ? StopRule::kWhileTrialsPay : StopRule::kSpendAll);
    if (!goes_on || !invocation.summary().missing().empty()) return;
    log.sync();
    measurer.reset();
    measured = tune_whole_model(request, state.standings(), log, progress, context, invocation.summary());
  };
  const auto summary = [&] {
    Summary so_far = invocation.summary();
    so_far.measured = measured;
    return so_far;
  };
  return see_through(work, request, summary, log, progress, context, report);
}

// Needs no device: the run line describes the one that was used.
ExitStatus report_finished(const TuneRequest& request, const LastRun& last, const TuneContext& context,
                           const ReportResults& report) {
  Workload part = chosen_part(request.workload, request.options.tasks, request.origin);
  give_logged_keys(part, last.kernel_keys);
  TuningState state(part.tasks, last.device, last.cache.value_or(CacheMode::kWarm), request.options, context);
  if (last.ends_in_mid_line) LogWriter(request.log).sync();
  Progress progress(context.progress);
  const Whole whole = whole_of(request.workload);
  progress.note_verdict(whole);
  replay(state, request, request.log, progress);
  note_edited_sources(part, progress);
  for (const Task& task : part.tasks) {
    const auto version = last.versions.find(task.key);
    if (!task.kernel || version == last.versions.end()) continue;
    if (const auto path =
            ReadFiles().first_changed(*task.kernel, users_own(*task.kernel, version->second.reads)))
      progress.note(
          fmt::format("warning: {}: {} has changed since these trials; tune it again", task.name, *path));
  }
  progress.note(request.log + ": the run is finished; to tune further, give --time or --trials");
  return conclude({request.log, state.target(), state.task_summaries(), 0, context.elapsed(), {}, whole},
                  request.demands, report, progress);
}

}  // namespace

TargetKind usual_target_kind(const Workload& workload) {
  const std::set<TargetKind> kinds = kinds_needed(workload);
  return kinds.size() == 1 ? *kinds.begin() : TargetKind::kCpu;
}

ReportResults results_printer(bool as_json) {
  return [as_json](const Summary& summary) {
    print_result(as_json ? to_json(summary).pretty() + "\n" : to_text(summary));
  };
}

std::vector<std::string> Overrides::notes(const TuneOptions& logged, const std::string& log) const {
  std::vector<std::string> texts;
  if (c_compiler.empty() && !logged.c_compiler.empty()) {
    texts.push_back(
        fmt::format("{}: the logged run had --cc {}, and this one uses {}; a log cannot name a program to "
                    "run, so give the flag again",
                    printable(display_name(log)), printable(logged.c_compiler), kUsualCompiler));
  }
  if (opencl_library.empty() && !logged.target.opencl_library.empty()) {
    texts.push_back(
        fmt::format("{}: the logged run had --opencl-library {}, and this one uses the system's loader; a "
                    "log cannot name a library to load, so give the flag again",
                    printable(display_name(log)), printable(logged.target.opencl_library)));
  }
  return texts;
}

void Overrides::require_trust(const Task& task, const std::string& log) const {
  if (!trusts_source) require_trusted(task, display_name(log));
}

void Overrides::apply_to(TuneOptions& options, const std::string& log) const {
  if (devices.names.empty() && options.devices.has_remote()) {
    throw InputError(
        fmt::format("{}: the run used{}", printable(display_name(log)), device_flags(options.devices.names)),
        "a log cannot make autotune start a program, so give --device again, with any flags that "
        "it needs; --device local measures here");
  }
  options.devices = devices;
  if (target) options.target = *target;
  if (build_timeout) options.build_timeout = build_timeout;
  if (run_timeout) options.run_timeout = run_timeout;
  options.c_compiler = c_compiler;
  options.target.opencl_library = opencl_library;
}

MeasureOptions measure_options(const TuneOptions& options, const Workload& workload) {
  const std::string c_compiler = options.c_compiler.empty() ? kUsualCompiler : options.c_compiler;
  const int64_t threads = std::min<int64_t>(options.threads.value_or(0), std::numeric_limits<int>::max());
  return {.target = options.target,
          .threads = static_cast<int>(threads),
          .build_timeout = options.build_timeout,
          .run_timeout = options.run_timeout,
          .c_compiler = kinds_needed(workload).contains(TargetKind::kCpu) ? c_compiler : "",
          .cores = options.cores,
          .devices = options.devices};
}

ExitStatus tune(const TuneRequest& request, const TuneContext& context, const ReportResults& report) {
  return invoke(request, BudgetKind::kFresh, context, report);
}

ExitStatus resume(const std::string& log, const Budget& budget, const TuneContext& context,
                  const ReportResults& report, const Overrides& overrides) {
  const LastRun last = read_last_run(log);
  TuneRequest request{last.workload,     log,       log, last.cache, last.options, false,
                      overrides.demands, last.model};
  BudgetKind budget_kind = budget.is_limited() ? BudgetKind::kFresh : BudgetKind::kLeftOver;
  const bool changes_target =
      overrides.target && to_string(*overrides.target) != to_string(last.options.target);
  if (changes_target) {
    // The logged run's cache mode, threads and budget were those of another device.
    request.cache.reset();
    request.options.threads.reset();
    request.options.budget = budget;
    budget_kind = BudgetKind::kFresh;
    // And --math may change other tasks there.
    for (Task& task : request.workload.tasks) {
      const bool is_by_flag = task.compute.math != Math::kFloat32 && task.compute.math == last.options.math;
      if (is_by_flag &&
          std::ranges::count(last.workload.tasks, name_without_math(task.name), &Task::name) == 0)
        task = without_math(task);
    }
  } else if (last.finished && !budget.is_limited()) {
    if (!overrides.build_timeout && !overrides.run_timeout && !overrides.demands.retries_failures)
      return report_finished(request, last, context, report);
    budget_kind = BudgetKind::kRetriesOnly;
  }

  for (const Task& task : chosen_part(last.workload, last.options.tasks, log).tasks)
    overrides.require_trust(task, log);
  Progress progress(context.progress);
  note_edited_sources(last.workload, progress);
  overrides.apply_to(request.options, log);
  for (const std::string& note : overrides.notes(last.options, log)) progress.note(note);
  std::erase_if(request.options.learn_from, [&](const std::string& other) {
    if (std::error_code error; std::filesystem::is_regular_file(other, error)) return false;
    progress.note(other + ": gone, so the run goes on without learning from it");
    return true;
  });
  if (budget.is_limited()) request.options.budget = budget;
  return invoke(request, budget_kind, context, report);
}

}  // namespace autotune
