// The envelope of every message between our processes: "ATUN", the protocol's version, the message's
// kind and its size. That much never changes, so any two versions can at least name their difference.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "plan/wire.h"

namespace autotune {

// Rises with any change to a message, to a Plan or to how kernels are called and checked.
inline constexpr uint16_t kProtocolVersion = 13;
inline constexpr uint32_t kLargestPayload = 64 << 20;

enum class FrameKind : uint16_t {
  kOpen,
  kOpened,
  kUpload,
  kTrial,
  kDone,
  kFault,
  kHeartbeat,
  kBuild,
  kBuilt,
  kFetch,
  kFetched,
  kTime,
  kTimed,
  kLoad,
  kLoaded,
  kPrecompile,
  kQueued,
  kCompile,
  kProgramBinary
};

struct Frame {
  FrameKind kind = FrameKind::kHeartbeat;
  std::string payload;

  template <typename Message>
  static Frame of(const Message& message) {
    return {Message::kKind, wire::encode(message)};
  }

  template <typename Message>
  Message as() const {
    if (kind != Message::kKind) throw EnvironmentError("a message of an unexpected kind arrived");
    return wire::decode<Message>(payload);
  }

  std::string bytes() const;
};

// Where the first header starts, in a stream that may open with what a login script has printed.
std::optional<size_t> find_first_frame(std::string_view stream);

// All of these throw EnvironmentError for garbage, another version or an oversized frame.

// Removes the first frame from a stream, once the whole of it has arrived.
std::optional<Frame> take_frame(std::string& stream);
// Waits for the next frame; nothing at the end of the input.
std::optional<Frame> read_frame(int fd);
// False if nobody listens any more.
bool write_frame(int fd, const Frame& frame);

}  // namespace autotune
