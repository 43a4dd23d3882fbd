#include "measure/cuda_build.h"

#include <cxxabi.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "codegen/object_file.h"
#include "measure/included_headers.h"
#include "measure/recipe.h"
#include "support/diagnostics.h"
#include "support/text.h"

namespace autotune {
namespace {

// An extern "C" kernel's name says nothing of its parameters. So an empty kernel is instantiated with them,
// and its mangled name tells their types and sizes.
constexpr const char* kSignatureKernel = R"(
#line 1 "<the kernel's signature>"
template <int, class> struct autotune_parameter;
template <class...> struct autotune_parameters;
template <class... autotune_P>
__device__ autotune_parameters<autotune_parameter<(int)sizeof(autotune_P), autotune_P>...>* autotune_describe(void (*)(autotune_P...));
template <class> __global__ void autotune_signature() {}
)";

// From "void autotune_signature<autotune_parameters<autotune_parameter<8, float*>, ...>*>()".
std::optional<Signature> signature_named(const std::string& mangled) {
  constexpr std::string_view kOpening = "autotune_parameter<";
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr), std::free);
  if (name == nullptr) return std::nullopt;
  Signature signature;
  for (std::string_view rest = name.get(); has(rest, kOpening);) {
    rest.remove_prefix(rest.find(kOpening) + kOpening.size());
    size_t end = 0;
    for (int depth = 0; end < rest.size() && (depth > 0 || rest[end] != '>'); ++end)
      depth += rest[end] == '<' ? 1 : rest[end] == '>' ? -1 : 0;
    const size_t comma = rest.find(',');
    Parameter& parameter = signature.emplace_back(
        parameter_of_type(std::string(trimmed(rest.substr(comma + 1, end - comma - 1)))));
    parameter.bytes = parse_number<int64_t>(rest.substr(0, comma)).value_or(0);
  }
  return signature;
}

CudaCode compile_entries(const std::string& source, const CudaOptions& options, const Plan& plan) {
  try {
    return compile_cuda(source, options);
  } catch (const SourceRefused& refusal) {
    // NVRTC takes the entries' addresses in a file of this name.
    const std::string error = first_error(refusal.what());
    if (!has(error, "__nv_name_map") || !(has(error, "instance of") || has(error, "autotune_"))) throw;
    std::vector<std::string> entries;
    for (const Launch& launch : plan.call) entries.push_back(launch.name);
    throw SourceRefused(fmt::format(
        R"(the entry {} does not name one kernel; give a template all its arguments, as in "entry": "k<float>", and an overloaded kernel a name of its own)",
        joined(entries, " or ")));
  }
}

}  // namespace

BuiltKernel build_cubin(const KernelBuild& job, Plan plan) {
  CudaOptions options = cuda_options_for(job.target);
  options.flags = nvrtc_recipe(job.kernel, job.instance, options.architecture);
  std::string source = compilable_source(job.kernel, job.instance);
  for (const Launch& launch : plan.call) options.entries.push_back(launch.name);
  const bool has_variadic_templates = !has(joined(options.flags, " "), "std=c++03");
  if (has_variadic_templates) {
    source += kSignatureKernel;
    for (const Launch& launch : plan.call)
      options.entries.push_back(
          fmt::format("autotune_signature<decltype(autotune_describe({}))>", launch.name));
  }
  const CudaCode code = compile_entries(source, options, plan);
  std::map<std::string, int64_t> sizes = symbol_sizes(code.cubin);

  BuiltKernel built;
  std::vector<std::string> warnings;
  // A knob may have compiled it out, so this is no failure.
  for (const int32_t symbol : plan.call.front().symbols) {
    const std::string& name = plan.buffers[symbol].name;
    if (!sizes.contains(name)) {
      warnings.push_back(fmt::format(
          R"("{0}" has "constant_memory", but the code has no __constant__ {0} to copy it to)", name));
    } else if (sizes[name] < plan.buffers[symbol].bytes) {
      throw InputError(fmt::format(R"("{0}" has {1} bytes, but the code's __constant__ {0} holds only {2})",
                                   name, plan.buffers[symbol].bytes, sizes[name]));
    }
  }
  for (size_t i = 0; i < plan.call.size(); ++i) {
    Launch& launch = plan.call[i];
    const auto signature =
        has_variadic_templates ? signature_named(code.entries[plan.call.size() + i].name) : std::nullopt;
    if (const auto mistake =
            signature ? argument_mistake(plan, launch, *signature, Scalars::kCopied) : std::nullopt)
      throw InputError(*mistake);
    const CudaCode::Entry& entry = code.entries[i];
    launch.image = code.cubin;
    launch.entry = entry.name;
    built.launches.push_back({sizes[entry.name], entry});
    if (entry.spill_bytes > 0) warnings.push_back(spill_warning(launch.name, entry.spill_bytes));
  }
  built.binary = {.plan = std::move(plan), .warning = joined(warnings, "; ")};
  return built;
}

}  // namespace autotune
