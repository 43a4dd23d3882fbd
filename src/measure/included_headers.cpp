#include "measure/included_headers.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "measure/compiler_options.h"
#include "measure/recipe.h"
#include "support/text.h"

namespace autotune {
namespace {

struct Include {
  std::string name;
  bool is_quoted = false;
};

std::optional<Include> include_in(std::string_view line) {
  for (const std::string_view expected : {"#", "include"}) {
    line = trimmed(line);
    if (!line.starts_with(expected)) return std::nullopt;
    line.remove_prefix(expected.size());
  }
  line = trimmed(line);
  if (!line.starts_with('<') && !line.starts_with('"')) return std::nullopt;
  return Include{std::string(line.substr(1, line.find_first_of(">\"", 1) - 1)), line.starts_with('"')};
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
UserKernel with_headers(UserKernel kernel, const KernelInstance& instance) {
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
  for (size_t i = 0; i < kernel.files.size(); ++i) {
    const SourceFile includer = kernel.files[i];
    if (twins.contains(includer.name)) continue;
    std::string text;
    for (std::string_view rest = includer.text; !rest.empty();) {
      const std::string_view line = take_line(rest);
      std::optional<std::string> path;
      if (const std::optional<Include> include = include_in(line)) {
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

}  // namespace

std::vector<std::string> included_headers(const UserKernel& kernel, const KernelInstance& instance) {
  const UserKernel whole = with_headers(kernel, instance);
  std::vector<std::string> paths;
  for (size_t i = kernel.files.size(); i < whole.files.size(); ++i) paths.push_back(whole.files[i].name);
  return paths;
}

std::string self_contained_source(const UserKernel& kernel, const KernelInstance& instance) {
  return preprocessed_source(with_headers(kernel, instance), instance);
}

std::string compilable_source(const UserKernel& kernel, const KernelInstance& instance,
                              std::set<std::string>* reads) {
  const auto has_pragma = [](const SourceFile& file) { return has(file.text, "#pragma once"); };
  const auto is_own = [&](const std::string& path) {
    return twin_with_pragma(kernel.files, read_source_text(path)) != nullptr;
  };
  const std::vector<std::string> headers = std::ranges::any_of(kernel.files, has_pragma)
                                               ? included_headers(kernel, instance)
                                               : std::vector<std::string>();
  if (std::ranges::none_of(headers, is_own)) return preprocessed_source(kernel, instance);
  if (reads != nullptr) reads->insert(headers.begin(), headers.end());
  return self_contained_source(kernel, instance);
}

}  // namespace autotune
