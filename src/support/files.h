// Whole files in and out.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "support/interrupt.h"

namespace autotune {

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// TMPDIR, or else /tmp.
std::string temporary_root();

// A new folder under TMPDIR, removed with all that it holds.
class TemporaryFolder {
 public:
  // `user` is for the message, such as "the C compiler". Throws EnvironmentError.
  explicit TemporaryFolder(std::string_view user);
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// What messages call a path: "-" is standard input.
std::string display_name(const std::string& path);

// "-" is standard input. These throw InputError.
Descriptor open_for_reading(const std::string& path);
std::string read_file(const std::string& path);
// Nothing if it is larger.
std::optional<std::string> read_file_of_at_most(const std::string& path, size_t most_bytes);

// The next bytes of an open file: fewer only at its end. `path` is for the message.
std::string read_up_to(const Descriptor& file, size_t most_bytes, const std::string& path);

// False, with errno set, if not all could be written.
bool write_all(int fd, std::string_view bytes);

// Nothing if there is no such file. Links are followed.
std::optional<struct stat> status_of(const std::string& path);
std::optional<struct stat> status_of(int fd);
bool is_same_file(const std::optional<struct stat>& a, const std::optional<struct stat>& b);
// With no symbolic link in it, whether or not the file is there.
std::string real_path(const std::string& path);
// "out/a.log" and 2 give "out/a-2.log".
std::string numbered_path(const std::string& path, int number);

// For the present errno: EnvironmentError if the disk is at fault, and InputError if the path is.
[[noreturn]] void refuse_to_write(const std::string& path);

// A file's new contents, on the disk beside it. The file is its old self or its new self, whenever the
// process dies. Permissions are kept and symbolic links followed. Both steps throw what refuse_to_write
// throws.
class StagedFile {
 public:
  StagedFile(std::string path, std::string_view contents);

  const char* staged_path() const { return staged_.c_str(); }
  void commit();

 private:
  std::string path_;
  std::string real_path_;
  TransientPath staged_;
};

// For files of our own. What a command writes for its user goes through Outputs.
inline void replace_file(const std::string& path, std::string_view contents) {
  StagedFile(path, contents).commit();
}

}  // namespace autotune
