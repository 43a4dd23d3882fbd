#include "report/output_log.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "log/writer.h"

namespace autotune {

OutputLog::OutputLog(std::string path) : path_(std::move(path)) {
  if (path_.empty()) throw InputError("-o: the file's name is empty");
  if (!is_standard_output()) lock_ = lock_log(path_);
}

bool OutputLog::is_among(const std::vector<std::string>& inputs) const {
  struct stat output{};
  if (!lock_ || fstat(lock_.get(), &output) != 0) return false;
  return std::ranges::any_of(inputs, [&](const std::string& path) {
    struct stat input{};
    const int failed = path == "-" ? fstat(STDIN_FILENO, &input) : stat(path.c_str(), &input);
    return failed == 0 && input.st_dev == output.st_dev && input.st_ino == output.st_ino;
  });
}

void OutputLog::write(std::string_view text) const {
  if (!is_standard_output()) {
    replace_file(path_, text);
  } else if (!write_all(STDOUT_FILENO, text)) {
    throw EnvironmentError("cannot write to standard output: " + errno_text());
  }
}

}  // namespace autotune
