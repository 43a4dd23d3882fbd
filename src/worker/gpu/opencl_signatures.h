// The parameters of a user's OpenCL kernel, from its driver.
//
// A driver gives a typedef's name, not its meaning. So an empty kernel, a probe, is compiled beside the
// user's, with the type's size and class for its required block. The names are kept, so that later configs
// have their probes from the start, and are compiled only once.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "target/opencl_inquiry.h"

namespace autotune::opencl {

class Signatures {
 public:
  // False, with no failure noted, if the launch needs no probes or does not compile with them.
  bool load_with_probes(at_opencl& own, const Launch& launch, at_gpu_kernel& kernel) const;

  // Nothing if the driver does not tell.
  std::optional<Signature> of(at_opencl& own, const at_gpu_kernel& kernel, const Launch& launch);

 private:
  void resolve_typedefs(at_opencl& own, const at_gpu_kernel& kernel, const Launch& launch,
                        Signature& signature);

  std::map<std::string, std::set<std::string>> typedefs_;  // by entry
};

}  // namespace autotune::opencl
