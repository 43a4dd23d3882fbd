// The machine that this process runs on, as far as its affinity mask and its cgroup let it be used.
#pragma once

#include <vector>

#include "target/target.h"

namespace autotune {

struct Host {
  Target target;
  std::vector<int> cpus;  // for each thread; on distinct cores while there are enough
};

// With 0, one thread for each physical core that is allowed. Throws InputError for more threads than
// can run at once.
Host detect_host(int threads = 0);

}  // namespace autotune
