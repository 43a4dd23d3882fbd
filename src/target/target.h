// What a device is and can do. The worker reports it; the host schedules and compiles for it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/json.h"

namespace autotune {

enum class Isa : uint8_t { kSse2, kAvx2, kAvx512, kNeon };

// Whether a kernel finds its constants in the caches, or in memory as it does inside a large network.
enum class CacheMode : uint8_t { kWarm, kCold };

enum class TargetKind : uint8_t { kCpu, kCuda, kOpenCl };

// Of a CUDA or OpenCL device, in CUDA's words. Where OpenCL does not say, a cautious guess.
struct GpuLimits {
  int architecture = 0;    // CUDA's, as in sm_90
  int driver_release = 0;  // as in CUDA 12; 0 where there is no driver
  int units = 1;
  int warp = 32;            // 1 where a block's threads run one after another, as on a CPU
  int vector_lanes = 4;     // the widest vector of floats worth using
  int max_threads = 256;    // of a block
  int max_registers = 255;  // of a thread, in floats
  int threads_per_unit = 2048;
  int blocks_per_unit = 32;
  int64_t registers_per_unit = 65536;
  int64_t shared_bytes = 32 << 10;   // that a block may declare
  int64_t dynamic_shared_bytes = 0;  // that a CUDA launch may ask for instead
  int64_t shared_per_unit = 64 << 10;
  int64_t max_blocks = (int64_t{1} << 31) - 1;
  bool emulated_shared = false;  // it is cached global memory, so staging seldom pays
  double flops = 1e12;           // a second, in float32. These two only order the space
  double bandwidth = 1e11;       // of memory, in bytes a second
  std::string driver;            // OpenCL's, with its version: it is the compiler

  bool is_serial() const { return warp == 1; }
};

// Of a GPU like Mali's: narrow, with few registers, and with no memory of its own.
GpuLimits mobile_gpu_limits(int units);

// Of a GPU, only the model, the last level (its L2), the memory, the kind and the limits say anything.
struct Target {
  std::string model;  // the chip, specific enough to tell generations apart
  Isa isa = Isa::kSse2;
  int threads = 1;
  int64_t l1_bytes = 32 << 10;  // of one core
  int64_t l2_bytes = 1 << 20;   // of one core
  int64_t last_level_bytes = 8 << 20;
  int64_t memory_bytes = 0;  // that a process may use
  TargetKind kind = TargetKind::kCpu;
  GpuLimits gpu;                      // unless it is a CPU
  std::vector<std::string> features;  // of a CPU, beyond its instruction set, by the names in ir/dot.cpp

  // Every target has the empty one.
  bool has(std::string_view feature) const {
    return feature.empty() || std::ranges::find(features, feature) != features.end();
  }
  int float_lanes() const { return isa == Isa::kAvx512 ? 16 : isa == Isa::kAvx2 ? 8 : 4; }
  int vector_registers() const { return isa == Isa::kAvx512 || isa == Isa::kNeon ? 32 : 16; }
  // Then a compiler at work would disturb its timings.
  bool uses_host_cores() const { return kind == TargetKind::kCpu || gpu.is_serial(); }
};

// Covers all that changes timings: two times may be compared only under one identity.
std::string identity_of(const Target& target, CacheMode cache);
// An identity less its cache mode and a CPU's threads. Text that is no identity stays as it is.
std::string_view chip_in(std::string_view identity);
// Whether the device can run the very kernels that were made for the other.
bool runs_code_for(const Target& device, const Target& other);

// One line, for people.
std::string limits_of(const Target& device);

std::string_view name_of(Isa isa);
std::string_view name_of(CacheMode cache);
std::string_view name_of(TargetKind kind);
// What its code is for, as the runtime spells it: a CPU's instruction set, or "cuda" or "opencl".
inline std::string isa_name_of(const Target& target) {
  return std::string(target.kind == TargetKind::kCpu ? name_of(target.isa) : name_of(target.kind));
}
std::optional<TargetKind> target_kind_named(std::string_view name);
// These throw InputError.
CacheMode cache_mode_named(std::string_view name);
Target target_from_json(const Json& json);
Json to_json(const Target& target);

}  // namespace autotune
