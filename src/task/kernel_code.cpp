#include "task/kernel_code.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"
#include "task/kernel_fields.h"
#include "task/kernel_instance.h"
#include "task/knobs.h"
#include "task/size_macros.h"
#include "task/source_names.h"

namespace autotune {
namespace {

constexpr size_t kMaxLaunches = 64;
constexpr size_t kMaxLaunchArguments = 64;
constexpr size_t kMaxEntryBytes = 1024;

// In a macro's text, braces may well be C's own.
void check_placeholders(const std::string& option, const UserKernel& kernel) {
  if (option.starts_with("-D") || !has(option, "{")) return;
  std::vector<std::string> names;
  for (const auto& macro : knob_macros(kernel, kernel.space->default_point())) names.push_back(macro.first);
  for (size_t open = option.find('{'); open != std::string::npos; open = option.find('{', open + 1)) {
    const std::string name = option.substr(open + 1, option.find_first_of("{}", open + 1) - open - 1);
    const bool is_placeholder = is_identifier(name) && option[open + 1 + name.size()] == '}' &&
                                (open == 0 || option[open - 1] != '$');
    if (is_placeholder && std::ranges::count(names, name) == 0) {
      throw InputError(printable(fmt::format("{}: there is no knob or size \"{}\"", option, name)),
                       spelling_hint(name, names, "names"));
    }
  }
}

// Names joined by ::, each perhaps with template arguments. These have no parentheses or quotes, so an entry
// from a log can call nothing.
bool is_qualified_name(std::string_view entry, bool may_be_template) {
  std::string bare;
  int depth = 0;
  for (const char c : entry) {
    if (depth > 0 && !is_word_character(c) && !has("<>,: *+-/%.", {&c, 1})) return false;
    if (c == '<' && may_be_template && (depth > 0 || (!bare.empty() && is_word_character(bare.back())))) {
      if (depth++ == 0) bare += '<';
    } else if (c == '>' && depth > 0) {
      --depth;
    } else if (depth == 0) {
      bare += c;
    }
  }
  std::string_view rest = bare;
  if (may_be_template && rest.starts_with("::")) rest.remove_prefix(2);
  while (true) {
    const size_t end = rest.find("::");
    std::string_view name = rest.substr(0, end);
    if (may_be_template && name.ends_with('<')) name.remove_suffix(1);
    if (!is_identifier(name)) return false;
    if (end == std::string_view::npos) return depth == 0 && !has(entry, "//") && !has(entry, "/*");
    rest.remove_prefix(end + 2);
  }
}

std::string read_entry(Fields& fields, Language language) {
  fields.require("entry");
  std::string entry = fields.text("entry", "");
  const bool is_cxx = language == Language::kCxx || language == Language::kCuda;
  if (entry.size() > kMaxEntryBytes)
    refuse_field("entry", fmt::format("it has more than {} characters", kMaxEntryBytes));
  if (is_identifier(entry) ||
      ((is_cxx || language == Language::kFortran) && is_qualified_name(entry, is_cxx)))
    return entry;
  refuse_field("entry", "it must be the name of a function",
               is_cxx                                ? "such as scale, blas::scale or scale<float, TILE>"
               : language == Language::kFortran      ? "such as scale, or blas::scale in the module blas"
               : has(entry, "<") || has(entry, "::") ? "only c++ and cuda have namespaces and templates"
                                                     : "");
}

std::vector<Formula> read_launch_sizes(Fields& fields, std::string_view key, const UserKernel& kernel) {
  const Json::Array given = listed(&fields.require(key));
  if (given.empty() || given.size() > 3) refuse_field(key, "give one to three sizes");
  std::vector<Formula> sizes;
  std::vector<std::string> texts;
  for (const Json& size : given) {
    within(key, [&] {
      sizes.push_back(knob_formula(size, kernel));
      sizes.back().whole_number(kernel.space->values(kernel.space->default_point()));
    });
    texts.push_back(sizes.back().text());
  }
  fields.record_plain(key, texts, false);
  return sizes;
}

// By default all that the language can take.
std::vector<size_t> read_passed(Fields& fields, const UserKernel& kernel, bool names_arguments) {
  const auto can_take = [&](size_t position) {
    return kernel.arguments[position].role != KernelArgument::Role::kLocal ||
           kernel.language == Language::kOpenCl;
  };
  std::vector<size_t> positions;
  std::vector<std::string> names;
  for (const KernelArgument& argument : kernel.arguments) {
    if (can_take(names.size())) positions.push_back(names.size());
    names.push_back(argument.name);
  }
  if (!names_arguments || fields.find("arguments") == nullptr) return positions;
  const Json::Array given = listed(fields.find("arguments"));
  if (given.size() > kMaxLaunchArguments)
    refuse_field("arguments", fmt::format("the most is {}", kMaxLaunchArguments));
  positions.clear();
  for (const Json& name : given) {
    if (!name.is_string())
      refuse_field("arguments", fmt::format("expected a name, found {}", name.kind()),
                   "describe it among the task's arguments, and name it here");
    positions.push_back(std::ranges::find(names, name.as_string()) - names.begin());
    if (positions.back() == names.size()) {
      refuse_field("arguments", "the task has no argument " + printable(name.dump().substr(0, 60)),
                   spelling_hint(name.as_string(), names, "arguments"));
    }
    if (!can_take(positions.back()))
      refuse_field("arguments", name.as_string() + " is local memory, which only OpenCL has");
  }
  fields.record_plain("arguments", given, false);
  return positions;
}

KernelLaunch read_launch(Fields& fields, const UserKernel& kernel, bool names_arguments,
                         const KernelLaunch* like) {
  KernelLaunch launch{.entry = read_entry(fields, kernel.language),
                      .arguments = read_passed(fields, kernel, names_arguments)};
  for (const std::string_view key : {"grid", "block", "shared_bytes"}) {
    const bool applies =
        key == "shared_bytes" ? kernel.language == Language::kCuda : !runs_on_cpu(kernel.language);
    if (!applies && fields.find(key) != nullptr)
      refuse_field(key, "it means nothing in " + language_names()[static_cast<size_t>(kernel.language)]);
  }
  if (runs_on_cpu(kernel.language)) return launch;
  const auto is_inherited = [&](std::string_view key) {
    return like != nullptr && fields.find(key) == nullptr;
  };
  launch.grid = is_inherited("grid") ? like->grid : read_launch_sizes(fields, "grid", kernel);
  launch.block = is_inherited("block") ? like->block : read_launch_sizes(fields, "block", kernel);
  if (is_inherited("shared_bytes")) launch.shared_bytes = like->shared_bytes;
  if (fields.find("shared_bytes") != nullptr)
    launch.shared_bytes = read_launch_sizes(fields, "shared_bytes", kernel).front();
  return launch;
}

std::vector<KernelLaunch> read_launch_list(Fields& fields, const UserKernel& kernel, bool names_arguments) {
  for (const std::string_view key : {"entry", "grid", "block", "shared_bytes", "arguments"}) {
    if (fields.find(key) != nullptr && (names_arguments || key != "arguments"))
      refuse_field(key, "it cannot go with \"launches\"", "give it in each launch");
  }
  const Json::Array given = listed(fields.find("launches"));
  if (given.empty() || given.size() > kMaxLaunches)
    refuse_field("launches", fmt::format("give 1 to {}", kMaxLaunches));
  std::vector<KernelLaunch> launches;
  fields.read_each("launches", "launch", given, [&](Fields& own) {
    own.allow_only({"entry", "arguments", "grid", "block", "shared_bytes"});
    launches.push_back(read_launch(own, kernel, /*names_arguments=*/true, nullptr));
  });
  return launches;
}

// A source that has its own use for one of these names keeps it. A source that only gives it a default keeps
// that too, unless it is built as Kernel Tuner would.
std::vector<LaunchMacro> find_launch_macros(const UserKernel& kernel, const SourceNames& source) {
  std::vector<LaunchMacro> macros;
  const bool as_kernel_tuner = source.given.contains("kernel_tuner");
  for (const LaunchMacro macro : kLaunchMacros) {
    const std::string name = macro.name();
    if (source.given.contains(name) || uses_of(source, name).declared.contains(name)) continue;
    if (source.definitions.contains(name) && !(as_kernel_tuner && source.tested.contains(name))) continue;
    if (source.tested.contains(name) && !as_kernel_tuner) continue;
    const bool is_used = source.all.words.contains(name);
    if (!is_used && !(as_kernel_tuner && source.includes_others)) continue;
    const auto size_in = [&](const KernelLaunch& launch) {
      const std::vector<Formula>& sizes = macro.is_grid ? launch.grid : launch.block;
      return macro.axis < sizes.size() ? sizes[macro.axis].text() : "1";
    };
    if (std::ranges::count(kernel.launches, size_in(kernel.launches.front()), size_in) ==
        std::ssize(kernel.launches)) {
      macros.push_back(macro);
    } else if (is_used) {
      refuse_field("launches", fmt::format("the source uses {}, which differs between the launches", name),
                   "use a knob, or ask for the size in the kernel, as with blockDim or get_local_size");
    }
  }
  return macros;
}

}  // namespace

std::optional<Language> language_by_suffix(const std::string& path) {
  const std::string suffix = std::filesystem::path(path).extension().string();
  if (is_among(suffix, {".cpp", ".cc", ".cxx", ".c++", ".C"})) return Language::kCxx;
  if (is_among(lower_case(suffix), {".f", ".for", ".f90", ".f95", ".f03", ".f08"})) return Language::kFortran;
  if (suffix == ".cu") return Language::kCuda;
  if (suffix == ".cl") return Language::kOpenCl;
  return suffix == ".c" ? std::optional(Language::kC) : std::nullopt;
}

void read_options(Fields& fields, UserKernel& kernel) {
  kernel.options.clear();
  within("options", [&] {
    for (const Json& option : listed(fields.find("options"))) {
      check_placeholders(option.as_string(), kernel);
      kernel.options.push_back(option.as_string());
    }
  });
  fields.record_plain("options", kernel.options, kernel.options.empty());
}

void read_code(Fields& fields, UserKernel& kernel) {
  const std::vector<std::string>& options = kernel.options;
  std::vector<std::string> include_folders;
  for (size_t i = 0; i < options.size(); ++i) {
    if (options[i] == "-I" && i + 1 == options.size()) refuse_field("options", "-I lacks its folder");
    if (options[i].starts_with("-I"))
      include_folders.push_back(options[i] == "-I" ? options[++i] : options[i].substr(2));
  }
  kernel.files = read_sources(fields, "source", /*headers=*/true, include_folders);
  kernel.source_folder = std::filesystem::path(fields.definition().at("source").as_string()).parent_path();
  if (kernel.language != Language::kC) return;
  const std::string all = " " + joined(options, " ") + " ";
  const std::optional<Language> by_suffix = language_by_suffix(kernel.files.front().name);
  if (has(all, " -x c++ ") || has(all, " -xc++ ")) {
    kernel.language = Language::kCxx;
  } else if (by_suffix && runs_on_cpu(*by_suffix) && !has(all, " -x c ") && !has(all, " -xc ")) {
    kernel.language = *by_suffix;
  }
}

void read_launches(Fields& fields, UserKernel& kernel, bool names_arguments, const KernelLaunch* like) {
  kernel.launches = fields.find("launches") != nullptr
                        ? read_launch_list(fields, kernel, names_arguments)
                        : std::vector{read_launch(fields, kernel, names_arguments, like)};
  kernel.launch_macros.clear();
  kernel.declared_sizes.clear();
  if (runs_on_cpu(kernel.language) && kernel.size.as_object().empty()) return;
  const SourceNames source = scan_names(kernel);
  if (!runs_on_cpu(kernel.language)) kernel.launch_macros = find_launch_macros(kernel, source);
  for (const auto& size : kernel.size.as_object()) {
    if (is_own_name(source, size.first)) kernel.declared_sizes.push_back(size.first);
  }
}

}  // namespace autotune
