// The machine that this process runs on, as far as its affinity mask and its cgroup let it be used.
#pragma once

#include <vector>

#include "target/target.h"

namespace autotune {

// Of a chip that has two kinds, as with big.LITTLE. Work split evenly would wait for the little ones.
enum class Cores : uint8_t { kBig, kLittle, kAll };

std::string_view name_of(Cores cores);
// Throws InputError.
Cores cores_named(std::string_view name);

struct Host {
  Target target;
  std::vector<int> cpus;  // for each thread; on distinct cores while there are enough
};

// With 0, one thread for each physical core of that kind that is allowed; more threads spill over to
// the other kind. Throws InputError for more threads than can run at once.
Host detect_host(int threads = 0, Cores cores = Cores::kBig);

// For work that is not timed: as many threads as can run at once.
int usable_threads();
// The least of what is installed, the cgroup's limit and this process's own limits.
int64_t usable_memory();

}  // namespace autotune
