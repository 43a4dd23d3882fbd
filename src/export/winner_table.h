// The winners of users' kernels as C data, in the types of runtime/exported/winners.h.
#pragma once

#include <span>
#include <string>

#include "export/tuned_kernel.h"

namespace autotune::exported {

// Each must have a device. Throws InputError.
std::string winner_table(std::span<const TunedKernel> kernels);

// The chip's name as runtime/exported/this_cpu.h takes it.
std::string chip_of(const Target& cpu);
// As a compiler's macro and CMake spell it.
inline const char* processor_of(const Target& cpu) { return cpu.isa == Isa::kNeon ? "aarch64" : "x86_64"; }

}  // namespace autotune::exported
