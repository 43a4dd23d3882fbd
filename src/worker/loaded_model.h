// A whole model in the worker, for `run`. It is loaded and called by the runtime that `build` ships, on the
// device's pinned threads or its open GPU; the harness only holds the arrays, and reads the clock.
#pragma once

#include <map>
#include <optional>

#include "runtime/instance.h"
#include "worker/device.h"
#include "worker/mapping.h"

namespace autotune {

// Its calls throw as those of a Device do.
class LoadedModel {
 public:
  // Takes the constants and the inputs from the device's uploads. The device then holds nothing.
  LoadedModel(Device& device, const LoadRequest& request, PhaseClock& clock);

  Loaded call();
  Timed time(const TimeRequest& request);
  // Of an output.
  std::string fetch(const FetchRequest& request) const;

 private:
  template <typename Work>
  void diagnosed(const Work& work);
  void take_sizes(const LoadRequest& request);
  void make_arrays(Device& device, const LoadRequest& request);
  Seconds time_call();
  std::vector<Seconds> time_launches();

  ThreadPool* pool_;   // of a CPU
  GpuDriver* driver_;  // or else
  PhaseClock& clock_;
  std::map<int32_t, GuardedBuffer> arrays_;  // by buffer
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  PlanInstance::Sizes sizes_;
  std::optional<PlanInstance> instance_;
};

}  // namespace autotune
