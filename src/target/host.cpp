#include "target/host.h"

#include <fmt/core.h>
#include <hwloc.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <memory>
#include <set>

#include "support/error.h"
#include "target/cgroup.h"
#include "target/chip.h"

namespace autotune {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

Topology load_topology() {
  // The plug-ins only find GPUs and other peripherals, and they load those drivers to do it.
  setenv("HWLOC_PLUGINS_PATH", "", 0);
  hwloc_topology_t handle = nullptr;
  if (hwloc_topology_init(&handle) != 0) throw EnvironmentError("cannot start hwloc: " + errno_text());
  Topology topology(handle, hwloc_topology_destroy);
  if (hwloc_topology_load(handle) != 0)
    throw EnvironmentError("cannot find the CPU's cores: " + errno_text());
  return topology;
}

struct AllowedCpus {
  std::vector<hwloc_obj_t> cpus;  // one of each core comes before any core's second
  int cores = 0;
};

AllowedCpus allowed_cpus(hwloc_topology_t topology) {
  const Bitmap mask(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  if (hwloc_get_cpubind(topology, mask.get(), HWLOC_CPUBIND_THREAD) != 0) hwloc_bitmap_fill(mask.get());

  std::map<hwloc_obj_t, int> siblings_seen;
  std::multimap<int, hwloc_obj_t> by_place_in_core;
  for (hwloc_obj_t cpu = nullptr;
       (cpu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, cpu)) != nullptr;) {
    if (hwloc_bitmap_isset(mask.get(), cpu->os_index) == 0) continue;
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, cpu);
    by_place_in_core.emplace(siblings_seen[core != nullptr ? core : cpu]++, cpu);
  }
  if (by_place_in_core.empty()) throw EnvironmentError("hwloc finds none of the CPUs in the affinity mask");

  AllowedCpus allowed{.cores = static_cast<int>(siblings_seen.size())};
  for (const auto& [place, cpu] : by_place_in_core) allowed.cpus.push_back(cpu);
  return allowed;
}

int choose_threads(int wanted, const AllowedCpus& allowed, std::optional<double> quota) {
  const int in_mask = static_cast<int>(allowed.cpus.size());
  const double at_once = std::min<double>(in_mask, quota.value_or(in_mask));
  // Rounded down, as threads that outrun the quota are paused in the middle of a timing.
  if (wanted == 0) return std::clamp(static_cast<int>(at_once), 1, allowed.cores);
  const int most = static_cast<int>(std::ceil(at_once));
  if (wanted < 0 || wanted > most) {
    throw InputError(fmt::format("--threads: {} threads cannot run at once; {} allows {}", wanted,
                                 most < in_mask ? "the cgroup's CPU quota" : "the affinity mask", most),
                     "ask for fewer, or omit --threads to use every core");
  }
  return wanted;
}

// Of all the caches of one level above the CPUs; 0 where the system does not say.
int64_t cache_bytes(hwloc_topology_t topology, hwloc_obj_type_t level, const std::vector<hwloc_obj_t>& cpus) {
  std::set<hwloc_obj_t> caches;
  for (hwloc_obj_t cpu : cpus) caches.insert(hwloc_get_ancestor_obj_by_type(topology, level, cpu));
  caches.erase(nullptr);
  int64_t bytes = 0;
  for (hwloc_obj_t cache : caches) bytes += static_cast<int64_t>(cache->attr->cache.size);
  return bytes;
}

void describe_caches(hwloc_topology_t topology, const std::vector<hwloc_obj_t>& cpus, Target& target) {
  if (const int64_t l1 = cache_bytes(topology, HWLOC_OBJ_L1CACHE, {cpus[0]})) target.l1_bytes = l1;
  if (const int64_t l2 = cache_bytes(topology, HWLOC_OBJ_L2CACHE, cpus)) {
    target.l2_bytes = l2 / static_cast<int64_t>(cpus.size());
    target.last_level_bytes = l2;
  }
  if (const int64_t l3 = cache_bytes(topology, HWLOC_OBJ_L3CACHE, cpus)) target.last_level_bytes = l3;
}

}  // namespace

Host detect_host(int threads) {
  const Topology topology = load_topology();
  const CgroupLimits limits = read_cgroup_limits();
  AllowedCpus allowed = allowed_cpus(topology.get());
  threads = choose_threads(threads, allowed, limits.cpus);
  allowed.cpus.resize(threads);

  Host host;
  for (hwloc_obj_t cpu : allowed.cpus) host.cpus.push_back(static_cast<int>(cpu->os_index));
  const int64_t installed = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  host.target = {.model = chip_model(host.cpus[0]),
                 .isa = best_isa(),
                 .threads = threads,
                 .memory_bytes = std::min(installed, limits.memory_bytes.value_or(installed))};
  describe_caches(topology.get(), allowed.cpus, host.target);
  return host;
}

}  // namespace autotune
