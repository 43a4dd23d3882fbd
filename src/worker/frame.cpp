#include "worker/frame.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>

#include "support/files.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr std::string_view kMagic = "ATUN";
constexpr size_t kHeaderBytes = 12;
constexpr size_t kQuotedBytes = 80;

struct FrameHeader {
  uint16_t version = 0;
  FrameKind kind = FrameKind::kHeartbeat;
  uint32_t size = 0;

  static auto fields(auto& h) { return std::tie(h.version, h.kind, h.size); }
};

void check_size(size_t size) {
  if (size > kLargestPayload) {
    throw EnvironmentError(fmt::format("a message has {} bytes; the limit is {}", size, kLargestPayload));
  }
}

FrameHeader parse_header(std::string_view bytes) {
  if (!bytes.starts_with(kMagic)) {
    throw EnvironmentError(fmt::format("expected autotune's protocol, but read \"{}\"",
                                       printable(bytes.substr(0, kQuotedBytes))));
  }
  bytes.remove_prefix(kMagic.size());
  const auto header = wire::take<FrameHeader>(bytes);
  if (header.version != kProtocolVersion) {
    throw EnvironmentError(fmt::format("the other end speaks protocol version {}, and this one version {}",
                                       header.version, kProtocolVersion),
                           "use the same release of autotune at both ends");
  }
  check_size(header.size);
  return header;
}

std::optional<std::string> read_exactly(int fd, size_t size) {
  std::string bytes(size, '\0');
  for (size_t done = 0; done < size;) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd, &bytes[done], size - done));
    if (count <= 0) return std::nullopt;
    done += count;
  }
  return bytes;
}

}  // namespace

std::string Frame::bytes() const {
  check_size(payload.size());
  const FrameHeader header{kProtocolVersion, kind, static_cast<uint32_t>(payload.size())};
  return std::string(kMagic) + wire::encode(header) + payload;
}

// Text has no NUL, and a header has one in its version and another in its kind.
std::optional<size_t> find_first_frame(std::string_view stream) {
  for (size_t at = stream.find(kMagic); at != std::string_view::npos; at = stream.find(kMagic, at + 1)) {
    const std::string_view rest = stream.substr(at + kMagic.size());
    if (rest.size() >= 4 && rest[1] == '\0' && rest[3] == '\0') return at;
  }
  return std::nullopt;
}

std::optional<Frame> take_frame(std::string& stream) {
  if (stream.size() < kHeaderBytes) return std::nullopt;
  const FrameHeader header = parse_header(stream);
  if (stream.size() < kHeaderBytes + header.size) return std::nullopt;
  Frame frame{header.kind, stream.substr(kHeaderBytes, header.size)};
  stream.erase(0, kHeaderBytes + header.size);
  return frame;
}

std::optional<Frame> read_frame(int fd) {
  const std::optional<std::string> start = read_exactly(fd, kHeaderBytes);
  if (!start) return std::nullopt;
  const FrameHeader header = parse_header(*start);
  std::optional<std::string> payload = read_exactly(fd, header.size);
  if (!payload) return std::nullopt;
  return Frame{header.kind, std::move(*payload)};
}

bool write_frame(int fd, const Frame& frame) { return write_all(fd, frame.bytes()); }

}  // namespace autotune
