#include "target/cgroup.h"

#include <algorithm>
#include <fstream>
#include <vector>

namespace autotune {
namespace {

// The positive numbers that a file starts with. "No limit" is spelled "max" or -1.
std::vector<int64_t> numbers_in(const std::string& path) {
  std::ifstream file(path);
  std::vector<int64_t> numbers;
  for (int64_t number = 0; file >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

template <typename T>
void tighten(std::optional<T>& limit, T value) {
  limit = std::min(limit.value_or(value), value);
}

void read_folder(const std::string& folder, CgroupLimits& limits) {
  std::vector<int64_t> quota_and_period = numbers_in(folder + "/cpu.max");
  for (const char* name : {"/cpu.cfs_quota_us", "/cpu.cfs_period_us"}) {
    for (const int64_t number : numbers_in(folder + name)) quota_and_period.push_back(number);
  }
  if (quota_and_period.size() == 2) {
    tighten(limits.cpus, static_cast<double>(quota_and_period[0]) / static_cast<double>(quota_and_period[1]));
  }
  for (const char* name : {"/memory.max", "/memory.limit_in_bytes"}) {
    for (const int64_t bytes : numbers_in(folder + name)) tighten(limits.memory_bytes, bytes);
  }
}

// A container may see its own cgroup at the top of the mount, so the top is always read.
void read_with_ancestors(const std::string& top, std::string path, CgroupLimits& limits) {
  for (; path.starts_with('/'); path.resize(path.rfind('/'))) read_folder(top + path, limits);
  read_folder(top, limits);
}

}  // namespace

CgroupLimits read_cgroup_limits(const std::string& membership_file, const std::string& mount) {
  CgroupLimits limits;
  std::ifstream file(membership_file);
  std::string number;
  std::string controllers;  // none in version 2
  std::string path;
  while (std::getline(file, number, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    if (controllers.empty()) read_with_ancestors(mount, path, limits);
    for (const std::string controller : {"cpu", "memory"}) {
      if (("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
      read_with_ancestors(mount + "/" + controller, path, limits);
    }
  }
  return limits;
}

}  // namespace autotune
