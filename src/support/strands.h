// Several lines of work that take turns, so that each device can be driven by plain sequential code.
//
// A strand runs on a thread of its own, but only one of them (or the thread that made the first) runs at a
// time, and it gives way only inside the functions below. So strands share data with no locks.
#pragma once

#include <poll.h>

#include <exception>
#include <functional>
#include <memory>
#include <span>

#include "support/units.h"

namespace autotune {

using Condition = std::function<bool()>;

// Unwinds a strand that is no longer wanted.
struct Cancelled : std::exception {};

class Strand {
 public:
  // The body starts when the caller next gives way.
  explicit Strand(std::function<void()> body);
  Strand(const Strand&) = delete;
  Strand& operator=(const Strand&) = delete;
  // Makes its next wait throw Cancelled, and waits for it to end.
  ~Strand();

  bool is_done() const;
  // Whatever ended its body, if anything has.
  void rethrow() const;

  struct State;

 private:
  std::shared_ptr<State> state_;
};

// Gives way until a descriptor is ready, the condition holds, a signal comes or the time is up. The condition
// is tested by whichever strand is giving way, so it must be cheap and must not wait.
void give_way(std::span<pollfd> watched, Seconds timeout, const Condition& until = {});
inline void give_way(Seconds timeout, const Condition& until) { give_way({}, timeout, until); }

// Never throws, so a destructor may call it.
void sleep_aside(Seconds duration);

}  // namespace autotune
