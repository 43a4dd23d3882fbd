#include "log/redirection.h"

#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "support/console.h"
#include "support/locked_file.h"

namespace autotune {

std::string keep_console_out_of(const std::string& log) {
  const std::optional<struct stat> status = status_of(log);
  if (!status || !S_ISREG(status->st_mode)) return log;
  const std::string real = real_path(log);
  if (is_same_file(status, status_of(STDERR_FILENO))) {
    Descriptor aside(open((real + ".console").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
    if (!aside) aside = Descriptor(open("/dev/null", O_WRONLY | O_CLOEXEC));
    dup2(aside.get(), STDERR_FILENO);
  }
  if (is_same_file(status, status_of(STDOUT_FILENO))) {
    dup2(STDERR_FILENO, STDOUT_FILENO);
    print_note(log + ": it is the log, so the results are printed here instead\n");
  }
  std::string name = is_same_file(status, status_of(log)) ? log : real;
  // Now, since with a line of text in it the file would be no log.
  if (status->st_size == 0 && is_open_for_output(name)) {
    const LockedFile lock = lock_if_present(name);
    replace_file(name, "");
    print_note(name + ": " + kOutputNotKept + "\n");
  }
  return name;
}

bool is_open_for_output(const std::string& path) {
  const std::optional<struct stat> file = status_of(path);
  // The mode of such a link is that in which the file was opened.
  const auto writes_it = [&](const char* link) {
    struct stat own{};
    return lstat(link, &own) == 0 && (own.st_mode & (S_IRUSR | S_IWUSR)) == S_IWUSR &&
           is_same_file(file, status_of(link));
  };
  glob_t links{};
  glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, nullptr, &links);
  const bool is_found = std::ranges::any_of(std::span(links.gl_pathv, links.gl_pathc), writes_it);
  globfree(&links);
  return is_found;
}

}  // namespace autotune
