#include "measure/kernel_planner.h"

#include <fmt/core.h>

#include <array>
#include <limits>

#include "measure/c_compiler.h"
#include "plan/wire.h"
#include "support/hash.h"
#include "support/text.h"
#include "task/fields.h"

namespace autotune {
namespace {

constexpr int64_t kLargestLaunchSize = std::numeric_limits<int32_t>::max();

int64_t size_from(const Formula& formula, Formula::Values knobs, int64_t least) {
  const int64_t size = formula.whole_number(knobs);
  if (size < least || size > kLargestLaunchSize) {
    throw InputError(fmt::format("\"{}\" is {}, and must be from {} to {}", formula.text(), size, least,
                                 kLargestLaunchSize));
  }
  return size;
}

Extents extents_from(const std::vector<Formula>& formulas, Formula::Values knobs) {
  std::array<int64_t, 3> sizes = {1, 1, 1};
  for (size_t axis = 0; axis < formulas.size(); ++axis) sizes[axis] = size_from(formulas[axis], knobs, 1);
  return {sizes[0], sizes[1], sizes[2]};
}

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
      kLibraryEntry, kernel.entry, joined(arguments, ", "));
}

}  // namespace

TargetKind target_kind_for(Language language) {
  if (language == Language::kC) return TargetKind::kCpu;
  return language == Language::kCuda ? TargetKind::kCuda : TargetKind::kOpenCl;
}

Plan outline_plan(const UserKernel& kernel, const Point& member) {
  const std::vector<const Json*> knobs = kernel.space->values(member);
  Plan plan;
  Launch& launch = plan.call.emplace_back(Launch{.name = kernel.entry, .entry = kernel.entry});
  launch.grid = within("grid", [&] { return extents_from(kernel.grid, knobs); });
  launch.block = within("block", [&] { return extents_from(kernel.block, knobs); });
  if (kernel.shared_bytes)
    launch.shared_bytes = within("shared_bytes", [&] { return size_from(*kernel.shared_bytes, knobs, 0); });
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
  const std::string source = preprocessed_source(kernel, kernel.space->config_of(member));
  if (kernel.language == Language::kC) {
    std::vector<std::string> options = kernel.options;
    options.insert(options.begin(), architecture_flag(target));
    launch.image = compile_c(c_compiler_for(target, c_compiler), source + trampoline(kernel), options);
    launch.is_library = true;
  } else if (kernel.language == Language::kCuda) {
    CudaOptions options = cuda_options_for(target);
    options.entry = kernel.entry;
    options.flags = kernel.options;
    CudaCode code = compile_cuda(source, options);
    launch.image = std::move(code.cubin);
    launch.entry = std::move(code.entry);
    if (code.spill_bytes > 0) binary.warning = spill_warning(kernel.entry, code.spill_bytes);
  } else {
    launch.image = source;
    launch.options = joined(kernel.options, " ");
  }
  binary.hash = to_hex(hash_bytes(wire::encode(binary.plan)));
  return binary;
}

}  // namespace autotune
