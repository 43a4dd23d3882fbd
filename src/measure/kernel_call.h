// One request to run a user's function: its plan, and the arrays that the device must hold for it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "measure/worker_link.h"
#include "task/user_kernel.h"

namespace autotune {

struct HostArray {
  // Equal arrays of two arguments get two keys, so that they do not share the device's caches.
  HostArray(std::string contents, size_t argument);

  std::shared_ptr<const std::string> bytes;
  BufferKey key = 0;
};

struct KernelInputs {
  std::vector<KernelArgument> arguments;        // with one config's shapes
  std::vector<std::optional<HostArray>> fills;  // by argument, but for random inputs, which a device can make
};

// What a call has left, by argument; empty for those that were not asked for.
using KernelOutputs = std::vector<std::string>;

// Any integer is a possible answer, but few are this byte repeated.
inline constexpr uint8_t kIntegerPoisonByte = 0x5a;

// Its requests throw as the link's do.
class KernelCall {
 public:
  // The plan's first buffers are the arguments.
  KernelCall(TrialRequest request, const KernelInputs& inputs);

  // One call, and no timing.
  KernelCall& untimed();
  void set_poison(size_t argument, uint8_t poison) { request_.plan.buffers[argument].poison = poison; }
  // Has the device compare `check.found` with this.
  void expect(const HostArray& expected, Check check);

  void send_ahead(WorkerLink& link, const Deadline& deadline, const std::string& tag) const;
  Done run(WorkerLink& link, const Deadline& deadline, const std::string& tag = {}) const;
  // After `run`.
  std::string fetch(size_t buffer, WorkerLink& link, const Deadline& deadline) const;

 private:
  int32_t add_upload(const std::string& role, size_t argument, const HostArray& array);
  void upload(WorkerLink& link, const Deadline& deadline) const;

  TrialRequest request_;
  std::vector<HostArray> uploads_;
};

bool has_integer_output(const std::vector<KernelArgument>& arguments);
// Names the first element of an output that still holds poison. Integers take `again`, which is from a call
// with other poison; without it they pass.
std::optional<std::string> first_unwritten(const KernelArgument& output, const std::string& found,
                                           const std::string& again = {});

}  // namespace autotune
