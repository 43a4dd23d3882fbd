// Whose fault a failure is. One failure proves nothing: the process may have been killed or starved from
// outside, or spoiled by an earlier candidate. A config is blamed only for doing the same harm twice. A wrong
// answer or a stray access is the exception: a race may show once in a thousand runs, and must still not win.
#pragma once

#include <optional>
#include <vector>

#include "log/outcome.h"
#include "worker/protocol.h"

namespace autotune {

// Its blame is only a suspicion: the config, if a kernel can cause such a fault.
Failure suspicion_from(const Fault& fault);

// The failed attempts at one config. After each, the probe must pass and the process be replaced.
class Evidence {
 public:
  // The verdict, or nothing if it takes another attempt.
  std::optional<Failure> add(Failure suspicion);

 private:
  std::vector<Failure> attempts_;
};

}  // namespace autotune
