#include "export/knob_headers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "export/c_text.h"
#include "export/winners.h"
#include "support/text.h"
#include "task/knobs.h"

namespace autotune {
namespace {

constexpr size_t kLongestStem = 200;

std::string safe_stem(const std::string& name) {
  std::string stem = name.empty() ? "kernel" : name.substr(0, kLongestStem);
  for (char& c : stem) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && (c != '-' || &c == stem.data())) c = '_';
  }
  return exported::is_system_header(stem) ? "kernel_" + stem : stem;
}

std::string guard_for(std::string stem) {
  std::ranges::replace(stem, '-', '_');
  return "AUTOTUNE_" + exported::upper_case(stem) + "_H";
}

std::string header_text(const TunedKernel& kernel, const std::string& guard) {
  std::string text =
      fmt::format("// {}.\n// The best knobs of {}\n// on {}.\n#ifndef {}\n#define {}\n\n", kBlankSeal,
                  Json(kernel.name).pretty(), printable(kernel.target), guard, guard);
  for (const auto& [name, value] : macros_of(kernel.config))
    text += printable(fmt::format("#define {} {}", name, value)) + "\n";
  return text + "\n#endif\n";
}

}  // namespace

std::vector<std::string> write_knob_headers(const std::vector<TunedKernel>& kernels,
                                            const exported::Destination& destination) {
  std::set<std::string> guards = {guard_for(exported::kKernelsName)};
  std::vector<std::string> paths;
  for (const TunedKernel& kernel : kernels) {
    std::string stem = safe_stem(kernel.name);
    for (int number = 2; !guards.insert(guard_for(stem)).second; ++number)
      stem = fmt::format("{}-{}", safe_stem(kernel.name), number);
    paths.push_back(destination.path_of(stem + ".h"));
    destination.add_source(stem + ".h", header_text(kernel, guard_for(stem)));
  }
  return paths;
}

}  // namespace autotune
