#include "tune/invocation.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "log/intervals.h"
#include "support/arithmetic.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr double kMostForFinals = 0.2;  // of a fresh time budget
constexpr int kEnvironmentFailuresThatSetAside = 5;
constexpr Seconds kLongestWait = 1;

// Nothing unless the task's sizes vary, and it has a result.
std::optional<Timing> ranged_winner_in(const Standing& standing) {
  const Result* best = standing.best();
  if (best == nullptr || best->by_size().empty()) return std::nullopt;
  return Timing{{best->seconds()}, best->by_size(), best->packing};
}

// Those that lead at the smallest and at the largest timed size.
std::vector<Point> leaders_at_ends(const Standing* standing, TaskSearch& search) {
  if (standing == nullptr || search.timed_sizes.size() < 2) return {};
  const std::vector<const Result*> leaders = leaders_by_size(standing->ranking());
  if (leaders.empty()) return {};
  return {search.space().point_of(leaders.front()->config).value(),
          search.space().point_of(leaders.back()->config).value()};
}

}  // namespace

Invocation::Invocation(TuningState& state, Measurer& measurer, LogWriter& log, Progress& progress,
                       const TuneContext& context, Whole whole)
    : state_(state),
      measurer_(measurer),
      log_(log),
      progress_(progress),
      context_(context),
      whole_(std::move(whole)),
      finals_(state),
      drift_(context.now()),
      task_failures_(state.searches().size()) {}

std::string Invocation::describe(const Failure& failure) {
  return fmt::format("{}: {}", name_of(failure.error_no), telling_line(failure.message));
}

void Invocation::run(const Budget& budget, BudgetKind budget_kind, Sharing sharing, StopRule stop_rule) {
  budget_ = budget;
  stop_rule_ = stop_rule;
  sharing_ = sharing;
  if (budget_kind == BudgetKind::kRetriesOnly) {
    budget_ = {.trials = 0};
    for (const TaskSearch& search : state_.searches()) *budget_.trials += search.retries_owed;
  }
  for (size_t task = 0; task < state_.searches().size(); ++task) {
    if (state_.searches()[task].is_unverified) verify_winner(task);
  }
  time_named_configs();
  search(budget_kind);
  run_finals();
  note_idle_knobs();
}

Summary Invocation::summary() const {
  return {log_.path(), state_.target(), state_.task_summaries(), new_trials_, context_.elapsed(),
          named_,      whole_};
}

void Invocation::note_idle_knobs() {
  for (const TaskSearch& search : state_.searches()) {
    for (const std::string& knob : search.binaries.idle_knobs()) {
      progress_.note(
          fmt::format("warning: {}: the knob {} seems to have no effect: configs that differ only in it gave "
                      "the same code",
                      search.task.name, knob));
    }
  }
}

// Finals, until one has no loss. Each may bring untested results to the front.
void Invocation::verify_winner(size_t task) {
  const Standing* standing = state_.standing(state_.searches()[task]);
  try {
    for (size_t losses = SIZE_MAX;
         standing != nullptr && standing->best() != nullptr &&
         std::exchange(losses, standing->disqualified().size()) != standing->disqualified().size();) {
      show_progress(task, "checking the log's winner");
      run_final(task, 0);
    }
  } catch (const Uncheckable& reason) {
    set_aside(task, reason);
  }
}

void Invocation::time_named_configs() {
  for (size_t task = 0; task < state_.searches().size(); ++task) {
    TaskSearch& search = state_.searches()[task];
    std::vector<Point> points = search.named;
    // As ever, the default goes first: it sets the limits, and its output may be all there is to compare
    // with.
    if (!points.empty() && search.stats.trials() == 0) {
      std::erase(points, search.space().default_point());
      points.insert(points.begin(), search.space().default_point());
    }
    for (const Point& point : points) {
      if (search.stats.closed()) break;
      show_progress(task, "timing the named configs");
      PendingBatch pending;
      fill(pending, task, {point}, final_deadline());
      pending.is_named = std::ranges::count(search.named, point) > 0;
      pending.batch.best.reset();  // so that a slow one is timed in full
      pending.batch.winner.reset();
      pending.batch.already_timed = [](size_t, const std::string&) { return false; };
      run_pending(pending);
    }
  }
}

