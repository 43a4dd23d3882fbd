// How a caller meets a model's plan: which buffers are its arrays, and what a call asserts of them.
#pragma once

#include <algorithm>
#include <map>
#include <string_view>

#include "plan/plan.h"

namespace autotune {

struct BufferAssertion {
  int32_t buffer = 0;  // one computed int32, which a call leaves at 0 if all is well
  std::string message;

  static auto fields(auto& a) { return std::tie(a.buffer, a.message); }
};

struct Ports {
  // Positions among the plan's buffers; nothing for an array that no kernel touches. An input and an output
  // that name one buffer are a state, which a call changes in place.
  std::vector<std::optional<int32_t>> inputs;
  std::vector<std::optional<int32_t>> outputs;
  std::vector<BufferAssertion> assertions;

  bool is_state(int32_t buffer) const {
    return std::ranges::count(inputs, buffer) > 0 && std::ranges::count(outputs, buffer) > 0;
  }

  static auto fields(auto& p) { return std::tie(p.inputs, p.outputs, p.assertions); }
};

// The bytes of each constant that is not derived, by position among the plan's buffers.
using ConstantBytes = std::map<int32_t, std::string_view>;

// Throws InputError unless the plan is one of generated kernels, which has all its code and suits the ports.
void validate(const Plan& plan, const Ports& ports);

}  // namespace autotune
