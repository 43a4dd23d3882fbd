#include "measure/kernel_planner.h"

#include <fmt/core.h>

#include <numeric>

#include "measure/cuda_build.h"
#include "measure/host_build.h"
#include "measure/included_headers.h"
#include "measure/recipe.h"
#include "plan/wire.h"
#include "support/hash.h"
#include "support/text.h"
#include "task/size_macros.h"

namespace autotune {
namespace {

Buffer buffer_for(const KernelArgument& argument, const std::string& scalar) {
  Buffer buffer{.name = argument.name, .bytes = argument.bytes(), .dtype = argument.dtype, .value = scalar};
  if (argument.role == KernelArgument::Role::kScalar) buffer.contents = Contents::kScalar;
  if (argument.role == KernelArgument::Role::kLocal) buffer.contents = Contents::kLocal;
  buffer.constant =
      buffer.is_in_memory();  // nothing tells which arrays an application would have in its cache
  return buffer;
}

// One function of the library makes all the launches.
BuiltKernel for_host(const KernelBuild& job, Plan plan, BuildTrace& trace) {
  Launch whole{.name = plan.call.front().name, .image = build_library(job, plan, trace), .is_library = true};
  const std::vector<BuiltKernel::Figures> figures(plan.call.size(), {std::ssize(whole.image)});
  if (job.is_check)
    plan.buffers.push_back({.name = "the check's result", .bytes = sizeof(int32_t), .dtype = DType::kInt32});
  whole.arguments.resize(plan.buffers.size());
  std::iota(whole.arguments.begin(), whole.arguments.end(), 0);
  plan.call = {std::move(whole)};
  return {{std::move(plan)}, figures};
}

BuiltKernel for_opencl(const KernelBuild& job, Plan plan) {
  const std::string source = self_contained_source(job.kernel, job.instance);
  for (Launch& launch : plan.call) {
    launch.image = source;
    launch.options = joined(opencl_recipe(job.kernel, job.instance), " ") + " -cl-kernel-arg-info";
  }
  return {{std::move(plan)}};
}

}  // namespace

TargetKind target_kind_for(Language language) {
  if (runs_on_cpu(language)) return TargetKind::kCpu;
  return language == Language::kCuda ? TargetKind::kCuda : TargetKind::kOpenCl;
}

Plan outline_plan(const KernelInstance& instance) {
  Plan plan;
  for (const KernelInstance::Call& call : instance.calls) {
    Launch& launch = plan.call.emplace_back(Launch{.name = call.entry,
                                                   .entry = call.entry,
                                                   .grid = {call.grid[0], call.grid[1], call.grid[2]},
                                                   .block = {call.block[0], call.block[1], call.block[2]},
                                                   .shared_bytes = call.shared_bytes});
    for (const size_t position : call.arguments) launch.arguments.push_back(static_cast<int32_t>(position));
  }
  for (size_t i = 0; i < instance.arguments.size(); ++i) {
    plan.buffers.push_back(buffer_for(instance.arguments[i], instance.scalars[i]));
    // The launches share their variables.
    if (instance.arguments[i].constant_memory) plan.call.front().symbols.push_back(static_cast<int32_t>(i));
  }
  return plan;
}

BuiltKernel build_kernel(const KernelBuild& job, BuildTrace& trace) try {
  Plan plan = outline_plan(job.instance);
  for (std::string& path : tested_headers(job.kernel, job.instance)) trace.reads.insert(std::move(path));
  BuiltKernel built;
  if (runs_on_cpu(job.kernel.language)) {
    built = for_host(job, std::move(plan), trace);
  } else {
    for (std::string& path : included_headers(job.kernel, job.instance)) trace.reads.insert(std::move(path));
    const bool is_cuda = job.kernel.language == Language::kCuda;
    trace.compiler = is_cuda ? nvrtc_name(cuda_options_for(job.target)) : job.target.gpu.driver;
    built = is_cuda ? build_cubin(job, std::move(plan)) : for_opencl(job, std::move(plan));
  }
  built.binary.hash = to_hex(hash_bytes(wire::encode(built.binary.plan)));
  return built;
} catch (const SourceRefused& refusal) {
  throw SourceRefused(with_size_advice(job.kernel, refusal.what()));
}

}  // namespace autotune
