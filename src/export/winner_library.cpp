#include "export/winner_library.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "export/c_text.h"
#include "export/embedded.h"
#include "export/winner_table.h"
#include "measure/c_compiler.h"
#include "measure/compiler_options.h"
#include "measure/host_call.h"
#include "measure/included_headers.h"
#include "measure/recipe.h"
#include "support/error.h"
#include "support/text.h"

namespace autotune::exported {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kWinnersCMake = R"(# @SEAL@.
# Link to autotune_winners, which holds them all. Or compile a kernel's source yourself, and link to its
# tuned::NAME for the macros and the flags.
cmake_minimum_required(VERSION 3.16...3.25)
project(autotune_winners C)
include(winners.cmake)
@COMMANDS@
autotune_library()
)";

constexpr const char* kSealComment = "/* @SEAL@. */\n";

constexpr const char* kIsChip = R"(/* Succeeds on the chip that its argument names after "=". @SEAL@. */
#include "this_cpu.c"

int main(int count, char** words) { return count == 2 && at_is_chip(words[1] + 1) ? 0 : 1; }
)";

// Of a kernel for a CPU.
const char* cmake_language(Language language) {
  return language == Language::kFortran ? "Fortran" : language == Language::kCxx ? "CXX" : "C";
}

// For the inside of a quoted argument.
std::string cmake_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (has("\\\"$", {&c, 1})) escaped += '\\';
    escaped += c == '\n' ? "\\n" : c == '\r' ? "\\r" : c == '\0' ? "" : std::string{c};
  }
  return escaped;
}

// A word of a response file, within a quoted argument.
std::string flag_text(std::string_view word) {
  std::string escaped = word.empty() ? "''" : "";
  for (const char c : word) {
    if (has("\\\"' \t\n\r\f\v", {&c, 1})) escaped += '\\';
    escaped += c;
  }
  return cmake_text(escaped);
}

// Of a folder that was copied, both are searched. The user's own source should see the user's own headers.
enum class First : uint8_t { kCopy, kOriginal };

// Once installed, a module finds a copied library beside itself. It must not know it by its path.
std::string flags_naming(const ProjectFiles::Reference& copy, First first) {
  const std::string path = "${here_in_flags}/" + flag_text(copy.path);
  const bool is_for_module = first == First::kCopy;
  // -Wl would split the application's path at its commas.
  if (copy.flag == "-Wl,-rpath,")
    return "-Xlinker -rpath=" + path + (is_for_module ? flag_text(":$ORIGIN") : "");
  std::string text = copy.flag + path;
  if (is_for_module && copy.is_shared_library) return "-L" + text.replace(text.rfind('/'), 1, " -l:");
  return text;
}

// One quoted argument.
std::string flags_argument(const Words& words, const ProjectFiles& files, First first = First::kCopy) {
  Words texts;
  for (const std::string& word : words) {
    const bool is_native = is_among(word, {"-march=native", "-mtune=native", "-mcpu=native"});
    texts.push_back(is_native ? "${" + word.substr(1, word.find('=') - 1) + "}" : flag_text(word));
    const std::optional<ProjectFiles::Reference> copy = files.copy_named_by(word);
    if (!copy) continue;
    if (copy->flag.empty()) texts.pop_back();
    texts.insert(texts.end() - (!copy->flag.empty() && first == First::kCopy ? 1 : 0),
                 flags_naming(*copy, first));
  }
  return '"' + joined(texts, " ") + '"';
}

// Most build types define NDEBUG, and the trial did not.
Words with_macros(Words flags, const KernelInstance& instance) {
  flags.insert(flags.begin(), "-UNDEBUG");
  for (const auto& [name, text] : instance.macros) flags.push_back(fmt::format("-D{}={}", name, text));
  return flags;
}

// Given to an application's linker, the rest would change all of it, as -ffast-math does its rounding.
Words libraries_among(Words flags) {
  std::erase_if(flags, [](const std::string& flag) {
    return flag.starts_with("-O") || flag.starts_with("-march=") || flag.ends_with("=native") ||
           is_among(flag, {"-ffast-math", "-funsafe-math-optimizations", "-mdaz-ftz", "-shared", "-s"});
  });
  return flags;
}

