// Runs a Program once on a device, with given values in place of the test data.
#pragma once

#include "compile/planner.h"
#include "ir/reference.h"
#include "support/error.h"
#include "worker/device.h"

namespace autotune {

// It must stay within its buffers.
inline void run_once(Device& device, const Plan& plan) {
  device.allocate(plan);
  device.poison();
  device.run_setup();
  device.time_calls(1);
  const std::optional<std::string> overrun = device.find_mistake();
  device.rest();
  expect(!overrun, overrun.value_or(""));
}

// The last output.
inline Elements run_on_values(Device& device, Planner& planner, const Compute& compute,
                              const Program& program, const TensorValues& arguments,
                              const SizeValues& sizes = {}) {
  Binary binary = planner.plan(compute, program, {}, {sizes});
  Plan plan = sizes.empty() ? std::move(binary.plan) : binary.plan_at(0);
  uint64_t all_values = 0;
  for (size_t id = 0; id < compute.tensors.size(); ++id) {
    if (!compute.tensors[id].is_argument()) continue;
    const std::string& bytes = *arguments[id].bytes();
    plan.buffers[id].contents = Contents::kUploaded;
    plan.buffers[id].key = hash_combine(hash_bytes(bytes), id);
    all_values = hash_combine(all_values, plan.buffers[id].key);
    if (!device.held_keys().contains(plan.buffers[id].key))
      device.upload(plan.buffers[id].key, std::ssize(bytes), 0, bytes);
  }
  for (Buffer& buffer : plan.buffers) {
    if (buffer.contents == Contents::kDerived) buffer.key = hash_combine(buffer.key, all_values);
  }
  run_once(device, plan);
  const TensorId output = compute.stages.back().output;
  return {compute.tensors[output].dtype,
          device.fetch({.buffer = output, .bytes = compute.tensors[output].bytes().at(sizes)})};
}

}  // namespace autotune
