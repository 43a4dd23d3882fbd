#include "target/chip.h"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <fstream>
#include <sstream>
#include <vector>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "runtime/c_runtime.h"
#include "support/text.h"

namespace autotune {
namespace {

bool is_model_number(const std::string& word) {
  int digits = 0;
  for (const char c : word) digits += c >= '0' && c <= '9' ? 1 : 0;
  return digits >= 3 && !word.ends_with("Hz");
}

}  // namespace

std::string x86_model_name(std::string brand, unsigned family, unsigned model) {
  for (const std::string_view mark : {"(R)", "(TM)", "(tm)"}) {
    for (size_t at = 0; (at = brand.find(mark)) != std::string::npos;) brand.replace(at, mark.size(), " ");
  }
  std::vector<std::string> words;
  bool specific = false;
  std::istringstream stream(brand);
  for (std::string word; stream >> word;) {
    specific = specific || is_model_number(word);
    if (word != "CPU" && word != "Processor") words.push_back(word);
  }
  if (!specific) words.push_back(fmt::format("(family {} model {})", family, model));
  return joined(words, " ");
}

Isa best_isa() {
  for (const Isa isa : {Isa::kAvx512, Isa::kAvx2, Isa::kNeon}) {
    if (at_can_run(std::string(name_of(isa)).c_str())) return isa;
  }
  return Isa::kSse2;
}

std::vector<std::string> cpu_features() {
  std::vector<std::string> features;
  for (int i = 0; at_feature_name(i) != nullptr; ++i) {
    if (at_has_feature(at_feature_name(i))) features.emplace_back(at_feature_name(i));
  }
  return features;
}

#if defined(__x86_64__)

bool reads_masked_lanes() {
  constexpr unsigned kHypervisorLeaf = 0x40000000;
  std::array<unsigned, 4> registers{};
  __cpuid(kHypervisorLeaf, registers[0], registers[1], registers[2], registers[3]);
  return std::memcmp(&registers[1], "TCGTCGTCGTCG", 12) == 0;
}

std::string chip_model(int) {
  const auto cpuid = [](unsigned leaf) {
    std::array<unsigned, 4> registers{};
    __get_cpuid(leaf, registers.data(), &registers[1], &registers[2], &registers[3]);
    return registers;
  };
  char brand[49] = {};
  for (unsigned part = 0; part < 3; ++part)
    std::memcpy(brand + 16 * part, cpuid(0x80000002 + part).data(), 16);
  const unsigned signature = cpuid(1)[0];
  const unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
  const unsigned model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
  return x86_model_name(brand, family, model);
}

#else

bool reads_masked_lanes() { return false; }

std::string chip_model(int cpu) {
  std::ifstream file(fmt::format("/sys/devices/system/cpu/cpu{}/regs/identification/midr_el1", cpu));
  uint64_t main_id = 0;
  if (!(file >> std::hex >> main_id)) return "AArch64";
  return fmt::format("AArch64 (implementer {:#x} part {:#x})", main_id >> 24 & 0xff, main_id >> 4 & 0xfff);
}

#endif

}  // namespace autotune
