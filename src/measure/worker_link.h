// The host's end of the protocol: starts `autotune serve`, and starts it again when it is lost.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "measure/patience.h"
#include "support/process.h"
#include "worker/protocol.h"

namespace autotune {

// Its requests throw what Patience::check throws, and DeviceFailed. Unless that fault spares the worker,
// the device then holds nothing, and the next request goes to a fresh worker.
class WorkerLink {
 public:
  // `meanwhile` is called now and then during every wait.
  WorkerLink(std::vector<std::string> command, OpenRequest device, std::function<void()> meanwhile);
  WorkerLink(const WorkerLink&) = delete;
  WorkerLink& operator=(const WorkerLink&) = delete;
  ~WorkerLink() { hang_up(); }

  // Starts a worker unless there is one. Later workers get as many threads as the first.
  Target open(const Patience& patience);
  const BufferKeys& held() const { return held_; }
  void upload(BufferKey key, std::span<const std::byte> contents, const Patience& patience);
  Done run(const TrialRequest& request, const Patience& patience);
  // A buffer of the plan that was run last.
  std::string fetch(int32_t buffer, int64_t bytes, const Patience& patience);

 private:
  template <typename Reply>
  Reply ask(const Frame& request, const Patience& patience);
  Frame await_reply(const Patience& patience);
  void forget_worker();
  void hang_up();

  std::vector<std::string> command_;
  OpenRequest device_;
  std::function<void()> meanwhile_;
  std::optional<Process> supervisor_;
  std::optional<Target> target_;  // while there is a worker
  BufferKeys held_;
};

}  // namespace autotune
