#include "target/target.h"

#include <fmt/core.h>

#include <iterator>
#include <limits>

#include "support/error.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr std::string_view kIsaNames[] = {"sse2", "avx2", "avx512", "neon"};  // in the order of Isa
constexpr int64_t kMostThreads = 1 << 16;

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

}  // namespace

std::string identity_of(const Target& target, CacheMode cache) {
  return fmt::format("cpu/{}/{}/{}t/{}", target.model, name_of(target.isa), target.threads, name_of(cache));
}

std::string_view name_of(Isa isa) { return kIsaNames[static_cast<size_t>(isa)]; }
std::string_view name_of(CacheMode cache) { return cache == CacheMode::kWarm ? "warm" : "cold"; }

CacheMode cache_mode_named(std::string_view name) {
  for (const CacheMode cache : {CacheMode::kWarm, CacheMode::kCold}) {
    if (name_of(cache) == name) return cache;
  }
  throw InputError(fmt::format("there is no cache mode \"{}\"", printable(name)),
                   "the modes are warm and cold");
}

Target target_from_json(const Json& json) {
  return {.model = json.at("model").as_string(),
          .isa = isa_named(json.at("isa").as_string()),
          .threads = static_cast<int>(integer_field(json, "threads", 1, kMostThreads)),
          .l1_bytes = integer_field(json, "l1_bytes", 1),
          .l2_bytes = integer_field(json, "l2_bytes", 1),
          .last_level_bytes = integer_field(json, "last_level_bytes", 1),
          .memory_bytes = integer_field(json, "memory_bytes", 0)};
}

Json to_json(const Target& target) {
  return Json::object({{"model", target.model},
                       {"isa", name_of(target.isa)},
                       {"threads", target.threads},
                       {"l1_bytes", target.l1_bytes},
                       {"l2_bytes", target.l2_bytes},
                       {"last_level_bytes", target.last_level_bytes},
                       {"memory_bytes", target.memory_bytes}});
}

}  // namespace autotune