void Invocation::search(BudgetKind budget_kind) {
  std::list<PendingBatch> pending_batches;
  const auto is_finished = [](const PendingBatch& pending) { return pending.strand->is_done(); };
  for (;;) {
    throw_if_interrupted();
    pending_batches.remove_if([&](const PendingBatch& pending) {
      const bool finished = is_finished(pending);
      if (finished) pending.strand->rethrow();
      return finished;
    });
    const bool has_room = std::ssize(pending_batches) < measurer_.width();
    if (has_room && start_batch(budget_kind, pending_batches)) {
      give_way(0, {});  // so that its builds start before the next batch is chosen
      continue;
    }
    if (pending_batches.empty()) return;
    give_way(kLongestWait, [&] {
      return std::ranges::any_of(pending_batches, is_finished) ||
             (!has_room && std::ssize(pending_batches) < measurer_.width());
    });
  }
}

bool Invocation::start_batch(BudgetKind budget_kind, std::list<PendingBatch>& pending_batches) {
  if (is_out_of_time_ || (budget_.trials && new_trials_ + trials_under_way_ >= *budget_.trials)) return false;
  std::optional<size_t> task = task_owed_retries();
  if (!task) task = next_task(all_stats(), stop_rule_, sharing_);
  if (!task) return false;
  TaskSearch& search = state_.searches()[*task];
  // A first kernel for a task is worth more than the finals of the others.
  const std::optional<Seconds> deadline =
      search.stats.trials() == 0 ? final_deadline() : search_deadline(budget_kind);
  if (deadline && context_.now() >= *deadline) return false;

  show_progress(*task, "searching");
  search.tuner().set_specialists(leaders_at_ends(state_.standing(search), search));
  std::vector<Point> points = search.tuner().propose(batch_size(*task));
  search.retries_owed -= std::min(search.retries_owed, std::ssize(points));
  if (points.empty()) {
    search.is_exhausted = true;
    search.close();
    return true;
  }
  PendingBatch& pending = pending_batches.emplace_back();
  fill(pending, *task, std::move(points), deadline);
  pending.strand.emplace([this, &pending] { run_pending(pending); });
  return true;
}

void Invocation::fill(PendingBatch& pending, size_t task, std::vector<Point> points,
                      std::optional<Seconds> deadline) {
  TaskSearch& search = state_.searches()[task];
  std::vector<Config> configs;
  for (const Point& point : points) {
    pending.unreported.insert(configs.size());
    configs.push_back(search.space().config_of(point));
  }
  pending.task = task;
  pending.points = std::move(points);
  pending.batch = batch_of(search, std::move(configs), deadline);
  pending.batch.already_timed = [&search, &pending](size_t config, const std::string& binary) {
    return search.binaries.repeats(pending.points[config], binary);
  };
  search.stats.send(pending.points.size());
  trials_under_way_ += std::ssize(pending.points);
}

std::vector<const SearchStats*> Invocation::all_stats() const {
  std::vector<const SearchStats*> all;
  for (const TaskSearch& search : state_.searches()) all.push_back(&search.stats);
  return all;
}

std::optional<size_t> Invocation::task_owed_retries() const {
  const std::deque<TaskSearch>& searches = state_.searches();
  const auto found = std::ranges::find_if(searches, [](const auto& search) {
    return search.retries_owed > 0 && !search.stats.awaits_first_batch();
  });
  return found == searches.end() ? std::nullopt : std::optional<size_t>(found - searches.begin());
}

std::optional<Seconds> Invocation::search_deadline(BudgetKind budget_kind) const {
  if (!budget_.time) return std::nullopt;
  const Seconds most = *budget_.time * (budget_kind == BudgetKind::kFresh ? kMostForFinals : 1);
  return *final_deadline() - std::min(finals_.time_needed(finals_.owed(), *budget_.time), most);
}

