#include "worker/host_end.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "support/interrupt.h"
#include "worker/protocol.h"

namespace autotune {
namespace {

// Past this, a host that sends ahead has to wait.
constexpr size_t kMostQueuedBytes = 16 << 20;

size_t weight_of(const Frame& frame) { return sizeof frame + frame.payload.size(); }

}  // namespace

std::optional<Frame> HostEnd::next_request() {
  while (requests_.empty() && !is_gone_) {
    listen(kHeartbeatPeriod);
    if (!stream_.empty()) beat();  // a long request on a slow link
  }
  if (requests_.empty()) return std::nullopt;
  Frame request = std::move(requests_.front());
  requests_.pop_front();
  queued_bytes_ -= weight_of(request);
  last_spoke_ = monotonic_now();
  return request;
}

bool HostEnd::reply(const Frame& frame) {
  last_spoke_ = monotonic_now();
  return write_frame(STDOUT_FILENO, frame);
}

bool HostEnd::is_there() {
  listen(0);
  return !is_gone_;
}

void HostEnd::beat() {
  if (monotonic_now() - last_spoke_ >= kHeartbeatPeriod) reply({FrameKind::kHeartbeat, {}});
}

void HostEnd::listen(Seconds timeout) {
  throw_if_interrupted();
  const bool has_room = queued_bytes_ < kMostQueuedBytes;
  pollfd input{STDIN_FILENO, static_cast<short>(has_room ? POLLIN : POLLRDHUP), 0};
  if (poll(&input, 1, static_cast<int>(timeout * 1e3)) <= 0) {
    if (!has_room) last_heard_ = monotonic_now();
    if (longest_silence_ && monotonic_now() - last_heard_ > *longest_silence_) is_gone_ = true;
    return;
  }
  char buffer[1 << 16];
  const ssize_t count = has_room ? read(STDIN_FILENO, buffer, sizeof buffer) : 0;
  if (count < 0 && (errno == EINTR || errno == EAGAIN)) return;
  if (count <= 0) {
    is_gone_ = true;
    return;
  }
  last_heard_ = monotonic_now();
  stream_.append(buffer, count);
  while (std::optional<Frame> frame = take_frame(stream_)) {
    if (frame->kind == FrameKind::kHeartbeat) continue;
    queued_bytes_ += weight_of(*frame);
    requests_.push_back(std::move(*frame));
  }
}

}  // namespace autotune
