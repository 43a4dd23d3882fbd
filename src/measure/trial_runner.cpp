#include "measure/trial_runner.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/quantized_data.h"
#include "measure/blame.h"
#include "measure/limits.h"
#include "support/process.h"
#include "support/text.h"
#include "target/host.h"

namespace autotune {
namespace {

// Several, since a failure may only mean that a process was killed from outside.
constexpr int kProbeAttempts = 5;
// The probe has its own limit, as the user's may be too short for anything.
constexpr Seconds kProbeLimit = 20;
constexpr int kMostAttemptsWhenWrong = 3;
constexpr size_t kMostDissentersRecalled = 8;
constexpr const char* kCompilerCure = "install a C compiler, or name one that works with --cc";

// Bounded in time too, so that a hang is not waited for at every attempt.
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

std::string tag_of(const Batch& batch, const Binary& binary) { return batch.task->key + binary.hash; }

Batch with_only(Batch batch, const Config& config) {
  batch.configs = {config};
  return batch;
}

void require_compiler(const Target& target) {
  try {
    if (target.kind == TargetKind::kCuda) require_nvrtc(cuda_options_for(target));
  } catch (const EnvironmentError& error) {
    throw SetupError(SetupStage::kCompile, error.what(), error.hint());
  }
}

const Task& c_probe_task() {
  static const Task task = make_task(Json::parse(R"({
    "op": "kernel", "language": "c", "source": "probe.c", "entry": "probe", "knobs": {"ANSWER": [42]},
    "files": {"probe.c": "#include <stdlib.h>\nvoid probe(int* y) { *y = ANSWER; }"},
    "arguments": [{"role": "output", "dtype": "int32", "shape": [1], "expected_value": 42}]})"));
  return task;
}

const Task& probe_task() {
  static const Task task =
      make_task(Json::object({{"op", "matmul"}, {"m", 8}, {"n", 16}, {"k", 8}, {"constant_b", true}}));
  return task;
}

}  // namespace

TrialRunner::TrialRunner(HostResources& host, Launcher launcher, OpenRequest device)
    : host_(host), link_(std::move(launcher), std::move(device)) {}

void TrialRunner::prove_set_up() {
  const Locality& device = link_.locality();
  shares_host_cores_ =
      target().uses_host_cores() &&
      (!link_.launcher().is_remote || (!device.machine.empty() && device.machine == machine_id()));
  require_compiler(target());
  probe(probe_task(), Deadline());
  if (!options().c_compiler.empty()) probe(c_probe_task(), Deadline());
}

bool TrialRunner::times_while_building() const {
  return !link_.launcher().is_remote && !target().uses_host_cores();
}

Target TrialRunner::open_device() {
  for (Attempts attempts;;) {
    try {
      return link_.open(Deadline());
    } catch (const DeviceFailed& failed) {
      const Fault& fault = failed.fault;
      if (fault.kind == FaultKind::kBadRequest) throw InputError(fault.message, fault.hint);
      if (fault.kind == FaultKind::kRefused || !attempts.allow_another())
        throw SetupError(SetupStage::kStart, "cannot open the device: " + fault.message, fault.hint);
    }
  }
}

void TrialRunner::probe(const Task& task, const Deadline& deadline) {
  for (Attempts attempts;;) {
    try {
      probe_once(task, deadline);
      return;
    } catch (const SetupError&) {
      if (!attempts.allow_another()) throw;
    }
  }
}

void TrialRunner::probe_once(const Task& task, const Deadline& deadline) {
  const BuildRequest request = host_.request_for(task, CacheMode::kWarm, nullptr);
  BuildReply reply = host_.builders.build_now(request, kProbeLimit, false, deadline).reply;
  if (!reply.binary) {
    throw SetupError(SetupStage::kCompile, "a known-good kernel cannot be built: " + reply.failure.message,
                     task.kernel ? kCompilerCure : "");
  }
  std::optional<SetupStage> stage = SetupStage::kStart;
  try {
    link_.open(deadline);
    stage = SetupStage::kFill;
    if (!task.kernel) upload(only_call_of(task), deadline);
    stage.reset();
    TrialRequest trial{std::move(reply.binary->plan), {.most_samples = 1}, kProbeLimit};
    if (task.kernel) {
      kernel_trial(task, default_config_of(*task.kernel), std::move(trial), deadline).attempt({});
    } else {
      link_.run(with_checks(only_call_of(task), std::move(trial), {}), deadline);
    }
  } catch (const DeviceFailed& failed) {
    throw SetupError(stage.value_or(stage_of_trial(failed.fault)),
                     "a known-good kernel fails on a fresh worker: " + failed.fault.message,
                     failed.fault.hint);
  }
}

BuilderPool::Order TrialRunner::order(const Batch& batch, size_t config) {
  return host_.submit(request_for(batch, config), host_.build_limit_for(*batch.task));
}

BuildResult TrialRunner::build_alone(const Batch& batch, size_t config, bool afresh) {
  const BuildRequest request = request_for(batch, config);
  const Seconds limit = host_.build_limit_for(*batch.task);
  const Deadline deadline(batch.deadline);
  return afresh ? host_.builders.build_now(request, limit, true, deadline)
                : host_.build_now(request, limit, deadline);
}

BuildRequest TrialRunner::request_for(const Batch& batch, size_t config) const {
  BuildRequest request = host_.request_for(*batch.task, batch.cache, &batch.configs[config]);
  for (const TrialSize& size : host_.sizes_for(*batch.task)) {
    std::vector<int64_t>& numbers = request.sizes.emplace_back();
    for (const auto& [name, value] : size.at.sizes) numbers.push_back(value);
  }
  // A trial that is sent ahead cannot know what the device will hold by then, nor can one of many calls.
  // Stress inputs for integers have constants of their own to pack.
  if (!link_.launcher().is_remote && !is_ranged(batch) && !is_quantized(batch.task->compute))
    request.held = link_.held();
  return request;
}

BuiltConfig TrialRunner::settle(const Batch& batch, size_t config, BuildResult result) {
  const Deadline deadline(batch.deadline);
  Seconds seconds = result.seconds;
  for (Evidence evidence; !result.reply.binary; seconds += result.seconds) {
    probe(batch.task->kernel && !options().c_compiler.empty() ? c_probe_task() : probe_task(), deadline);
    if (!result.builder_failed)  // a refusal is proof enough
      return {std::move(result.reply.failure), seconds, std::move(result.reply.reads)};
    if (auto verdict = evidence.add(std::move(result.reply.failure))) return {std::move(*verdict), seconds};
    result = build_alone(batch, config, true);
  }
  if (result.reply.is_default) host_.default_build_seconds.emplace(batch.task->key, result.seconds);
  return {std::move(*result.reply.binary), seconds, std::move(result.reply.reads)};
}

void TrialRunner::prepare(const Batch& batch, size_t config) {
  const Deadline deadline(batch.deadline);
  if (batch.task->kernel) {
    functions_.complete_case(*batch.task, batch.configs[config], deadline);
  } else if (!is_ranged(batch)) {
    host_.references.prepare(only_call_of(*batch.task), target(), deadline);
  }
  for (const TrialSize& size : host_.sizes_for(*batch.task)) {
    if (size.is_timed()) host_.references.prepare(size.call, target(), deadline);
  }
}

std::optional<Failure> TrialRunner::seek_truth(const Batch& batch, const Config& config) {
  const Batch alone = with_only(batch, config);
  const BuiltConfig candidate = settle(alone, 0, build_alone(alone, 0, false));
  if (const auto* failure = std::get_if<Failure>(&candidate.built)) return *failure;
  TrialRequest request = trial_of(alone, std::get<Binary>(candidate.built).plan, {.most_samples = 1});
  request.call_limit =
      std::max(request.call_limit, reference_limit(options().run_timeout, batch.task->flops));
  const RunResult result = run_kernel(alone, 0, std::move(request), {});
  const auto* failure = std::get_if<Failure>(&result.outcome);
  return failure != nullptr ? std::optional(*failure) : std::nullopt;
}

void TrialRunner::announce(const std::vector<const Binary*>& binaries) {
  if (target().kind != TargetKind::kOpenCl || binaries.size() < 2) return;
  PrecompileRequest request{.compile_limit = options().build_timeout.value_or(kDriverCompileLimit)};
  size_t bytes = 0;
  for (const Binary* binary : binaries) {
    bytes += wire::encode(binary->plan).size();
    if (bytes < kLargestPayload / 2) request.plans.push_back(binary->plan);
  }
  try {
    link_.precompile(request);
  } catch (const DeviceFailed&) {  // NOLINT(bugprone-empty-catch): the first trial starts another supervisor
  }
}

bool TrialRunner::send_ahead(const Batch& batch, size_t config, const Binary& binary,
                             const TrialTerms& terms) {
  if (is_ranged(batch)) return false;  // its requests depend on each other's replies
  const Task& task = *batch.task;
  const Deadline deadline(batch.deadline);
  TrialRequest request = trial_of(batch, binary.plan, terms.sampling);
  try {
    if (task.kernel) {
      // An upload would pass over the replies to those before it.
      KernelData& data = host_.data_of(task, deadline);
      return data.is_like_default(data.case_of(batch.configs[config], deadline)) &&
             kernel_trial(task, batch.configs[config], std::move(request), deadline)
                 .send_ahead(tag_of(batch, binary));
    }
    upload(only_call_of(task), deadline);
  } catch (const DeviceFailed&) {
    return false;  // `run` will meet it again, and find the cause
  }
  if (!has_needed_code(binary.plan, link_.held())) return false;
  link_.send_ahead(with_checks(only_call_of(task), std::move(request), terms), tag_of(batch, binary));
  return true;
}

RunResult TrialRunner::run(const Batch& batch, size_t config, Binary& binary, const TrialTerms& terms) {
  if (batch.task->kernel)
    return run_kernel(batch, config, trial_of(batch, binary.plan, terms.sampling), tag_of(batch, binary));
  return until_settled(Deadline(batch.deadline), [&] {
    return is_ranged(batch) ? attempt_each_size(batch, binary, terms) : attempt(batch, config, binary, terms);
  });
}

KernelTrial TrialRunner::kernel_trial(const Task& task, const Config& config, TrialRequest request,
                                      const Deadline& deadline) {
  return {task, host_.data_of(task, deadline), config, std::move(request), link_, functions_, deadline};
}

RunResult TrialRunner::run_kernel(const Batch& batch, size_t config, TrialRequest request,
                                  const std::string& tag) {
  const Deadline deadline(batch.deadline);
  KernelTrial trial = kernel_trial(*batch.task, batch.configs[config], std::move(request), deadline);
  RunResult result = until_settled(deadline, [&] {
    deadline.check();
    Done done = trial.attempt(tag);
    return RunResult{Timing{std::move(done.samples)}, std::move(done.printed)};
  });
  if (error_no_of(result.outcome) != ErrorNo::kWrongAnswer) return result;
  auto& wrong = std::get<Failure>(result.outcome);
  trial.explain(wrong);
  if (wrong.against_config && !postponed_) {
    before_reporting_wrong([&] {
      recall_dissenters(batch);
      wrong.agrees_with = trial.join_dissenters();
    });
  }
  link_.replace_worker();  // it may have written anywhere, and on a GPU into its inputs
  return result;
}

// Not until a config differs, since most runs never need them.
void TrialRunner::recall_dissenters(const Batch& batch) {
  const Deadline deadline(batch.deadline);
  Dissent& dissent = host_.data_of(*batch.task, deadline).dissent();
  for (size_t i = std::min(batch.dissenters.size(), kMostDissentersRecalled); i-- > 0;) {
    const Config& config = batch.dissenters[i];
    if (dissent.has_met(config) || !batch.task->kernel->space->point_of(config)) continue;
    const BuildResult built = build_alone(with_only(batch, config), 0, false);
    try {
      if (built.reply.binary)
        kernel_trial(*batch.task, config, trial_of(batch, built.reply.binary->plan, {}), deadline)
            .found_group();
    } catch (const DeviceFailed&) {  // NOLINT(bugprone-empty-catch): its like will found a new group
    }
    dissent.meet(config);
  }
}

RunResult TrialRunner::until_settled(const Deadline& deadline, const std::function<RunResult()>& try_once) {
  if (postponed_) std::rethrow_exception(std::exchange(postponed_, nullptr));
  for (Evidence evidence;;) {
    try {
      return try_once();
    } catch (const DeviceFailed& failed) {
      const Fault& fault = failed.fault;
      if (fault.spares_worker()) return {suspicion_from(fault)};
      if (fault.kind == FaultKind::kWrongAnswer)
        return {with_recurrences(suspicion_from(fault), deadline, try_once)};
      probe(probe_task(), deadline);
      if (fault.kind == FaultKind::kCompilerRefused || fault.kind == FaultKind::kStrayed)
        return {suspicion_from(fault)};  // proof enough
      if (std::optional<Failure> verdict = evidence.add(suspicion_from(fault))) return {std::move(*verdict)};
    }
  }
}

// Counts how often a wrong answer recurs. The config is blamed unless the probe is wrong too.
Failure TrialRunner::with_recurrences(Failure wrong, const Deadline& deadline,
                                      const std::function<RunResult()>& try_once) {
  wrong.attempts = wrong.wrong_attempts = 1;
  before_reporting_wrong([&] {
    probe(probe_task(), deadline);
    while (wrong.attempts < kMostAttemptsWhenWrong && wrong.wrong_attempts == 1) {
      try {
        try_once();
      } catch (const DeviceFailed& failed) {
        if (failed.fault.kind != FaultKind::kWrongAnswer) break;
        ++wrong.wrong_attempts;
      }
      ++wrong.attempts;
    }
  });
  wrong.message +=
      fmt::format(" (wrong in {} of {})", wrong.wrong_attempts, counted(wrong.attempts, "attempt"));
  return wrong;
}

// Whatever cuts the work short, the wrong answer must still reach the log.
void TrialRunner::before_reporting_wrong(const std::function<void()>& work) {
  try {
    work();
  } catch (const EnvironmentError& error) {
    const auto* setup = dynamic_cast<const SetupError*>(&error);
    if (setup != nullptr && setup->stage() == SetupStage::kCheck) throw;
    postponed_ = std::current_exception();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // An interrupt or the deadline. The next wait meets it again, once this is in the log.
  }
}

RunResult TrialRunner::attempt(const Batch& batch, size_t config, Binary& binary, const TrialTerms& terms) {
  const CheckedCall call = only_call_of(*batch.task);
  const Deadline deadline(batch.deadline);
  deadline.check();
  upload(call, deadline);
  // Building may replace the worker, by way of the probe, and what was held is then lost again.
  while (!has_needed_code(binary.plan, link_.held())) {
    BuiltConfig rebuilt = settle(batch, config, build_alone(batch, config, false));
    if (auto* failure = std::get_if<Failure>(&rebuilt.built)) return {std::move(*failure)};
    binary = std::get<Binary>(std::move(rebuilt.built));
    upload(call, deadline);
  }
  Done done = link_.run(with_checks(call, trial_of(batch, binary.plan, terms.sampling), terms), deadline,
                        tag_of(batch, binary));
  return {Timing{std::move(done.samples)}, std::move(done.printed)};
}

TrialRequest TrialRunner::trial_of(const Batch& batch, Plan plan, const Sampling& sampling) const {
  const std::optional<Seconds> scale = batch.default_seconds ? batch.default_seconds : batch.best;
  TrialRequest request{std::move(plan), sampling,
                       options().run_timeout.value_or(call_limit(scale, batch.task->flops)),
                       options().build_timeout.value_or(kDriverCompileLimit)};
  if (batch.task->kernel && target().kind == TargetKind::kCpu)
    request.memory_limit = memory_limit(request.plan, target());
  return request;
}

void TrialRunner::upload(const CheckedCall& call, const Deadline& deadline) {
  host_.references.upload(call, target(), link_, deadline);
}

TrialRequest TrialRunner::with_checks(const CheckedCall& call, TrialRequest request,
                                      const TrialTerms& terms) {
  host_.references.add_checks(call, target(), request);
  if (terms.was_checked) request.stress.clear();
  return request;
}

}  // namespace autotune
