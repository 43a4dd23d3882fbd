// How an Invocation times configs again: the finalists, and the default as a check on the device's drift.
#include <fmt/core.h>

#include <algorithm>

#include "support/interrupt.h"
#include "tune/invocation.h"

namespace autotune {

// A wrong answer is a trial of its own, since no final may follow to record it.
std::vector<Outcome> Invocation::time_again(size_t task, const Batch& batch, Seconds duration) {
  return measurer_.compare(batch, duration, [&](const Measurement& wrong) {
    record_trial(task, state_.searches()[task].space().point_of(batch.configs[wrong.index]).value(), wrong);
    log_.sync();
  });
}

void Invocation::check_drift(size_t task, std::optional<Seconds> deadline) {
  const TaskSearch& search = state_.searches()[task];
  const Standing* standing = state_.standing(search);
  const Result* usual = standing != nullptr ? standing->default_result() : nullptr;
  const Seconds began = context_.now();
  if (usual == nullptr || !drift_.is_check_due(began)) return;
  drift_.note_check(began, began);  // so that no other batch starts one meanwhile
  const Seconds logged = usual->seconds();
  const std::vector<Outcome> outcomes = time_again(task, batch_of(search, {usual->config}, deadline), 0);
  drift_.note_check(began, context_.now());
  const auto* timing = outcomes.empty() ? nullptr : std::get_if<Timing>(outcomes.data());
  if (timing == nullptr || !drift_.add_default(task, logged, timing->seconds())) return;
  progress_.note(
      fmt::format("warning: the device has slowed {:.2f}x, from heat or other work; the best configs "
                  "will be timed again side by side",
                  drift_.slowdown()));
}

void Invocation::run_finals() {
  const Seconds run_length = context_.elapsed();
  for (std::vector<size_t> waiting = finals_.owed(); !waiting.empty(); waiting.erase(waiting.begin())) {
    throw_if_interrupted();
    const std::optional<Seconds> left = time_left();
    if (left && *left <= 0) return;
    show_progress(waiting.front(), "timing the finalists");
    try {
      run_final(waiting.front(), finals_.duration(waiting, run_length, left));
    } catch (const Uncheckable& reason) {
      set_aside(waiting.front(), reason);
    }
  }
}

void Invocation::run_final(size_t task, Seconds duration) {
  const TaskSearch& search = state_.searches()[task];
  Batch batch = batch_of(search, finals_.finalists(task), final_deadline());
  for (Config& config : drift_.slowed_by_drift(task, batch.best.value_or(0))) {
    if (std::ranges::find(batch.configs, config) == batch.configs.end())
      batch.configs.push_back(std::move(config));
  }
  std::erase_if(batch.configs,
                [&](const Config& config) { return state_.standing(search)->is_disqualified(config); });
  if (batch.configs.empty()) return;
  const std::vector<Outcome> outcomes = time_again(task, batch, duration);

  std::vector<FinalRecord::Finalist> finalists;
  std::vector<Config> failed;
  for (size_t i = 0; i < outcomes.size(); ++i) {
    if (const auto* failure = std::get_if<Failure>(&outcomes[i])) {
      progress_.note(fmt::format("warning: {}: a finalist failed: {}", search.task.name, describe(*failure)));
      if (failure->blame == Blame::kEnvironment) return;  // it must not lose its place for that
      if (failure->error_no != ErrorNo::kBuildTimeout && failure->error_no != ErrorNo::kRunTimeout &&
          (search.task.kernel || failure->error_no == ErrorNo::kDeviceRun ||
           failure->error_no == ErrorNo::kWrongAnswer))
        failed.push_back(batch.configs[i]);
    } else {
      finalists.push_back({batch.configs[i], std::get<Timing>(outcomes[i])});
    }
  }
  if (finalists.empty() && failed.empty()) return;
  FinalRecord final = state_.standing(search)->final_record(std::move(finalists), context_.timestamp());
  final.failed = std::move(failed);
  log_.append(final);
  log_.sync();
  state_.add(final);
}

std::optional<Seconds> Invocation::final_deadline() const {
  return budget_.time ? std::optional(context_.started + *budget_.time) : std::nullopt;
}

}  // namespace autotune
