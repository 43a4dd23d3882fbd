// What all the devices of a run share on the host: the builders, and the reference outputs of each task.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "measure/builder_pool.h"
#include "measure/kernel_data.h"
#include "measure/measurer.h"
#include "measure/references.h"
#include "target/host.h"

namespace autotune {

struct HostResources {
  explicit HostResources(MeasureOptions chosen) : options(std::move(chosen)) {}

  MeasureOptions options;
  int cores = detect_host(0, Cores::kAll).target.threads;
  BuilderPool builders{{options.executable, "builder"}};
  References references{cores};
  // The first device to answer. All code is built for it, and the others have its identity.
  std::optional<Target> target;
  std::map<std::string, KernelData> kernel_data;         // by task key
  std::map<std::string, Seconds> default_build_seconds;  // by task key
};

}  // namespace autotune
