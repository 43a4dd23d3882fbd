// Shares a run's budget among its tasks. The next batch goes where the workload's total latency, the
// sum of count x time, is expected to fall fastest for each second of tuning. Tasks that are no parts of one
// whole, such as the sizes of a user's kernel, get even shares instead.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "support/units.h"

namespace autotune {

// How one task's search has gone, and so what more of it is worth.
class SearchStats {
 public:
  // `typical_build` is what a trial's build is taken to cost before any has been charged.
  explicit SearchStats(int64_t count, Seconds typical_build = 0.02)
      : count_(count), typical_build_(typical_build) {}

  // One trial; no time if it failed.
  void record(std::optional<Seconds> seconds);
  // Tuning time that was spent on the task, duplicates included.
  void charge(Seconds spent) { spent_ += spent; }
  // Trials that are on their way to a device, and that have come back, with results or without.
  void send(size_t count) { under_way_ += count; }
  void receive(size_t count) {
    under_way_ -= count;
    has_received_ = true;
  }
  // The first batch of an invocation goes alone, as it prepares what the others need.
  bool awaits_first_batch() const { return under_way_ > 0 && !has_received_; }
  size_t under_way() const { return under_way_; }
  // It gets no more batches.
  void close() { closed_ = true; }

  bool closed() const { return closed_; }
  size_t trials() const { return best_after_.size(); }
  // Count x best time; nothing until a trial succeeds.
  std::optional<Seconds> latency() const;
  // It has been long since a gain that noise could not explain.
  bool converged() const;
  Seconds spent() const { return spent_; }
  Seconds trial_cost() const;
  // The fraction of its time that one more trial is expected to save.
  double gain_per_trial() const;

 private:
  int64_t count_;
  Seconds typical_build_;
  std::vector<Seconds> best_after_;  // each trial; infinite until one succeeds
  size_t last_gain_ = 0;             // the trial that made it
  Seconds spent_ = 0;
  size_t under_way_ = 0;
  bool has_received_ = false;
  bool closed_ = false;
};

enum class StopRule : uint8_t {
  kSpendAll,       // a budget was given, and is there to be used
  kWhileTrialsPay  // there is none
};

enum class Sharing : uint8_t { kByGain, kEvenTrials, kEvenTime };

// The task that gets the next batch; nothing if none is worth one just now. Tasks with no trial go first.
std::optional<size_t> next_task(std::span<const SearchStats* const> tasks, StopRule stop_rule,
                                Sharing sharing = Sharing::kByGain);

// How many of the trials that are `left` bring the task level with the others; at least one.
int64_t even_share(std::span<const SearchStats* const> tasks, size_t task, int64_t left);

}  // namespace autotune
