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
// One or two failures may be somebody killing processes.
constexpr int kProbeAttempts = 3;
// The probe has its own limit, as the user's may be too short for anything.
constexpr Seconds kProbeLimit = 20;
constexpr const char* kProbeHint = "no config is at fault; mend the cause, then resume the run";

Task make_probe_task() {
  return make_task(Json::object({{"op", "matmul"}, {"m", 8}, {"n", 16}, {"k", 8}, {"constant_b", true}}));
}

}  // namespace

Rig::Rig(const MeasureOptions& options) : Rig(options, detect_host().target.threads) {}

Rig::Rig(const MeasureOptions& options, int cores)
    : options_(options),
      builders_({options.executable, "builder"}),
      link_({options.executable, "serve"}, {options.target, options.threads}, [this] { builders_.tend(); }),
      references_(cores),
      target_(open_device()),
      probe_task_(make_probe_task()) {
  // A GPU's worker needs a core to itself, or its launches would come late and that would be timed.
  builders_.resize(
      std::clamp(target_.uses_host_cores() || cores <= kFewCores ? cores : cores - 1, 1, kMostBuilders));
  if (target_.kind == TargetKind::kCuda) require_nvrtc(cuda_options_for(target_));
  probe(Patience());
}

Target Rig::open_device() {
  for (int attempt = 1;; ++attempt) {
    try {
      return link_.open(Patience());
    } catch (const DeviceFailed& failed) {
      const Fault& fault = failed.fault;
      if (fault.kind == FaultKind::kBadRequest) throw InputError(fault.message, fault.hint);
      if (fault.kind == FaultKind::kRefused || attempt == kProbeAttempts)
        throw EnvironmentError("cannot open the device: " + fault.message, fault.hint);
    }
  }
}

void Rig::probe(const Patience& patience) {
  for (int attempt = 1;; ++attempt) {
    const std::optional<std::string> failure = probe_failure(patience);
    if (!failure) return;
    if (attempt == kProbeAttempts) throw EnvironmentError(*failure, kProbeHint);
  }
}

std::optional<std::string> Rig::probe_failure(const Patience& patience) {
  BuildRequest request = request_for(probe_task_, CacheMode::kWarm, nullptr);
  request.held.clear();
  BuildReply reply = builders_.build_now(request, kProbeLimit, false, patience).reply;
  if (!reply.binary) return "a known-good kernel cannot be built: " + reply.failure.message;
  try {
    references_.upload(probe_task_, link_, patience);
    check_and_time(probe_task_, {std::move(reply.binary->plan), {.most_samples = 1}, kProbeLimit}, patience);
    return std::nullopt;
  } catch (const DeviceFailed& failed) {
    return "a known-good kernel fails on a fresh worker: " + failed.fault.message;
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
          .held = link_.held()};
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
    probe(patience);
    if (!result.builder_failed)
      return {std::move(result.reply.failure), seconds};  // a refusal is proof enough
    if (auto verdict = evidence.add(std::move(result.reply.failure))) return {std::move(*verdict), seconds};
    result = build_alone(batch, config, true);
  }
  if (result.reply.is_default) default_build_seconds_.emplace(batch.task->key, result.seconds);
  return {std::move(*result.reply.binary), seconds};
}

RunResult Rig::run(const Batch& batch, size_t config, Binary& binary, const Sampling& sampling) {
  for (Evidence evidence;;) {
    try {
      return attempt(batch, config, binary, sampling);
    } catch (const DeviceFailed& failed) {
      const Fault& fault = failed.fault;
      if (fault.spares_worker()) return {suspicion_from(fault)};
      probe(Patience(batch.deadline));
      if (fault.kind == FaultKind::kCompilerRefused) return {suspicion_from(fault)};  // proof enough
      if (std::optional<Failure> verdict = evidence.add(suspicion_from(fault))) return {std::move(*verdict)};
    }
  }
}

RunResult Rig::attempt(const Batch& batch, size_t config, Binary& binary, const Sampling& sampling) {
  const Task& task = *batch.task;
  const Patience patience(batch.deadline);
  patience.check();
  references_.upload(task, link_, patience);
  // Building may replace the worker, by way of the probe, and what was held is then lost again.
  while (!has_needed_code(binary.plan, link_.held())) {
    Candidate rebuilt = settle(batch, config, build_alone(batch, config, false));
    if (auto* failure = std::get_if<Failure>(&rebuilt.built)) return {std::move(*failure)};
    binary = std::get<Binary>(std::move(rebuilt.built));
    references_.upload(task, link_, patience);
  }
  const Seconds limit = options_.run_timeout.value_or(call_limit(batch.default_seconds, task.flops));
  return check_and_time(
      task, {binary.plan, sampling, limit, options_.build_timeout.value_or(kDriverCompileLimit)}, patience);
}

RunResult Rig::check_and_time(const Task& task, TrialRequest request, const Patience& patience) {
  references_.add_checks(task, request.plan);
  Done done = link_.run(request, patience);
  return {Timing{std::move(done.samples)}, std::move(done.printed)};
}

}  // namespace autotune
