// The host's end of the protocol: starts `autotune serve`, and starts it again when it is lost.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "measure/patience.h"
#include "support/process.h"
#include "worker/protocol.h"

namespace autotune {

// After this the device holds nothing, and the next request goes to a fresh worker.
struct DeviceFailed : std::exception {
  explicit DeviceFailed(Fault fault) : fault(std::move(fault)) {}
  const char* what() const noexcept override { return fault.message.c_str(); }

  Fault fault;
};

// Its requests throw DeviceFailed, and what Patience::check throws.
class WorkerLink {
 public:
  WorkerLink(std::vector<std::string> command, int threads);
  WorkerLink(const WorkerLink&) = delete;
  WorkerLink& operator=(const WorkerLink&) = delete;
  ~WorkerLink() { hang_up(); }

  // Starts a worker unless there is one. Later workers get as many threads as the first.
  Target open(const Patience& patience);
  const BufferKeys& held() const { return held_; }
  void upload(BufferKey key, std::span<const float> values, const Patience& patience);
  // The samples.
  std::vector<Seconds> run(const TrialRequest& request, const Patience& patience);

 private:
  template <typename Reply>
  Reply ask(const Frame& request, const Patience& patience);
  Frame await_reply(const Patience& patience);
  void forget_worker();
  void hang_up();

  std::vector<std::string> command_;
  int threads_;
  std::optional<Process> supervisor_;
  std::optional<Target> target_;  // while there is a worker
  BufferKeys held_;
};

}  // namespace autotune
