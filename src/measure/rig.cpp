#include "measure/rig.h"

#include <algorithm>

#include "measure/blame.h"
#include "measure/limits.h"
#include "target/host.h"

namespace autotune {
namespace {

// Each holds a compiler, and a batch is seldom larger.
constexpr int kMostBuilders = 32;
// With no more than these, one cannot be spared.
constexpr int kFewCores = 2;
// A few failures may be somebody killing processes.
constexpr int kProbeAttempts = 5;
// The probe has its own limit, as the user's may be too short for anything.
constexpr Seconds kProbeLimit = 20;
constexpr const char* kCompilerCure = "install a C compiler, or name one that works with --cc";

// What hangs is not waited for five times.
class Attempts {
 public:
  bool allow_another() { return ++made_ < kProbeAttempts && monotonic_now() - began_ < 1.5 * kProbeLimit; }

 private:
  int made_ = 0;
  Seconds began_ = monotonic_now();
};

SetupStage stage_of_trial(const Fault& fault) {
  if (fault.kind == FaultKind::kWrongAnswer) return SetupStage::kCheck;
  if (fault.kind == FaultKind::kCompilerRefused) return SetupStage::kCompile;
  if (!fault.phase) return SetupStage::kStart;
  switch (*fault.phase) {
    case Phase::kStarting: return SetupStage::kLoad;
    case Phase::kAllocating: return SetupStage::kAllocate;
    case Phase::kCompiling: return SetupStage::kCompile;
    case Phase::kSetup:
    case Phase::kCalling: return SetupStage::kLaunch;
    case Phase::kChecking: break;
  }
  return SetupStage::kCheck;
}

void require_compiler(const Target& target) {
  try {
    if (target.kind == TargetKind::kCuda) require_nvrtc(cuda_options_for(target));
  } catch (const EnvironmentError& error) {
    throw SetupError(SetupStage::kCompile, error.what(), error.hint());
  }
}

Task make_c_probe_task() {
  return make_task(Json::parse(R"({
    "op": "kernel", "language": "c", "source": "probe.c", "entry": "probe", "knobs": {"ANSWER": [42]},
    "files": {"probe.c": "#include <stdlib.h>\nvoid probe(int* y) { *y = ANSWER; }"},
    "arguments": [{"role": "output", "dtype": "int32", "shape": [1], "expected_value": 42}]})"));
}

Task make_probe_task() {
  return make_task(Json::object({{"op", "matmul"}, {"m", 8}, {"n", 16}, {"k", 8}, {"constant_b", true}}));
}

}  // namespace

Rig::Rig(const MeasureOptions& options) : Rig(options, detect_host().target.threads) {}

Rig::Rig(const MeasureOptions& options, int cores)
    : options_(options),
      cores_(cores),
      builders_({options.executable, "builder"}),
      link_({options.executable, "serve"}, {options.target, options.threads}, [this] { builders_.tend(); }),
      references_(cores),
      target_(open_device()),
      probe_task_(make_probe_task()) {
  // A GPU's worker needs a core to itself, or its launches would come late and that would be timed.
  builders_.resize(
      std::clamp(target_.uses_host_cores() || cores <= kFewCores ? cores : cores - 1, 1, kMostBuilders));
  require_compiler(target_);
  probe(probe_task_, Patience());
  if (options.c_compiler.empty()) return;
  c_probe_task_ = make_c_probe_task();
  probe(*c_probe_task_, Patience());
}

Target Rig::open_device() {
  for (Attempts attempts;;) {
    try {
      return link_.open(Patience());
    } catch (const DeviceFailed& failed) {
      const Fault& fault = failed.fault;
      if (fault.kind == FaultKind::kBadRequest) throw InputError(fault.message, fault.hint);
      if (fault.kind == FaultKind::kRefused || !attempts.allow_another())
        throw SetupError(SetupStage::kStart, "cannot open the device: " + fault.message, fault.hint);
    }
  }
}

void Rig::probe(const Task& task, const Patience& patience) {
  for (Attempts attempts;;) {
    try {
      probe_once(task, patience);
      return;
    } catch (const SetupError&) {
      if (!attempts.allow_another()) throw;
    }
  }
}

void Rig::probe_once(const Task& task, const Patience& patience) {
  BuildRequest request = request_for(task, CacheMode::kWarm, nullptr);
  request.held.clear();
  BuildReply reply = builders_.build_now(request, kProbeLimit, false, patience).reply;
  if (!reply.binary) {
    throw SetupError(SetupStage::kCompile, "a known-good kernel cannot be built: " + reply.failure.message,
                     task.kernel ? kCompilerCure : "");
  }
  std::optional<SetupStage> stage = SetupStage::kStart;
  try {
    link_.open(patience);
    stage = SetupStage::kFill;
    upload(task, patience);
    stage.reset();
    check_and_time(task, {std::move(reply.binary->plan), {.most_samples = 1}, kProbeLimit}, patience);
  } catch (const DeviceFailed& failed) {
    throw SetupError(stage.value_or(stage_of_trial(failed.fault)),
                     "a known-good kernel fails on a fresh worker: " + failed.fault.message,
                     failed.fault.hint);
  }
}

void Rig::build(const Batch& batch, std::span<const size_t> configs,
                const std::function<void(size_t, Candidate)>& use) {
  std::map<BuilderPool::Ticket, size_t> waiting;
  for (const size_t config : configs) {
    const BuildRequest request = request_for(*batch.task, batch.cache, &batch.configs[config]);
    waiting.emplace(builders_.submit(request, build_limit_for(*batch.task)), config);
  }
  const Patience patience(batch.deadline);
  const auto is_finished = [&](const auto& entry) { return builders_.is_finished(entry.first); };
  while (target_.uses_host_cores() && !std::ranges::all_of(waiting, is_finished)) builders_.wait(patience);
  while (!waiting.empty()) {
    while (std::ranges::none_of(waiting, is_finished)) builders_.wait(patience);
    const auto next = waiting.extract(std::ranges::find_if(waiting, is_finished));
    use(next.mapped(), settle(batch, next.mapped(), builders_.take(next.key(), patience)));
  }
}

BuildResult Rig::build_alone(const Batch& batch, size_t config, bool afresh) {
  return builders_.build_now(request_for(*batch.task, batch.cache, &batch.configs[config]),
                             build_limit_for(*batch.task), afresh, Patience(batch.deadline));
}

BuildRequest Rig::request_for(const Task& task, CacheMode cache, const Config* config) const {
  return {.task = task.definition.dump(),
          .target = to_json(target_).dump(),
          .cache = cache,
          .config = config != nullptr ? std::optional(config->dump()) : std::nullopt,
          .held = link_.held(),
          .c_compiler = options_.c_compiler};
}

Seconds Rig::build_limit_for(const Task& task) const {
  const auto known = default_build_seconds_.find(task.key);
  return options_.build_timeout.value_or(
      build_limit(known == default_build_seconds_.end() ? std::nullopt : std::optional(known->second)));
}

Candidate Rig::settle(const Batch& batch, size_t config, BuildResult result) {
  const Patience patience(batch.deadline);
  Seconds seconds = result.seconds;
  for (Evidence evidence; !result.reply.binary; seconds += result.seconds) {
    probe(batch.task->kernel && c_probe_task_ ? *c_probe_task_ : probe_task_, patience);
    if (!result.builder_failed)
      return {std::move(result.reply.failure), seconds};  // a refusal is proof enough
    if (auto verdict = evidence.add(std::move(result.reply.failure))) return {std::move(*verdict), seconds};
    result = build_alone(batch, config, true);
  }
  if (result.reply.is_default) default_build_seconds_.emplace(batch.task->key, result.seconds);
  return {std::move(*result.reply.binary), seconds};
}

std::optional<Failure> Rig::prepare_kernel(const Batch& batch) {
  const Patience patience(batch.deadline);
  KernelData& data = data_of(*batch.task, patience);
  if (!data.lacks_truth()) return std::nullopt;

  const Space& space = *batch.task->kernel->space;
  Batch alone = batch;
  alone.configs = {space.config_of(space.default_point())};
  const Candidate candidate = settle(alone, 0, build_alone(alone, 0, false));
  if (const auto* failure = std::get_if<Failure>(&candidate.built)) return *failure;
  const RunResult result = until_settled(patience, [&] {
    data.adopt_results(trial_of(alone, std::get<Binary>(candidate.built).plan, {}), link_, patience);
    return RunResult();
  });
  const auto* failure = std::get_if<Failure>(&result.outcome);
  return failure != nullptr ? std::optional(*failure) : std::nullopt;
}

KernelData& Rig::data_of(const Task& task, const Patience& patience) {
  try {
    return kernel_data_.try_emplace(task.key, task, cores_, patience).first->second;
  } catch (const InputError& error) {
    throw Uncheckable(error.what());
  }
}

RunResult Rig::run(const Batch& batch, size_t config, Binary& binary, const Sampling& sampling) {
  return until_settled(Patience(batch.deadline), [&] { return attempt(batch, config, binary, sampling); });
}

RunResult Rig::until_settled(const Patience& patience, const std::function<RunResult()>& try_once) {
  for (Evidence evidence;;) {
    try {
      return try_once();
    } catch (const DeviceFailed& failed) {
      const Fault& fault = failed.fault;
      if (fault.spares_worker()) return {suspicion_from(fault)};
      probe(probe_task_, patience);
      if (fault.kind == FaultKind::kCompilerRefused) return {suspicion_from(fault)};  // proof enough
      if (std::optional<Failure> verdict = evidence.add(suspicion_from(fault))) return {std::move(*verdict)};
    }
  }
}

RunResult Rig::attempt(const Batch& batch, size_t config, Binary& binary, const Sampling& sampling) {
  const Task& task = *batch.task;
  const Patience patience(batch.deadline);
  patience.check();
  upload(task, patience);
  // Building may replace the worker, by way of the probe, and what was held is then lost again.
  while (!has_needed_code(binary.plan, link_.held())) {
    Candidate rebuilt = settle(batch, config, build_alone(batch, config, false));
    if (auto* failure = std::get_if<Failure>(&rebuilt.built)) return {std::move(*failure)};
    binary = std::get<Binary>(std::move(rebuilt.built));
    upload(task, patience);
  }
  return check_and_time(task, trial_of(batch, binary.plan, sampling), patience);
}

TrialRequest Rig::trial_of(const Batch& batch, const Plan& plan, const Sampling& sampling) const {
  const std::optional<Seconds> scale = batch.default_seconds ? batch.default_seconds : batch.best;
  TrialRequest request{plan, sampling, options_.run_timeout.value_or(call_limit(scale, batch.task->flops)),
                       options_.build_timeout.value_or(kDriverCompileLimit)};
  if (batch.task->kernel && target_.kind == TargetKind::kCpu) {
    int64_t bytes = 0;
    for (const Buffer& buffer : plan.buffers) bytes += buffer.bytes;
    request.memory_limit = memory_limit(bytes, target_);
  }
  return request;
}

void Rig::upload(const Task& task, const Patience& patience) {
  task.kernel ? data_of(task, patience).upload(link_, patience) : references_.upload(task, link_, patience);
}

RunResult Rig::check_and_time(const Task& task, TrialRequest request, const Patience& patience) {
  task.kernel ? data_of(task, patience).complete(request.plan) : references_.add_checks(task, request.plan);
  Done done = link_.run(request, patience);
  return {Timing{std::move(done.samples)}, std::move(done.printed)};
}

}  // namespace autotune