void Invocation::run_pending(PendingBatch& pending) {
  ++batches_under_way_;
  try {
    run_batch(pending);
    if (!pending.unreported.empty()) is_out_of_time_ = true;
  } catch (const Uncheckable& reason) {
    set_aside(pending.task, reason);
  } catch (const SetupError& error) {
    if (!pending.unreported.empty())
      record_breakdown(pending.task, pending.batch.configs[*pending.unreported.begin()], error);
    throw;
  }
  --batches_under_way_;
  trials_under_way_ -= std::ssize(pending.unreported);
  state_.searches()[pending.task].stats.receive(pending.unreported.size());
}

void Invocation::run_batch(PendingBatch& pending) {
  TaskSearch& search = state_.searches()[pending.task];
  const bool first = search.stats.trials() == 0;
  check_drift(pending.task, pending.batch.deadline);
  const Seconds began = context_.now();
  measurer_.measure(pending.batch, [&](const Measurement& measurement) {
    pending.unreported.erase(measurement.index);
    --trials_under_way_;
    search.stats.receive(1);
    // Another batch may have timed the same binary meanwhile.
    if (measurement.outcome &&
        (pending.is_named ||
         !search.binaries.repeats(pending.points[measurement.index], measurement.binary) ||
         error_no_of(*measurement.outcome) == ErrorNo::kWrongAnswer)) {
      record_trial(pending.task, pending.points[measurement.index], measurement);
      if (pending.is_named)
        named_.push_back({search.task.name, pending.batch.configs[measurement.index], *measurement.outcome});
    } else {
      ++search.duplicates;
      search.tuner().tell_duplicate(pending.points[measurement.index]);
    }
    show_progress(pending.task, "searching");
  });
  log_.sync();
  // The first trial also paid for the task's reference, which later ones do not.
  if (!first) search.stats.charge((context_.now() - began) / batches_under_way_);
}

size_t Invocation::batch_size(size_t task) const {
  TaskSearch& search = state_.searches()[task];
  if (search.stats.trials() == 0) return 1;  // the default, whose time sets the limits for the rest
  // A recorded space has no builders to keep busy, and its search should not depend on the machine.
  const int multiple = search.task.recorded ? 1 : measurer_.batch_multiple();
  int64_t size = round_up(static_cast<int64_t>(search.tuner().preferred_batch()), multiple);
  if (search.retries_owed > 0) size = std::min(size, search.retries_owed);
  if (!budget_.trials) return size;
  const int64_t left = *budget_.trials - new_trials_ - trials_under_way_;
  return std::min(
      {size, left, sharing_ == Sharing::kEvenTrials ? even_share(all_stats(), task, left) : left});
}

Batch Invocation::batch_of(const TaskSearch& search, std::vector<Config> configs,
                           std::optional<Seconds> deadline) const {
  Batch batch{
      .task = &search.task, .cache = state_.cache(), .configs = std::move(configs), .deadline = deadline};
  if (const Standing* standing = state_.standing(search)) {
    batch.best = standing->best_seconds();
    batch.winner = ranged_winner_in(*standing);
    batch.default_seconds = standing->default_seconds();
    if (const Result* earliest = standing->earliest()) batch.truth = earliest->config;
    batch.dissenters = standing->dissenters();
  }
  return batch;
}

FileHashes Invocation::further_reads(TaskSearch& search, const Measurement& measurement) {
  if (!search.task.kernel) return {};
  FileHashes reads = files_.hashes_of(*search.task.kernel, measurement.reads);
  for (const auto& [path, hash] : reads) {
    if (search.all_reads.emplace(path, hash).first->second != hash)
      throw Uncheckable(path + " has changed during the run; tune it again");
  }
  std::erase_if(reads, [&](const auto& file) { return search.reads.contains(file.first); });
  return reads;
}

