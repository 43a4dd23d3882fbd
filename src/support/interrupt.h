// Ctrl-C and SIGTERM as an exception, thrown only where stopping is safe.
#pragma once

#include <exception>

namespace autotune {

struct Interrupted : std::exception {
  explicit Interrupted(int signal) : signal(signal) {}
  const char* what() const noexcept override { return "interrupted"; }
  int exit_status() const { return 128 + signal; }

  int signal;
};

// From now on SIGINT and SIGTERM are noted instead of ending the process.
void catch_interrupts();

// Safe in any thread. Whatever waits or works for long calls it many times a second.
void throw_if_interrupted();

}  // namespace autotune
