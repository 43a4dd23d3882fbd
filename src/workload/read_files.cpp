#include "workload/read_files.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "support/files.h"
#include "support/hash.h"
#include "support/interrupt.h"
#include "task/kernel_instance.h"
#include "task/knobs.h"

namespace autotune {
namespace {

std::string logged_path(const UserKernel& kernel, const std::filesystem::path& path) {
  const std::filesystem::path file = path.lexically_normal();
  const auto top_of = [](const std::filesystem::path& absolute) {
    const std::filesystem::path rest = absolute.relative_path();
    return rest.empty() ? rest : *rest.begin();
  };
  const std::string relative = file.lexically_relative(kernel.source_folder);
  const bool is_nearby = top_of(file) == top_of(kernel.source_folder) && top_of(file) != "usr";
  return !relative.empty() && (is_nearby || !relative.starts_with("..")) ? relative : file.string();
}

// Those places of a kernel's file that hold some file now.
std::vector<std::string> copies_on_disk(const UserKernel& kernel, const SourceFile& file) {
  std::vector<std::string> paths = {kernel.source_folder / file.name};
  for (const std::string& option : options_with(kernel.options, {})) {
    if (!option.starts_with("-I") || &file == kernel.files.data()) continue;
    for (const std::filesystem::path& base : {kernel.folder, std::filesystem::path()})
      paths.push_back(base / option.substr(2) / file.name);
  }
  std::erase_if(paths, [](const std::string& path) {
    std::error_code error;
    return !std::filesystem::is_regular_file(path, error) || access(path.c_str(), R_OK) != 0;
  });
  return paths;
}

}  // namespace

std::string path_on_disk(const UserKernel& kernel, const std::string& logged) {
  return (kernel.source_folder / logged).lexically_normal();
}

FileHashes ReadFiles::hashes_of(const UserKernel& kernel, const std::vector<std::string>& paths) {
  FileHashes files;
  for (const std::string& path : paths) {
    const std::string logged = logged_path(kernel, path);
    files.emplace(logged, hash_of(path_on_disk(kernel, logged)));
  }
  return files;
}

std::optional<std::string> ReadFiles::first_changed(const UserKernel& kernel, const FileHashes& files) {
  for (const auto& [path, hash] : files) {
    if (hash_of(path_on_disk(kernel, path)) != hash) return path;
  }
  return std::nullopt;
}

std::string ReadFiles::hash_of(const std::string& path) {
  constexpr size_t kPiece = 1 << 20;
  const std::optional<struct stat> status = status_of(path);
  if (!status || !S_ISREG(status->st_mode)) return {};
  const std::string stamp = fmt::format("{} {} {}.{}", status->st_ino, status->st_size,
                                        status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
  if (const auto found = known_.find(path); found != known_.end() && found->second.stamp == stamp)
    return found->second.hash;
  try {
    const Descriptor file = open_for_reading(path);
    uint64_t hash = 0;
    for (off_t done = 0; done < status->st_size; done += kPiece) {
      throw_if_interrupted();
      hash = hash_combine(hash, hash_bytes(read_up_to(file, kPiece, path)));
    }
    return known_.insert_or_assign(path, Known{stamp, to_hex(hash)}).first->second.hash;
  } catch (const InputError&) {
    return {};
  }
}

FileHashes users_own(const UserKernel& kernel, FileHashes files) {
  std::erase_if(files, [&](const auto& file) {
    const auto leads_to_it = [&](const std::string& option) {
      const size_t start = option.find('/');
      return start != std::string::npos && file.first.starts_with(option.substr(start));
    };
    return file.first.starts_with('/') && std::ranges::none_of(kernel.options, leads_to_it);
  });
  return files;
}

std::optional<std::string> first_written_since(const UserKernel& kernel, const FileHashes& files,
                                               Seconds unix_time) {
  for (const auto& [path, hash] : files) {
    const std::optional<struct stat> status = status_of(path_on_disk(kernel, path));
    if (status &&
        static_cast<Seconds>(status->st_mtim.tv_sec) + 1e-9 * static_cast<Seconds>(status->st_mtim.tv_nsec) >
            unix_time)
      return path;
  }
  return std::nullopt;
}

bool is_still_on_disk(const UserKernel& kernel, const SourceFile& file) {
  return std::ranges::any_of(copies_on_disk(kernel, file), [&](const std::string& path) {
    try {
      return read_source_text(path) == file.text;
    } catch (const InputError&) {
      return false;
    }
  });
}

std::vector<std::string> edited_sources(const UserKernel& kernel) {
  std::vector<std::string> paths;
  for (const UserKernel* part : parts_of(kernel)) {
    for (const SourceFile& file : part->files) {
      const std::vector<std::string> copies = copies_on_disk(*part, file);
      if (!copies.empty() && !is_still_on_disk(*part, file) && std::ranges::count(paths, copies.front()) == 0)
        paths.push_back(copies.front());
    }
  }
  return paths;
}

}  // namespace autotune
