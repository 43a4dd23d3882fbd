#include "runtime/thread_pool.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>

namespace autotune {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kSpinTime = std::chrono::microseconds(500);
constexpr auto kLongestWake = std::chrono::milliseconds(2);
constexpr int kSpinsBetweenClockReads = 64;
constexpr int kSpinsBeforeYielding = 1 << 16;
// A claim takes half of what is left, so an undisturbed share runs in five pieces.
constexpr int64_t kChunksPerShare = 16;

#if defined(__x86_64__)
constexpr uint64_t kFlushDenormals = 0x8040;  // MXCSR.FTZ and MXCSR.DAZ
void relax() { __builtin_ia32_pause(); }
uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushDenormals = 1 << 24;  // FPCR.FZ
void relax() { asm volatile("yield"); }
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "autotune runs on x86-64 and AArch64"
#endif

// Where the system refuses to pin, kernels still run, only less evenly.
void dedicate_this_thread(int cpu) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  sched_setaffinity(0, sizeof only, &only);
  set_float_mode(float_mode() | kFlushDenormals);
}

void futex(std::atomic<uint32_t>& word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

}  // namespace

ThreadPool::ThreadPool(std::vector<int> cpus) : cpus_(std::move(cpus)), shares_(cpus_.size()) {
  try {
    for (int thread = 1; thread < threads(); ++thread) helpers_.emplace_back(&ThreadPool::help, this, thread);
  } catch (...) {
    stop_helpers();
    throw;
  }
}

ThreadPool::~ThreadPool() {
  sleep();
  stop_helpers();
}

void ThreadPool::run(KernelEntry entry, void* const* arguments, int64_t items, void* const* scratch) {
  enlist_caller();
  if (items <= 1 || helpers_.empty()) {
    if (items > 0) entry(arguments, 0, items, scratch != nullptr ? scratch[0] : nullptr);
    return;
  }

  job_ = {entry, arguments, items, scratch};
  const int64_t all_chunks = std::min(items, kChunksPerShare * threads());
  unfinished_chunks_.store(static_cast<int>(all_chunks), std::memory_order_relaxed);
  for (int share = 0; share < threads(); ++share) {
    const int64_t chunks = std::min(kChunksPerShare, first_item_of(share + 1) - first_item_of(share));
    shares_[share].unclaimed.store({0, static_cast<uint16_t>(chunks)}, std::memory_order_release);
  }
  announce();
  work(0);
  for (int64_t spins = 0; unfinished_chunks_.load(std::memory_order_acquire) != 0; ++spins) {
    spins < kSpinsBeforeYielding ? relax() : std::this_thread::yield();
  }
}

void ThreadPool::wake() {
  enlist_caller();
  announce();
  const auto give_up = Clock::now() + kLongestWake;
  while (sleepers_ != 0 && Clock::now() < give_up) relax();
}

void ThreadPool::sleep() {
  if (!caller_enlisted_) return;
  drowsy_ = true;
  sched_setaffinity(0, sizeof caller_affinity_, &caller_affinity_);
  set_float_mode(caller_float_mode_);
  caller_enlisted_ = false;
}

void ThreadPool::enlist_caller() {
  if (caller_enlisted_) return;
  sched_getaffinity(0, sizeof caller_affinity_, &caller_affinity_);
  caller_float_mode_ = float_mode();
  dedicate_this_thread(cpus_[0]);
  drowsy_ = false;
  caller_enlisted_ = true;
}

// A helper counts itself a sleeper before the system compares the word, so no announcement is missed.
void ThreadPool::announce() {
  ++announcements_;
  if (sleepers_ != 0) futex(announcements_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void ThreadPool::stop_helpers() {
  stopping_ = true;
  announce();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::help(int thread) {
  dedicate_this_thread(cpus_[thread]);
  for (uint32_t seen = announcements_; !stopping_; seen = announcements_) {
    work(thread);
    await_announcement(seen);
  }
}

void ThreadPool::await_announcement(uint32_t seen) {
  const auto bedtime = Clock::now() + kSpinTime;
  while (!drowsy_.load(std::memory_order_relaxed) && Clock::now() < bedtime) {
    for (int spin = 0; spin < kSpinsBetweenClockReads; ++spin) {
      if (announcements_.load(std::memory_order_acquire) != seen) return;
      relax();
    }
  }
  ++sleepers_;
  while (announcements_ == seen) futex(announcements_, FUTEX_WAIT_PRIVATE, seen);
  --sleepers_;
}

void ThreadPool::work(int thread) {
  int finished = 0;
  for (int step = 0; step < threads(); ++step) {
    const int share = (thread + step) % threads();
    while (true) {
      const Chunks chunks = claim(share, share == thread);
      if (chunks.first == chunks.end) break;
      run_chunks(share, chunks, thread);
      finished += chunks.end - chunks.first;
    }
  }
  if (finished != 0) unfinished_chunks_.fetch_sub(finished, std::memory_order_release);
}

ThreadPool::Chunks ThreadPool::claim(int share, bool from_front) {
  std::atomic<Chunks>& unclaimed = shares_[share].unclaimed;
  Chunks left = unclaimed.load(std::memory_order_relaxed);
  while (left.first != left.end) {
    const int half = (left.end - left.first + 1) / 2;
    const auto cut = static_cast<uint16_t>(from_front ? left.first + half : left.end - half);
    const Chunks front{left.first, cut};
    const Chunks back{cut, left.end};
    if (unclaimed.compare_exchange_weak(left, from_front ? back : front, std::memory_order_acquire)) {
      return from_front ? front : back;
    }
  }
  return {};
}

void ThreadPool::run_chunks(int share, Chunks chunks, int thread) const {
  const int64_t first = first_item_of(share);
  const int64_t items = first_item_of(share + 1) - first;
  const auto start_of = [&](int64_t chunk) {
    return first + (items <= kChunksPerShare ? chunk : items * chunk / kChunksPerShare);
  };
  job_.entry(job_.arguments, start_of(chunks.first), start_of(chunks.end),
             job_.scratch != nullptr ? job_.scratch[thread] : nullptr);
}

}  // namespace autotune
