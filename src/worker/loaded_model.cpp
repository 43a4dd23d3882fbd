#include "worker/loaded_model.h"

#include <algorithm>
#include <cstring>

#include "runtime/thread_pool.h"
#include "support/statistics.h"
#include "worker/gpu/driver.h"

namespace autotune {
namespace {

constexpr Seconds kWarmUp = 0.1;
constexpr Seconds kUsualTiming = 1;
constexpr int64_t kFewestTimedCalls = 3;
constexpr int64_t kMostTimedCalls = 1000;

Seconds time_on_gpu(GpuDriver& driver, std::span<const at_gpu_launch> launches) {
  std::vector<at_gpu_launch> taken(launches.begin(), launches.end());
  std::erase_if(taken, [](const at_gpu_launch& launch) { return launch.grid[0] == 0; });
  return taken.empty() ? 0 : driver.time(taken, 1);
}

}  // namespace

// The harness knows more of a driver's errors than the runtime does.
template <typename Work>
void LoadedModel::diagnosed(const Work& work) {
  try {
    work();
  } catch (const GpuFailed& failed) {
    driver_->throw_failure(failed.launch);
  }
}

LoadedModel::LoadedModel(Device& device, const LoadRequest& request, PhaseClock& clock)
    : pool_(device.pool()), driver_(device.driver()), clock_(clock) {
  const Plan& plan = request.plan;
  clock_.begin(Phase::kAllocating);
  validate(plan, request.ports);
  double needed = 0;
  ConstantBytes uploads;
  for (int32_t i = 0; i < std::ssize(plan.buffers); ++i) {
    const Buffer& buffer = plan.buffers[i];
    needed += static_cast<double>(buffer.bytes);
    if (buffer.contents != Contents::kUploaded || !buffer.constant) continue;
    uploads[i] = device.uploaded(buffer.key);
    if (std::ssize(uploads[i]) != buffer.bytes) throw InputError("the device does not hold " + buffer.name);
  }
  require_memory(needed, device.target());
  make_arrays(device, request);
  take_sizes(request);

  clock_.begin(driver_ != nullptr ? Phase::kCompiling : Phase::kSetup);
  if (pool_ != nullptr) pool_->wake();
  const InstanceOptions options{.isa = isa_name_of(device.target()),
                                .pool = pool_ != nullptr ? pool_->handle() : nullptr,
                                .gpu = driver_ != nullptr ? driver_->gpu() : nullptr};
  diagnosed([&] { instance_.emplace(plan, request.ports, uploads, options); });
  clock_.begin(Phase::kAllocating);
  device.drop_buffers();
}

void LoadedModel::make_arrays(Device& device, const LoadRequest& request) {
  const auto& [inputs, outputs, assertions] = request.ports;
  for (size_t port = 0; port < inputs.size() + outputs.size(); ++port) {
    const bool is_input = port < inputs.size();
    const std::optional<int32_t> position = is_input ? inputs[port] : outputs[port - inputs.size()];
    std::byte* data = nullptr;
    if (position) {
      const Buffer& buffer = request.plan.buffers[*position];
      const int64_t bytes = port < request.array_bytes.size() ? request.array_bytes[port] : buffer.bytes;
      if (bytes < 0 || bytes > buffer.bytes)
        throw InputError("no array has the size given for " + buffer.name);
      const auto [array, is_new] = arrays_.try_emplace(*position, bytes);
      data = array->second.data();
      if (is_new && !is_input) std::memset(data, kPoisonByte, bytes);
      const std::string_view upload = is_input && bytes > 0 ? device.uploaded(buffer.key) : "";
      if (is_input && std::ssize(upload) != bytes)
        throw InputError("the device does not hold " + buffer.name);
      upload.copy(reinterpret_cast<char*>(data), upload.size());
    }
    is_input ? inputs_.push_back(data) : outputs_.push_back(data);
  }
}

void LoadedModel::take_sizes(const LoadRequest& request) {
  const std::vector<CallSize>& sizes = request.plan.sizing.sizes;
  if (request.sizes.size() != sizes.size()) throw InputError("the call's sizes are not the model's");
  for (size_t i = 0; i < sizes.size(); ++i) {
    const int64_t& value = sizes_[sizes[i].name] = request.sizes[i];
    // An input that no kernel reads has no array. Its bytes are the first of this number's.
    if (sizes[i].input && inputs_[*sizes[i].input] == nullptr) inputs_[*sizes[i].input] = &value;
  }
}

Loaded LoadedModel::call() {
  const bool compiles = driver_ != nullptr && driver_->facts().compiles_at_first_launch();
  clock_.begin(compiles ? Phase::kCompiling : Phase::kCalling);
  try {
    diagnosed([&] { instance_->run(inputs_, outputs_, sizes_); });
  } catch (const AssertionFailed& failed) {
    return {failed.what()};
  }
  clock_.begin(Phase::kChecking);
  if (!std::ranges::all_of(arrays_, [](const auto& array) { return array.second.canary_intact(); }))
    throw DeviceFailed({FaultKind::kWrongAnswer, "it wrote just outside one of the model's arrays"});
  return {};
}

// A GPU's time leaves out the copies to and from the host. A graph's is from its launch to the end of the
// wait.
Seconds LoadedModel::time_call() {
  clock_.begin(Phase::kCalling);
  if (driver_ != nullptr && !instance_->has_graph()) return time_on_gpu(*driver_, instance_->gpu_launches());
  if (pool_ != nullptr) pool_->wake();
  const Seconds start = monotonic_now();
  diagnosed(
      [&] { instance_->has_graph() ? instance_->replay() : instance_->run(inputs_, outputs_, sizes_); });
  return monotonic_now() - start;
}

std::vector<Seconds> LoadedModel::time_launches() {
  clock_.begin(Phase::kCalling);
  if (driver_ == nullptr) {
    pool_->wake();
    return instance_->profile(inputs_, outputs_, sizes_);
  }
  std::vector<Seconds> times;
  for (const at_gpu_launch& launch : instance_->gpu_launches())
    times.push_back(time_on_gpu(*driver_, {&launch, 1}));
  return times;
}

Timed LoadedModel::time(const TimeRequest& request) {
  // Clocks and caches settle first.
  for (const Seconds start = monotonic_now(); request.warms_up && monotonic_now() - start < kWarmUp;) {
    if (time_call() < kWarmUp / kMostTimedCalls) break;
  }
  Timed timed;
  const Seconds start = monotonic_now();
  const auto wants_more = [&](int64_t done) {
    if (request.calls) return done < *request.calls;
    return done < kFewestTimedCalls || (done < kMostTimedCalls && monotonic_now() - start < kUsualTiming);
  };
  while (wants_more(std::ssize(timed.calls))) timed.calls.push_back(time_call());

  std::vector<std::vector<Seconds>> by_launch;
  const int64_t rounds =
      request.by_launch ? std::clamp<int64_t>(std::ssize(timed.calls), 1, kMostTimedCalls) : 0;
  for (int64_t round = 0; round < rounds; ++round) {
    const std::vector<Seconds> times = time_launches();
    by_launch.resize(times.size());
    for (size_t launch = 0; launch < times.size(); ++launch) by_launch[launch].push_back(times[launch]);
  }
  for (std::vector<Seconds>& times : by_launch) timed.launches.push_back(median(std::move(times)));
  return timed;
}

std::string LoadedModel::fetch(const FetchRequest& request) const {
  const auto [buffer, offset, bytes] = request;
  const auto array = arrays_.find(buffer);
  if (array == arrays_.end() || std::min(offset, bytes) < 0 || bytes > array->second.bytes() - offset)
    throw InputError("the model's outputs have no such bytes");
  return {reinterpret_cast<const char*>(array->second.data()) + offset, static_cast<size_t>(bytes)};
}

}  // namespace autotune
