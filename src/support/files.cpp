#include "support/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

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

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

TemporaryFolder::TemporaryFolder(std::string_view user) {
  const char* chosen = std::getenv("TMPDIR");
  const std::string parent = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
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

std::string read_file(const std::string& path) { return *read_file_of_at_most(path, SIZE_MAX); }

std::optional<std::string> read_file_of_at_most(const std::string& path, size_t most_bytes) {
  const Descriptor file = open_for_reading(path);
  struct stat status{};
  const size_t size = fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
  if (size > most_bytes) return std::nullopt;
  std::string contents;
  contents.reserve(size);
  char buffer[1 << 16];
  while (const ssize_t count = read(file.get(), buffer, sizeof buffer)) {
    if (count < 0 && errno != EINTR) throw InputError(cannot("read", path));
    if (count > 0 && contents.size() + count > most_bytes) return std::nullopt;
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

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) throw InputError(path + ": " + error.message(), "name a folder that can be written");
}

void replace_file(const std::string& path, std::string_view contents) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {  // a device or a pipe is written, not replaced
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!file) throw InputError(cannot("write", path));
    if (!write_all(file.get(), contents)) throw EnvironmentError(cannot("write", path));
    return;
  }

  const std::string real = exists ? std::filesystem::canonical(path).string() : path;
  const std::string temporary = fmt::format("{}.{}.tmp", real, getpid());
  const Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666));
  if (!file) throw InputError(cannot("write", path));
  if (exists) fchmod(file.get(), old.st_mode & 0777);
  if (!write_all(file.get(), contents) || fsync(file.get()) != 0 ||
      rename(temporary.c_str(), real.c_str()) != 0) {
    const std::string message = cannot("write", path);
    unlink(temporary.c_str());
    throw EnvironmentError(message);
  }
}

}  // namespace autotune
