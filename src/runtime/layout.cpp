#include "runtime/layout.h"

#include <algorithm>

#include "runtime/exported/weights.h"
#include "support/arithmetic.h"

namespace autotune {

void BufferLayout::give_to_caller(int32_t buffer, size_t position, bool is_output) {
  places_[buffer] = {is_output ? AT_OUTPUT : AT_INPUT, position,
                     static_cast<size_t>(plan_->buffers[buffer].bytes)};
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

void BufferLayout::append(int32_t buffer, at_region region, int64_t& total) {
  const int64_t bytes = plan_->buffers[buffer].bytes;
  if (places_.try_emplace(buffer, at_buffer{region, static_cast<size_t>(total), static_cast<size_t>(bytes)})
          .second)
    total += round_up(bytes, kWeightsAlignment);
}

BufferLayout model_layout(const Plan& plan, const Ports& ports, bool keeps_setup) {
  BufferLayout layout(plan);
  size_t position = 0;
  for (const bool is_output : {false, true}) {
    for (const std::optional<int32_t> buffer : is_output ? ports.outputs : ports.inputs) {
      if (buffer) layout.give_to_caller(*buffer, position, is_output);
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
