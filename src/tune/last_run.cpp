#include "tune/last_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "log/reader.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "workload/workload_file.h"

namespace autotune {
namespace {

// A run that died in its last moments still gets the time to start up and end properly.
constexpr Seconds kLeastTimeLeft = 1;

constexpr const char* kStartAgain =
    "a run that is killed in its first moments leaves nothing to resume; start it with \"autotune tune "
    "WORKLOAD --log LOG\", which keeps whatever the log holds";

struct Scan {
  std::optional<RunRecord> run;
  int64_t line = 0;
  // These are of the records after the run line.
  int64_t trials = 0;
  Seconds last_timestamp = 0;
  bool finished = false;
  bool ends_in_mid_line = false;
};

Scan scan_log(const std::string& log) {
  Scan scan;
  read_log(log, [&](const LogLine& line) {
    throw_if_interrupted();
    scan.ends_in_mid_line = line.kind == LineKind::kUnfinished;
    if (!line.record) return;
    if (const auto* run = std::get_if<RunRecord>(&*line.record)) scan = {*run, line.number};
    if (std::holds_alternative<TrialRecord>(*line.record)) ++scan.trials;
    if (std::holds_alternative<EndRecord>(*line.record)) scan.finished = true;
    scan.last_timestamp = std::visit([](const auto& record) { return record.timestamp; }, *line.record);
  });
  return scan;
}

// Each invocation's run line holds the budget that it began with, so only the last one matters.
void deduct_what_was_spent(Budget& budget, const Scan& scan) {
  if (budget.trials) budget.trials = std::max<int64_t>(*budget.trials - scan.trials, 0);
  if (budget.time) {
    const Seconds spent = std::max(scan.last_timestamp - scan.run->timestamp, 0.0);
    budget.time = std::max(*budget.time - spent, kLeastTimeLeft);
  }
}

}  // namespace

LastRun read_last_run(const std::string& log) {
  if (log == "-")
    throw InputError("cannot resume standard input, as new trials are appended", "name the file");
  if (std::error_code error; !std::filesystem::exists(log, error) && !error) {
    throw InputError(log + ": there is no such log", kStartAgain);
  }
  const Scan scan = scan_log(log);
  if (!scan.run)
    throw InputError(log + ": the log has no \"run\" line to say what is being tuned", kStartAgain);

  const std::string origin = fmt::format("{}: line {}", log, scan.line);
  LastRun last{.workload = workload_from_json(scan.run->workload, origin),
               .kernel_keys = scan.run->kernels,
               .versions = scan.run->versions,
               .device = scan.run->device,
               .cache = scan.run->cache,
               .finished = scan.finished,
               .ends_in_mid_line = scan.ends_in_mid_line};
  within(origin, [&] {
    last.options = options_from_json(scan.run->options);
    if (const Json* model = scan.run->options.find("model"))
      last.model = within("options: model", [&] { return model_source_from_json(*model, log); });
    if (!scan.run->reached_device()) {
      const Json* asked = scan.run->options.find("cache");
      last.cache = asked != nullptr ? std::optional(cache_mode_named(asked->as_string())) : std::nullopt;
    }
  });
  deduct_what_was_spent(last.options.budget, scan);
  return last;
}

}  // namespace autotune
