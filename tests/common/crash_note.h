// Says what was running when a kernel touches a guard page. doctest loses its INFO at a signal.
#pragma once

#include <unistd.h>

#include <csignal>
#include <string>

namespace autotune {

// One at a time.
class CrashNote {
 public:
  explicit CrashNote(const std::string& text) {
    text_ = "a stray access in " + text + "\n";
    struct sigaction action = {};
    action.sa_handler = tell;
    sigaction(SIGSEGV, &action, &before_);
  }
  CrashNote(const CrashNote&) = delete;
  CrashNote& operator=(const CrashNote&) = delete;
  ~CrashNote() { sigaction(SIGSEGV, &before_, nullptr); }

 private:
  // The access is then made again, and meets the earlier handler.
  static void tell(int) {
    sigaction(SIGSEGV, &before_, nullptr);
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text_.data(), text_.size());
  }

  static inline std::string text_;
  static inline struct sigaction before_ = {};
};

}  // namespace autotune
