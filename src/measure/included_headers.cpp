#include "measure/included_headers.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "measure/compiler_options.h"
#include "measure/recipe.h"
#include "support/text.h"
#include "task/knobs.h"

namespace autotune {
namespace {

struct Include {
  std::string name;
  bool is_quoted = false;
};

// What follows that directive, if the line is one.
std::optional<std::string_view> operand_of(std::string_view directive, std::string_view line) {
  for (const std::string_view expected : {std::string_view("#"), directive}) {
    line = trimmed(line);
    if (!line.starts_with(expected)) return std::nullopt;
    line.remove_prefix(expected.size());
  }
  return trimmed(line);
}

std::optional<Include> header_name(std::string_view text) {
  if (!text.starts_with('<') && !text.starts_with('"')) return std::nullopt;
  return Include{std::string(text.substr(1, text.find_first_of(">\"", 1) - 1)), text.starts_with('"')};
}

std::optional<std::string> header_among(const std::vector<std::string>& folders, const std::string& name) {
  for (const std::string& folder : folders) {
    std::error_code error;
    const std::filesystem::path path = std::filesystem::path(folder) / name;
    if (std::filesystem::is_regular_file(path, error)) return path.lexically_normal().string();
  }
  return std::nullopt;
}

// Like a compiler, this knows a file by its text.
const SourceFile* twin_with_pragma(std::span<const SourceFile> files, const std::string& text) {
  const auto found = std::ranges::find(files, text, &SourceFile::text);
  return found != files.end() && has(text, "#pragma once") ? &*found : nullptr;
}

// The kernel with these headers among its files, under their paths, which its includes then quote.
// So are `more`, and what they include.
UserKernel with_headers(UserKernel kernel, const KernelInstance& instance,
                        const std::set<std::string>& more = {}) {
  const std::vector<std::string> folders = include_folders(kernel, instance);
  const std::vector<SourceFile> own = kernel.files;
  std::set<std::string> added;
  std::set<std::string> twins;
  // A twin of one of the kernel's own files only leads to that one.
  const auto add = [&](const std::string& path) {
    if (!added.insert(path).second) return;
    const std::string text = read_source_text(path);
    const SourceFile* twin = twin_with_pragma(own, text);
    if (twin != nullptr) twins.insert(path);
    kernel.files.push_back({path, twin != nullptr ? fmt::format("#include \"{}\"\n", twin->name) : text});
  };
  for (const CompilerOption& option : parse_options(instance.options, kernel.folder)) {
    if (option.flag != "-include") continue;
    if (const auto path = header_among(
            option.value.starts_with('/') ? std::vector<std::string>{"/"} : folders, option.value))
      add(*path);
  }
  for (const std::string& path : more) add(path);
  for (size_t i = 0; i < kernel.files.size(); ++i) {
    const SourceFile includer = kernel.files[i];
    if (twins.contains(includer.name)) continue;
    std::string text;
    for (std::string_view rest = includer.text; !rest.empty();) {
      const std::string_view line = take_line(rest);
      std::optional<std::string> path;
      if (const std::optional<Include> include = header_name(operand_of("include", line).value_or(""))) {
        const bool is_own = i < own.size();
        if (include->is_quoted && !is_own)
          path = header_among({std::filesystem::path(includer.name).parent_path().string()}, include->name);
        const bool is_spliced =
            include->is_quoted && is_own && find_header(own, includer.name, include->name) != nullptr;
        if (!path && !is_spliced) path = header_among(folders, include->name);
      }
      if (path) add(*path);
      text += (path ? fmt::format("#include \"{}\"", *path) : std::string(line)) + "\n";
    }
    kernel.files[i].text = std::move(text);
  }
  return kernel;
}

std::vector<std::string> headers_added_to(const UserKernel& kernel, const UserKernel& whole) {
  std::vector<std::string> paths;
  for (size_t i = kernel.files.size(); i < whole.files.size(); ++i) paths.push_back(whole.files[i].name);
  return paths;
}

// Every definition of every macro, whatever #if it is under.
std::multimap<std::string, std::string> definitions_in(const UserKernel& whole,
                                                       const KernelInstance& instance) {
  std::multimap<std::string, std::string> definitions(instance.macros.begin(), instance.macros.end());
  const auto add = [&](std::string_view text) {
    const size_t end = std::min(text.find_first_of(" \t=("), text.size());
    definitions.emplace(text.substr(0, end),
                        trimmed(text.substr(end).starts_with('=') ? text.substr(end + 1) : text.substr(end)));
  };
  for (const CompilerOption& option : parse_options(instance.options, whole.folder)) {
    if (option.flag == "-D") add(option.value);
  }
  for (const SourceFile& file : whole.files) {
    for (std::string_view rest = file.text; !rest.empty();) {
      if (const auto definition = operand_of("define", take_line(rest))) add(*definition);
    }
  }
  return definitions;
}

// Adds what each `#include MACRO` may name. False if a name is put together, which takes a preprocessor.
bool add_computed_headers(const UserKernel& whole, const KernelInstance& instance,
                          std::set<std::string>& paths) {
  std::vector<std::string> folders = include_folders(whole, instance);
  std::error_code error;
  folders.push_back(std::filesystem::current_path(error).string());
  std::vector<std::string> texts;
  for (const SourceFile& file : whole.files) {
    for (std::string_view rest = file.text; !rest.empty();) {
      const auto operand = operand_of("include", take_line(rest));
      if (!operand || header_name(*operand)) continue;
      texts.emplace_back(*operand);
      if (file.name.starts_with('/'))
        folders.push_back(std::filesystem::path(file.name).parent_path().string());
    }
  }
  if (texts.empty()) return true;
  auto definitions = definitions_in(whole, instance);
  bool is_complete = true;
  while (!texts.empty()) {
    const std::string text = std::move(texts.back());
    texts.pop_back();
    const std::string macro = text.substr(0, text.find_first_of(" \t"));
    if (const std::optional<Include> include = header_name(text)) {
      for (const std::string& folder : folders) {
        if (const auto path = header_among({folder}, include->name)) paths.insert(*path);
      }
    } else if (is_identifier(macro)) {
      while (auto definition = definitions.extract(macro)) texts.push_back(std::move(definition.mapped()));
    } else {
      is_complete = false;
    }
  }
  return is_complete;
}

// Going by their suffixes, since the folder may also hold the log.
void add_all_headers(const std::string& folder, std::vector<std::string>& paths) {
  namespace fs = std::filesystem;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error),
       end;
       entry != end; entry.increment(error)) {
    if (is_among(lower_case(entry->path().extension().string()),
                 {".h", ".hh", ".hpp", ".hxx", ".cuh", ".clh", ".inc", ".inl", ".def", ".c", ".cu", ".cl"}))
      paths.push_back(entry->path().lexically_normal().string());
  }
}

