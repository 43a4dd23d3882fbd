// Which config is best, for each task and target. Every command asks here, so they all agree.
//
// The fastest of many noisy trials is often just the luckiest, hence these rules:
// - A final outranks the trials before it.
// - A later trial displaces the final's winner only by beating both its trial time and its final time.
// - A final that leaves out the leader of the earlier runs and finals never met it, as when two logs
//   are joined. Those earlier results then compete with the final's by their times.
// - A config that was wrong once, or crashed in a final, never wins: not by an earlier or a later result, not
//   with other threads or in the other cache mode, and not as another config with the same machine code.
// - With no reference, one config's output is taken as right. If more configs agree on another, nothing wins.
// - A config that the user has since taken out of the space does not win, until it is put back.
// - Only a task's newest space version counts. A record that states none fits any.
// - Where sizes vary, only those times count that were taken at the same sizes as the latest.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "log/kernel_versions.h"
#include "log/record.h"

namespace autotune {

// Where a record is, among the logs that were read together.
struct Place {
  size_t log = 0;
  int64_t line = 0;

  auto operator<=>(const Place&) const = default;
};

// A config that ran and was right. It has a trial, a final or both.
struct Result {
  struct Time {
    Seconds seconds = 0;
    Place place;
    std::vector<SizeTime> by_size;  // if the task's sizes vary
    int64_t round = 0;              // of a final: its number among the task's
  };

  Config config;
  std::string binary;   // the hash, if a trial gives it
  std::string packing;  // see Timing
  std::optional<Time> trial;
  std::optional<Time> final;
  bool is_default = false;
  bool final_names_default = false;  // so that the trial's line is not needed to know it
  bool is_outside = false;           // of today's space

  Seconds seconds() const { return final ? final->seconds : trial->seconds; }
  const std::vector<SizeTime>& by_size() const { return final ? final->by_size : trial->by_size; }
  Place place() const { return trial ? trial->place : final->place; }
};

// A config that must never be used.
struct Disqualified {
  Config config;
  std::string binary;
  int space_version = 0;
  Place place;
};

// One task on one target. Pointers to its results last until the next record is added.
class Standing {
 public:
  Standing(std::string task, std::string target);

  const std::string& task() const { return task_; }
  const std::string& target() const { return target_; }
  // These three are the latest trial's.
  const std::string& name() const { return name_; }
  int64_t count() const { return count_; }
  double flops() const { return flops_; }
  // The newest seen; 0 if no record states one.
  int space_version() const { return space_version_; }

  // Null if there is none. Both take constant time, unless the leader has left the space.
  const Result* best() const;
  const Result* default_result() const;
  std::optional<Seconds> best_seconds() const;
  std::optional<Seconds> default_seconds() const;
  // The best first, each config once.
  std::vector<const Result*> ranking() const;
  // The first result that is still in the space, even in a dispute; or null.
  const Result* earliest() const;
  // Why nothing wins, and the cure, if most configs contradict the output that they were compared with.
  std::optional<std::string> dispute() const;
  // One config for each answer that contradicts it, the most common first.
  std::vector<Config> dissenters() const;
  // Whether some result has come since the last final.
  bool has_trials_since_final() const { return settled_.size() < results_.size(); }
  const std::optional<Place>& last_failure() const { return last_failure_; }
  const std::vector<Disqualified>& disqualified() const { return disqualified_; }
  bool is_disqualified(const Config& config, const std::string& binary = {}) const;

  // The record to log for these timings. It carries the name, the space version and which finalist is
  // the default, so that it means the same once the trials around it are pruned.
  FinalRecord final_record(std::vector<FinalRecord::Finalist> finalists, Seconds timestamp) const;

 private:
  friend class Standings;
  using Order = std::vector<size_t>;  // positions in results_

  struct Dissent {
    Config first;
    std::unordered_set<std::string> configs;
  };

  void add(const TrialRecord& trial, Place place);
  void add(const FinalRecord& final, Place place);
  void add_result(Result result);
  void count_votes();
  void set_space(const std::vector<Config>& outside, const Config& default_config);
  bool admit(int space_version);
  void disqualify(const Disqualified& wrong);
  void withdraw(size_t gone);
  Order enter_finalists(const FinalRecord& final, Place place);
  bool displaces_winner(size_t later) const;
  Order order() const;
  Order interleave(const Order& first, const Order& second) const;

  std::string task_;
  std::string target_;
  std::string name_;
  int64_t count_ = 1;
  double flops_ = 0;
  int space_version_ = 0;

  std::vector<SizeTime> timed_sizes_;  // of all the results; the times here mean nothing
  int64_t finals_ = 0;
  std::vector<Result> results_;          // as they came
  Order settled_;                        // the results up to the last final, as it left them
  size_t inherited_ = 0;                 // how many results precede the last run line or final
  std::optional<size_t> fastest_later_;  // among those after the last final
  std::optional<size_t> default_;
  std::optional<Place> last_failure_;
  std::vector<Disqualified> disqualified_;
  std::unordered_set<std::string> disqualified_keys_;  // of the configs, and the binaries
  // The same of the first so many results. It saves a search of them all for each wrong answer.
  std::unordered_set<std::string> result_keys_;
  size_t keyed_results_ = 0;
  std::unordered_set<std::string> outside_;
  std::map<std::string, Dissent> dissents_;  // by their first config
  size_t largest_dissent_ = 0;
  bool is_disputed_ = false;
};

class Standings {
 public:
  // Every record, run lines too, in the log's order.
  void add(const Record& record, Place place = {});

  // Null if no trial or final is of this task key and target. A Standing never moves.
  const Standing* find(const std::string& task, const std::string& target) const;
  // The present key of the user's kernel of this standing's name: see KernelVersions::present_key.
  const std::string* latest_kernel(const Standing& standing) const;
  // Whether it is of a user's kernel that has been edited since.
  bool is_superseded(const Standing& standing) const;
  // Whether it is of a size that is no longer listed, of a kernel that has been edited since.
  bool is_retired(const Standing& standing) const;
  // What `model` lines have chosen on this target, by key.
  std::map<std::string, Config> in_place(const std::string& target) const;
  // In order of first appearance.
  const std::deque<Standing>& all() const { return standings_; }

 private:
  Standing& standing_of(const std::string& task, const std::string& target);
  // The positions of the same task's standings on the same chip, its own included.
  std::vector<size_t>& siblings_of(const Standing& standing);
  void disqualify(const Standing& standing, const Disqualified& wrong);
  void turn_to_sizes(Standing& standing, const Timing& timing);
  void begin_run(const RunRecord& run);

  std::deque<Standing> standings_;
  std::map<std::pair<std::string, std::string>, size_t> positions_;
  std::map<std::pair<std::string, std::string>, std::vector<size_t>> siblings_;  // by task and chip
  // By task and target: the standings at sizes that are no longer timed, in case a later run returns to them.
  std::multimap<std::pair<std::string, std::string>, Standing> at_other_sizes_;
  KernelVersions kernels_;
  std::map<std::string, std::map<std::string, Config>> in_place_;  // by target
};

}  // namespace autotune
