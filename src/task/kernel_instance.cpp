#include "task/kernel_instance.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"
#include "task/knobs.h"

namespace autotune {
namespace {

using Macros = std::vector<std::pair<std::string, std::string>>;

int64_t size_from(const Formula& formula, Formula::Values knobs, int64_t least) {
  const int64_t size = formula.whole_number(knobs);
  if (size < least || size > kMaxFieldValue) {
    throw InputError(
        fmt::format("\"{}\" is {}, and must be from {} to {}", formula.text(), size, least, kMaxFieldValue));
  }
  return size;
}

std::array<int64_t, 3> launch_sizes(const std::vector<Formula>& formulas, Formula::Values knobs) {
  std::array<int64_t, 3> sizes = {1, 1, 1};
  for (size_t axis = 0; axis < formulas.size(); ++axis) sizes[axis] = size_from(formulas[axis], knobs, 1);
  return sizes;
}

KernelInstance::Call call_of(const KernelLaunch& launch, Formula::Values knobs) {
  KernelInstance::Call call{.entry = launch.entry, .arguments = launch.arguments};
  call.grid = within("grid", [&] { return launch_sizes(launch.grid, knobs); });
  call.block = within("block", [&] { return launch_sizes(launch.block, knobs); });
  if (launch.shared_bytes)
    call.shared_bytes = within("shared_bytes", [&] { return size_from(*launch.shared_bytes, knobs, 0); });
  return call;
}

// Each header is spliced wherever it is included, under its own guards. `#pragma once` becomes one of ours.
void splice(const UserKernel& kernel, const SourceFile& file, std::vector<const SourceFile*>& open,
            std::string& out) {
  constexpr size_t kMaxSourceBytes = 64 << 20;
  if (out.size() > kMaxSourceBytes) throw InputError("with its headers, the source is larger than 64 MiB");
  const auto mark = [&](size_t line) { out += fmt::format("#line {} {}\n", line, Json(file.name).dump()); };
  const std::string guard = fmt::format("AUTOTUNE_INCLUDED_{}", &file - kernel.files.data());
  out += fmt::format("#ifndef {}\n", guard);
  open.push_back(&file);
  mark(1);
  std::string_view rest = file.text;
  for (size_t number = 1; !rest.empty(); ++number) {
    const std::string_view line = take_line(rest);
    const std::optional<std::string> quoted = quoted_include(line);
    if (const SourceFile* header = quoted ? find_header(kernel.files, file.name, *quoted) : nullptr) {
      if (std::ranges::count(open, header) == 0) splice(kernel, *header, open, out);
      mark(number + 1);
    } else {
      out.append(trimmed(line) == "#pragma once" ? "#define " + guard : std::string(line)).append("\n");
    }
  }
  open.pop_back();
  out += "\n#endif\n";
}

}  // namespace

KernelInstance instantiate(const UserKernel& kernel, const Point& member) {
  const std::vector<const Json*> knobs = kernel.space->values(member);
  KernelInstance instance{.macros = macros_of(kernel.space->config_of(member)),
                          .options = kernel.options,
                          .arguments = kernel.arguments};
  for (const KernelArgument& argument : kernel.arguments)
    instance.scalars.push_back(argument.value ? scalar_bytes(kernel, argument, member) : "");
  for (const KernelLaunch& launch : kernel.launches) instance.calls.push_back(call_of(launch, knobs));
  return instance;
}

std::string preprocessed_source(const UserKernel& kernel, const KernelInstance& instance) {
  std::string source;
  for (const auto& [name, text] : instance.macros) source += fmt::format("#define {} {}\n", name, text);
  std::vector<const SourceFile*> open;
  splice(kernel, kernel.files.front(), open, source);
  return source;
}

bool lacks_reference(const UserKernel& kernel) {
  if (kernel.reference_kernel || kernel.check) return false;
  return std::ranges::any_of(kernel.arguments, [&](const KernelArgument& argument) {
    return argument.is_result() && std::holds_alternative<std::monostate>(argument.expected) &&
           (!kernel.reference ||
            std::ranges::count(kernel.reference->tensors, argument.name, &Tensor::name) == 0);
  });
}

}  // namespace autotune
