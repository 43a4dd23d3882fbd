#include "support/interrupt.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>
#include <ctime>

#include "support/error.h"

namespace autotune {

// Entries are never freed, since a signal handler on another thread may be walking the list.
struct TransientPath::Entry {
  std::string path;
  Entry* older = nullptr;
  std::atomic<bool> is_due = true;

  void remove() {
    if (is_due.exchange(false) && unlink(path.c_str()) != 0) rmdir(path.c_str());
  }
};

namespace {

constexpr unsigned kSecondsToNotice = 2;
constexpr Seconds kTimeToNoticeOvertime = 3;  // a GPU's driver may take that long to let go
constexpr std::string_view kOvertimeLines =
    "autotune: error: --time ran out before the run could begin or go on; the log has all results so far\n"
    "  hint: give more time, or fewer tasks\n";

std::atomic<int> received = 0;
std::atomic<bool> is_overtime = false;
std::atomic<TransientPath::Entry*> newest_transient = nullptr;

void handle(int signal, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;  // poll() still returns early, which is where we wait
  sigaction(signal, &action, nullptr);
}

[[noreturn]] void exit_now(int status) {
  for (auto* entry = newest_transient.load(); entry != nullptr; entry = entry->older) entry->remove();
  _exit(status);
}

void note(int signal) {
  if (received.exchange(signal) != 0) return;
  handle(SIGALRM, [](int) { exit_now(128 + received); });
  alarm(kSecondsToNotice);
}

void note_overtime(int) {
  if (!is_overtime.exchange(true) || received != 0) return;
  [[maybe_unused]] const ssize_t ignored = write(STDERR_FILENO, kOvertimeLines.data(), kOvertimeLines.size());
  exit_now(kExitIncomplete);
}

timespec as_timespec(Seconds seconds) {
  seconds = std::clamp(seconds, 1e-6, 1e9);
  return {static_cast<time_t>(seconds), static_cast<long>(std::fmod(seconds, 1) * 1e9)};
}

}  // namespace

const char* Overtime::what() const noexcept { return kOvertimeLines.data(); }

void exit_on_interrupts() {
  for (const int signal : {SIGINT, SIGTERM}) handle(signal, [](int which) { exit_now(128 + which); });
}

void catch_interrupts() {
  for (const int signal : {SIGINT, SIGTERM}) handle(signal, note);
}

void limit_time(std::optional<Seconds> from_now) {
  static timer_t timer = [] {
    handle(SIGRTMIN, note_overtime);
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGRTMIN;
    timer_t made{};
    if (timer_create(CLOCK_MONOTONIC, &event, &made) != 0)
      throw EnvironmentError("cannot make a timer: " + errno_text());
    return made;
  }();
  itimerspec times{};
  if (from_now)
    times = {.it_interval = as_timespec(kTimeToNoticeOvertime), .it_value = as_timespec(*from_now)};
  timer_settime(timer, 0, &times, nullptr);
  is_overtime = false;
}

void throw_if_interrupted() {
  // Exiting has waits of its own, such as for a cluster to cancel a job.
  constexpr unsigned kSecondsToLeave = 20;
  static std::atomic_flag is_noticed;
  if (const int signal = received; signal != 0) {
    if (!is_noticed.test_and_set()) alarm(kSecondsToLeave);
    throw Interrupted(signal);
  }
  if (is_overtime) throw Overtime();
}

TransientPath::TransientPath(std::string path) : entry_(new Entry{std::move(path), newest_transient}) {
  while (!newest_transient.compare_exchange_weak(entry_->older, entry_)) {
  }
}

TransientPath::~TransientPath() {
  if (entry_ != nullptr) entry_->remove();
}

const char* TransientPath::c_str() const { return entry_->path.c_str(); }

void TransientPath::keep() {
  if (entry_ != nullptr) std::exchange(entry_, nullptr)->is_due = false;
}

}  // namespace autotune
