// What all the devices of a run share on the host: the builders, and the reference outputs of each task.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "measure/builder_pool.h"
#include "measure/kernel_data.h"
#include "measure/measurer.h"
#include "measure/references.h"
#include "measure/trial_sizes.h"
#include "target/host.h"

namespace autotune {

// A check does, and a reference in another language than the kernel's.
bool runs_on_host(const UserKernel& kernel, KernelPart part);

class HostResources {
 public:
  explicit HostResources(MeasureOptions chosen) : options(std::move(chosen)) {}

  // Of a user's kernel. Throws Uncheckable.
  KernelData& data_of(const Task& task, const Deadline& deadline);
  // None if the task's sizes are fixed.
  const TrialSizes& sizes_for(const Task& task);
  const Target& target_for(const UserKernel& kernel, KernelPart part) const;

  // With no config, for the default.
  BuildRequest request_for(const Task& task, CacheMode cache, const Config* config,
                           KernelPart part = KernelPart::kKernel) const;
  Seconds build_limit_for(const Task& task) const;
  // As Measurer's. What it builds is kept for the first `submit` or `build_now` that asks for the same.
  std::vector<Provenance> provenance_of(const std::vector<const Task*>& tasks, const Deadline& deadline);
  BuilderPool::Order submit(const BuildRequest& request, Seconds limit);
  BuildResult build_now(const BuildRequest& request, Seconds limit, const Deadline& deadline);

  MeasureOptions options;
  Target processor = detect_host(0, Cores::kAll).target;
  int cores = processor.threads;
  BuilderPool builders{{options.executable, "builder"}};
  References references{cores};
  // The first device to answer. All code is built for it, and the others have its identity.
  std::optional<Target> target;
  std::map<std::string, Seconds> default_build_seconds;  // by task key

 private:
  BuilderPool::Order take_built_early(const BuildRequest& request);

  std::map<std::string, KernelData> kernel_data_;       // by task key
  std::map<std::string, TrialSizes> trial_sizes_;       // likewise
  std::map<uint64_t, BuilderPool::Order> built_early_;  // not by task key, which changes in between
};

}  // namespace autotune
