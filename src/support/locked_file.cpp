#include "support/locked_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "support/error.h"
#include "support/process.h"
#include "support/units.h"

namespace autotune {
namespace {

constexpr Seconds kLongestSilence = 3600;  // of a process on another machine

[[noreturn]] void refuse_locked(const std::string& path, const std::string& other_cure = {}) {
  throw InputError(path + ": another autotune process is writing this file",
                   "wait for it to end, or name another file" + other_cure);
}

// Within which a process's id means the same to everyone.
std::string process_space() {
  std::error_code ignored;
  return machine_id() + std::filesystem::read_symlink("/proc/self/ns/pid", ignored).string();
}

bool is_abandoned(const std::string& lock_file) {
  std::string space;
  pid_t holder = 0;
  std::ifstream(lock_file) >> space >> holder;
  if (holder <= 0) return false;  // it is being written, or is somebody else's file
  if (space == process_space()) return kill(holder, 0) != 0 && errno == ESRCH;
  const std::optional<struct stat> status = status_of(lock_file);
  return status && unix_now() - static_cast<Seconds>(status->st_mtime) > kLongestSilence;
}

TransientPath take_lock_file(const std::string& path) {
  const std::string name = real_path(path) + ".lock";
  if (is_abandoned(name)) unlink(name.c_str());
  const Descriptor file(open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file && errno == EEXIST) refuse_locked(path, "; if there is no such process, delete " + name);
  if (!file) return {};  // nor can anything in this folder be replaced
  TransientPath lock_file(name);
  if (!write_all(file.get(), fmt::format("{} {}\n", process_space(), getpid()))) refuse_to_write(name);
  return lock_file;
}

}  // namespace

LockedFile::LockedFile(const std::string& path, int flags) {
  // The last holder may replace the file between our opening and locking it.
  do {
    lock_file_ = {};
    file_ = Descriptor(open(path.c_str(), flags | O_CLOEXEC, 0666));
    if (!file_) refuse_to_write(path);
    if (!S_ISREG(status_of(get()).value().st_mode)) return;
    if (flock(get(), LOCK_EX | LOCK_NB) == 0) continue;
    if (errno == EWOULDBLOCK) refuse_locked(path);
    lock_file_ = take_lock_file(path);
  } while (!is_same_file(status_of(path), status_of(get())));
}

void LockedFile::renew() const {
  if (lock_file_) utimensat(AT_FDCWD, lock_file_.c_str(), nullptr, 0);
}

void LockedFile::unlock() {
  flock(get(), LOCK_UN);
  lock_file_ = {};
}

LockedFile lock_if_present(const std::string& path) {
  const std::optional<struct stat> status = status_of(path);
  if (!status || !S_ISREG(status->st_mode)) return {};
  // NFS locks only what is open for writing.
  return {path, access(path.c_str(), W_OK) == 0 ? O_RDWR : O_RDONLY};
}

}  // namespace autotune
