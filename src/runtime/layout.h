// Where each of a plan's buffers lies when the runtime calls it: with the caller, among the packed weights,
// or in the workspace.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "plan/ports.h"
#include "runtime/c_runtime.h"

namespace autotune {

// The plan must outlive it.
class BufferLayout {
 public:
  explicit BufferLayout(const Plan& plan) : plan_(&plan) {}

  // `position` is among the pointers that the caller gives.
  void give_to_caller(int32_t buffer, size_t position, at_region region);
  // These take what has no place yet.
  void pack_constants_of(const std::vector<Launch>& launches);
  void put_in_workspace(int32_t buffer);
  void put_rest_in_workspace(const std::vector<Launch>& launches);

  const Plan& plan() const { return *plan_; }
  const std::map<int32_t, at_buffer>& places() const { return places_; }
  // Its offset, if it is packed.
  std::optional<size_t> packed_at(int32_t buffer) const;
  int64_t packed_bytes() const { return packed_bytes_; }
  // The second is the most that the buffers whose bytes follow the sizes take, and the first is for the rest.
  int64_t workspace_bytes() const { return workspace_bytes_; }
  int64_t varying_bytes() const { return varying_bytes_; }
  int varying_count() const { return varying_count_; }

 private:
  // False if it has a place already.
  bool place(int32_t buffer, at_region region, size_t place);
  void append(int32_t buffer, at_region region, int64_t& total);

  const Plan* plan_;
  std::map<int32_t, at_buffer> places_;
  int64_t packed_bytes_ = 0;
  int64_t workspace_bytes_ = 0;
  int64_t varying_bytes_ = 0;
  int varying_count_ = 0;
};

// The caller gives the inputs and then the outputs, and a state in its input's place. A CPU's setup launches
// run as the weights are packed, and a GPU's as an instance is created, so only a GPU `keeps_setup`.
BufferLayout model_layout(const Plan& plan, const Ports& ports, bool keeps_setup);

// Of a thread, in any of the launches.
int64_t scratch_bytes_of(const std::vector<Launch>& launches);

}  // namespace autotune
