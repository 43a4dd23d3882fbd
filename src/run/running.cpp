#include "run/running.h"

#include <fmt/format.h>

#include "compile/loading.h"
#include "measure/limits.h"
#include "run/states.h"
#include "support/console.h"
#include "support/process.h"
#include "support/text.h"

namespace autotune::model {
namespace {

Launcher only_launcher(const DeviceOptions& devices, const OpenRequest& request) {
  validate(devices);
  require_real_device(request.target);
  refuse_idle_flags(request.target, request.threads > 0);
  const auto launchers = launchers_for(devices, own_executable(), request.threads);
  if (launchers.size() > 1 || !request.target.more_indices.empty())
    throw InputError("a model runs on one device, and several are named");
  return launchers.front();
}

}  // namespace

template <typename Work>
auto Runner::asking(const Work& work) {
  const std::string device = printable(link_.launcher().name);
  try {
    return work();
  } catch (const DeviceFailed& failed) {
    if (failed.fault.kind == FaultKind::kWrongAnswer)
      throw NoValidKernel("a kernel is wrong: " + failed.fault.message, "");
    const std::string message = fmt::format("{}: {}", device, failed.fault.message);
    if (failed.fault.kind == FaultKind::kBadRequest) throw InputError(message, failed.fault.hint);
    throw EnvironmentError(message, failed.fault.hint);
  } catch (const LinkLost& lost) {
    throw DeviceLost(fmt::format("{}: {}", device, lost.what()), lost.hint());
  }
}

Runner::Runner(const DeviceOptions& devices, const OpenRequest& request)
    : link_(only_launcher(devices, request), request) {
  const Strand watcher([this] {
    Deadline().wait([this] { return !link_.queue_message().empty(); });
    print_note("waiting in the queue: " + link_.queue_message() + "\n");
  });
  target_ = asking([&] { return link_.open(Deadline()); });
}

template <typename Request>
void Runner::upload_for(const Request& request, const Uploads& uploads) {
  if (wire::encode(request).size() > kLargestPayload) {
    throw InputError(fmt::format("the model's code is larger than the {} that a device can be sent",
                                 format_bytes(kLargestPayload)),
                     "export it in parts, or use \"autotune build\"");
  }
  asking([&] {
    // The device may have given the host up while it was compiling.
    try {
      link_.keep_alive();
    } catch (const LinkLost&) {
      link_.open(Deadline());
      ++reconnections_;
    }
    for (const auto& [buffer, bytes] : uploads)
      link_.upload(request.plan.buffers[buffer].key, std::as_bytes(std::span(bytes)), Deadline());
  });
}

void Runner::run(const Plan& plan, const Uploads& uploads, double flops) {
  const TrialRequest request{plan, {.most_samples = 0}, call_limit(std::nullopt, flops), kDriverCompileLimit};
  upload_for(request, uploads);
  asking([&] { link_.run(request, Deadline()); });
}

std::string Runner::fetch(const FetchRequest& range) {
  return asking([&] { return link_.fetch(range, Deadline()); });
}

std::vector<std::string> Runner::run(const Model& model, const Executable& executable,
                                     std::vector<std::string> inputs, const SizeValues& sizes, int32_t slot) {
  double flops = 0;
  for (const Step& step : model.steps) flops += step.task ? step.task->operations.at(sizes) : 0;
  call_limit_ = std::max(call_limit_, call_limit(std::nullopt, flops));
  const Plan& plan = executable.plan;
  const auto kernels = static_cast<double>(plan.setup.size() + plan.call.size());
  LoadRequest request{plan, ports_of(model, executable), call_limit_,
                      call_limit_ + kernels * kDriverCompileLimit};
  request.slot = slot;
  for (const CallSize& size : plan.sizing.sizes) request.sizes.push_back(sizes.at(size.name));
  for (const State& state : model.states)
    inputs[state.input] = state_from_input(model, state, sizes, inputs[state.input]);
  for (const std::string& input : inputs) request.array_bytes.push_back(std::ssize(input));
  for (const Port& port : model.outputs) request.array_bytes.push_back(port.bytes().at(sizes));
  for (const State& state : model.states)
    request.array_bytes[inputs.size() + state.output] = request.array_bytes[state.input];
  const ConstantBytes constants = constant_bytes_of(model, executable);
  Uploads uploads(constants.begin(), constants.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const std::optional<int32_t> buffer = request.ports.inputs[i]; buffer && !inputs[i].empty())
      uploads.emplace_back(*buffer, inputs[i]);
  }
  upload_for(request, uploads);
  const Loaded loaded = asking([&] { return link_.load(request, Deadline()); });
  if (loaded.failed_assertion) throw InputError(printable(*loaded.failed_assertion));
  std::vector<std::string> outputs;
  for (const std::optional<int32_t> buffer : request.ports.outputs) {
    const int64_t bytes = request.array_bytes[inputs.size() + outputs.size()];
    outputs.push_back(buffer && bytes > 0 ? fetch({*buffer, 0, bytes}) : "");
  }
  for (const State& state : model.states) {
    const bool is_touched = request.ports.outputs[state.output].has_value();
    outputs[state.output] =
        output_from_state(model, state, sizes, is_touched ? outputs[state.output] : inputs[state.input]);
  }
  return outputs;
}

Timed Runner::time(std::optional<int64_t> calls, bool by_launch, int32_t slot, bool warms_up) {
  return asking([&] { return link_.time({calls, by_launch, call_limit_, slot, warms_up}, Deadline()); });
}

}  // namespace autotune::model
