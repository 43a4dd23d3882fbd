#include "support/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "support/error.h"

namespace autotune {
namespace {

std::string cannot(std::string_view verb, const std::string& path) {
  const std::string cause = errno_text();
  return fmt::format("{}: cannot {}: {}", display_name(path), verb, cause);
}

// 0 for a pipe or a device.
size_t known_size(const Descriptor& file) {
  const std::optional<struct stat> status = status_of(file.get());
  return status && S_ISREG(status->st_mode) ? status->st_size : 0;
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

std::string temporary_root() {
  const char* chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
}

TemporaryFolder::TemporaryFolder(std::string_view user) {
  const std::string parent = temporary_root();
  path_ = parent + "/autotune-XXXXXX";
  if (mkdtemp(path_.data()) != nullptr) return;
  // The message names TMPDIR too, since a forked child passes on no hint.
  throw EnvironmentError(
      fmt::format("cannot make a folder for {} in {} (TMPDIR): {}", user, parent, errno_text()),
      "set TMPDIR to a folder that can be written");
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string display_name(const std::string& path) { return path == "-" ? "standard input" : path; }

Descriptor open_for_reading(const std::string& path) {
  Descriptor file(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                              : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw InputError(cannot("open", path));
  return file;
}

std::string read_file(const std::string& path) { return read_up_to(open_for_reading(path), SIZE_MAX, path); }

std::optional<std::string> read_file_of_at_most(const std::string& path, size_t most_bytes) {
  const Descriptor file = open_for_reading(path);
  if (known_size(file) > most_bytes) return std::nullopt;
  std::string contents = read_up_to(file, most_bytes + 1, path);
  return contents.size() > most_bytes ? std::nullopt : std::optional(std::move(contents));
}

std::string read_up_to(const Descriptor& file, size_t most_bytes, const std::string& path) {
  std::string contents;
  contents.reserve(std::min(known_size(file), most_bytes));
  char buffer[1 << 16];
  while (contents.size() < most_bytes) {
    const ssize_t count = read(file.get(), buffer, std::min(sizeof buffer, most_bytes - contents.size()));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw InputError(cannot("read", path));
    if (count > 0) contents.append(buffer, count);
  }
  return contents;
}

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

std::optional<struct stat> status_of(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

std::optional<struct stat> status_of(int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 ? std::optional(status) : std::nullopt;
}

bool is_same_file(const std::optional<struct stat>& a, const std::optional<struct stat>& b) {
  return a && b && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

std::string real_path(const std::string& path) {
  namespace fs = std::filesystem;
  constexpr int kMostLinks = 40;
  std::error_code error;
  fs::path named = fs::absolute(path, error);
  // weakly_canonical stops at a link to nothing.
  for (int links = 0; links < kMostLinks && fs::is_symlink(named, error) && !fs::exists(named, error);
       ++links)
    named = named.parent_path() / fs::read_symlink(named, error);
  const fs::path real = fs::weakly_canonical(named, error);
  return error ? path : real.string();
}

std::string numbered_path(const std::string& path, int number) {
  std::filesystem::path named = path;
  return named.replace_filename(
      fmt::format("{}-{}{}", named.stem().string(), number, named.extension().string()));
}

void refuse_to_write(const std::string& path) {
  if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG || errno == EIO)
    throw EnvironmentError(cannot("write", path), "make room, or mend the disk");
  throw InputError(cannot("write", path), "name a place that can be written");
}

StagedFile::StagedFile(std::string path, std::string_view contents)
    : path_(std::move(path)), real_path_(real_path(path_)) {
  static int count = 0;
  Descriptor file;
  while (!file) {
    const std::string name = std::filesystem::path(real_path_)
                                 .replace_filename(fmt::format(".autotune-{}-{}.tmp", getpid(), ++count));
    file = Descriptor(open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (file) staged_ = TransientPath(name);
    if (!file && errno != EEXIST) refuse_to_write(path_);
  }
  if (const auto old = status_of(real_path_)) fchmod(file.get(), old->st_mode & 0777);
  if (!write_all(file.get(), contents) || fsync(file.get()) != 0) refuse_to_write(path_);
}

void StagedFile::commit() {
  if (rename(staged_.c_str(), real_path_.c_str()) != 0) refuse_to_write(path_);
  staged_.keep();
}

}  // namespace autotune
