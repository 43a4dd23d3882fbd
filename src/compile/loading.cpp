#include "compile/loading.h"

namespace autotune::model {

Ports ports_of(const Model& model, const Executable& executable) {
  Ports ports;
  for (const Port& port : model.inputs) ports.inputs.push_back(executable.buffer_of[port.array]);
  for (const Port& port : model.outputs) ports.outputs.push_back(executable.buffer_of[port.array]);
  for (const auto& [array, message] : model.assertions) {
    expect(executable.buffer_of[array].has_value(), "no step sets the flag of an assertion");
    ports.assertions.push_back({*executable.buffer_of[array], message});
  }
  return ports;
}

ConstantBytes constant_bytes_of(const Model& model, const Executable& executable) {
  ConstantBytes constants;
  for (size_t array = 0; array < model.arrays.size(); ++array) {
    const std::optional<int32_t> buffer = executable.buffer_of[array];
    if (buffer && model.arrays[array].data) constants.emplace(*buffer, *model.arrays[array].data);
  }
  return constants;
}

PlanInstance instantiate(const Model& model, const Executable& executable, const Target& target) {
  return {executable.plan,
          ports_of(model, executable),
          constant_bytes_of(model, executable),
          {.isa = isa_name_of(target), .threads = target.threads}};
}

}  // namespace autotune::model
