// A device that runs nothing: it speaks the protocol, and sleeps through each trial.
#include <unistd.h>

#include <chrono>
#include <thread>

#include "common/program.h"
#include "support/hash.h"
#include "worker/protocol.h"

namespace autotune::bench {
namespace {

// The tuners need something to rank.
Seconds made_up_time(const Plan& plan) {
  return 1e-3 * (1 + static_cast<double>(hash_bytes(plan.call.front().image) % 100) / 100);
}

ExitStatus run(const Words& arguments) {
  const std::chrono::duration<double> latency(parse_duration(arguments[0]));
  const Target target{.model = "stand-in", .isa = Isa::kNeon, .threads = 4, .memory_bytes = int64_t{4} << 30};
  BufferKeys uploaded;
  while (const std::optional<Frame> request = read_frame(STDIN_FILENO)) {
    if (request->kind == FrameKind::kOpen) {
      write_frame(STDOUT_FILENO, Frame::of(Opened{to_json(target).dump()}));
    } else if (request->kind == FrameKind::kUpload) {
      uploaded.insert(request->as<UploadRequest>().key);
      write_frame(STDOUT_FILENO, Frame::of(Done{.held = uploaded}));
    } else if (request->kind == FrameKind::kTrial) {
      std::this_thread::sleep_for(latency);
      write_frame(STDOUT_FILENO, Frame::of(Done{{made_up_time(request->as<TrialRequest>().plan)}, uploaded}));
    }
  }
  return kExitDone;
}

}  // namespace
}  // namespace autotune::bench

int main(int argc, char** argv) {
  return autotune::bench::run_program({argv, argv + argc}, {"TIME_A_TRIAL"}, autotune::bench::run);
}
