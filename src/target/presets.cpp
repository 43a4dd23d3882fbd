#include "target/presets.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr int64_t kKiB = 1 << 10;
constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kGiB = 1 << 30;

// What tells one NVIDIA card from another.
struct Card {
  const char* model;
  int architecture;
  int units;
  int threads_per_unit;
  int blocks_per_unit;
  int64_t shared_per_unit;
  int64_t l2_bytes;
  int64_t memory_bytes;
  double bandwidth;
  double flops;
};

// From sm_80 on, the system keeps 1 KiB of a unit's for each block. Before sm_70 no launch may ask for more.
int64_t dynamic_shared_bytes_of(const Card& card) {
  return card.architecture < 70 ? 48 * kKiB : card.shared_per_unit - (card.architecture >= 80 ? kKiB : 0);
}

Target nvidia(const Card& card) {
  return {.model = card.model,
          .last_level_bytes = card.l2_bytes,
          .memory_bytes = card.memory_bytes,
          .kind = TargetKind::kCuda,
          .gpu = {.architecture = card.architecture,
                  .units = card.units,
                  .max_threads = 1024,
                  .threads_per_unit = card.threads_per_unit,
                  .blocks_per_unit = card.blocks_per_unit,
                  .shared_bytes = 48 * kKiB,
                  .dynamic_shared_bytes = dynamic_shared_bytes_of(card),
                  .shared_per_unit = card.shared_per_unit,
                  .flops = card.flops,
                  .bandwidth = card.bandwidth}};
}

Target mali_t860() {
  return {.model = "Mali-T860",
          .last_level_bytes = 256 * kKiB,
          .memory_bytes = 2 * kGiB,
          .kind = TargetKind::kOpenCl,
          .gpu = mobile_gpu_limits(4)};
}

struct Preset {
  std::vector<std::string> names;  // its own, then its aliases
  Target target;
};

const std::vector<Preset>& gpu_presets() {
  static const std::vector<Preset> all = {
      {{"gtx1050ti", "1050ti", "sm_61"},
       nvidia({"GTX 1050 Ti", 61, 6, 2048, 32, 96 * kKiB, kMiB, 4 * kGiB, 112e9, 2.1e12})},
      {{"gtx1070ti", "1070ti"},
       nvidia({"GTX 1070 Ti", 61, 19, 2048, 32, 96 * kKiB, 2 * kMiB, 8 * kGiB, 256e9, 8.2e12})},
      {{"v100", "v100-sxm2", "sm_70"},
       nvidia({"V100 SXM2", 70, 80, 2048, 32, 96 * kKiB, 6 * kMiB, 16 * kGiB, 900e9, 15.7e12})},
      {{"t4", "sm_75"}, nvidia({"T4", 75, 40, 1024, 16, 64 * kKiB, 4 * kMiB, 16 * kGiB, 320e9, 8.1e12})},
      {{"a100", "sm_80"},
       nvidia({"A100", 80, 108, 2048, 32, 164 * kKiB, 40 * kMiB, 40 * kGiB, 1555e9, 19.5e12})},
      {{"rtx3090", "3090", "sm_86"},
       nvidia({"RTX 3090", 86, 82, 1536, 16, 100 * kKiB, 6 * kMiB, 24 * kGiB, 936e9, 35.6e12})},
      {{"agx-orin", "jetson-agx-orin", "orin", "sm_87"},
       nvidia({"Jetson AGX Orin", 87, 16, 1536, 16, 164 * kKiB, 4 * kMiB, 64 * kGiB, 204.8e9, 5.3e12})},
      {{"rtx4090", "4090", "sm_89"},
       nvidia({"RTX 4090", 89, 128, 1536, 24, 100 * kKiB, 72 * kMiB, 24 * kGiB, 1008e9, 82.6e12})},
      {{"h100", "h100-sxm", "sm_90"},
       nvidia({"H100 SXM", 90, 132, 2048, 32, 228 * kKiB, 50 * kMiB, 80 * kGiB, 3350e9, 67e12})},
      {{"h100-pcie"},
       nvidia({"H100 PCIe", 90, 114, 2048, 32, 228 * kKiB, 50 * kMiB, 80 * kGiB, 2000e9, 51e12})},
      {{"b200", "sm_100"},
       nvidia({"B200", 100, 148, 2048, 32, 228 * kKiB, 126 * kMiB, 180 * kGiB, 7700e9, 75e12})},
      {{"rtx5090", "5090", "sm_120"},
       nvidia({"RTX 5090", 120, 170, 1536, 24, 100 * kKiB, 96 * kMiB, 32 * kGiB, 1792e9, 104.8e12})},
      {{"mali-t860", "mali-t860-mp4", "t860", "mali"}, mali_t860()}};
  return all;
}

// Four cores of it. The caches are in KiB.
Target chip_with(const char* model, Isa isa, int64_t l1, int64_t l2, int64_t last_level,
                 std::vector<std::string> features) {
  return {.model = model,
          .isa = isa,
          .threads = 4,
          .l1_bytes = l1 * kKiB,
          .l2_bytes = l2 * kKiB,
          .last_level_bytes = last_level * kKiB,
          .memory_bytes = 16 * kGiB,
          .features = std::move(features)};
}

