// TrialRunner's part in the trials of ranged tasks: each size is a request of its own, with a plan of
// numbers.
#include <fmt/core.h>

#include "ir/sizes_text.h"
#include "measure/limits.h"
#include "measure/trial_runner.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

std::string tag_at(const TrialSize& size, const Binary& binary) { return size.call.key + binary.hash; }

// Of the default config, or more.
std::optional<Seconds> expected_call(const Batch& batch, const SizeTime& size) {
  if (!batch.winner) return std::nullopt;
  const Timing& winner = *batch.winner;
  const SizeTime& largest = winner.by_size.back();
  const double slowness = batch.default_seconds.value_or(winner.seconds()) / winner.seconds();
  return slowness * largest.seconds * std::max(real(size.work) / real(largest.work), 1.0);
}

}  // namespace

TrialRequest TrialRunner::trial_at(const Batch& batch, const Binary& binary, size_t size,
                                   const TrialTerms& terms) {
  const TrialSize& chosen = host_.sizes_for(*batch.task)[size];
  TrialRequest request = trial_of(batch, binary.plan_at(size), terms.sampling);
  request.call_limit =
      options().run_timeout.value_or(call_limit(expected_call(batch, chosen.at), chosen.at.flops));
  return with_checks(chosen.call, std::move(request), terms);
}

// So that they cost a slow link's latency only once.
void TrialRunner::send_opening_ahead(const Batch& batch, const Binary& binary) {
  const TrialSizes& sizes = host_.sizes_for(*batch.task);
  const std::vector<size_t> opening = opening_checks(sizes, binary);
  for (const size_t size : opening) upload(sizes[size].call, Deadline(batch.deadline));
  for (const size_t size : opening)
    link_.send_ahead(trial_at(batch, binary, size, {kOnlyChecked}), tag_at(sizes[size], binary));
}

RunResult TrialRunner::attempt_each_size(const Batch& batch, const Binary& binary, const TrialTerms& terms) {
  const TrialSizes& sizes = host_.sizes_for(*batch.task);
  const Deadline deadline(batch.deadline);
  if (link_.launcher().is_remote && !terms.was_checked) send_opening_ahead(batch, binary);
  RunResult result;
  const auto run_at = [&](size_t size, const Sampling& sampling) {
    deadline.check();
    const Seconds start = monotonic_now();
    try {
      upload(sizes[size].call, deadline);
      Done done =
          link_.run(trial_at(batch, binary, size, {.sampling = sampling, .was_checked = terms.was_checked}),
                    deadline, tag_at(sizes[size], binary));
      if (result.printed.empty()) result.printed = std::move(done.printed);
      if (!sizes[size].is_timed()) result.untimed_cost += monotonic_now() - start;
      return std::move(done.samples);
    } catch (DeviceFailed& failed) {
      if (failed.fault.phase != Phase::kCompiling && failed.fault.kind != FaultKind::kCompilerRefused)
        failed.fault.message =
            fmt::format("at {}: {}", sizes_text(sizes[size].at.sizes), failed.fault.message);
      throw;
    }
  };
  result.outcome = run_ranged_trial(sizes, binary, terms, run_at);
  return result;
}

}  // namespace autotune
