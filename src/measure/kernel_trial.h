// The attempts at one config of a user's kernel, and what is to be said if it is wrong.
//
// As long as it can, the device compares the results itself, as for a generated kernel. A sum, the user's
// check and a second look at a mismatch need them on the host: then they are fetched after one call, and
// again after the timed ones.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "measure/user_functions.h"

namespace autotune {

// Its calls throw as the link's do, and Uncheckable.
class KernelTrial {
 public:
  KernelTrial(const Task& task, KernelData& data, Config config, TrialRequest request, WorkerLink& link,
              UserFunctions& functions, const Deadline& deadline);

  // False if the trial takes more than one request.
  bool send_ahead(const std::string& tag);
  // Throws DeviceFailed, for a wrong answer too. If the task has no truth yet, a success makes it.
  Done attempt(const std::string& tag);

  // After the attempts at a config that was wrong: adds advice, and whether only another config says so.
  void explain(Failure& wrong) const;
  // The founder of its group, if every attempt gave the same whole output.
  std::optional<Config> join_dissenters();
  // For a config that the log knows as a founder.
  void found_group();

 private:
  struct Mistake {
    std::string message;
    std::string advice;
    bool against_config = false;
  };

  KernelCall call_with(const KernelInputs& inputs) const;
  std::optional<KernelCall> checked_by_device() const;
  KernelOutputs outputs_of(const KernelCall& call) const;
  KernelOutputs call_once(bool with_other_poison = false) const;
  std::string_view perturbed_result(size_t argument, size_t round);

  Done run_and_check(const std::string& tag);
  void take_second_look(const Fault& fault);
  void require_right_first_call();
  [[noreturn]] void reject(Mistake mistake);
  void propose_truth();

  std::optional<Mistake> mistake_in(const KernelOutputs& outputs);
  std::optional<std::string> mismatch(ExpectedArray& expected, size_t argument, const KernelOutputs& outputs);
  std::string source_of(size_t argument) const;
  std::string advice_on(size_t argument, const KernelOutputs& outputs);
  bool is_idle(const KernelOutputs& outputs) const;

  Answers as_answers(const KernelOutputs& outputs) const;
  bool agrees(const Answers& answers, const KernelOutputs& outputs);
  void add_group(const KernelOutputs& outputs, int64_t members);

  const KernelArgument& argument(size_t position) const { return test_.inputs.arguments[position]; }
  size_t arguments() const { return test_.inputs.arguments.size(); }

  const Task& task_;
  KernelData& data_;
  Config config_;
  TrialRequest request_;
  WorkerLink& link_;
  UserFunctions& functions_;
  Deadline deadline_;
  TestCase test_;

  bool makes_truth_ = false;  // then the test's answers are its own, until it has passed
  bool has_idle_truth_ = false;
  bool device_has_objected_ = false;
  std::optional<Mistake> first_mistake_;
  KernelOutputs passed_;                   // the last that were right
  std::vector<KernelOutputs> dissenting_;  // of each attempt that only differed from the truth
  std::deque<KernelOutputs> perturbed_;    // by round
};

}  // namespace autotune
