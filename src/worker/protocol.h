// What the host and `autotune serve` say to each other. Requests are answered one by one, in order:
//
//   OpenRequest        ->  Opened
//   UploadRequest      ->  Done
//   PrecompileRequest  ->  Queued
//   TrialRequest       ->  Done
//   LoadRequest        ->  Loaded
//   FetchRequest       ->  Fetched
//   TimeRequest        ->  Timed
//
// Any may get a Fault instead. Unless that spares the worker, it is then gone with all that it held, since
// a kernel that has failed may have written anywhere, and the next request must be an OpenRequest. While
// the host waits, it gets a heartbeat every second; over a remote link it sends them too. It may send
// requests ahead of their replies.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/ports.h"
#include "support/units.h"
#include "target/host.h"
#include "target/presets.h"
#include "worker/frame.h"
#include "worker/phase_clock.h"

namespace autotune {

inline constexpr Seconds kHeartbeatPeriod = 1;
// Of an OpenCL device. Each holds a context, and a batch seldom has more configs.
inline constexpr int kMostCompilers = 8;

struct OpenRequest {
  static constexpr FrameKind kKind = FrameKind::kOpen;
  TargetChoice target;
  int32_t threads = 0;  // of a CPU; 0 for its own choice
  Cores cores = Cores::kBig;
  // A dead link gives no sign, so the supervisor leaves if it hears nothing for this long.
  std::optional<Seconds> longest_silence;

  static auto fields(auto& m) { return std::tie(m.target, m.threads, m.cores, m.longest_silence); }
};

// Enough to tell whether two workers, or a worker and the host, would disturb each other.
struct Locality {
  std::string machine;
  std::vector<int32_t> cpus;  // on which its kernels run; none for a GPU

  static auto fields(auto& w) { return std::tie(w.machine, w.cpus); }
};

struct Opened {
  static constexpr FrameKind kKind = FrameKind::kOpened;
  std::string target;  // as JSON
  Locality locality;
  int32_t compilers = 0;  // that an OpenCL device can run at once

  static auto fields(auto& m) { return std::tie(m.target, m.locality, m.compilers); }
};

struct UploadRequest {
  static constexpr FrameKind kKind = FrameKind::kUpload;
  BufferKey key = 0;
  int64_t total_bytes = 0;
  int64_t offset = 0;
  std::string piece;

  static auto fields(auto& m) { return std::tie(m.key, m.total_bytes, m.offset, m.piece); }
};

// The plans of the next trials, in order, so that an OpenCL device can compile several at once.
struct PrecompileRequest {
  static constexpr FrameKind kKind = FrameKind::kPrecompile;
  std::vector<Plan> plans;
  Seconds compile_limit = 60;  // on each kernel

  static auto fields(auto& m) { return std::tie(m.plans, m.compile_limit); }
};

struct Queued {
  static constexpr FrameKind kKind = FrameKind::kQueued;

  static auto fields(auto&) { return std::tie(); }
};

struct Sampling {
  CacheMode cache = CacheMode::kWarm;
  std::optional<Seconds> best;  // a clear loser to this is dropped early
  int32_t most_samples = 8;     // with 0, the buffers stay as one call has left them
  double haste = 1;             // the samples suffice so many times sooner

  static auto fields(auto& s) { return std::tie(s.cache, s.best, s.most_samples, s.haste); }
};

// One more call, which is checked but not timed, with some buffers of the plan in others' places. What is
// derived from those is made again, so the plan must have the code for it.
struct StressCall {
  struct Substitute {
    int32_t input = 0;
    int32_t replacement = 0;

    static auto fields(auto& s) { return std::tie(s.input, s.replacement); }
  };

  std::string what;  // the inputs, for a message
  std::vector<Substitute> substitutes;
  std::vector<Check> checks;

  static auto fields(auto& s) { return std::tie(s.what, s.substitutes, s.checks); }
};

// Load the plan, run it once on poisoned outputs, check it, time it, and check what the timed calls have
// left.
struct TrialRequest {
  static constexpr FrameKind kKind = FrameKind::kTrial;
  Plan plan;
  Sampling sampling;
  Seconds call_limit = 10;
  Seconds compile_limit = 60;           // on each kernel that the device's driver compiles
  std::optional<int64_t> memory_limit;  // on all that the worker has allocated, touched or not
  std::vector<StressCall> stress;

