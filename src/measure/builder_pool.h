// The builder processes, as the host sees them. They start when first needed and serve until they fault.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "measure/builder.h"
#include "measure/deadline.h"
#include "support/process.h"
#include "support/strands.h"

namespace autotune {

struct BuildResult {
  BuildReply reply;
  // The builder died or timed out. Then the failure's blame is only a suspicion.
  bool builder_failed = false;
  Seconds seconds = 0;
};

// Builds go on whenever the host waits for anything, since a strand of its own tends them.
class BuilderPool {
 public:
  // Empty until the build is finished. To drop it cancels the build.
  using Order = std::shared_ptr<std::optional<BuildResult>>;

  // While one lives no ordinary build starts, so that kernels can be timed on the host's cores.
  using Pause = std::shared_ptr<void>;

  // With one builder, until it grows.
  explicit BuilderPool(std::vector<std::string> command);

  int size() const { return size_; }
  void grow_to(int size) { size_ = std::max(size_, size); }

  // The request goes to the next builder that is free, with `limit` to finish it.
  Order submit(const BuildRequest& request, Seconds limit);
  void wait(const Condition& until, const Deadline& deadline);

  // Ahead of the queue, and even during a pause; if asked, on a new process.
  BuildResult build_now(const BuildRequest& request, Seconds limit, bool afresh, const Deadline& deadline);

  // Waits until no builder is at work.
  Pause pause(const Deadline& deadline);

 private:
  struct Job {
    Order::weak_type result;
    std::string request;  // framed
    Seconds limit = 0;
    bool urgent = false;
    bool afresh = false;
  };
  struct Slot {
    std::unique_ptr<Process> process;
    std::optional<Job> job;  // that it is working on
    Seconds started = 0;
  };

  [[noreturn]] void tend();
  bool can_hand_out() const;
  bool has_cancelled_job() const;
  void hand_out();
  static void collect(Slot& slot);

  std::vector<std::string> command_;
  int size_ = 1;
  std::vector<Slot> slots_;  // only `tend` changes them
  std::deque<Job> queue_;
  Pause::weak_type pause_;
  Strand tender_;
};

}  // namespace autotune