const std::vector<Preset>& cpu_presets() {
  static const std::vector<Preset> all = {
      {{"zen3"}, chip_with("Zen 3", Isa::kAvx2, 32, 512, 32768, {})},
      {{"zen4"}, chip_with("Zen 4", Isa::kAvx512, 32, 1024, 32768, {"avx512vnni", "avx512bf16"})},
      {{"alder-lake"}, chip_with("Alder Lake", Isa::kAvx2, 48, 1280, 30720, {"avxvnni"})},
      {{"skylake-sp"}, chip_with("Skylake-SP", Isa::kAvx512, 32, 1024, 33792, {})},
      {{"sapphire-rapids"},
       chip_with("Sapphire Rapids", Isa::kAvx512, 48, 2048, 61440, {"avxvnni", "avx512vnni", "avx512bf16"})},
      {{"cortex-a72"}, chip_with("Cortex-A72", Isa::kNeon, 32, 256, 1024, {})},
      {{"neoverse-n1", "graviton2"}, chip_with("Neoverse N1", Isa::kNeon, 64, 1024, 32768, {"dotprod"})},
      {{"neoverse-v1", "graviton3"},
       chip_with("Neoverse V1", Isa::kNeon, 64, 1024, 32768, {"dotprod", "i8mm"})}};
  return all;
}

const std::vector<Preset>& presets_for(TargetKind kind) {
  return kind == TargetKind::kCpu ? cpu_presets() : gpu_presets();
}

std::string plain(std::string_view name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](char c) { return c == '-' || c == '_' || c == ' '; });
  return letters;
}

const Preset* find_preset(TargetKind kind, std::string_view name) {
  for (const Preset& preset : presets_for(kind)) {
    if (std::ranges::find(preset.names, plain(name), plain) != preset.names.end()) return &preset;
  }
  return nullptr;
}

// Nothing unless the text is a list of numbers.
std::optional<std::vector<int32_t>> as_indices(std::string_view text) {
  std::vector<int32_t> indices;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    const std::optional<int32_t> index = parse_number<int32_t>(text.substr(start, end - start));
    if (!index || *index < 0) return std::nullopt;
    if (std::ranges::find(indices, *index) != indices.end())
      throw InputError(fmt::format("--target: device {} is named twice", *index));
    indices.push_back(*index);
    start = end + 1;
  }
  return indices;
}

std::string preset_for(TargetKind kind, std::string_view name) {
  const Preset* preset = find_preset(kind, name);
  if (preset == nullptr && kind == TargetKind::kCpu) {
    throw InputError(fmt::format("--target: there is no target \"cpu:{}\"", printable(name)),
                     "write cpu, or add one of the presets " + joined(preset_names(kind), ", "));
  }
  if (preset == nullptr) {
    throw InputError(
        fmt::format("--target: \"{}\" is neither a device's number nor a preset", printable(name)),
        "devices count from 0, and the presets are " + joined(preset_names(), ", "));
  }
  if (kind == TargetKind::kCuda && preset->target.kind != kind) {
    throw InputError(fmt::format("--target: the {} does not run CUDA", preset->target.model),
                     "use opencl:" + preset->names.front());
  }
  return preset->names.front();
}

}  // namespace

std::optional<Target> preset_named(std::string_view name, TargetKind kind) {
  const Preset* preset = find_preset(kind, name);
  return preset != nullptr ? std::optional(preset->target) : std::nullopt;
}

std::vector<std::string> preset_names(TargetKind kind) {
  std::vector<std::string> names;
  for (const Preset& preset : presets_for(kind)) names.push_back(preset.names.front());
  return names;
}

TargetChoice parse_target(std::string_view text) {
  const size_t colon = text.find(':');
  const std::optional<TargetKind> kind = target_kind_named(text.substr(0, colon));
  if (!kind) {
    throw InputError(fmt::format("--target: there is no target \"{}\"", printable(text)),
                     "the targets are cpu, cuda and opencl; each may add :PRESET, and the last two :INDEX");
  }
  if (colon == std::string_view::npos) return {.kind = *kind};
  const std::string_view device = text.substr(colon + 1);
  if (const auto indices = as_indices(device); indices && kind != TargetKind::kCpu)
    return {.kind = *kind, .index = indices->front(), .more_indices = {indices->begin() + 1, indices->end()}};
  return {.kind = *kind, .preset = preset_for(*kind, device)};
}

std::string to_string(const TargetChoice& choice) {
  std::string device = choice.preset.empty() ? std::to_string(choice.index) : choice.preset;
  for (const int32_t index : choice.more_indices) device += fmt::format(",{}", index);
  return device == "0" ? std::string(name_of(choice.kind))
                       : fmt::format("{}:{}", name_of(choice.kind), device);
}

Target preset_target(const TargetChoice& choice) {
  Target target = preset_named(choice.preset, choice.kind).value();
  target.kind = choice.kind;
  return target;
}

void require_real_device(const TargetChoice& choice) {
  if (choice.preset.empty()) return;
  throw InputError(
      fmt::format("--target: {} is a preset, and nothing can be measured on one", to_string(choice)),
      fmt::format("use --target {} on a machine that has the device; \"autotune space\" inspects a preset",
                  name_of(choice.kind)));
}

void refuse_idle_flags(const TargetChoice& choice, bool has_threads) {
  if (has_threads && choice.kind != TargetKind::kCpu) {
    throw InputError(fmt::format("--threads: it is for the CPU, and the target is {}", to_string(choice)),
                     "omit it; a GPU kernel's threads are among the knobs that are searched");
  }
  if (!choice.opencl_library.empty() && choice.kind != TargetKind::kOpenCl) {
    throw InputError(fmt::format("--opencl-library: the target is {}", to_string(choice)),
                     "add --target opencl");
  }
}

}  // namespace autotune
