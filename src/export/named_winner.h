// What the CPU's and the GPUs' halves of write_winners share.
#pragma once

#include <string>
#include <vector>

#include "export/winners.h"

namespace autotune::exported {

struct NamedWinner : Winner {
  std::string prefix;   // of its functions and macros
  std::string comment;  // for the header: what it is, and its tensors
  Json entry;           // of the manifest
};

struct KernelSet {
  std::vector<NamedWinner> winners;
  Target device;
  CacheMode cache = CacheMode::kWarm;
  Destination destination;

  std::string title() const { return "Tuned kernels for " + identity_of(device, cache) + "."; }
  void write_manifest() const;
};

void write_cpu_winners(KernelSet& kernel_set);
void write_gpu_winners(KernelSet& kernel_set);

// What C calls a task's tensors, by id.
std::vector<std::string> parameter_names(const Compute& compute);

}  // namespace autotune::exported
