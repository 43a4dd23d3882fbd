#include "measure/recipe.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <ranges>
#include <set>

#include "codegen/nvrtc_headers.h"
#include "measure/c_compiler.h"
#include "measure/compiler_options.h"
#include "support/text.h"

namespace autotune {
namespace {

struct CompilerFamily {
  std::string_view c;
  std::string_view cxx;
  std::string_view fortran;  // empty if it has none that we can call

  std::string_view of(Language language) const {
    return language == Language::kC ? c : language == Language::kCxx ? cxx : fortran;
  }
};

constexpr CompilerFamily kFamilies[] = {{"gcc", "g++", "gfortran"}, {"clang", "clang++", ""},
                                        {"cc", "c++", "gfortran"},  {"mpicc", "mpicxx", "mpifort"},
                                        {"icx", "icpx", ""},        {"nvc", "nvc++", ""}};

bool is_installed(const std::string& program) { return find_program(program).has_value(); }

// "aarch64-linux-gnu-gcc-12" gives "aarch64-linux-gnu-g++-12".
std::optional<std::string> sibling_of(const std::string& compiler, Language language) {
  size_t end = compiler.find_last_not_of("0123456789.") + 1;
  end = end > 0 && compiler[end - 1] == '-' ? end - 1 : compiler.size();
  const size_t start = end > 0 ? compiler.find_last_of("/-", end - 1) + 1 : 0;
  const std::string stem = compiler.substr(start, end - start);
  for (const CompilerFamily& family : kFamilies) {
    if (!is_among(stem, {family.c, family.cxx, family.fortran}) || family.of(language).empty()) continue;
    std::string sibling =
        fmt::format("{}{}{}", compiler.substr(0, start), family.of(language), compiler.substr(end));
    // A script under such a name may have no siblings.
    if (sibling == compiler || !has(compiler, "/") || is_installed(sibling)) return sibling;
  }
  return std::nullopt;
}

std::string compiler_of(Language language, const std::string& cc) {
  const std::string compiler =
      sibling_of(cc, language).value_or(language == Language::kFortran ? "gfortran" : cc);
  return has(compiler, "/") ? std::filesystem::absolute(compiler).string() : compiler;
}

// Nothing for what only the linker reads.
std::optional<Language> language_of(const std::filesystem::path& file) {
  const std::string suffix = file.extension().string();
  if (is_among(suffix, {".c", ".s", ".S"})) return Language::kC;
  if (is_among(suffix, {".cpp", ".cc", ".cxx", ".c++", ".C"})) return Language::kCxx;
  if (is_fixed_form(file) || is_among(lower_case(suffix), {".f90", ".f95", ".f03", ".f08"}))
    return Language::kFortran;
  return std::nullopt;
}

bool is_for_linker(const CompilerOption& option) {
  return option.flag.starts_with("-Wl,") || option.flag.starts_with("-fuse-ld=") ||
         option.flag.starts_with("-static-") ||
         is_among(option.flag, {"", "-L", "-l", "-Xlinker", "-T", "-u", "-z", "-s", "-shared", "-rdynamic"});
}

// The rest, such as -fopenmp and -flto, go to both.
bool is_only_for_compiler(const CompilerOption& option) {
  return (option.flag.starts_with("-W") && !option.flag.starts_with("-Wl,")) ||
         option.flag.starts_with("-pedantic") ||
         is_among(option.flag, {"-I", "-D", "-U", "-isystem", "-iquote", "-idirafter", "-include", "-imacros",
                                "-std", "--std", "-J", "-cpp", "-ansi"});
}

bool suits(const CompilerOption& option, Language language) {
  if (!is_among(option.flag, {"-std", "--std"})) return option.flag != "-x" && option.flag != "-J";
  if (has(option.value, "++")) return language == Language::kCxx;
  const bool is_fortran = option.value.starts_with('f') || is_among(option.value, {"legacy", "gnu"});
  return language == (is_fortran ? Language::kFortran : Language::kC);
}

CompileStep step_for(Language language, const std::vector<CompilerOption>& options,
                     const std::string& architecture, const std::string& cc) {
  CompileStep step{
      .language = language, .compiler = compiler_of(language, cc), .flags = {"-O3", "-fPIC", architecture}};
  // A macro may make a line longer.
  if (language == Language::kFortran)
    step.flags.insert(step.flags.end(), {"-cpp", "-ffree-line-length-none"});
  for (const CompilerOption& option : options) {
    if (!is_for_linker(option) && suits(option, language)) option.append_to(step.flags);
  }
  return step;
}

// These are for the host's code, or choose what the target has chosen. NVRTC always optimises.
bool is_only_for_nvcc(const CompilerOption& option) {
  return is_among(option.flag, {"-O", "-O0", "-O1", "-O2", "-O3", "-O4"}) ||
         is_among(option.flag, {"--optimize",
                                "-g",
                                "--debug",
                                "-c",
                                "-cubin",
                                "--cubin",
                                "-ptx",
                                "--ptx",
                                "-shared",
                                "--shared",
                                "-m64",
                                "-x",
                                "-l",
                                "-L",
                                "-Xlinker",
                                "-code",
                                "--gpu-code",
                                "-gencode",
                                "--generate-code",
                                "-ccbin",
                                "--compiler-bindir",
                                "-Xcompiler",
                                "--compiler-options",
                                "-Xcudafe",
                                "-Wall",
                                "-Wextra",
                                "-Wno-deprecated-gpu-targets",
                                "-res-usage",
                                "--resource-usage",
                                "-extended-lambda",
                                "--extended-lambda",
                                "-expt-extended-lambda",
                                "--expt-extended-lambda"});
}

}  // namespace

std::optional<std::string> find_program(const std::string& program) {
  if (has(program, "/")) return access(program.c_str(), X_OK) == 0 ? std::optional(program) : std::nullopt;
  const char* path = std::getenv("PATH");
  for (std::string_view rest = path != nullptr ? path : "/bin:/usr/bin"; !rest.empty();) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    rest.remove_prefix(std::min(folder.size() + 1, rest.size()));
    std::string file = fmt::format("{}/{}", folder, program);
    if (access(file.c_str(), X_OK) == 0) return file;
  }
  return std::nullopt;
}

