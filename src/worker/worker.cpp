#include "worker/worker.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <memory>

#include "support/error.h"
#include "support/files.h"
#include "support/process.h"
#include "worker/compiler_pool.h"
#include "worker/cpu_device.h"
#include "worker/gpu/driver.h"
#include "worker/loaded_model.h"
#include "worker/trial.h"

namespace autotune {
namespace {

const CpuDevice* watched_device = nullptr;
PhaseClock* watched_clock = nullptr;

// The process still dies of the signal.
void explain_bad_access(int signal, siginfo_t* info, void*) {
  static std::atomic_flag explained;
  while (explained.test_and_set()) pause();  // another thread is about to end us
  if (info->si_code > 0 && watched_device->explain_address(info->si_addr)) watched_clock->note_stray_access();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void watch_for_bad_accesses(const Device& device, PhaseClock& clock) {
  watched_clock = &clock;
  watched_device = dynamic_cast<const CpuDevice*>(&device);
  if (watched_device == nullptr) return;
  struct sigaction action{};
  action.sa_sigaction = explain_bad_access;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
}

Locality locality_of(const Target& device, const OpenRequest& open) {
  if (!device.uses_host_cores()) return {machine_id()};
  return {machine_id(), detect_host(device.kind == TargetKind::kCpu ? device.threads : 0, open.cores).cpus};
}

class Worker {
 public:
  explicit Worker(PhaseClock& clock) : clock_(clock) {}

  std::optional<Frame> answer(const Frame& request) {
    if (request.kind == FrameKind::kProgramBinary) {
      device_->driver()->offer(request.as<ProgramBinary>());
      return std::nullopt;
    }
    try {
      return carry_out(request);
    } catch (const DeviceFailed& failed) {
      return Frame::of(failed.fault);
    } catch (const InputError& error) {
      return Frame::of(Fault{FaultKind::kBadRequest, error.what(), error.hint()});
    } catch (const Error& error) {
      return Frame::of(Fault{FaultKind::kRefused, error.what(), error.hint()});
    }
  }

 private:
  Frame carry_out(const Frame& request) {
    if (request.kind != FrameKind::kFetch && request.kind != FrameKind::kTime) model_ = nullptr;
    if (request.kind == FrameKind::kOpen || request.kind == FrameKind::kTrial) models_.clear();
    if (request.kind == FrameKind::kOpen) {
      const auto open = request.as<OpenRequest>();
      device_ = open_device(open.target, open.threads, open.cores, &clock_);
      watch_for_bad_accesses(*device_, clock_);
      return Frame::of(Opened{to_json(device_->target()).dump(), locality_of(device_->target(), open),
                              open.target.kind == TargetKind::kOpenCl ? useful_compilers() : 0});
    }
    if (!device_) throw InputError("no device has been opened");
    if (request.kind == FrameKind::kUpload) {
      const auto upload = request.as<UploadRequest>();
      device_->upload(upload.key, upload.total_bytes, upload.offset, upload.piece);
      return Frame::of(Done{.held = device_->held_keys()});
    }
    if (request.kind == FrameKind::kLoad) {
      const auto load = request.as<LoadRequest>();
      models_.erase(load.slot);
      model_ = &models_.try_emplace(load.slot, *device_, load, clock_).first->second;
      const Loaded loaded = model_->call();
      device_->rest();
      return Frame::of(loaded);
    }
    if (request.kind == FrameKind::kFetch) {
      const auto fetch = request.as<FetchRequest>();
      return Frame::of(Fetched{model_ != nullptr ? model_->fetch(fetch) : device_->fetch(fetch)});
    }
    if (request.kind == FrameKind::kTime) {
      const auto time = request.as<TimeRequest>();
      const auto model = models_.find(time.slot);
      if (model == models_.end()) throw InputError("no model has been loaded");
      const Timed timed = model->second.time(time);
      device_->rest();
      return Frame::of(timed);
    }
    const std::variant<Done, Fault> result = run_trial(*device_, request.as<TrialRequest>(), clock_);
    device_->rest();
    std::fflush(stdout);  // what a kernel has printed belongs to its own trial
    return std::visit([](const auto& reply) { return Frame::of(reply); }, result);
  }

  PhaseClock& clock_;
  std::unique_ptr<Device> device_;
  std::map<int32_t, LoadedModel> models_;  // by slot
  LoadedModel* model_ = nullptr;           // the last of those
};

}  // namespace

int run_worker(PhaseClock& clock) {
  Worker worker(clock);
  return answer_requests([&](const Frame& request) { return worker.answer(request); });
}

int answer_requests(const std::function<std::optional<Frame>(const Frame&)>& answer) {
  // Whatever a kernel or a driver prints or reads must not touch the protocol.
  const Descriptor requests(dup(STDIN_FILENO));
  dup2(Descriptor(open("/dev/null", O_RDONLY)).get(), STDIN_FILENO);
  const Descriptor replies(dup(STDOUT_FILENO));
  dup2(STDERR_FILENO, STDOUT_FILENO);
  while (const std::optional<Frame> request = read_frame(requests.get())) {
    const std::optional<Frame> reply = answer(*request);
    if (reply && !write_frame(replies.get(), *reply)) break;
  }
  return kExitDone;
}

}  // namespace autotune
