// Runs a kernel's work items on pinned threads, with a hand-off of well under a microsecond.
//
// Each thread starts on its own contiguous share of the items, the same in every call, so that it finds
// its data in its own caches. One that is done steals from the far end of another's share. Nobody waits
// for a thread that has taken no work, so a core lost to another process slows a call but never stalls it.
#pragma once

#include <sched.h>

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace autotune {

using KernelEntry = void (*)(void* const* arguments, int64_t first_item, int64_t end_item, void* scratch);

// For use by one thread, which takes part in the work. From its first run() or wake() until sleep(),
// that thread is pinned and flushes denormals to zero, as the pool's own threads always do.
class ThreadPool {
 public:
  // One thread for each CPU; the first is the caller's.
  explicit ThreadPool(std::vector<int> cpus);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(cpus_.size()); }

  // Returns when every item has run. `scratch` holds a pointer for each thread, or is null.
  void run(KernelEntry entry, void* const* arguments, int64_t items, void* const* scratch = nullptr);

  // Idle threads spin for half a millisecond and then sleep. These two cut the wait either way.
  void wake();
  void sleep();

 private:
  struct Job {
    KernelEntry entry = nullptr;
    void* const* arguments = nullptr;
    int64_t items = 0;
    void* const* scratch = nullptr;
  };
  // The chunks of a share that nobody has claimed.
  struct alignas(4) Chunks {
    uint16_t first = 0;
    uint16_t end = 0;
  };
  struct alignas(128) Share {
    std::atomic<Chunks> unclaimed;
  };

  void enlist_caller();
  void announce();
  void stop_helpers();
  void help(int thread);
  void await_announcement(uint32_t seen);
  void work(int thread);
  Chunks claim(int share, bool from_front);
  void run_chunks(int share, Chunks chunks, int thread) const;
  int64_t first_item_of(int share) const { return job_.items * share / threads(); }

  std::vector<int> cpus_;
  std::vector<Share> shares_;
  std::vector<std::thread> helpers_;
  bool caller_enlisted_ = false;
  cpu_set_t caller_affinity_{};
  uint64_t caller_float_mode_ = 0;

  // What helpers read at the start of a call shares one cache line.
  alignas(128) std::atomic<uint32_t> announcements_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> drowsy_ = true;
  std::atomic<bool> stopping_ = false;
  Job job_;  // read only by a thread that holds a claim, during which it cannot change

  alignas(128) std::atomic<int> unfinished_chunks_ = 0;
};

}  // namespace autotune
