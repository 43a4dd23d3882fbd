#include "measure/host_resources.h"

#include <algorithm>

#include "measure/limits.h"
#include "support/hash.h"

namespace autotune {
namespace {

uint64_t what_is_built(const BuildRequest& request) {
  return hash_combine(hash_combine(hash_bytes(request.task), hash_bytes(request.config.value_or(""))),
                      static_cast<uint64_t>(request.part));
}

}  // namespace

bool runs_on_host(const UserKernel& kernel, KernelPart part) {
  return part == KernelPart::kCheck || part_of(kernel, part)->language != kernel.language;
}

KernelData& HostResources::data_of(const Task& task, const Deadline& deadline) {
  return kernel_data_.try_emplace(task.key, task, cores, deadline).first->second;
}

const TrialSizes& HostResources::sizes_for(const Task& task) {
  const auto known = trial_sizes_.find(task.key);
  return known != trial_sizes_.end() ? known->second : trial_sizes_[task.key] = trial_sizes(task);
}

const Target& HostResources::target_for(const UserKernel& kernel, KernelPart part) const {
  return runs_on_host(kernel, part) ? processor : target.value();
}

BuildRequest HostResources::request_for(const Task& task, CacheMode cache, const Config* config,
                                        KernelPart part) const {
  const Target& device = target.value();
  const bool is_for_host = task.kernel && runs_on_host(*task.kernel, part);
  const bool cross_compiles =
      device.kind == TargetKind::kCpu && (device.isa == Isa::kNeon) != (processor.isa == Isa::kNeon);
  return {.task = task.definition.dump(),
          .target = to_json(is_for_host ? processor : device).dump(),
          .cache = cache,
          .config = config != nullptr ? std::optional(config->dump()) : std::nullopt,
          .c_compiler = is_for_host && cross_compiles ? "" : options.c_compiler,
          .part = part};
}

Seconds HostResources::build_limit_for(const Task& task) const {
  const auto known = default_build_seconds.find(task.key);
  return options.build_timeout.value_or(
      build_limit(known == default_build_seconds.end() ? std::nullopt : std::optional(known->second)));
}

std::vector<Provenance> HostResources::provenance_of(const std::vector<const Task*>& tasks,
                                                     const Deadline& deadline) {
  struct Build {
    size_t task;
    KernelPart part;
    uint64_t key;
    BuilderPool::Order order;
  };
  std::vector<Build> builds;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const UserKernel* kernel = tasks[i]->kernel.get();
    if (kernel == nullptr) continue;
    const Config config = default_config_of(*kernel);
    for (const KernelPart part : {KernelPart::kKernel, KernelPart::kReference, KernelPart::kCheck}) {
      if (part_of(*kernel, part) == nullptr) continue;
      const BuildRequest request = request_for(*tasks[i], CacheMode::kWarm, &config, part);
      builds.push_back(
          {i, part, what_is_built(request), builders.submit(request, build_limit_for(*tasks[i]))});
    }
  }
  const auto has_ended = [](const Build& build) { return build.order->has_value(); };
  try {
    builders.wait([&] { return std::ranges::all_of(builds, has_ended); }, deadline);
  } catch (const OutOfTime&) {  // NOLINT(bugprone-empty-catch): the builds that have ended still count
  }

  std::vector<Provenance> provenances(tasks.size());
  for (const Build& build : builds) {
    if (!has_ended(build)) continue;
    const BuildReply& reply = build.order->value().reply;
    Provenance& provenance = provenances[build.task];
    if (build.part == KernelPart::kKernel) {
      provenance.compiler = reply.compiler;
      provenance.linkage = reply.linkage;
    }
    for (const std::string& path : reply.reads) {
      if (std::ranges::count(provenance.reads, path) == 0) provenance.reads.push_back(path);
    }
    if (reply.binary) built_early_[build.key] = build.order;
  }
  for (const Build& build : builds) {
    if (!has_ended(build)) provenances[build.task] = {};
  }
  return provenances;
}

BuilderPool::Order HostResources::take_built_early(const BuildRequest& request) {
  if (built_early_.empty()) return nullptr;
  auto built = built_early_.extract(what_is_built(request));
  return built ? std::move(built.mapped()) : nullptr;
}

BuilderPool::Order HostResources::submit(const BuildRequest& request, Seconds limit) {
  BuilderPool::Order order = take_built_early(request);
  return order ? order : builders.submit(request, limit);
}

BuildResult HostResources::build_now(const BuildRequest& request, Seconds limit, const Deadline& deadline) {
  const BuilderPool::Order order = take_built_early(request);
  return order ? std::move(order->value()) : builders.build_now(request, limit, false, deadline);
}

}  // namespace autotune
