#include "target/host.h"

#include <fmt/core.h>
#include <hwloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <memory>
#include <set>
#include <span>

#include "support/error.h"
#include "target/cgroup.h"
#include "target/chip.h"

namespace autotune {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

Topology load_topology() {
  hwloc_topology_t handle = nullptr;
  if (hwloc_topology_init(&handle) != 0) throw EnvironmentError("cannot start hwloc: " + errno_text());
  Topology topology(handle, hwloc_topology_destroy);
  if (hwloc_topology_load(handle) != 0)
    throw EnvironmentError("cannot find the CPU's cores: " + errno_text());
  return topology;
}

constexpr std::string_view kCoresNames[] = {"big", "little", "all"};  // in the order of Cores

// A chip's favoured cores clock a little higher than the rest, which does not make those little.
constexpr double kLittleCapacity = 0.7;
constexpr double kLittleClock = 0.85;

Bitmap little_cpus(hwloc_topology_t topology) {
  struct Kind {
    Bitmap cpus{hwloc_bitmap_alloc(), hwloc_bitmap_free};
    double capacity = 0;
    double clock = 0;
    bool is_atom = false;
  };
  std::vector<Kind> kinds(std::max(hwloc_cpukinds_get_nr(topology, 0), 0));
  double most_capacity = 0;
  double fastest_clock = 0;
  for (unsigned index = 0; index < kinds.size(); ++index) {
    Kind& kind = kinds[index];
    unsigned count = 0;
    hwloc_info_s* facts = nullptr;
    hwloc_cpukinds_get_info(topology, index, kind.cpus.get(), nullptr, &count, &facts, 0);
    for (const hwloc_info_s& fact : std::span(facts, count)) {
      const std::string_view name = fact.name;
      if (name == "LinuxCapacity") kind.capacity = std::strtod(fact.value, nullptr);
      if (name == "FrequencyMaxMHz") kind.clock = std::strtod(fact.value, nullptr);
      if (name == "CoreType") kind.is_atom = std::string_view(fact.value) == "IntelAtom";
    }
    most_capacity = std::max(most_capacity, kind.capacity);
    fastest_clock = std::max(fastest_clock, kind.clock);
  }
  const bool capacities_differ =
      std::ranges::any_of(kinds, [&](const Kind& kind) { return kind.capacity < most_capacity; });
  Bitmap little(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  for (const Kind& kind : kinds) {
    const bool is_slow = capacities_differ ? kind.capacity < kLittleCapacity * most_capacity
                                           : kind.clock < kLittleClock * fastest_clock;
    if (kind.is_atom || is_slow) hwloc_bitmap_or(little.get(), little.get(), kind.cpus.get());
  }
  return little;
}

bool is_among(hwloc_obj_t cpu, const Bitmap& cpus) {
  return hwloc_bitmap_isset(cpus.get(), cpu->os_index) != 0;
}

struct AllowedCpus {
  std::vector<hwloc_obj_t> cpus;  // one of each core comes before any core's second; the wanted kind first
  int cores = 0;                  // of the wanted kind, if there are any
};

AllowedCpus allowed_cpus(hwloc_topology_t topology, const Bitmap& little, Cores wanted) {
  const Bitmap mask(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  if (hwloc_get_cpubind(topology, mask.get(), HWLOC_CPUBIND_THREAD) != 0) hwloc_bitmap_fill(mask.get());

  std::map<hwloc_obj_t, int> siblings_seen;
  std::multimap<std::pair<int, bool>, hwloc_obj_t> by_place_in_core;
  for (hwloc_obj_t cpu = nullptr;
       (cpu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, cpu)) != nullptr;) {
    if (!is_among(cpu, mask)) continue;
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, cpu);
    const bool is_second_choice = is_among(cpu, little) != (wanted == Cores::kLittle);
    by_place_in_core.emplace(std::pair(siblings_seen[core != nullptr ? core : cpu]++, is_second_choice), cpu);
  }
  if (by_place_in_core.empty()) throw EnvironmentError("hwloc finds none of the CPUs in the affinity mask");

  const size_t first_choices = wanted == Cores::kAll ? 0 : by_place_in_core.count({0, false});
  AllowedCpus allowed{.cores = static_cast<int>(first_choices > 0 ? first_choices : siblings_seen.size())};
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

std::string_view name_of(Cores cores) { return kCoresNames[static_cast<size_t>(cores)]; }

Cores cores_named(std::string_view name) {
  const auto* found = std::ranges::find(kCoresNames, name);
  if (found == std::end(kCoresNames)) throw InputError("must be big, little or all");
  return static_cast<Cores>(found - kCoresNames);
}

int usable_threads() {
  static const int threads = detect_host(0, Cores::kAll).target.threads;
  return threads;
}

int64_t usable_memory() {
  int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  bytes = std::min(bytes, read_cgroup_limits().memory_bytes.value_or(bytes));
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    // Our code, stacks and malloc's arenas count against these.
    constexpr rlim_t kOwnBytes = 384 << 20;
    if (rlimit limit{}; getrlimit(resource, &limit) == 0)
      bytes = static_cast<int64_t>(
          std::min<rlim_t>(bytes, limit.rlim_cur - std::min(kOwnBytes, limit.rlim_cur / 2)));
  }
  return bytes;
}

Host detect_host(int threads, Cores cores) {
  const Topology topology = load_topology();
  const Bitmap little = little_cpus(topology.get());
  AllowedCpus allowed = allowed_cpus(topology.get(), little, cores);
  threads = choose_threads(threads, allowed, read_cgroup_limits().cpus);
  allowed.cpus.resize(threads);

  Host host;
  for (hwloc_obj_t cpu : allowed.cpus) host.cpus.push_back(static_cast<int>(cpu->os_index));
  host.target = {.model = chip_model(host.cpus[0]),
                 .isa = best_isa(),
                 .threads = threads,
                 .memory_bytes = usable_memory(),
                 .features = cpu_features()};
  const auto littles = std::ranges::count_if(allowed.cpus, [&](auto cpu) { return is_among(cpu, little); });
  if (littles > 0) host.target.model += fmt::format(" with {} little cores", littles);
  describe_caches(topology.get(), allowed.cpus, host.target);
  return host;
}

}  // namespace autotune
