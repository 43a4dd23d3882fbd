#include "parts/host.h"

namespace autotune::parts {

api::Instance Host::take_instance(int threads) {
  const std::scoped_lock lock(idle_mutex_);
  if (idle_.empty()) return {threads, api::Instance::Threads::kLent};
  api::Instance instance = std::move(idle_.back());
  idle_.pop_back();
  return instance;
}

void Host::run(const api::Module& module, const api::CallSizes& sizes, std::span<const ArrayView> inputs,
               const Call& call) {
  const std::vector<api::PortType>& ports = module.description().outputs;
  std::vector<void*> outputs(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) outputs[i] = call.allocate(i, sizes.shape_of(ports[i]));
  api::Instance instance = take_instance(call.lender != nullptr ? call.lender->count : 1);
  instance.run(module, sizes, inputs, outputs, call.lender);
  const std::scoped_lock lock(idle_mutex_);
  idle_.push_back(std::move(instance));
}

}  // namespace autotune::parts
