#include "log/writer.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <unordered_set>

#include "log/reader.h"
#include "log/redirection.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr int kAppending = O_RDWR | O_CREAT | O_APPEND;
constexpr size_t kMostHeldBytes = 64 << 20;
constexpr size_t kWatchedHeadBytes = 64;

[[noreturn]] void fail_to_write(const std::string& path, const std::string& cause) {
  throw EnvironmentError(fmt::format("{}: cannot write: {}", path, cause),
                         fmt::format("the records so far are intact; make room or mend the disk, then run "
                                     "\"autotune resume {}\"",
                                     path));
}

// As much of that range as can be read.
std::string bytes_at(const LockedFile& file, off_t offset, size_t count) {
  std::string bytes(count, '\0');
  size_t done = 0;
  while (done < count) {
    const ssize_t more = pread(file.get(), &bytes[done], count - done, offset + static_cast<off_t>(done));
    if (more <= 0) break;
    done += more;
  }
  bytes.resize(done);
  return bytes;
}

std::string contents_of(const LockedFile& file) {
  const std::optional<struct stat> status = status_of(file.get());
  return status ? bytes_at(file, 0, status->st_size) : "";
}

bool has_record(std::string_view text) {
  while (!text.empty()) {
    if (parse_line(take_line(text)).record) return true;
  }
  return false;
}

bool is_empty_or_log(std::string_view text) { return has_record(text) || trimmed(text).empty(); }

// Whether the text has all the lines in their order, and after them no record, which might open another run.
bool is_whole_and_last(std::string_view text, std::string_view lines) {
  while (!text.empty() && !lines.empty()) {
    if (std::string_view rest = lines; take_line(text) == take_line(rest)) lines = rest;
  }
  return lines.empty() && !has_record(text);
}

// Ours come last, so that the last run line is still ours.
std::string merged(std::initializer_list<std::string_view> others, std::string_view ours) {
  std::unordered_set<std::string_view> seen;
  for (std::string_view rest = ours; !rest.empty();) seen.insert(take_line(rest));
  std::string text;
  for (std::string_view rest : others) {
    while (!rest.empty()) {
      if (const std::string_view line = take_line(rest); seen.insert(line).second)
        text.append(line).push_back('\n');
    }
  }
  return text.append(ours);
}

std::string unused_path_like(const std::string& path) {
  int number = 2;
  while (status_of(numbered_path(path, number))) ++number;
  return numbered_path(path, number);
}

}  // namespace

LogWriter::LogWriter(std::string path, LogOptions options)
    : path_(std::move(path)), options_(std::move(options)) {
  if (path_ == "-") throw InputError("cannot append to standard input", "name a file as the log");
  const bool is_new = !status_of(path_);
  file_ = LockedFile(path_, kAppending);
  left_ = status_of(file_.get()).value();
  if (!S_ISREG(left_.st_mode)) return;
  trim_unfinished_line();
  if (!is_new && is_open_for_output(path_)) {
    replace_file(path_, contents_of(file_));
    file_.unlock();
    file_ = LockedFile(path_, kAppending);
    note(kOutputNotKept);
  }
  end_last_line();
  if (static_cast<size_t>(left_.st_size) <= kMostHeldBytes) lines_ = contents_of(file_);
}

void LogWriter::trim_unfinished_line() {
  off_t spare_bytes = 0;
  try {
    read_log(path_, [&](const LogLine& line) {
      if (line.kind == LineKind::kUnfinished) spare_bytes = std::ssize(line.text);
    });
    if (spare_bytes > 0) note("trimmed an unfinished last line");
  } catch (const NotALog&) {
    if (!options_.replaces_other_file) throw;
    spare_bytes = left_.st_size;
  }
  if (spare_bytes > 0 && ftruncate(file_.get(), left_.st_size - spare_bytes) != 0)
    fail_to_write(path_, errno_text());
}

void LogWriter::end_last_line() {
  left_ = status_of(file_.get()).value();
  head_.clear();
  write_whole(left_.st_size > 0 && bytes_at(file_, left_.st_size - 1, 1) != "\n" ? "\n" : "");
}

void LogWriter::append(const Record& record) {
  if (!is_as_left()) restore();
  const std::string line = to_line(record) + "\n";
  write_whole(line);
  lines_ += line;
}

void LogWriter::write_whole(std::string_view bytes) {
  if (!write_all(file_.get(), bytes)) {
    const std::string cause = errno_text();
    // Should this fail too, the next writer trims the partial line.
    [[maybe_unused]] const int ignored = ftruncate(file_.get(), left_.st_size);
    left_ = status_of(file_.get()).value_or(left_);
    fail_to_write(path_, cause);
  }
  // The size is the one that we expect, so that what somebody did just now still shows.
  const off_t size = left_.st_size + std::ssize(bytes);
  left_ = status_of(file_.get()).value_or(left_);
  left_.st_size = size;
  if (head_.empty()) head_ = bytes_at(file_, 0, kWatchedHeadBytes);
}

void LogWriter::sync() {
  if (!is_as_left()) restore();
  // EINVAL: a pipe or a device, which has nothing to sync.
  if (fdatasync(file_.get()) != 0 && errno != EINVAL) fail_to_write(path_, errno_text());
  file_.renew();
}

// The head too, since the clock of a file system may be coarse.
bool LogWriter::is_as_left() const {
  if (!S_ISREG(left_.st_mode)) return true;
  const std::optional<struct stat> now = status_of(path_);
  return is_same_file(now, left_) && now->st_size == left_.st_size &&
         now->st_mtim.tv_sec == left_.st_mtim.tv_sec && now->st_mtim.tv_nsec == left_.st_mtim.tv_nsec &&
         bytes_at(file_, 0, head_.size()) == head_;
}

void LogWriter::restore() {
  const std::string old_contents = contents_of(file_);
  if (is_same_file(status_of(path_), left_) && is_whole_and_last(old_contents, lines_))
    return end_last_line();
  file_.unlock();
  if (restore_at(path_, old_contents))
    return note("it was changed, moved or deleted during the run, and has been written again in full");
  const std::string in_temporary_root = temporary_root() / std::filesystem::path(path_).filename();
  for (const std::string& other : {unused_path_like(path_), unused_path_like(in_temporary_root)}) {
    if (!restore_at(other, is_empty_or_log(old_contents) ? old_contents : "")) continue;
    note("the name no longer leads to this run's log, so all of the log is now in " + other);
    path_ = other;
    return;
  }
  throw EnvironmentError(path_ + ": it was replaced, moved or deleted, and cannot be written again",
                         "make room, or mend the disk");
}

// False if the place cannot be written, or holds something that is not ours to change.
bool LogWriter::restore_at(const std::string& path, const std::string& old_contents) {
  try {
    std::error_code ignored;
    std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
    LockedFile found = lock_if_present(path);
    if (!found && status_of(path)) return false;
    const std::string contents = found ? contents_of(found) : "";
    if (!is_empty_or_log(contents) && !(is_same_file(status_of(path), left_) && is_open_for_output(path)))
      return false;
    // As a new file, so that whoever has the old one open can do no more harm.
    replace_file(path, merged({old_contents, contents}, lines_));
    found = {};
    file_ = LockedFile(path, kAppending);
  } catch (const Error&) {
    return false;
  }
  end_last_line();
  return true;
}

void LogWriter::note(const std::string& text) const {
  if (options_.note) options_.note(fmt::format("{}: {}", path_, text));
}

}  // namespace autotune
