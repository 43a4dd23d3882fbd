// Builds and runs a task's reference kernel and its check.
//
// They are users' code too, so on the host they get a worker of their own, with its guard pages and time
// limit. Their failures are no config's: they throw Uncheckable, with a message that names the function.
#pragma once

#include <optional>
#include <string>

#include "measure/host_resources.h"

namespace autotune {

// Its calls also throw as Deadline::check does, and LinkLost.
class UserFunctions {
 public:
  UserFunctions(HostResources& host, WorkerLink& device);

  // With the answers of the reference kernel, which is run unless they are known.
  TestCase complete_case(const Task& task, const Config& config, const Deadline& deadline);
  // The check's objection to what a call of `config` has left.
  std::optional<std::string> run_check(const Task& task, const Config& config, KernelInputs inputs,
                                       const KernelOutputs& outputs, const Deadline& deadline);

 private:
  void run_reference(const Task& task, const Config& config, TestCase& test, const Deadline& deadline);
  // Nothing if it has been built, and otherwise why not.
  std::optional<std::string> build(const Task& task, KernelPart part, const Config& config,
                                   const Deadline& deadline);
  TrialRequest request_for(const Task& task, KernelPart part, const Config& config, const Deadline& deadline);
  WorkerLink& host_worker();

  HostResources& host_;
  WorkerLink& device_;
  std::optional<WorkerLink> host_worker_;
  LruCache<std::string, Plan> plans_;  // a finalist is checked many times
};

}  // namespace autotune
