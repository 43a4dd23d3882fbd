// Compiles a model for this machine and runs it in this process.
#pragma once

#include "common/small_models.h"
#include "compile/loading.h"
#include "target/host.h"

namespace autotune::small_models {

// With default configs, and sums that are plain ones.
inline model::Tuning untuned(const model::Model& model) {
  return model::tuning_for(model.workload, detect_host(1).target, {Standings(), {}}, Rounding::kExact);
}

inline SizeValues sizes_in(const model::Model& model, const DataByName& data) {
  SizeValues sizes;
  for (const model::Port& port : model.inputs) {
    for (size_t axis = 0; axis < port.shape.size(); ++axis) {
      if (const Expr extent = port.shape[axis]; extent->op == Op::kSize)
        sizes[extent->name] = data.at(port.name).shape[axis];
    }
  }
  return sizes;
}

inline std::vector<Data> outputs_of(const model::Model& model, PlanInstance& instance,
                                    const DataByName& data) {
  const SizeValues sizes = sizes_in(model, data);
  std::vector<const void*> inputs;
  for (const model::Port& port : model.inputs) inputs.push_back(data.at(port.name).elements.data());
  std::vector<void*> places;
  std::vector<Data> outputs;
  for (const model::Port& port : model.outputs) {
    const auto bytes = std::make_shared<std::string>(port.bytes().at(sizes), '\0');
    places.push_back(bytes->data());
    outputs.push_back({values_at(port.shape, sizes), Elements(port.dtype, bytes)});
  }
  instance.run(inputs, places, sizes);
  return outputs;
}

inline std::vector<Data> compiled_and_run(const model::Model& model, const DataByName& data) {
  const model::Tuning tuning = untuned(model);
  PlanInstance instance = model::instantiate(model, compile_model(model, tuning), tuning.device);
  return outputs_of(model, instance, data);
}

}  // namespace autotune::small_models
