#include "support/strands.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "support/error.h"
#include "support/files.h"

namespace autotune {

struct Strand::State {
  std::function<void()> body;
  std::exception_ptr error;
  bool cancelled = false;
  bool done = false;
};

namespace {

constexpr Seconds kLongTime = 3600;

// A thread that runs strands. It never ends, since the system would kill the processes that it has started.
struct StrandThread {
  Descriptor wakeup{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  const Condition* awaited = nullptr;
  std::shared_ptr<Strand::State> strand;
};

struct StrandTable {
  std::mutex turn;
  std::vector<std::unique_ptr<StrandThread>> threads;  // first, the one that made the first strand
};

// Never destroyed, as its threads outlive main.
StrandTable& table() {
  static StrandTable& only = *new StrandTable;
  return only;
}

thread_local StrandThread* own_thread = nullptr;

StrandThread& add_thread() {
  auto thread = std::make_unique<StrandThread>();
  if (!thread->wakeup) throw EnvironmentError("cannot make an event descriptor: " + errno_text());
  return *table().threads.emplace_back(std::move(thread));
}

void wake_those_ready() {
  for (const auto& thread : table().threads) {
    if (thread->awaited == nullptr || !(*thread->awaited)()) continue;
    thread->awaited = nullptr;
    eventfd_write(thread->wakeup.get(), 1);
  }
}

void poll_for(std::span<pollfd> watched, Seconds timeout) {
  timeout = std::clamp(timeout, 0.0, kLongTime);
  const timespec limit{static_cast<time_t>(timeout), static_cast<long>(std::fmod(timeout, 1) * 1e9)};
  if (ppoll(watched.data(), watched.size(), &limit, nullptr) >= 0) return;
  for (pollfd& entry : watched) entry.revents = 0;
}

void wait_in_turn(std::span<pollfd> watched, Seconds timeout, const Condition& until) {
  if (own_thread == nullptr) {
    poll_for(watched, until && until() ? 0 : timeout);
    return;
  }
  std::vector<pollfd> all(watched.begin(), watched.end());
  all.push_back({own_thread->wakeup.get(), POLLIN, 0});
  own_thread->awaited = until ? &until : nullptr;
  wake_those_ready();
  table().turn.unlock();
  poll_for(all, timeout);
  table().turn.lock();
  own_thread->awaited = nullptr;
  eventfd_t wakeups = 0;
  eventfd_read(own_thread->wakeup.get(), &wakeups);
  std::copy_n(all.begin(), watched.size(), watched.begin());
}

[[noreturn]] void serve_strands(StrandThread* thread) {
  own_thread = thread;
  table().turn.lock();
  for (;;) {
    while (!thread->strand) wait_in_turn({}, kLongTime, [thread] { return thread->strand != nullptr; });
    Strand::State& strand = *thread->strand;
    try {
      if (!strand.cancelled) strand.body();
    } catch (...) {
      strand.error = std::current_exception();
    }
    strand.body = nullptr;
    strand.done = true;
    thread->strand.reset();
  }
}

StrandThread& free_thread() {
  if (own_thread == nullptr) {
    expect(table().threads.empty(), "strands are made by one thread, or by each other");
    own_thread = &add_thread();
    table().turn.lock();
    pthread_atfork(nullptr, nullptr, [] { own_thread = nullptr; });
  }
  for (size_t i = 1; i < table().threads.size(); ++i) {
    if (!table().threads[i]->strand) return *table().threads[i];
  }
  StrandThread& thread = add_thread();
  std::thread(serve_strands, &thread).detach();
  return thread;
}

}  // namespace

Strand::Strand(std::function<void()> body) : state_(std::make_shared<State>(State{std::move(body)})) {
  free_thread().strand = state_;
}

Strand::~Strand() {
  state_->cancelled = true;
  while (!state_->done) wait_in_turn({}, kLongTime, [this] { return state_->done; });
}

bool Strand::is_done() const { return state_->done; }

void Strand::rethrow() const {
  if (state_->error) std::rethrow_exception(state_->error);
}

void give_way(std::span<pollfd> watched, Seconds timeout, const Condition& until) {
  const Strand::State* strand = own_thread != nullptr ? own_thread->strand.get() : nullptr;
  const auto is_cancelled = [strand] { return strand != nullptr && strand->cancelled; };
  wait_in_turn(watched, timeout, [&] { return is_cancelled() || (until && until()); });
  if (is_cancelled()) throw Cancelled();
}

void sleep_aside(Seconds duration) { wait_in_turn({}, duration, {}); }

}  // namespace autotune