HostRecipe host_recipe(const UserKernel& kernel, const KernelInstance& instance,
                       const std::string& architecture, const std::string& cc) {
  const std::vector<CompilerOption> options = parse_options(instance.options, kernel.folder);
  HostRecipe recipe{.main = step_for(kernel.language, options, architecture, cc),
                    .link_flags = {"-O3", architecture}};
  // The source is compiled elsewhere, and only its plain #include lines are spliced in.
  if (!kernel.source_folder.empty())
    recipe.main.flags.insert(
        recipe.main.flags.end(),
        {kernel.language == Language::kFortran ? "-I" : "-iquote", kernel.source_folder.string()});
  std::set<Language> languages = {kernel.language};
  for (const CompilerOption& option : options) {
    if (const auto language = option.flag.empty() ? language_of(option.value) : std::nullopt) {
      recipe.further.emplace_back(step_for(*language, options, architecture, cc)).source = option.value;
      languages.insert(*language);
    } else if (!is_only_for_compiler(option) && option.flag != "-x") {
      option.append_to(recipe.link_flags);
      // The loader should find what the linker has found.
      if (option.flag == "-L" || (option.flag.empty() && has(option.value, ".so"))) {
        const std::string folder =
            option.flag == "-L" ? option.value : std::filesystem::path(option.value).parent_path().string();
        if (!has(folder, ",")) recipe.link_flags.push_back("-Wl,-rpath," + folder);
      }
    }
  }
  if (languages.contains(Language::kCxx) &&
      (kernel.language != Language::kCxx || !sibling_of(cc, Language::kCxx)))
    recipe.link_flags.emplace_back("-lstdc++");
  if (languages.contains(Language::kFortran) && kernel.language != Language::kFortran)
    recipe.link_flags.emplace_back("-lgfortran");
  recipe.link_flags.emplace_back("-lm");
  return recipe;
}

