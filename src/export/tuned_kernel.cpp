#include "export/tuned_kernel.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <ranges>
#include <set>

#include "export/c_text.h"
#include "export/winner_library.h"
#include "export/winners.h"
#include "measure/c_compiler.h"
#include "measure/compiler_options.h"
#include "measure/recipe.h"
#include "support/text.h"

namespace autotune::exported {
namespace {

constexpr size_t kLongestStem = 200;

std::string safe_stem(const TunedKernel& tuned) {
  std::string stem = tuned.name.empty() ? "kernel" : tuned.name.substr(0, kLongestStem);
  if (!tuned.kernel->size.as_object().empty() && stem.size() > 1 && stem.ends_with(']')) stem.pop_back();
  for (char& c : stem) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && (c != '-' || &c == stem.data())) c = '_';
  }
  return is_system_header(stem) ? "kernel_" + stem : stem;
}

std::string prefix_for(std::string stem) {
  std::ranges::replace(stem, '-', '_');
  return "AUTOTUNE_" + upper_case(stem);
}

std::optional<Macro> macro_in(CompilerOption option) {
  // NVRTC's long spellings.
  for (const auto& [spelling, flag] : {std::pair{"--define-macro=", "-D"}, {"--undefine-macro=", "-U"}}) {
    if (option.flag.starts_with(spelling)) option = {flag, option.flag.substr(option.flag.find('=') + 1)};
  }
  if (option.flag == "-U") return Macro{option.value};
  if (option.flag != "-D") return std::nullopt;
  const size_t equals = option.value.find('=');
  return Macro{option.value.substr(0, equals),
               equals == std::string::npos ? "1" : option.value.substr(equals + 1)};
}

// What is passed through with -Wp or -Xpreprocessor comes after the driver's own.
std::vector<CompilerOption> preprocessor_options(const std::vector<std::string>& flags) {
  std::vector<CompilerOption> options = parse_options(flags, {});
  std::vector<std::string> passed;
  for (const CompilerOption& option : options) {
    if (option.flag == "-Xpreprocessor") passed.push_back(option.value);
    if (!option.flag.starts_with("-Wp,")) continue;
    for (const auto word : option.flag | std::views::split(',') | std::views::drop(1))
      passed.emplace_back(word.begin(), word.end());
  }
  std::ranges::move(parse_options(passed, {}), std::back_inserter(options));
  return options;
}

}  // namespace

std::string TunedKernel::prefix() const { return prefix_for(stem); }

std::vector<std::string> TunedKernel::flags() const {
  if (kernel->language == Language::kOpenCl) return opencl_recipe(*kernel, instance);
  if (kernel->language == Language::kCuda)
    return nvrtc_recipe(*kernel, instance, setting.device.value_or(Target()).gpu.architecture);
  return host_recipe(*kernel, instance, setting.architecture, kUsualCompiler).main.flags;
}

void choose_stems(std::vector<TunedKernel>& kernels) {
  // A header's guard is made of its prefix. These two are those of our own headers.
  std::set<std::string> prefixes = {prefix_for(kKernelsName), prefix_for(kWinnersName)};
  for (TunedKernel& tuned : kernels) {
    tuned.stem = safe_stem(tuned);
    for (int number = 2; !prefixes.insert(tuned.prefix()).second; ++number)
      tuned.stem = fmt::format("{}-{}", safe_stem(tuned), number);
  }
}

std::vector<Macro> macros_in_effect(const TunedKernel& tuned) {
  std::vector<Macro> macros;
  const auto add = [&](Macro macro) {
    const auto bare = [](const Macro& any) { return any.name.substr(0, any.name.find('(')); };
    std::erase_if(macros, [&](const Macro& earlier) { return bare(earlier) == bare(macro); });
    macros.push_back(std::move(macro));
  };
  for (CompilerOption& option : preprocessor_options(tuned.flags())) {
    if (std::optional<Macro> macro = macro_in(std::move(option))) add(std::move(*macro));
  }
  for (const auto& [name, text] : tuned.instance.macros) add({name, text});
  return macros;
}

bool follows_knobs(const KernelArgument& argument) {
  return argument.value ? !argument.value->uses().empty() : !argument.shape_formulas.empty();
}

double scalar_value(const KernelInstance& instance, size_t position) {
  return decode_one(instance.arguments[position].dtype,
                    reinterpret_cast<const std::byte*>(instance.scalars[position].data()));
}

}  // namespace autotune::exported