Words machine_flags(const HostRecipe& recipe) {
  Words flags;
  for (const CompilerOption& option : parse_options(recipe.main.flags, {})) {
    if (option.flag.starts_with("-m") && option.value.empty()) flags.push_back(option.flag);
  }
  return flags;
}

bool is_only_for_nvrtc(const std::string& flag) {
  const std::string name = flag.substr(std::min(flag.find_first_not_of('-'), flag.size()));
  return has(name, "pch") ||
         is_among(name, {"builtin-initializer-list", "builtin-move-forward", "device-float128",
                         "device-int128", "minimal", "modify-stack-limit", "no-cache", "no-source-include"});
}

// The application's build chooses the architecture. The macros come from the winner's header, since nvcc
// splits a -D at commas, and applies it to its own cuda_runtime.h, which a knob such as T would break.
Words nvcc_flags(const TunedKernel& tuned) {
  Words flags;
  for (const CompilerOption& option : parse_options(tuned.instance.options, tuned.kernel->folder)) {
    if (is_among(option.flag, {"-default-device", "--device-as-default-execution-space"})) {
      flags.emplace_back("--expt-relaxed-constexpr");
    } else if (!is_among(option.flag, {"-arch", "--gpu-architecture", "-D", "-U"}) &&
               !option.flag.starts_with("--define-macro=") && !is_only_for_nvrtc(option.flag)) {
      option.append_to(flags);
    }
  }
  return flags;
}

struct Module {
  std::string commands;
  std::map<std::string, std::string> sources;  // by path
};

Module module_of(const TunedKernel& tuned, const ProjectFiles& files) {
  const UserKernel& kernel = *tuned.kernel;
  const TrialSetting& setting = tuned.setting;
  const HostRecipe recipe = host_recipe(kernel, tuned.instance, setting.architecture, kUsualCompiler);
  const char* language = cmake_language(kernel.language);
  Module module;
  std::set<std::string> enabled = {"C"};
  const auto command = [&](const char* function, const Words& arguments) {
    module.commands += fmt::format("  {}({})\n", function, joined(arguments, " "));
  };
  const auto enable = [&](Language needed) {
    if (enabled.insert(cmake_language(needed)).second) command("enable_language", {cmake_language(needed)});
  };
  const auto compile = [&](Language of, const std::string& file, const std::string& text,
                           const Words& flags) {
    module.sources["sources/" + file] = filled_in(kSealComment, {}) + text;
    command("autotune_compile", {tuned.stem, cmake_language(of), file, flags_argument(flags, files)});
  };

  enable(kernel.language);
  if (!setting.version.compiler.empty())
    command("autotune_expect_compiler", {language, '"' + cmake_text(setting.version.compiler) + '"'});
  command("autotune_native", {'"' + cmake_text(chip_of(*setting.device)) + '"',
                              architecture_flag({.isa = setting.device->isa})});
  command("autotune_flags",
          {tuned.stem, language,
           flags_argument(with_macros(recipe.main.flags, tuned.instance), files, First::kOriginal),
           flags_argument(libraries_among(recipe.link_flags), files, First::kOriginal)});
  command("autotune_instructions",
          {tuned.prefix() + "_MACROS", flags_argument(machine_flags(recipe), files)});
  for (CompileStep step : recipe.further) {
    enable(step.language);
    step.flags.push_back(step.source);
    command("autotune_compile",
            {tuned.stem, cmake_language(step.language), "\"\"", flags_argument(step.flags, files)});
  }
  const bool is_fortran = kernel.language == Language::kFortran;
  compile(kernel.language, tuned.stem + source_suffix(kernel),
          compilable_source(kernel, tuned.instance) +
              (is_fortran ? "" : call_source(kernel.language, tuned.instance)),
          recipe.main.flags);
  if (is_fortran) {
    compile(Language::kC, tuned.stem + ".c", fortran_call_source(tuned.instance, setting.version.linkage),
            {"-O3", "-fPIC"});
  }
  command("autotune_link", {tuned.stem, language, flags_argument(recipe.link_flags, files)});
  for (const std::string& library : files.shared_libraries())
    command("autotune_ship", {"\"${here}/" + cmake_text(library) + '"'});
  module.commands = fmt::format("if(processor STREQUAL \"{}\")\n{}endif()\n", processor_of(*setting.device),
                                module.commands);
  return module;
}

