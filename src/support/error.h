// What ends a command, and with which exit status. A failed trial is a value, not one of these.
#pragma once

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

namespace autotune {

enum ExitStatus : int { kExitDone = 0, kExitIncomplete = 1, kExitBadInput = 2, kExitEnvironment = 3 };

// The message names the place and the cause; the hint names the cure.
class Error : public std::runtime_error {
 public:
  Error(ExitStatus status, const std::string& message, std::string hint)
      : std::runtime_error(message), status_(status), hint_(std::move(hint)) {}

  ExitStatus status() const { return status_; }
  const std::string& hint() const { return hint_; }

 private:
  ExitStatus status_;
  std::string hint_;
};

struct InputError : Error {
  explicit InputError(const std::string& message, std::string hint = {})
      : Error(kExitBadInput, message, std::move(hint)) {}
};

struct EnvironmentError : Error {
  explicit EnvironmentError(const std::string& message, std::string hint = {})
      : Error(kExitEnvironment, message, std::move(hint)) {}
};

// Runs `read`, and puts `place` before the message of any InputError.
template <typename Read>
auto within(std::string_view place, const Read& read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw InputError(std::string(place) + ": " + error.what(), error.hint());
  }
}

// Throws std::logic_error: these two are for our own bugs.
[[noreturn]] void bug(std::string_view what, std::source_location where = std::source_location::current());

inline void expect(bool holds, std::string_view what,
                   std::source_location where = std::source_location::current()) {
  if (!holds) bug(what, where);
}

// The system's words for the present errno.
std::string errno_text();

}  // namespace autotune