  static auto fields(auto& m) {
    return std::tie(m.plan, m.sampling, m.call_limit, m.compile_limit, m.memory_limit, m.stress);
  }
};

// Load a whole model as a library would, from the uploads since the last plan, and call it once. The device
// then holds nothing else but the models in other slots.
struct LoadRequest {
  static constexpr FrameKind kKind = FrameKind::kLoad;
  Plan plan;
  Ports ports;
  Seconds call_limit = 10;
  Seconds compile_limit = 60;  // on all that the device's driver compiles
  // Where sizes vary: the call's, in the plan's order, and the bytes of each input and then each output.
  std::vector<int64_t> sizes;
  std::vector<int64_t> array_bytes;
  int32_t slot = 0;

  static auto fields(auto& m) {
    return std::tie(m.plan, m.ports, m.call_limit, m.compile_limit, m.sizes, m.array_bytes, m.slot);
  }
};

struct Loaded {
  static constexpr FrameKind kKind = FrameKind::kLoaded;
  std::optional<std::string> failed_assertion;  // its message

  static auto fields(auto& m) { return std::tie(m.failed_assertion); }
};

// A piece of an output of the model that was loaded last, or else of a buffer of the last trial's plan.
struct FetchRequest {
  static constexpr FrameKind kKind = FrameKind::kFetch;
  int32_t buffer = 0;
  int64_t offset = 0;
  int64_t bytes = 0;

  static auto fields(auto& m) { return std::tie(m.buffer, m.offset, m.bytes); }
};

struct Fetched {
  static constexpr FrameKind kKind = FrameKind::kFetched;
  std::string piece;

  static auto fields(auto& m) { return std::tie(m.piece); }
};

// More calls of a loaded model, each timed by itself.
struct TimeRequest {
  static constexpr FrameKind kKind = FrameKind::kTime;
  std::optional<int64_t> calls;  // unless given, as many as fill about a second
  bool by_launch = false;
  Seconds call_limit = 10;
  int32_t slot = 0;
  bool warms_up = true;

  static auto fields(auto& m) { return std::tie(m.calls, m.by_launch, m.call_limit, m.slot, m.warms_up); }
};

struct Timed {
  static constexpr FrameKind kKind = FrameKind::kTimed;
  std::vector<Seconds> calls;
  std::vector<Seconds> launches;  // on request: the median of each, from at least one further call

  static auto fields(auto& m) { return std::tie(m.calls, m.launches); }
};

struct Done {
  static constexpr FrameKind kKind = FrameKind::kDone;
  std::vector<Seconds> samples;  // of a trial: each the time of one call
  BufferKeys held;
  std::string printed;  // on standard error during a trial, as by a driver that checks kernels

  static auto fields(auto& m) { return std::tie(m.samples, m.held, m.printed); }
};

enum class FaultKind : uint8_t {
  // What a kernel can cause:
  kUnlaunchable,  // once compiled, it turns out to need more than the device has
  kCompilerRefused,
  kCompilerCrashed,
  kCompilerTimedOut,
  kWrongAnswer,
  kCrashed,
  kStrayed,  // a crash at the edge of one of its own buffers, which nothing else can have caused
  kTimedOut,
  // What it cannot:
  kStalled,  // the worker ran out of time in our own code
  kLost,     // the worker or the link ended
  kRefused,  // the device lacks what the request needs, such as memory
  kBadRequest,
  kLacksHeader,   // that the device's compiler needs
  kLacksLibrary,  // that its loader needs
};

struct Fault {
  static constexpr FrameKind kKind = FrameKind::kFault;
  FaultKind kind = FaultKind::kLost;
  std::string message;
  std::string hint;
  std::optional<Phase> phase;  // the worker's; nothing if the link failed

  bool spares_worker() const {
    return kind == FaultKind::kUnlaunchable || kind == FaultKind::kLacksHeader ||
           kind == FaultKind::kLacksLibrary;
  }

  static auto fields(auto& m) { return std::tie(m.kind, m.message, m.hint, m.phase); }
};

// A Fault on its way: out of a device, and again out of the host's link to it.
struct DeviceFailed : std::exception {
  explicit DeviceFailed(Fault fault) : fault(std::move(fault)) {}
  const char* what() const noexcept override { return fault.message.c_str(); }

  Fault fault;
};

}  // namespace autotune
