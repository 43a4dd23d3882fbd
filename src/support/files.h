// Whole files in and out.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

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

// False, with errno set, if not all could be written.
bool write_all(int fd, std::string_view bytes);

// With its parents, unless it is there. Throws InputError.
void make_folder(const std::string& path);

// The file is its old self or its new self, whenever the process dies. Permissions are kept and
// symbolic links followed. Throws InputError for a bad path, EnvironmentError for a failing disk.
void replace_file(const std::string& path, std::string_view contents);

}  // namespace autotune
