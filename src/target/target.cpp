#include "target/target.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <limits>

#include "runtime/c_runtime.h"
#include "support/error.h"
#include "support/text.h"
#include "support/units.h"

namespace autotune {
namespace {

constexpr std::string_view kIsaNames[] = {"sse2", "avx2", "avx512", "neon"};  // in the order of Isa
constexpr std::string_view kKindNames[] = {"cpu", "cuda", "opencl"};          // in the order of TargetKind
constexpr int64_t kMostThreads = 1 << 16;
constexpr int64_t kMostOfAnyLimit = int64_t{1} << 40;

Isa isa_named(std::string_view name) {
  for (size_t i = 0; i < std::size(kIsaNames); ++i) {
    if (kIsaNames[i] == name) return static_cast<Isa>(i);
  }
  throw InputError(fmt::format("isa: there is no instruction set \"{}\"", printable(name)));
}

int64_t integer_field(const Json& json, std::string_view key, int64_t least,
                      int64_t most = std::numeric_limits<int64_t>::max()) {
  const Json& value = json.at(key);
  if (!value.is_int() || value.as_int() < least || value.as_int() > most) {
    throw InputError(fmt::format("{}: no device has {}", key, value.dump()));
  }
  return value.as_int();
}

double rate_field(const Json& json, std::string_view key) {
  const double rate = json.at(key).as_number();
  if (rate < 1) throw InputError(fmt::format("{}: no device has {}", key, rate));
  return rate;
}

// A later version may know more of them, which are of no use to this one.
std::vector<std::string> features_from_json(const Json& json) {
  std::vector<std::string> features;
  const Json* listed = json.find("features");
  for (int i = 0; listed != nullptr && at_feature_name(i) != nullptr; ++i) {
    if (std::ranges::count(listed->as_array(), Json(at_feature_name(i))) > 0)
      features.emplace_back(at_feature_name(i));
  }
  return features;
}

GpuLimits limits_from_json(const Json& json) {
  const auto count = [&](std::string_view key, int64_t least = 1) {
    return static_cast<int>(integer_field(json, key, least, kMostThreads));
  };
  const auto size = [&](std::string_view key) { return integer_field(json, key, 1, kMostOfAnyLimit); };
  return {
      .architecture = count("architecture", 0),
      .driver_release = count("driver_release", 0),
      .units = count("units"),
      .warp = count("warp"),
      .vector_lanes = count("vector_lanes"),
      .max_threads = count("max_threads"),
      .max_registers = count("max_registers"),
      .threads_per_unit = count("threads_per_unit"),
      .blocks_per_unit = count("blocks_per_unit"),
      .registers_per_unit = size("registers_per_unit"),
      .shared_bytes = size("shared_bytes"),
      .dynamic_shared_bytes = json.find("dynamic_shared_bytes") != nullptr ? size("dynamic_shared_bytes") : 0,
      .shared_per_unit = size("shared_per_unit"),
      .max_blocks = size("max_blocks"),
      .emulated_shared = json.at("emulated_shared").as_bool(),
      .flops = rate_field(json, "flops"),
      .bandwidth = rate_field(json, "bandwidth"),
      .driver = json.find("driver") != nullptr ? json.at("driver").as_string() : ""};
}

Json limits_to_json(const GpuLimits& gpu) {
  Json json = Json::object({{"architecture", gpu.architecture},
                            {"driver_release", gpu.driver_release},
                            {"units", gpu.units},
                            {"warp", gpu.warp},
                            {"vector_lanes", gpu.vector_lanes},
                            {"max_threads", gpu.max_threads},
                            {"max_registers", gpu.max_registers},
                            {"threads_per_unit", gpu.threads_per_unit},
                            {"blocks_per_unit", gpu.blocks_per_unit},
                            {"registers_per_unit", gpu.registers_per_unit},
                            {"shared_bytes", gpu.shared_bytes},
                            {"shared_per_unit", gpu.shared_per_unit},
                            {"max_blocks", gpu.max_blocks},
                            {"emulated_shared", gpu.emulated_shared},
                            {"flops", gpu.flops},
                            {"bandwidth", gpu.bandwidth}});
  if (gpu.dynamic_shared_bytes > 0) json.set("dynamic_shared_bytes", gpu.dynamic_shared_bytes);
  if (!gpu.driver.empty()) json.set("driver", gpu.driver);
  return json;
}

Target gpu_from_json(const Json& json) {
  const std::optional<TargetKind> kind = target_kind_named(json.at("kind").as_string());
  if (!kind || kind == TargetKind::kCpu) throw InputError("kind: no GPU has " + json.at("kind").dump());
  return {.model = json.at("model").as_string(),
          .last_level_bytes = integer_field(json, "last_level_bytes", 1),
          .memory_bytes = integer_field(json, "memory_bytes", 0),
          .kind = *kind,
          .gpu = limits_from_json(json.at("limits"))};
}

Json gpu_to_json(const Target& target) {
  return Json::object({{"kind", name_of(target.kind)},
                       {"model", target.model},
                       {"last_level_bytes", target.last_level_bytes},
                       {"memory_bytes", target.memory_bytes},
                       {"limits", limits_to_json(target.gpu)}});
}

}  // namespace

GpuLimits mobile_gpu_limits(int units) {
  return {.units = units,
          .warp = 4,
          .max_registers = 128,
          .threads_per_unit = 256,
          .blocks_per_unit = 16,
          .registers_per_unit = 16384,
          .emulated_shared = true,
          .flops = 2e10 * units,
          .bandwidth = 1e10};
}

// A GPU's units are part of it, since a card may be divided, and a CPU's OpenCL driver given fewer cores.
std::string identity_of(const Target& target, CacheMode cache) {
  const GpuLimits& gpu = target.gpu;
  const std::string details =
      target.kind == TargetKind::kCpu    ? fmt::format("{}/{}t", name_of(target.isa), target.threads)
      : target.kind == TargetKind::kCuda ? fmt::format("sm_{}/{}u", gpu.architecture, gpu.units)
                                         : fmt::format("{}u", gpu.units);
  return fmt::format("{}/{}/{}/{}", name_of(target.kind), target.model, details, name_of(cache));
}

bool runs_code_for(const Target& device, const Target& other) {
  if (device.kind != other.kind) return false;
  switch (device.kind) {
    case TargetKind::kCpu:
      return (device.isa == Isa::kNeon) == (other.isa == Isa::kNeon) && device.isa >= other.isa &&
             std::ranges::all_of(other.features, [&](const std::string& each) { return device.has(each); });
    case TargetKind::kCuda: return device.gpu.architecture == other.gpu.architecture;
    case TargetKind::kOpenCl: break;
  }
  return device.model == other.model;  // its source means what the device's own compiler makes of it
}

std::string_view chip_in(std::string_view identity) {
  if (!identity.ends_with("/warm") && !identity.ends_with("/cold")) return identity;
  identity = identity.substr(0, identity.rfind('/'));
  return identity.starts_with("cpu/") ? identity.substr(0, identity.rfind('/')) : identity;
}

std::string limits_of(const Target& device) {
  const auto bytes = [](int64_t count) { return format_bytes(static_cast<double>(count)); };
  if (device.kind == TargetKind::kCpu) {
    const std::string features = device.features.empty() ? "" : " with " + joined(device.features, " ");
    return fmt::format("{}{}, {} threads, caches of {}, {} and {}, {} of memory", name_of(device.isa),
                       features, device.threads, bytes(device.l1_bytes), bytes(device.l2_bytes),
                       bytes(device.last_level_bytes), bytes(device.memory_bytes));
  }
  const GpuLimits& gpu = device.gpu;
  const std::string cuda =
      device.kind == TargetKind::kCuda
          ? fmt::format("sm_{}, a driver of CUDA {}, ", gpu.architecture, gpu.driver_release)
          : "";
  return fmt::format("{}{} units, {} threads and {} shared in a block, {} of memory", cuda, gpu.units,
                     gpu.max_threads, bytes(std::max(gpu.shared_bytes, gpu.dynamic_shared_bytes)),
                     bytes(device.memory_bytes));
}

std::string_view name_of(Isa isa) { return kIsaNames[static_cast<size_t>(isa)]; }
std::string_view name_of(CacheMode cache) { return cache == CacheMode::kWarm ? "warm" : "cold"; }
std::string_view name_of(TargetKind kind) { return kKindNames[static_cast<size_t>(kind)]; }

std::optional<TargetKind> target_kind_named(std::string_view name) {
  for (size_t i = 0; i < std::size(kKindNames); ++i) {
    if (kKindNames[i] == name) return static_cast<TargetKind>(i);
  }
  return std::nullopt;
}

CacheMode cache_mode_named(std::string_view name) {
  for (const CacheMode cache : {CacheMode::kWarm, CacheMode::kCold}) {
    if (name_of(cache) == name) return cache;
  }
  throw InputError(fmt::format("there is no cache mode \"{}\"", printable(name)),
                   "the modes are warm and cold");
}

Target target_from_json(const Json& json) {
  if (json.find("kind") != nullptr) return gpu_from_json(json);
  return {.model = json.at("model").as_string(),
          .isa = isa_named(json.at("isa").as_string()),
          .threads = static_cast<int>(integer_field(json, "threads", 1, kMostThreads)),
          .l1_bytes = integer_field(json, "l1_bytes", 1),
          .l2_bytes = integer_field(json, "l2_bytes", 1),
          .last_level_bytes = integer_field(json, "last_level_bytes", 1),
          .memory_bytes = integer_field(json, "memory_bytes", 0),
          .features = features_from_json(json)};
}

Json to_json(const Target& target) {
  if (target.kind != TargetKind::kCpu) return gpu_to_json(target);
  Json json = Json::object({{"model", target.model},
                            {"isa", name_of(target.isa)},
                            {"threads", target.threads},
                            {"l1_bytes", target.l1_bytes},
                            {"l2_bytes", target.l2_bytes},
                            {"last_level_bytes", target.last_level_bytes},
                            {"memory_bytes", target.memory_bytes}});
  Json features = Json::array();
  for (const std::string& feature : target.features) features.push_back(feature);
  if (!target.features.empty()) json.set("features", std::move(features));
  return json;
}

}  // namespace autotune
