// What --target names: a device of this machine, or a preset, which describes one that need not be here.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "target/target.h"

namespace autotune {

// Case, '-', '_' and spaces are ignored. Aliases such as "1050ti" and "sm_90" are known too. CUDA and
// OpenCL have the same presets.
std::optional<Target> preset_named(std::string_view name, TargetKind kind = TargetKind::kCuda);
std::vector<std::string> preset_names(TargetKind kind = TargetKind::kCuda);

// Of one kind, that a search for devices looks for.
inline constexpr int kMostDevices = 64;

struct TargetChoice {
  TargetKind kind = TargetKind::kCpu;
  int32_t index = 0;           // among the devices of its kind
  std::string preset;          // as preset_names() spells it; empty for a real device
  std::string opencl_library;  // empty for the system's ICD loader
  // Further devices to pool with it. Each gets a worker of its own, so they do not travel.
  std::vector<int32_t> more_indices;

  static auto fields(auto& c) { return std::tie(c.kind, c.index, c.preset, c.opencl_library); }
};

// "cpu", "cuda" or "opencl". Each may add ":PRESET", and the last two ":INDEX" or ":INDEX,INDEX...".
// Throws InputError.
TargetChoice parse_target(std::string_view text);
// What parse_target reads.
std::string to_string(const TargetChoice& choice);
// Of a choice with a preset. An NVIDIA card may be programmed in OpenCL too.
Target preset_target(const TargetChoice& choice);
// Throws InputError for a choice with a preset, on which nothing can run.
void require_real_device(const TargetChoice& choice);
// Throws InputError for --threads or --opencl-library with a kind of target that has no use for it.
void refuse_idle_flags(const TargetChoice& choice, bool has_threads);

}  // namespace autotune
