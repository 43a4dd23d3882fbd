#include "support/outputs.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "support/console.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/seal.h"

namespace autotune {
namespace {

namespace fs = std::filesystem;

constexpr size_t kHeadBytes = 4096;
constexpr const char* kStampAttribute = "user.autotune.output";

// Also under another name, as /dev/stdout is: a new file in its place would cut the report off.
bool is_standard_output(const std::string& path) {
  const std::optional<struct stat> status = status_of(path);
  return path == "-" || (is_same_file(status, status_of(STDOUT_FILENO)) && S_ISREG(status->st_mode));
}

bool is_pipe_or_device(const std::optional<struct stat>& status) {
  return status && !S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode);
}

std::string stamp_of(std::string_view contents) { return to_hex(hash_bytes(contents)); }

bool has_intact_stamp(const std::string& path) {
  std::string stamp = stamp_of("");
  return getxattr(path.c_str(), kStampAttribute, stamp.data(), stamp.size()) > 0 &&
         stamp == stamp_of(read_file(path));
}

void require_writable_folder(const fs::path& folder, const std::string& path) {
  if (access((folder / ".").c_str(), W_OK) != 0) refuse_to_write(path);
}

[[noreturn]] void refuse_to_replace(const std::string& path, const std::string& why) {
  throw InputError(fmt::format("{}: {}", path, why), "write somewhere else, or give --force to replace it");
}

}  // namespace

std::string read_head(const std::string& path) {
  return read_up_to(open_for_reading(path), kHeadBytes, path);
}

Outputs::~Outputs() {
  files_.clear();
  while (!new_folders_.empty()) new_folders_.pop_back();  // the innermost first
}

void Outputs::protect_inputs(const std::string& noun, const std::vector<std::string>& paths) {
  for (const std::string& path : paths)
    inputs_.push_back({noun, path == "-" ? status_of(STDIN_FILENO) : status_of(path)});
}

const Outputs::Input* Outputs::input_at(const std::string& path) const {
  if (is_standard_output(path)) return nullptr;
  const std::optional<struct stat> status = status_of(path);
  const auto found =
      std::ranges::find_if(inputs_, [&](const Input& input) { return is_same_file(input.status, status); });
  return found != inputs_.end() ? &*found : nullptr;
}

void Outputs::claim_folder(const std::string& path) {
  if (path.empty()) throw InputError("the output folder's name is empty");
  fs::path nearest = real_path(path);
  while (!status_of(nearest) && errno == ENOENT && nearest.has_relative_path())
    nearest = nearest.parent_path();
  require_writable_folder(nearest, path);
  folder_ = path + (path.ends_with('/') ? "" : "/");
}

void Outputs::lock(const std::string& path) {
  if (!is_standard_output(path)) locks_.emplace(real_path(path), lock_if_present(path));
}

void Outputs::claim(const std::string& path, const FileKind& kind) const {
  if (path.empty()) throw InputError(fmt::format("the {}'s file name is empty", kind.noun));
  const std::optional<struct stat> status = status_of(path);
  const bool is_bad_path = !status && errno != ENOENT;
  if (is_bad_path && path != "-") refuse_to_write(path);
  if (is_standard_output(path) || is_pipe_or_device(status)) return;
  if (status ? S_ISDIR(status->st_mode) : path.ends_with('/'))
    throw InputError(fmt::format("{}: it is a folder, and the {} is a file", path, kind.noun), "name a file");

  const std::string real = real_path(path);
  const fs::path folder = fs::path(real).parent_path();
  if (status_of(folder) || !folder_ || !path.starts_with(*folder_)) require_writable_folder(folder, path);
  if (!status) return;
  if (const auto held = locks_.find(real); held == locks_.end() || !held->second) lock_if_present(path);
  if (!force_) require_replaceable(path, *status, kind);
}

void Outputs::require_replaceable(const std::string& path, const struct stat& status,
                                  const FileKind& kind) const {
  const Input* input = input_at(path);
  if (input != nullptr && !kind.may_replace_input)
    refuse_to_replace(path, fmt::format("the {} would replace its own {}", kind.noun, input->noun));
  // The mode too, since root may write anything.
  if ((status.st_mode & 0222) == 0 || access(path.c_str(), W_OK) != 0)
    refuse_to_replace(path, "it is read-only");
  if (input != nullptr || status.st_size == 0 || (kind.is_stamped && has_intact_stamp(path))) return;

  const ExistingFile file{path, status.st_size, read_head(path)};
  if (!kind.includes(file))
    refuse_to_replace(
        path,
        fmt::format("it would be lost, and nothing marks it as an earlier {} of autotune's", kind.noun));
  if (!kind.is_stamped && has_seal(file.head) && !is_seal_intact(read_file(path)))
    refuse_to_replace(path, "it has been edited since autotune wrote it");
}

void Outputs::add(const std::string& path, const FileKind& kind, std::string_view contents) {
  claim(path, kind);  // again, as the work may have taken long
  const bool is_stream = is_standard_output(path) || is_pipe_or_device(status_of(path));
  const std::string name = is_standard_output(path) ? "-" : is_stream ? path : real_path(path);
  if (files_.contains(name) || streams_.contains(name))
    throw InputError(path + ": two outputs name the same file", "give each its own");
  if (is_stream) {
    streams_.emplace(name, contents);
    return;
  }
  make_folders_above(name);
  const StagedFile& file = files_.try_emplace(name, path, contents).first->second;
  // An input that is rewritten in place stays what it was.
  if (kind.is_stamped && !is_input(path)) {
    const std::string stamp = stamp_of(contents);
    setxattr(file.staged_path(), kStampAttribute, stamp.data(), stamp.size(), 0);
  }
}

void Outputs::remove(const std::string& path, const FileKind& kind) {
  claim(path, kind);
  removed_.push_back(path);
}

void Outputs::make_folders_above(const std::string& path) {
  const std::string folder = fs::path(path).parent_path();
  if (folder.empty() || status_of(folder)) return;
  make_folders_above(folder);
  if (mkdir(folder.c_str(), 0777) == 0) {
    new_folders_.emplace_back(folder);
  } else if (errno != EEXIST) {
    refuse_to_write(folder);
  }
}

void Outputs::commit(std::string_view report) {
  for (const auto& [path, contents] : streams_) {
    if (path == "-") {
      write_to_stream(contents, STDOUT_FILENO);
      continue;
    }
    const Descriptor stream(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!stream) refuse_to_write(path);
    if (!write_all(stream.get(), contents)) throw EnvironmentError(path + ": cannot write: " + errno_text());
  }
  if (!failure_) print_result(report, streams_.contains("-") ? STDERR_FILENO : STDOUT_FILENO);
  catch_interrupts();  // so that the files are all old or all new
  for (auto& [path, file] : files_) file.commit();
  for (TransientPath& folder : new_folders_) folder.keep();
  for (const std::string& path : removed_) unlink(path.c_str());
  if (failure_) throw EnvironmentError(*failure_);
}

}  // namespace autotune
