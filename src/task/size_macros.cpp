#include "task/size_macros.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/diagnostics.h"
#include "support/text.h"
#include "task/knobs.h"

namespace autotune {

bool is_own_name(const SourceNames& source, std::string_view name) {
  return !source.as_macro.contains(name) && uses_of(source, name).declared.contains(name);
}

void note_sizes(const UserKernel& kernel, const SourceNames& source, std::vector<std::string>& notes) {
  for (const auto& size : kernel.size.as_object()) {
    const std::string& name = size.first;
    const auto note = [&](const std::string& text) {
      notes.push_back(printable(fmt::format("the size {} {}", name, text)));
    };
    const SourceNames::Uses& uses = uses_of(source, name);
    const auto definition = source.definitions.find(name);
    if (is_own_name(source, name)) {
      if (uses.constants.contains(name)) {
        note(
            fmt::format("is no macro, as {} gives that name a value of its own, which every size then has; "
                        "put that line under #ifndef {}, or rename one of them",
                        uses.constants.at(name), name));
      } else if (source.computes_include) {
        note(fmt::format(
            "is no macro, as {} declares that name; if a header needs the macro, rename one of them",
            uses.declared.at(name)));
      }
    } else if (uses.declared.contains(name) && !source.undefined.contains(name)) {
      note(fmt::format(
          "is a macro, as {} takes it for one, so {} cannot declare that name; rename one of them",
          source.as_macro.at(name), uses.declared.at(name)));
    } else if (definition != source.definitions.end() && !definition->second.is_certain &&
               !source.tested.contains(name)) {
      note(fmt::format("may be redefined by the source at {}; put that line under #ifndef {}",
                       definition->second.place, name));
    }
  }
}

std::string with_size_advice(const UserKernel& kernel, std::string refusal) {
  const std::string error = first_error(refusal);
  for (const auto& size : kernel.size.as_object()) {
    const std::string& name = size.first;
    const auto is_named_in = [&](std::string_view text) {
      return std::ranges::count(words_in(text), name) > 0;
    };
    std::string advice;
    if (std::ranges::count(kernel.declared_sizes, name) == 0) {
      if (!has(error, "expected") || !is_named_in(refusal)) continue;
      advice =
          fmt::format("; the size {} is a macro, so if the code declares that name, rename the size", name);
    } else {
      const SourceNames source = scan_names(kernel);
      if (!is_own_name(source, name) || !is_named_in(error)) continue;
      advice = fmt::format("; the size {} is no macro, as {} declares that name: rename one of them", name,
                           printable(uses_of(source, name).declared.at(name)));
    }
    return refusal.insert(std::min(refusal.find('\n'), refusal.size()), advice);
  }
  return refusal;
}

}  // namespace autotune