// In a Fortran comment, the preprocessor would take "/*" for the start of one of its own, and a last "\"
// would swallow the next line.
std::string with_harmless_comments(std::string_view source, bool is_fixed) {
  std::string result;
  while (!source.empty()) {
    std::string line(take_line(source));
    size_t at = trimmed(line).starts_with('#') ? line.size() : 0;
    if (!is_fixed || line.find_first_of("cC*") != 0) {
      while ((at = line.find_first_of("!'\"", at)) != std::string::npos && line[at] != '!')
        at = std::min(line.find(line[at], at + 1), line.size()) + 1;
    }
    if (at < line.size() && trimmed(line).ends_with('\\')) line[line.rfind('\\')] = ' ';
    while ((at = line.find("/*", at)) != std::string::npos) line.insert(++at, " ");
    result += line + "\n";
  }
  return result;
}

}  // namespace

std::vector<std::string> included_headers(const UserKernel& kernel, const KernelInstance& instance) {
  for (std::set<std::string> computed;;) {
    const size_t known = computed.size();
    const UserKernel whole = with_headers(kernel, instance, computed);
    const bool is_complete = add_computed_headers(whole, instance, computed);
    if (computed.size() > known) continue;
    std::vector<std::string> paths = headers_added_to(kernel, whole);
    if (is_complete) return paths;
    for (const std::string& folder : include_folders(kernel, instance)) add_all_headers(folder, paths);
    return paths;
  }
}

std::vector<std::string> tested_headers(const UserKernel& kernel, const KernelInstance& instance) {
  constexpr std::string_view kTest = "__has_include";
  std::vector<std::string> paths;
  for (const SourceFile& file : kernel.files) {
    for (std::string_view rest = file.text; has(rest, kTest);) {
      rest.remove_prefix(rest.find(kTest) + kTest.size());
      const auto include = header_name(rest.substr(std::min(rest.find_first_not_of(" ("), rest.size())));
      if (!include) continue;
      std::vector<std::string> folders = include_folders(kernel, instance);
      if (include->is_quoted && !kernel.source_folder.empty())
        folders.push_back(kernel.source_folder.string());
      for (const std::filesystem::path folder : folders)
        paths.push_back((folder / include->name).lexically_normal().string());
    }
  }
  return paths;
}

std::string self_contained_source(const UserKernel& kernel, const KernelInstance& instance) {
  return preprocessed_source(with_headers(kernel, instance), instance);
}

std::string compilable_source(const UserKernel& kernel, const KernelInstance& instance,
                              std::set<std::string>* reads) {
  if (kernel.language == Language::kFortran)
    return with_harmless_comments(preprocessed_source(kernel, instance),
                                  is_fixed_form(kernel.files.front().name));
  const auto has_pragma = [](const SourceFile& file) { return has(file.text, "#pragma once"); };
  const auto is_own = [&](const std::string& path) {
    return twin_with_pragma(kernel.files, read_source_text(path)) != nullptr;
  };
  const std::vector<std::string> headers = std::ranges::any_of(kernel.files, has_pragma)
                                               ? headers_added_to(kernel, with_headers(kernel, instance))
                                               : std::vector<std::string>();
  if (std::ranges::none_of(headers, is_own)) return preprocessed_source(kernel, instance);
  if (reads != nullptr) reads->insert(headers.begin(), headers.end());
  return self_contained_source(kernel, instance);
}

}  // namespace autotune
