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

inline std::vector<Data> compiled_and_run(const model::Model& model, const DataByName& data) {
  const model::Tuning tuning = untuned(model);
  const model::Executable executable = compile_model(model, tuning);
  std::vector<const void*> inputs;
  for (const model::Port& port : model.inputs) inputs.push_back(data.at(port.name).elements.data());
  std::vector<void*> places;
  std::vector<Data> outputs;
  for (const model::Port& port : model.outputs) {
    const auto bytes = std::make_shared<std::string>(port.bytes(), '\0');
    places.push_back(bytes->data());
    outputs.push_back({port.shape, Elements(port.dtype, bytes)});
  }
  model::instantiate(model, executable, tuning.device).run(inputs, places);
  return outputs;
}

}  // namespace autotune::small_models
