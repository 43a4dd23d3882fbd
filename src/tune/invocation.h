// Spends one invocation's budget: batch after batch of trials, then the finals. Every result is in the
// log before anything else is done with it.
#pragma once

#include <list>
#include <set>
#include <string>
#include <vector>

#include "log/writer.h"
#include "support/strands.h"
#include "tune/drift.h"
#include "tune/finals.h"
#include "tune/progress.h"
#include "tune/tuning_state.h"
#include "workload/read_files.h"

namespace autotune {

class Invocation {
 public:
  // kLeftOver is what an interrupted run left, and the finals may take all of it. kRetriesOnly is as many
  // trials as are owed a retry.
  enum class BudgetKind : uint8_t { kFresh, kLeftOver, kRetriesOnly };

  Invocation(TuningState& state, Measurer& measurer, LogWriter& log, Progress& progress,
             const TuneContext& context, Whole whole);

  void run(const Budget& budget, BudgetKind budget_kind, Sharing sharing, StopRule stop_rule);
  // Also after `run` has thrown.
  Summary summary() const;

 private:
  // A task's failures in this invocation.
  struct TaskFailures {
    PointSet retried;
    int environment_failures_in_a_row = 0;
    bool failure_shown = false;
    bool warning_shown = false;
  };

  // A batch on its way through the measurer.
  struct PendingBatch {
    size_t task = 0;
    std::vector<Point> points;
    Batch batch;
    std::set<size_t> unreported;
    bool is_named = false;
    std::optional<Strand> strand;
  };

  void verify_winner(size_t task);
  void time_named_configs();
  void note_idle_knobs();
  void search(BudgetKind budget_kind);
  // False if no batch can start just now.
  bool start_batch(BudgetKind budget_kind, std::list<PendingBatch>& pending_batches);
  void fill(PendingBatch& pending, size_t task, std::vector<Point> points, std::optional<Seconds> deadline);
  std::vector<const SearchStats*> all_stats() const;
  std::optional<size_t> task_owed_retries() const;
  std::optional<Seconds> search_deadline(BudgetKind budget_kind) const;
  void run_pending(PendingBatch& pending);
  void run_batch(PendingBatch& pending);
  size_t batch_size(size_t task) const;
  Batch batch_of(const TaskSearch& search, std::vector<Config> configs,
                 std::optional<Seconds> deadline) const;
  // Those that the run line lacks. Throws Uncheckable if a file has changed during the run.
  FileHashes further_reads(TaskSearch& search, const Measurement& measurement);
  void record_trial(size_t task, const Point& point, const Measurement& measurement);
  void handle_failure(size_t task, const Point& point, const TrialRecord& trial);

  std::vector<Outcome> time_again(size_t task, const Batch& batch, Seconds duration);
  void check_drift(size_t task, std::optional<Seconds> deadline);
  void record_breakdown(size_t task, const Config& config, const SetupError& error);
  void set_aside(size_t task, const Uncheckable& reason);

  void run_finals();
  void run_final(size_t task, Seconds duration);

  std::optional<Seconds> final_deadline() const;
  static std::string describe(const Failure& failure);
  std::optional<Seconds> time_left() const;
  void show_progress(size_t task, std::string_view doing);

  TuningState& state_;
  Measurer& measurer_;
  LogWriter& log_;
  Progress& progress_;
  const TuneContext& context_;
  Whole whole_;
  Finals finals_;
  Drift drift_;
  Budget budget_;
  Sharing sharing_ = Sharing::kByGain;
  StopRule stop_rule_ = StopRule::kWhileTrialsPay;
  ReadFiles files_;
  std::vector<NamedTrial> named_;
  std::vector<TaskFailures> task_failures_;  // by task
  int64_t new_trials_ = 0;
  int64_t trials_under_way_ = 0;
  int batches_under_way_ = 0;
  bool is_out_of_time_ = false;
  bool has_broken_down_ = false;
};

}  // namespace autotune
