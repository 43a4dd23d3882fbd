#include "measure/worker_link.h"

#include <algorithm>

namespace autotune {
namespace {

constexpr int64_t kPieceBytes = 1 << 20;
constexpr Seconds kLongestSilence = 15 * kHeartbeatPeriod;
// The supervisor gets this long to end its worker and wait for it.
constexpr Seconds kTimeToLeave = 0.3;
// A driver is slow to give back what it holds, and there may be files to remove.
constexpr Seconds kTimeToLeaveGpu = 3;
// A trial that is nearly done is worth this wait, as ending it costs all that the worker holds.
constexpr Seconds kDeadlineGrace = 0.2;

}  // namespace

WorkerLink::WorkerLink(std::vector<std::string> command, OpenRequest device, std::function<void()> meanwhile)
    : command_(std::move(command)), device_(std::move(device)), meanwhile_(std::move(meanwhile)) {}

template <typename Reply>
Reply WorkerLink::ask(const Frame& request, const Patience& patience) {
  Fault fault;
  try {
    supervisor_->send(request.bytes());
    const Frame reply = await_reply(patience);
    if (reply.kind != FrameKind::kFault) return reply.as<Reply>();
    fault = reply.as<Fault>();
    if (!fault.spares_worker()) forget_worker();
  } catch (const EnvironmentError& error) {
    fault = {FaultKind::kLost, supervisor_->with_errors(error.what()), error.hint()};
    hang_up();
  } catch (...) {
    hang_up();  // or its reply would be taken for that of the next request
    throw;
  }
  throw DeviceFailed(std::move(fault));
}

Target WorkerLink::open(const Patience& patience) {
  if (target_) return *target_;
  if (!supervisor_) supervisor_.emplace(command_);
  const auto opened = ask<Opened>(Frame::of(device_), patience);
  target_ = target_from_json(Json::parse(opened.target));
  device_.threads = target_->threads;
  return *target_;
}

void WorkerLink::upload(BufferKey key, std::span<const std::byte> contents, const Patience& patience) {
  open(patience);
  const std::string_view bytes(reinterpret_cast<const char*>(contents.data()), contents.size());
  UploadRequest request{.key = key, .total_bytes = std::ssize(bytes)};
  do {
    request.piece = bytes.substr(request.offset, kPieceBytes);
    held_ = ask<Done>(Frame::of(request), patience).held;
    request.offset += std::ssize(request.piece);
  } while (request.offset < request.total_bytes);
}

Done WorkerLink::run(const TrialRequest& request, const Patience& patience) {
  open(patience);
  Done done = ask<Done>(Frame::of(request), patience);
  held_ = done.held;
  return done;
}

std::string WorkerLink::fetch(int32_t buffer, int64_t bytes, const Patience& patience) {
  std::string contents;
  for (int64_t offset = 0; offset < bytes; offset += kPieceBytes)
    contents +=
        ask<Fetched>(Frame::of(FetchRequest{buffer, offset, std::min(kPieceBytes, bytes - offset)}), patience)
            .piece;
  return contents;
}

Frame WorkerLink::await_reply(const Patience& patience) {
  for (Seconds last_heard = monotonic_now();;) {
    patience.check(kDeadlineGrace);
    meanwhile_();
    supervisor_->exchange(Patience::kTick);
    while (std::optional<Frame> frame = take_frame(supervisor_->output())) {
      if (frame->kind != FrameKind::kHeartbeat) return std::move(*frame);
      last_heard = monotonic_now();
    }
    if (supervisor_->hung_up()) {
      throw EnvironmentError("the worker's supervisor " + supervisor_->stop(kTimeToLeave).describe());
    }
    if (monotonic_now() - last_heard > kLongestSilence) {
      throw EnvironmentError("the worker's supervisor was silent for " + format_seconds(kLongestSilence));
    }
  }
}

void WorkerLink::forget_worker() {
  target_.reset();
  held_.clear();
}

void WorkerLink::hang_up() {
  if (supervisor_)
    supervisor_->stop(device_.target.kind == TargetKind::kCpu ? kTimeToLeave : kTimeToLeaveGpu);
  supervisor_.reset();
  forget_worker();
}

}  // namespace autotune
