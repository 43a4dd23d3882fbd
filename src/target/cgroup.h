// The limits that a container or a service manager has put on this process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace autotune {

struct CgroupLimits {
  std::optional<double> cpus;  // the quota, in CPUs kept busy
  std::optional<int64_t> memory_bytes;
};

// The tightest limits of the process's cgroups, version 1 or 2, and of their ancestors.
CgroupLimits read_cgroup_limits(const std::string& membership_file = "/proc/self/cgroup",
                                const std::string& mount = "/sys/fs/cgroup");

}  // namespace autotune
