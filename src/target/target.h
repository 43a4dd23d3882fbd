// What a device is and can do. The worker reports it; the host schedules and compiles for it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/json.h"

namespace autotune {

enum class Isa : uint8_t { kSse2, kAvx2, kAvx512, kNeon };

// Whether a kernel finds its constants in the caches, or in memory as it does inside a large network.
enum class CacheMode : uint8_t { kWarm, kCold };

struct Target {
  std::string model;  // the chip, specific enough to tell generations apart
  Isa isa = Isa::kSse2;
  int threads = 1;
  int64_t l1_bytes = 32 << 10;  // of one core
  int64_t l2_bytes = 1 << 20;   // of one core
  int64_t last_level_bytes = 8 << 20;
  int64_t memory_bytes = 0;  // that a process may use

  int float_lanes() const { return isa == Isa::kAvx512 ? 16 : isa == Isa::kAvx2 ? 8 : 4; }
  int vector_registers() const { return isa == Isa::kAvx512 || isa == Isa::kNeon ? 32 : 16; }
};

// Covers all that changes timings: two times may be compared only under one identity.
std::string identity_of(const Target& target, CacheMode cache);

std::string_view name_of(Isa isa);
std::string_view name_of(CacheMode cache);
// These throw InputError.
CacheMode cache_mode_named(std::string_view name);
Target target_from_json(const Json& json);
Json to_json(const Target& target);

}  // namespace autotune
