#include "measure/kernel_planner.h"

#include <fmt/core.h>

#include "measure/c_compiler.h"
#include "plan/wire.h"
#include "support/hash.h"
#include "support/text.h"
#include "task/kernel_instance.h"

namespace autotune {
namespace {

// An array goes as void*, so the kernel may take it as rows or vectors too.
std::string trampoline(const UserKernel& kernel) {
  std::vector<std::string> arguments;
  for (const KernelArgument& argument : kernel.arguments) {
    const std::string_view type = argument.dtype == DType::kFloat16 ? "_Float16" : c_type_of(argument.dtype);
    const std::string cast = argument.value ? fmt::format("*({}*)", type) : "";
    arguments.push_back(fmt::format("{}autotune_arguments[{}]", cast, arguments.size()));
  }
  return fmt::format(
      "#line 1 \"<the call with the workload's arguments>\"\n"
      "__attribute__((__visibility__(\"default\"))) void {}(void* const* autotune_arguments) {{ {}({}); }}\n",
      kLibraryEntry, kernel.launches.front().entry, joined(arguments, ", "));
}

}  // namespace

TargetKind target_kind_for(Language language) {
  if (runs_on_cpu(language)) return TargetKind::kCpu;
  return language == Language::kCuda ? TargetKind::kCuda : TargetKind::kOpenCl;
}

Plan outline_plan(const UserKernel& kernel, const Point& member) {
  const KernelInstance::Call call = instantiate(kernel, member).calls.front();
  Plan plan;
  Launch& launch = plan.call.emplace_back(Launch{.name = call.entry, .entry = call.entry});
  launch.grid = {call.grid[0], call.grid[1], call.grid[2]};
  launch.block = {call.block[0], call.block[1], call.block[2]};
  launch.shared_bytes = call.shared_bytes;
  for (const KernelArgument& argument : kernel.arguments) {
    const auto position = static_cast<int32_t>(plan.buffers.size());
    launch.arguments.push_back(position);
    if (argument.constant_memory) launch.symbols.push_back(position);
    Buffer& buffer = plan.buffers.emplace_back(
        Buffer{.name = argument.name, .bytes = argument.bytes(), .dtype = argument.dtype});
    if (!argument.value) continue;
    buffer.contents = Contents::kScalar;
    buffer.value = scalar_bytes(kernel, argument, member);
  }
  return plan;
}

Binary compile_plan(Plan outline, const UserKernel& kernel, const Point& member, const Target& target,
                    const std::string& c_compiler) {
  Binary binary{std::move(outline)};
  Launch& launch = binary.plan.call.front();
  const std::string source = preprocessed_source(kernel, instantiate(kernel, member));
  if (kernel.language == Language::kC) {
    std::vector<std::string> options = kernel.options;
    options.insert(options.begin(), architecture_flag(target));
    launch.image = compile_c(c_compiler_for(target, c_compiler), source + trampoline(kernel), options);
    launch.is_library = true;
  } else if (kernel.language == Language::kCuda) {
    CudaOptions options = cuda_options_for(target);
    options.entry = launch.name;
    options.flags = kernel.options;
    CudaCode code = compile_cuda(source, options);
    launch.image = std::move(code.cubin);
    launch.entry = std::move(code.entry);
    if (code.spill_bytes > 0) binary.warning = spill_warning(launch.name, code.spill_bytes);
  } else {
    launch.image = source;
    launch.options = joined(kernel.options, " ");
  }
  binary.hash = to_hex(hash_bytes(wire::encode(binary.plan)));
  return binary;
}

}  // namespace autotune