std::string source_suffix(const UserKernel& kernel) {
  if (kernel.language == Language::kFortran) return is_fixed_form(kernel.files.front().name) ? ".F" : ".F90";
  return kernel.language == Language::kCxx ? ".cpp" : ".c";
}

std::vector<std::string> nvrtc_recipe(const UserKernel& kernel, const KernelInstance& instance,
                                      int architecture) {
  const std::string machine = fmt::format("sm_{}", architecture);
  std::vector<std::string> flags = {"--gpu-architecture=" + machine,
                                    fmt::format("--pre-include={}", kNvrtcPrelude)};
  for (CompilerOption& option : parse_options(instance.options, kernel.folder)) {
    if (is_among(option.flag, {"-arch", "--gpu-architecture"})) {
      // Only the target's own features, as in sm_90a, may be added.
      if (is_among(option.value, {machine + "a", machine + "f"}))
        flags.front() = "--gpu-architecture=" + option.value;
    } else if (option.flag == "-include") {
      flags.push_back("--pre-include=" + option.value);
    } else if (is_among(option.flag, {"-expt-relaxed-constexpr", "--expt-relaxed-constexpr"})) {
      flags.emplace_back("--device-as-default-execution-space");
    } else if (is_among(option.flag, {"-Xptxas", "--ptxas-options"})) {
      for (const auto part : std::views::split(option.value, ','))
        flags.push_back("--ptxas-options=" + std::string(part.begin(), part.end()));
    } else if (!is_only_for_nvcc(option)) {
      if (option.flag == "-isystem") option.flag = "-I";
      option.append_to(flags);
    }
  }
  return flags;
}

std::vector<std::string> opencl_recipe(const UserKernel& kernel, const KernelInstance& instance) {
  std::vector<std::string> flags;
  for (const CompilerOption& option : parse_options(instance.options, kernel.folder)) {
    // Drivers agree on no way to quote a space. That folder's headers are in the source.
    if (option.flag != "-I" || !has(option.value, " ")) option.append_to(flags);
  }
  if (!has(joined(flags, " "), "-cl-std=")) flags.insert(flags.begin(), "-cl-std=CL1.2");
  return flags;
}

std::vector<std::string> include_folders(const UserKernel& kernel, const KernelInstance& instance) {
  std::vector<std::string> folders;
  for (const CompilerOption& option : parse_options(instance.options, kernel.folder)) {
    if (option.flag == "-I" || option.flag == "-isystem") folders.push_back(option.value);
  }
  return folders;
}

void require_host_compiler(const UserKernel& kernel, const Target& cpu, const std::string& cc) {
  if (kernel.language != Language::kCxx && kernel.language != Language::kFortran) return;
  const std::string compiler =
      compiler_of(kernel.language, c_compiler_for(cpu, cc.empty() ? kUsualCompiler : cc));
  if (is_installed(compiler)) return;
  std::string package = kernel.language == Language::kFortran ? "gfortran"
                        : has(compiler, "clang")              ? "clang"
                                                              : "g++";
  if (compiler.starts_with("aarch64-linux-gnu-")) package += "-aarch64-linux-gnu";
  if (compiler.starts_with("x86_64-linux-gnu-")) package += "-x86-64-linux-gnu";
  throw NoCompiler(fmt::format("{} needs the compiler {}, which is not installed",
                               printable(kernel.files.front().name), printable(compiler)),
                   fmt::format("install the package {}, or name another compiler with --cc", package));
}

}  // namespace autotune
