#include "export/knob_headers.h"

#include <fmt/format.h>

#include <algorithm>

#include "export/c_text.h"
#include "support/text.h"

namespace autotune::exported {
namespace {

// Fortran's preprocessor knows no comments but these.
constexpr const char* kKnobHeader = R"(/* @SEAL@.
   The winner of @NAME@
   on @TARGET@. */
#ifndef @PREFIX@_H
#define @PREFIX@_H

@MACROS@
/* How its trial was built and called.@NOTE@ */
@RECORD@
#endif
)";

std::string directive_for(const Macro& macro) {
  std::string line =
      macro.text ? fmt::format("#define {} {}", macro.name, *macro.text) : "#undef " + macro.name;
  std::ranges::replace(line, '\t', ' ');
  std::string text;
  // A line's end between two question marks keeps them from starting a trigraph.
  for (const char c : printable(line)) text += c == '?' && text.ends_with('?') ? "\\\n?" : std::string{c};
  return text + (trimmed(line).ends_with('\\') ? "/**/\n" : "\n");
}

// For a shell, to which "=" means nothing in an option.
std::string option_word(const std::string& option) {
  std::string rest = option;
  std::erase(rest, '=');
  return shell_word(rest) == rest ? option : shell_word(option);
}

std::string record_of(const TunedKernel& tuned) {
  std::string text;
  const auto add = [&](const std::string& name, auto value) {
    text += fmt::format("#define {}_{} {}\n", tuned.prefix(), name, std::move(value));
  };
  const KernelInstance& instance = tuned.instance;
  if (!tuned.setting.version.compiler.empty()) add("COMPILER", c_literal(tuned.setting.version.compiler));
  std::vector<std::string> flags = tuned.flags();
  if (tuned.kernel->language != Language::kOpenCl) std::ranges::transform(flags, flags.begin(), option_word);
  add("OPTIONS", c_literal(joined(flags, " ")));
  add("LAUNCHES", instance.calls.size());
  for (size_t i = 0; i < instance.calls.size(); ++i) {
    const KernelInstance::Call& call = instance.calls[i];
    add(fmt::format("ENTRY_{}", i), c_literal(call.entry));
    if (runs_on_cpu(tuned.kernel->language)) continue;
    add(fmt::format("GRID_{}", i), fmt::join(call.grid, ", "));
    add(fmt::format("BLOCK_{}", i), fmt::join(call.block, ", "));
    if (tuned.kernel->language == Language::kCuda) add(fmt::format("SHARED_BYTES_{}", i), call.shared_bytes);
  }
  for (size_t i = 0; i < instance.arguments.size(); ++i) {
    const KernelArgument& argument = instance.arguments[i];
    if (!argument.value) {
      add("SHAPE_" + argument.name, fmt::join(argument.shape, ", "));
      add("BYTES_" + argument.name, argument.bytes());
    } else if (follows_knobs(tuned.kernel->arguments[i])) {
      add("VALUE_" + argument.name, fmt::format("{:.17g}", scalar_value(instance, i)));
    }
  }
  return text;
}

}  // namespace

std::string knob_header(const TunedKernel& tuned) {
  std::string macros;
  for (const Macro& macro : macros_in_effect(tuned)) macros += directive_for(macro);
  const char* note = runs_on_cpu(tuned.kernel->language) ? " Without these options it may be far slower."
                                                         : " A grid counts blocks, not threads.";
  return filled_in(kKnobHeader, {{"NAME", commented(Json(tuned.name).pretty())},
                                 {"TARGET", commented(tuned.target)},
                                 {"PREFIX", tuned.prefix()},
                                 {"MACROS", macros},
                                 {"NOTE", note},
                                 {"RECORD", record_of(tuned)}});
}

}  // namespace autotune::exported
