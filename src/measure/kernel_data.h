// What a user's kernel is given and what it must leave. The host keeps both, so they outlast any worker.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "measure/worker_link.h"
#include "task/task.h"
#include "task/user_kernel.h"

namespace autotune {

class KernelData {
 public:
  // With the references that the user has given. Throws InputError for a file or a formula that fails.
  KernelData(const Task& task, int threads, const Deadline& deadline);

  // Whether some result has no reference until the default config has run.
  bool lacks_reference() const;
  // Runs the default config's plan, and takes what it leaves. Throws DeviceFailed, also if it leaves an
  // element unwritten.
  void adopt_results(const TrialRequest& request, WorkerLink& link, const Deadline& deadline);

  // Makes sure that the device holds what a completed plan needs.
  void upload(WorkerLink& link, const Deadline& deadline) const;
  // Says what an outlined plan's buffers hold, and makes it compare every result that has a reference.
  void complete(Plan& plan) const;

 private:
  struct HostBuffer {
    std::string bytes;
    BufferKey key = 0;
  };
  struct Expected {
    HostBuffer array;
    UserKernel::Tolerance tolerance;
    uint8_t poison = kPoisonByte;
  };

  BufferKey key_of(size_t argument, bool is_reference) const;
  void set_reference(size_t argument, std::string bytes, bool is_from_float32);
  std::vector<std::string> results_with(uint8_t integer_poison, TrialRequest request, WorkerLink& link,
                                        const Deadline& deadline) const;
  bool lacks_reference(size_t argument) const {
    return kernel_->arguments[argument].is_result() && !references_[argument];
  }

  std::shared_ptr<const UserKernel> kernel_;
  uint64_t task_hash_;
  // By argument.
  std::vector<std::optional<HostBuffer>> fills_;  // but for those that the device can make
  std::vector<std::optional<Expected>> references_;
};

}  // namespace autotune
