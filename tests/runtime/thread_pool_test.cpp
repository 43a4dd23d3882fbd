#include "runtime/thread_pool.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "support/seeded.h"

namespace autotune {
namespace {

cpu_set_t affinity() {
  cpu_set_t mask;
  sched_getaffinity(0, sizeof mask, &mask);
  return mask;
}

// The allowed CPUs, repeated where there are too few.
std::vector<int> some_cpus(size_t count) {
  const cpu_set_t mask = affinity();
  std::vector<int> cpus;
  for (int cpu = 0; cpus.size() < count; cpu = (cpu + 1) % CPU_SETSIZE) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

void count_visits(void* const* arguments, int64_t first, int64_t end, void* scratch) {
  for (int64_t item = first; item < end; ++item) ++static_cast<int*>(arguments[0])[item];
  *static_cast<int64_t*>(scratch) += end - first;
}

TEST_CASE("every item runs exactly once, however the pool sleeps and wakes in between") {
  Random random(1);
  for (const int threads : {1, 2, 3, 7}) {
    ThreadPool pool(some_cpus(threads));
    std::vector<int64_t> done_by(threads);
    std::vector<void*> scratch;
    for (int64_t& done : done_by) scratch.push_back(&done);
    int64_t outstanding = 0;
    for (int call = 0; call < 500; ++call) {
      if (random.chance(0.05)) pool.sleep();
      if (random.chance(0.02)) pool.wake();
      std::vector<int> visits(random.below(random.chance(0.5) ? 40 : 5000));
      void* const arguments[] = {visits.data()};
      pool.run(count_visits, arguments, std::ssize(visits), scratch.data());
      REQUIRE(std::ranges::count(visits, 1) == std::ssize(visits));
      outstanding += std::ssize(visits);
    }
    for (const int64_t done : done_by) outstanding -= done;
    CHECK(outstanding == 0);
  }
}

TEST_CASE("the rest of a stuck thread's share is stolen") {
  constexpr int64_t kItems = 64;
  const KernelEntry stick_at_item_zero = [](void* const* arguments, int64_t first, int64_t end, void*) {
    auto& done = *static_cast<std::atomic<int64_t>*>(arguments[0]);
    done += end - first;
    while (first == 0 && done != kItems) std::this_thread::yield();
  };
  ThreadPool pool(some_cpus(2));
  std::atomic<int64_t> done = 0;
  void* const arguments[] = {&done};
  pool.run(stick_at_item_zero, arguments, kItems);
  CHECK(done == kItems);
}

TEST_CASE("the caller is pinned only until the pool sleeps") {
  const cpu_set_t before = affinity();
  ThreadPool pool(some_cpus(2));
  pool.wake();
  const cpu_set_t awake = affinity();
  CHECK(CPU_COUNT(&awake) == 1);
  pool.sleep();
  const cpu_set_t after = affinity();
  CHECK(CPU_EQUAL(&before, &after));
}

}  // namespace
}  // namespace autotune
