// What this machine's processor says of itself.
#pragma once

#include <string>
#include <vector>

#include "target/target.h"

namespace autotune {

// The widest that both the processor and the operating system support.
Isa best_isa();
// What they support beyond that.
std::vector<std::string> cpu_features();

// QEMU reads the whole of a masked x86 vector, so it faults on lanes that no chip would touch.
bool reads_masked_lanes();

std::string chip_model(int cpu);

// An x86 brand string without its trade marks. Hypervisors often report only "AMD EPYC" or the like; a
// name with no model number gets the family and model, which tell the generations apart.
std::string x86_model_name(std::string brand, unsigned family, unsigned model);

}  // namespace autotune
