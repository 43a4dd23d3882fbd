#include "log/writer.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "log/reader.h"

namespace autotune {
namespace {

struct stat status_of(const Descriptor& file) {
  struct stat status{};
  expect(fstat(file.get(), &status) == 0, "an open file has a status");
  return status;
}

[[noreturn]] void fail_to_write(const std::string& path, const std::string& cause) {
  throw EnvironmentError(fmt::format("{}: cannot write: {}", path, cause),
                         fmt::format("the records so far are intact; make room or mend the disk, then run "
                                     "\"autotune resume {}\"",
                                     path));
}

Descriptor open_locked(const std::string& path, int flags) {
  while (true) {
    Descriptor file(open(path.c_str(), flags | O_RDWR | O_CLOEXEC, 0666));
    if (!file) {
      const bool disk_at_fault = errno == ENOSPC || errno == EDQUOT || errno == EIO;
      const std::string message = fmt::format("{}: cannot open for writing: {}", path, errno_text());
      if (disk_at_fault) throw EnvironmentError(message);
      throw InputError(message);
    }
    const struct stat opened = status_of(file);
    if (!S_ISREG(opened.st_mode)) return file;
    // Any other failure is a file system without locks, where refusing would help nobody.
    if (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      throw InputError(path + ": another autotune process is writing this log",
                       "wait for it to end, or name another file");
    }
    // `prune` may have replaced the file between our opening and locking it.
    struct stat named{};
    if (stat(path.c_str(), &named) == 0 && named.st_ino == opened.st_ino) return file;
  }
}

}  // namespace

LogWriter::LogWriter(std::string path) : path_(std::move(path)) {
  if (path_ == "-") throw InputError("cannot append to standard input", "name a file as the log");
  // A file size limit should fail the write, as a full disk does, not kill us in mid-line.
  std::signal(SIGXFSZ, SIG_IGN);
  file_ = open_locked(path_, O_CREAT | O_APPEND);
  if (S_ISREG(status_of(file_).st_mode)) mend_last_line();
}

void LogWriter::mend_last_line() {
  read_log(path_, [&](const LogLine& line) {
    if (line.kind == LineKind::kUnfinished) trimmed_bytes_ = std::ssize(line.text);
  });
  const off_t size = status_of(file_).st_size - trimmed_bytes_;
  if (trimmed_bytes_ > 0 && ftruncate(file_.get(), size) != 0) fail_to_write(path_, errno_text());
  char last = '\n';
  if (size > 0 && pread(file_.get(), &last, 1, size - 1) != 1) fail_to_write(path_, errno_text());
  if (last != '\n') write_whole("\n");
}

void LogWriter::append(const Record& record) { write_whole(to_line(record) + "\n"); }

void LogWriter::write_whole(std::string_view bytes) {
  const off_t size = status_of(file_).st_size;
  if (write_all(file_.get(), bytes)) return;
  const std::string cause = errno_text();
  // Should this fail too, the next writer trims the partial line.
  [[maybe_unused]] const int ignored = ftruncate(file_.get(), size);
  fail_to_write(path_, cause);
}

void LogWriter::sync() {
  // EINVAL: a pipe or a device, which has nothing to sync.
  if (fdatasync(file_.get()) != 0 && errno != EINVAL) fail_to_write(path_, errno_text());
}

Descriptor lock_log(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return Descriptor();
  return open_locked(path, 0);
}

}  // namespace autotune
