// The supervisor's end of the link, on standard input and output. It keeps listening while a request is
// served, so as to notice a host that has hung up or fallen silent.
#pragma once

#include <deque>
#include <optional>
#include <string>

#include "support/units.h"
#include "worker/frame.h"

namespace autotune {

// Its calls throw Interrupted, and what take_frame throws.
class HostEnd {
 public:
  // Waits for it. Nothing once the host has gone.
  std::optional<Frame> next_request();
  // False if nobody listens any more.
  bool reply(const Frame& frame);

  bool is_there();
  void limit_silence(std::optional<Seconds> limit) { longest_silence_ = limit; }
  // Sends a heartbeat if one is due.
  void beat();

 private:
  void listen(Seconds timeout);

  std::string stream_;
  std::deque<Frame> requests_;
  size_t queued_bytes_ = 0;
  bool is_gone_ = false;
  std::optional<Seconds> longest_silence_;
  Seconds last_heard_ = monotonic_now();
  Seconds last_spoke_ = monotonic_now();
};

}  // namespace autotune
