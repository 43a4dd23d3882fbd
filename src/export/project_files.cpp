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

bool is_named_as_shared_library(const fs::path& path) { return has(path.filename().string() + ".", ".so."); }

bool is_shared_library(const fs::path& path, std::string_view contents) {
  return contents.starts_with("\177ELF") && is_named_as_shared_library(path);
}

// How many are unchanged, and how many are there.
std::pair<int, int> files_found(const UserKernel& kernel, const FileHashes& reads, ReadFiles& files) {
  std::pair<int, int> found;
  for (const auto& [name, hash] : reads) {
    std::error_code error;
    if (name.starts_with('/') || hash.empty() || !fs::exists(path_on_disk(kernel, name), error)) continue;
    if (!files.first_changed(kernel, {{name, hash}})) ++found.first;
    ++found.second;
  }
  return found;
}

fs::path without_dots(const fs::path& folder) { return (folder / "").lexically_normal().parent_path(); }

}  // namespace

UserKernel where_its_files_are(UserKernel kernel, const FileHashes& reads, const fs::path& todays_source) {
  // An absolute path does not move along.
  const auto is_tied = [&](const std::string& option) { return has(option, kernel.folder.string()); };
  if (std::ranges::any_of(kernel.options, is_tied)) return kernel;
  std::vector<fs::path> folders;
  if (!todays_source.empty())
    folders.push_back(todays_source.parent_path() / kernel.folder.lexically_relative(kernel.source_folder));
  std::error_code error;
  for (fs::path above = kernel.folder; above.has_relative_path(); above = above.parent_path())
    folders.push_back(fs::current_path(error) / kernel.folder.lexically_relative(above));

  ReadFiles files;
  std::pair<int, int> most = files_found(kernel, reads, files);
  UserKernel moved = kernel;
  const fs::path way_to_source = kernel.source_folder.lexically_relative(kernel.folder);
  for (const fs::path& folder : folders) {
    moved.folder = without_dots(folder);
    moved.source_folder = without_dots(folder / way_to_source);
    if (const std::pair<int, int> found = files_found(moved, reads, files); found > most) {
      most = found;
      kernel = moved;
    }
  }
  return kernel;
}

ProjectFiles::ProjectFiles(const TunedKernel& tuned) {
  const UserKernel& kernel = *tuned.kernel;
  // Also those that stay where they are, since the application's build reads them.
  for (const auto& [name, hash] : users_own(kernel, tuned.setting.version.reads)) {
    const fs::path path = path_on_disk(kernel, name);
    if (hash.empty()) continue;  // it was only looked for
    if (std::error_code error;
        fs::is_regular_file(path, error) && ReadFiles().first_changed(kernel, {{name, hash}}))
      throw InputError(printable(path.string()) + " has changed since it was tuned", "tune it again");
    if (is_named_as_shared_library(path)) library_hashes_[path.filename()] = hash;
  }
  for (const fs::path& origin : {kernel.folder, kernel.source_folder}) {
    if (!origin.empty()) origins_.push_back(origin.string());
  }
  // An option's path may also have started in the working directory.
  std::error_code error;
  const fs::path here = fs::current_path(error);
  const auto is_only_here = [&](const auto& read) {
    const fs::path path = path_on_disk(kernel, read.first);
    return !read.first.starts_with('/') && lies_in(path, here) && !start_of_path(path.string());
  };
  if (here.has_relative_path() && std::ranges::any_of(tuned.setting.version.reads, is_only_here))
    origins_.push_back(here.string());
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
    const fs::path path = resolved(path_on_disk(kernel, name));
    if (!lies_in(path, base_) || hash.empty()) continue;  // it was only looked for
    if (!fs::is_regular_file(path, error)) {
      missing_.push_back(path.string());
    } else if (std::optional<std::string> contents = read_file_of_at_most(path, kLargestCopyBytes)) {
      hash_ = hash_combine(hash_, hash_bytes(path.lexically_relative(base_).string() + hash));
      contents_.emplace(path, std::move(*contents));
    }
  }
  add_sonames();
}

// The loader asks for a library by the name that it holds, and the linker has read it by another.
void ProjectFiles::add_sonames() {
  for (const auto& [path, contents] : std::map(contents_)) {
    if (!is_shared_library(path, contents)) continue;
    std::error_code error;
    for (const fs::directory_entry& entry : fs::directory_iterator(path.parent_path(), error)) {
      const fs::path& sibling = entry.path();
      if (is_shared_library(sibling, contents) && has(contents, sibling.filename().string() + '\0') &&
          fs::is_regular_file(sibling, error) && read_file_of_at_most(sibling, contents.size()) == contents) {
        contents_.emplace(sibling, contents);
        library_hashes_[sibling.filename()] = library_hashes_[path.filename()];
      }
    }
  }
}

std::vector<std::string> ProjectFiles::shared_libraries() const {
  std::vector<std::string> places;
  for (const auto& [path, contents] : contents_) {
    if (is_shared_library(path, contents)) places.push_back(place_of(path));
  }
  return places;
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
  const auto file = contents_.find(path);
  return Reference{word.substr(0, *start), place_of(path),
                   file != contents_.end() && is_shared_library(path, file->second)};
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