std::string runtime_source(std::initializer_list<std::string_view> files) {
  std::string text = filled_in(kSealComment, {});
  for (const std::string_view file : files) text += "\n" + without_own_includes(runtime_file(file));
  return text;
}

}  // namespace

// A process loads only one library of a name, whatever its folder.
void WinnerLibrary::claim_libraries(const TunedKernel& tuned, const ProjectFiles& files) {
  std::map<std::string, SharedLibrary> claimed;
  for (const auto& [name, hash] : files.library_hashes()) {
    const std::string key = fmt::format("{}/{}", processor_of(*tuned.setting.device), name);
    if (const auto other = libraries_.find(key); other != libraries_.end() && other->second.hash != hash)
      throw InputError(fmt::format("its {} differs from that of {}, and a program can load only one", name,
                                   other->second.user),
                       "give the libraries different names, or link them statically");
    claimed[key] = {hash, tuned.name};
  }
  libraries_.merge(claimed);
}

void WinnerLibrary::add(const TunedKernel& tuned, const ProjectFiles& files) {
  Module module;
  if (runs_on_cpu(tuned.kernel->language)) {
    module = module_of(tuned, files);
    claim_libraries(tuned, files);
  } else if (tuned.kernel->language == Language::kCuda) {
    module.commands = fmt::format("autotune_nvcc_flags({} {})\n", tuned.stem,
                                  flags_argument(nvcc_flags(tuned), files, First::kOriginal));
  } else {
    module.commands = fmt::format("autotune_target({})\n", tuned.stem);
  }
  commands_ +=
      fmt::format("\n# {} on {}\n{}", printable(tuned.name), printable(tuned.target), module.commands);
  sources_.merge(module.sources);
  copies_.merge(files.copies());
  kernels_.push_back(tuned);
}

void WinnerLibrary::write(const Destination& destination) const {
  Destination own = destination;
  own.folder = destination.path_of(kWinnersName);
  own.add_source("CMakeLists.txt", filled_in(kWinnersCMake, {{"COMMANDS", commands_}}));
  own.add_source("winners.cmake",
                 filled_in("# @SEAL@.\n", {}) + std::string(runtime_file("exported/winners.cmake")));
  own.add_source(std::string(kWinnersName) + ".h", runtime_source({"exported/winners.h"}));
  own.add_source("winner_table.h", runtime_source({}) +
                                       "#pragma GCC visibility push(default)\n"
                                       "#include \"autotune_winners.h\"\n#pragma GCC visibility pop\n\n" +
                                       without_own_includes(runtime_file("exported/winner_table.h")));
  own.add_source("table.c", winner_table(kernels_));
  own.add_source("this_cpu.c", runtime_source({"cpu_macros.h", "cpu_macros.c", "exported/this_cpu.h",
                                               "exported/this_cpu.c"}));
  own.add_source("is_chip.c", filled_in(kIsChip, {}));
  std::string runtime =
      runtime_source({"types.h", "size_types.h", "tables.h", "common.c", "driver.h", "opencl_driver.h",
                      "cuda_driver.h", "cpu_macros.h", "processor.h", "processor.c", "exported/this_cpu.h",
                      "exported/winner_program.h", "exported/winner_program.c", "exported/winner_choice.c",
                      "exported/winner_cpu.c", "exported/winner_opencl.c", "exported/winner_cuda.c"});
  runtime.insert(runtime.find('\n') + 1,
                 "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n#include \"winner_table.h\"\n");
  own.add_source("runtime.c", runtime);
  for (const auto& [path, text] : sources_) own.add_source(path, text);
  // A copy cannot be sealed, but its folder is named after its contents.
  for (const auto& copy : copies_) {
    const auto is_unedited = [&](const ExistingFile& file) { return read_file(file.path) == copy.second; };
    own.add(copy.first, {"copy", is_unedited}, copy.second);
  }
}

}  // namespace autotune::exported
