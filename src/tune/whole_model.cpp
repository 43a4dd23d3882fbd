#include "tune/whole_model.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "model/inputs.h"
#include "run/running.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "task/task_math.h"
#include "tune/in_place_search.h"

namespace autotune {
namespace {

constexpr double kShareInPlace = 0.45;
// A shorter budget is needed for the tasks' defaults.
constexpr Seconds kLeastToShare = 2;

std::set<std::string> plain_keys(const Workload& workload) {
  std::set<std::string> keys;
  for (const Task& task : workload.tasks) keys.insert(without_math(task).key);
  return keys;
}

model::Model model_of(const TuneRequest& request) {
  const ModelSource& source = request.model.value();
  const char* cure = "give the model and this log to \"autotune tune\"";
  if (std::error_code error; !std::filesystem::is_regular_file(source.path, error))
    throw InputError(source.path + " is not there to be read again", cure);
  model::Model model = model::open_model(source.path, source.options());
  if (plain_keys(model.workload) != plain_keys(request.workload))
    throw InputError(source.path + " has other tasks now", cure);
  model.workload.name = request.workload.name;
  return model;
}

}  // namespace

Budget share_of_tasks(Budget budget) {
  if (budget.time && *budget.time >= kLeastToShare) *budget.time *= 1 - kShareInPlace;
  return budget;
}

std::set<std::string> plain_sum_tasks(const TuneRequest& request) {
  // It takes reading the weights, which pays only where Winograd's tiles may crowd out the plain sum.
  const auto is_conv = [](const Task& task) { return task.definition.at("op") == Json("conv"); };
  if (!request.model || request.options.target.kind != TargetKind::kCpu ||
      request.options.budget.time.value_or(kLeastToShare) < kLeastToShare ||
      std::ranges::none_of(request.workload.tasks, is_conv))
    return {};
  try {
    const model::Model model = model_of(request);
    std::set<std::string> keys = plain_keys(model.workload);
    for (const model::Step& step : model.steps) {
      if (step.task && step.admits_fast_algorithms()) keys.erase(step.task->key);
    }
    return keys;
  } catch (const Error&) {
    return {};  // the tasks can be tuned all the same, and `tune_whole_model` tells of the fault
  }
}

std::optional<MeasuredLatency> tune_whole_model(const TuneRequest& request, const Standings& standings,
                                                LogWriter& log, Progress& progress,
                                                const TuneContext& context, Summary summary) {
  const auto pass_over = [&](std::string_view why) {
    progress.note(printable(fmt::format("the model was not timed as a whole: {}", why)));
    return std::nullopt;
  };
  const auto show = [&](const std::string& status) {
    summary.elapsed = context.elapsed();
    if (progress.due(summary.elapsed)) progress.show(summary, 0, status);
  };
  try {
    model::Model model = model_of(request);
    const std::optional<Seconds> budget = request.options.budget.time;
    const Seconds duration =
        budget ? *budget - context.elapsed() : context.elapsed() * kShareInPlace / (1 - kShareInPlace);
    auto [record, latency] = search_in_place({std::move(model), request.options, standings, duration, show});
    record.timestamp = context.timestamp();
    log.append(record);
    return latency;
  } catch (const Overtime&) {
    return pass_over("--time ran out");
  } catch (const model::DeviceLost& lost) {
    // A pool outlives the loss of one device.
    if (request.options.devices.names.size() <= 1) throw;
    return pass_over(lost.what());
  } catch (const Error& error) {
    return pass_over(error.hint().empty() ? error.what() : fmt::format("{}; {}", error.what(), error.hint()));
  }
}

}  // namespace autotune