void Invocation::record_trial(size_t task, const Point& point, const Measurement& measurement) {
  TaskSearch& search = state_.searches()[task];
  const TrialRecord trial{.task = search.task.key,
                          .name = search.task.name,
                          .target = state_.target(),
                          .config = search.space().config_of(point),
                          .outcome = *measurement.outcome,
                          .all_cost = measurement.all_cost,
                          .timestamp = context_.timestamp(),
                          .count = search.task.count,
                          .flops = search.flops(),
                          .space_version = context_.space_version,
                          .cache = state_.cache(),
                          .is_default = point == search.space().default_point(),
                          .binary = measurement.binary,
                          .warning = measurement.warning,
                          .device = measurement.device,
                          .reads = further_reads(search, measurement)};
  log_.append(trial);
  ++new_trials_;
  state_.add(search, point, trial);
  if (const auto* timing = std::get_if<Timing>(&trial.outcome)) {
    drift_.add_trial(task, trial.config, timing->seconds());
    if (timing->seconds() == state_.standing(search)->best_seconds()) search.run_cost = measurement.run_cost;
  }
  handle_failure(task, point, trial);
}

void Invocation::handle_failure(size_t task, const Point& point, const TrialRecord& trial) {
  TaskSearch& search = state_.searches()[task];
  TaskFailures& task_failures = task_failures_[task];
  if (!trial.warning.empty() && !std::exchange(task_failures.warning_shown, true)) {
    progress_.note(fmt::format("warning: {}: {}", trial.name, trial.warning));
  }
  const auto* failure = std::get_if<Failure>(&trial.outcome);
  if (failure != nullptr && !std::exchange(task_failures.failure_shown, true)) {
    progress_.note(fmt::format("{}: a trial failed: {}", trial.name, describe(*failure)));
    const bool is_compile_error =
        failure->error_no == ErrorNo::kHostCompile || failure->error_no == ErrorNo::kDeviceCompile;
    if (search.task.kernel && trial.is_default && is_compile_error && failure->blame == Blame::kConfig) {
      progress_.note(
          trial.name +
          ": that was its default; if the source is at fault, stop, mend it and run \"autotune tune\" again");
    }
  }
  if (failure == nullptr || failure->blame == Blame::kConfig) {
    task_failures.environment_failures_in_a_row = 0;
    return;
  }
  if (task_failures.retried.insert(point).second) search.tuner().retry(point);
  if (++task_failures.environment_failures_in_a_row == kEnvironmentFailuresThatSetAside) {
    search.close();
    progress_.note(fmt::format("{}: set aside, as the environment keeps failing it: {}", trial.name,
                               describe(*failure)));
  }
}

// So that the log, too, says why the run ended.
void Invocation::record_breakdown(size_t task, const Config& config, const SetupError& error) {
  if (std::exchange(has_broken_down_, true)) return;
  const ErrorNo error_no =
      error.stage() == SetupStage::kCompile ? ErrorNo::kHostCompile : ErrorNo::kDeviceRun;
  task_failures_[task].failure_shown = true;
  record_trial(task, state_.searches()[task].space().point_of(config).value(),
               {.outcome = Failure{error_no, Blame::kEnvironment, error.what()}});
}

void Invocation::set_aside(size_t task, const Uncheckable& reason) {
  TaskSearch& search = state_.searches()[task];
  search.close();
  search.is_set_aside = true;
  progress_.note(fmt::format("{}: set aside, as it cannot be checked: {}", search.task.name,
                             telling_line(reason.what())));
}

std::optional<Seconds> Invocation::time_left() const {
  return budget_.time ? std::optional(*budget_.time - context_.elapsed()) : std::nullopt;
}

void Invocation::show_progress(size_t task, std::string_view doing) {
  const Seconds elapsed = context_.elapsed();
  if (!progress_.due(elapsed)) return;
  std::optional<Seconds> left = time_left();
  if (budget_.trials && new_trials_ > 0) {
    const Seconds at_this_rate =
        elapsed * static_cast<double>(*budget_.trials - new_trials_) / static_cast<double>(new_trials_);
    left = std::min(left.value_or(at_this_rate), at_this_rate);
  }
  std::string status = fmt::format("{}: {} trials in {}", doing, new_trials_, format_seconds(elapsed));
  if (left && *left > 0) status += fmt::format(", {} left", format_seconds(*left));
  if (!budget_.is_limited()) status += ", until more no longer pay";
  progress_.show(summary(), task, status);
}

}  // namespace autotune
