#include "export/project_files.h"

#include <fmt/core.h>

#include <algorithm>

#include "measure/compiler_options.h"
#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/text.h"
#include "workload/read_files.h"

namespace autotune::exported {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestCopyBytes = 64 << 20;

// As a compiler's list of files has it: the file itself may be a link.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  const fs::path folder = fs::weakly_canonical(is_folder ? path : path.parent_path(), error);
  return is_folder ? folder : folder / path.filename();
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(path, folder).in2 == folder.end();
}

}  // namespace

ProjectFiles::ProjectFiles(const TunedKernel& tuned) {
  const UserKernel& kernel = *tuned.kernel;
  for (const fs::path& origin : {kernel.folder, kernel.source_folder}) {
    if (!origin.empty()) origins_.push_back(origin.string());
  }
  std::vector<std::string> words = tuned.flags();
  for (const CompilerOption& option : parse_options(tuned.instance.options, kernel.folder))
    option.append_to(words);
  base_ = resolved(kernel.source_folder);
  for (const std::string& word : words) {
    const std::optional<size_t> start = start_of_path(word);
    while (start && base_.has_relative_path() && !lies_in(resolved(word.substr(*start)), base_))
      base_ = base_.parent_path();
  }
  if (!base_.has_relative_path()) return;  // or the system's own would be copied too

  for (const auto& [name, hash] : tuned.setting.version.reads) {
    const fs::path path = resolved((kernel.source_folder / name).lexically_normal());
    if (!lies_in(path, base_) || hash.empty()) continue;  // it was only looked for
    std::error_code error;
    if (!fs::is_regular_file(path, error)) {
      missing_.push_back(path.string());
    } else if (std::optional<std::string> contents = read_file_of_at_most(path, kLargestCopyBytes)) {
      if (ReadFiles().first_changed(kernel, {{name, hash}}))
        throw InputError(printable(path.string()) + " has changed since it was tuned", "tune it again");
      hash_ = hash_combine(hash_, hash_bytes(path.lexically_relative(base_).string() + hash));
      contents_.emplace(path, std::move(*contents));
    }
  }
}

std::map<std::string, std::string> ProjectFiles::copies() const {
  std::map<std::string, std::string> copies;
  for (const auto& [path, contents] : contents_) copies.emplace(place_of(path), contents);
  return copies;
}

std::optional<ProjectFiles::Reference> ProjectFiles::copy_named_by(const std::string& word) const {
  const std::optional<size_t> start = start_of_path(word);
  if (!start) return std::nullopt;
  const fs::path path = resolved(word.substr(*start));
  if (std::ranges::none_of(contents_, [&](const auto& copy) { return lies_in(copy.first, path); }))
    return std::nullopt;
  return Reference{word.substr(0, *start), place_of(path)};
}

std::optional<size_t> ProjectFiles::start_of_path(const std::string& word) const {
  for (const std::string_view flag : {"", "-I", "-L", "-Wl,-rpath,"}) {
    for (const std::string& origin : origins_) {
      if (word.starts_with(flag) && lies_in(word.substr(flag.size()), origin)) return flag.size();
    }
  }
  return std::nullopt;
}

std::string ProjectFiles::place_of(const fs::path& original) const {
  return ("files" / fs::path(to_hex(hash_)) / original.lexically_relative(base_)).lexically_normal().string();
}

}  // namespace autotune::exported
