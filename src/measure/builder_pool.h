// The builder processes, as the host sees them. They start when first needed and serve until they fault.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "measure/builder.h"
#include "measure/patience.h"
#include "support/process.h"

namespace autotune {

struct BuildResult {
  BuildReply reply;
  // The builder died or overstayed. Then the failure's blame is only a suspicion.
  bool builder_failed = false;
  Seconds seconds = 0;
};

class BuilderPool {
 public:
  BuilderPool(std::vector<std::string> command, int size);

  int size() const { return static_cast<int>(slots_.size()); }

  // Gives each request to the next builder that is free, with `limit` to finish it.
  // When this returns or throws, no builder is at work.
  std::vector<BuildResult> build(std::span<const BuildRequest> requests, Seconds limit,
                                 const Patience& patience);
  // Alone, on a new process.
  BuildResult build_afresh(const BuildRequest& request, Seconds limit, const Patience& patience);

 private:
  struct Slot {
    std::unique_ptr<Process> process;
    std::optional<size_t> request;  // that it is working on
    Seconds started = 0;
  };

  void hand_out(Slot& slot, const BuildRequest& request, size_t position);
  void await_builders(Seconds timeout);
  static std::optional<BuildResult> collect(Slot& slot, Seconds limit);

  std::vector<std::string> command_;
  std::vector<Slot> slots_;
};

}  // namespace autotune
