// The builder processes, as the host sees them. They start when first needed and serve until they fault.
#pragma once

#include <deque>
#include <map>
#include <memory>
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

// Builds go on while the host does other things, as long as it calls tend() now and then.
class BuilderPool {
 public:
  using Ticket = uint64_t;

  // With one builder, until it is resized.
  explicit BuilderPool(std::vector<std::string> command) : command_(std::move(command)), slots_(1) {}

  int size() const { return static_cast<int>(slots_.size()); }
  void resize(int size) { slots_.resize(size); }

  // The request goes to the next builder that is free, with `limit` to finish it.
  Ticket submit(const BuildRequest& request, Seconds limit);
  // Without waiting, collects what is finished and hands out what is queued.
  void tend();
  bool is_finished(Ticket ticket) const { return finished_.contains(ticket); }
  // Until some builder has made progress, or for a tick.
  void wait(const Patience& patience);
  // Waits for it.
  BuildResult take(Ticket ticket, const Patience& patience);
  // Forgets every ticket. Afterwards no builder is at work.
  void cancel_all();

  // Ahead of the queue; if asked, on a new process.
  BuildResult build_now(const BuildRequest& request, Seconds limit, bool afresh, const Patience& patience);

 private:
  struct Job {
    Ticket ticket = 0;
    std::string request;  // framed
    Seconds limit = 0;
    bool afresh = false;
  };

  struct Slot {
    std::unique_ptr<Process> process;
    std::optional<Job> job;  // that it is working on
    Seconds started = 0;
  };

  void hand_out();
  void collect(Slot& slot);
  void exchange(Seconds timeout);

  std::vector<std::string> command_;
  std::vector<Slot> slots_;
  std::deque<Job> queue_;
  std::map<Ticket, BuildResult> finished_;
  Ticket next_ticket_ = 0;
};

}  // namespace autotune
