// Ctrl-C, SIGTERM and the end of a command's time. They end the process in every phase: at once, or by an
// exception where there are results to report and processes to stop.
#pragma once

#include <exception>
#include <optional>
#include <string>
#include <utility>

#include "support/units.h"

namespace autotune {

struct Interrupted : std::exception {
  explicit Interrupted(int signal) : signal(signal) {}
  const char* what() const noexcept override { return "interrupted"; }
  int exit_status() const { return 128 + signal; }

  int signal;
};

// Its message is the whole error, as it is printed.
struct Overtime : std::exception {
  const char* what() const noexcept override;
};

// From now on the process exits as soon as one comes.
void exit_on_interrupts();
// From now on one is noted instead. If nothing throws it within two seconds, the process exits all the same.
void catch_interrupts();

// For work that knows no deadline of its own. After this long Overtime is thrown, or if nothing gets to
// throw it, the process exits with status 1. With no time given, the limit is lifted.
void limit_time(std::optional<Seconds> from_now);

// Throws Interrupted or Overtime. Safe in any thread. Whatever waits or works for long calls it many times a
// second.
void throw_if_interrupted();

// A file, or an empty folder, that is removed when this ends or an interrupt ends the process.
class TransientPath {
 public:
  TransientPath() = default;
  explicit TransientPath(std::string path);
  TransientPath(TransientPath&& other) noexcept : entry_(std::exchange(other.entry_, nullptr)) {}
  TransientPath& operator=(TransientPath&& other) noexcept {
    std::swap(entry_, other.entry_);
    return *this;
  }
  ~TransientPath();

  explicit operator bool() const { return entry_ != nullptr; }
  const char* c_str() const;
  // It stays after all.
  void keep();

  struct Entry;

 private:
  Entry* entry_ = nullptr;
};

}  // namespace autotune
