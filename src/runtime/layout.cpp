#include "runtime/layout.h"

#include <algorithm>

#include "runtime/exported/weights.h"
#include "support/arithmetic.h"

namespace autotune {

void BufferLayout::give_to_caller(int32_t buffer, size_t position, at_region region) {
  places_.erase(buffer);
  place(buffer, region, position);
}

void BufferLayout::put_in_workspace(int32_t buffer) {
  if (buffer == plan_->sizing.buffer) {
    place(buffer, AT_SIZES, 0);
  } else if (!plan_->buffers[buffer].actual_bytes) {
    append(buffer, AT_WORKSPACE, workspace_bytes_);
  } else if (place(buffer, AT_VARYING, varying_count_)) {
    ++varying_count_;
    varying_bytes_ += round_up(plan_->buffers[buffer].bytes, kWeightsAlignment);
  }
}

void BufferLayout::pack_constants_of(const std::vector<Launch>& launches) {
  for (const Launch& launch : launches) {
    for (const int32_t buffer : launch.arguments) {
      if (plan_->buffers[buffer].constant) append(buffer, AT_PACKED, packed_bytes_);
    }
  }
}

void BufferLayout::put_rest_in_workspace(const std::vector<Launch>& launches) {
  for (const Launch& launch : launches) {
    for (const int32_t buffer : launch.arguments) put_in_workspace(buffer);
  }
}

std::optional<size_t> BufferLayout::packed_at(int32_t buffer) const {
  const auto found = places_.find(buffer);
  if (found == places_.end() || found->second.region != AT_PACKED) return std::nullopt;
  return found->second.place;
}

bool BufferLayout::place(int32_t buffer, at_region region, size_t place) {
  const Buffer& placed = plan_->buffers[buffer];
  const at_buffer row{region, place, static_cast<size_t>(placed.bytes),
                      placed.actual_bytes.value_or(AT_FIXED)};
  return places_.try_emplace(buffer, row).second;
}

void BufferLayout::append(int32_t buffer, at_region region, int64_t& total) {
  if (place(buffer, region, total)) total += round_up(plan_->buffers[buffer].bytes, kWeightsAlignment);
}

BufferLayout model_layout(const Plan& plan, const Ports& ports, bool keeps_setup) {
  BufferLayout layout(plan);
  size_t position = 0;
  for (const bool is_output : {false, true}) {
    for (const std::optional<int32_t> buffer : is_output ? ports.outputs : ports.inputs) {
      if (buffer && !ports.is_state(*buffer)) {
        layout.give_to_caller(*buffer, position, is_output ? AT_OUTPUT : AT_INPUT);
      } else if (buffer && !is_output) {
        layout.give_to_caller(*buffer, position, AT_STATE);
      }
      ++position;
    }
  }
  if (keeps_setup) {
    for (const Launch& launch : plan.setup) {
      for (const int32_t buffer : launch.written) layout.put_in_workspace(buffer);
    }
    layout.pack_constants_of(plan.setup);
    layout.put_rest_in_workspace(plan.setup);
  }
  layout.pack_constants_of(plan.call);
  layout.put_rest_in_workspace(plan.call);
  return layout;
}

int64_t scratch_bytes_of(const std::vector<Launch>& launches) {
  int64_t bytes = 0;
  for (const Launch& launch : launches) bytes = std::max(bytes, launch.scratch_bytes);
  return round_up(bytes, kWeightsAlignment);
}

}  // namespace autotune
