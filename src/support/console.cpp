#include "support/console.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <csignal>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace autotune {

void prepare_standard_streams() {
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // Open the wrong way round, so that using it still fails.
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

void print_result(std::string_view text, int stream) { write_to_stream(printable_lines(text), stream); }

void write_to_stream(std::string_view bytes, int stream) {
  if (write_all(stream, bytes)) return;
  const std::string cause = errno_text();
  throw EnvironmentError(
      fmt::format("cannot write to standard {}: {}", stream == STDOUT_FILENO ? "output" : "error", cause));
}

void print_note(std::string_view text) { write_all(STDERR_FILENO, printable_lines(text)); }

}  // namespace autotune
