#include "measure/user_functions.h"

#include <fmt/core.h>

#include "measure/blame.h"
#include "measure/limits.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr size_t kCachedPlanBytes = 8 << 20;

std::string name_of_part(const UserKernel& kernel, KernelPart part) {
  return fmt::format("the {} {}", part == KernelPart::kCheck ? "check" : "reference",
                     part_of(kernel, part)->launches.front().entry);
}

std::string key_of_plan(const Task& task, KernelPart part, const Config& config) {
  return fmt::format("{} {} {}", task.key, static_cast<int>(part), config.dump());
}

// A second attempt tells a process that was killed from outside from one that fails by itself.
template <typename Work>
auto blaming(const std::string& name, const Work& work) {
  for (bool is_last = false;; is_last = true) {
    try {
      return work();
    } catch (const DeviceFailed& failed) {
      const Fault& fault = failed.fault;
      if (fault.kind == FaultKind::kTimedOut)
        throw Uncheckable(
            fmt::format("{} did not end (--run-timeout sets the limit): {}", name, fault.message));
      if (is_last || suspicion_from(fault).blame == Blame::kConfig)
        throw Uncheckable(fmt::format("{} failed: {}", name, telling_line(fault.message)));
    }
  }
}

}  // namespace

UserFunctions::UserFunctions(HostResources& host, WorkerLink& device)
    : host_(host), device_(device), plans_(kCachedPlanBytes) {}

WorkerLink& UserFunctions::host_worker() {
  if (!host_worker_) {
    host_worker_.emplace(launchers_for({}, host_.options.executable, 0).front(),
                         OpenRequest{.cores = Cores::kAll});
  }
  return *host_worker_;
}

std::optional<std::string> UserFunctions::build(const Task& task, KernelPart part, const Config& config,
                                                const Deadline& deadline) {
  const std::string key = key_of_plan(task, part, config);
  if (plans_.find(key) != nullptr) return std::nullopt;
  const BuildRequest request = host_.request_for(task, CacheMode::kWarm, &config, part);
  const Seconds limit = host_.options.build_timeout.value_or(build_limit(std::nullopt));
  BuildResult built = host_.build_now(request, limit, deadline);
  if (built.builder_failed) built = host_.builders.build_now(request, limit, true, deadline);
  if (!built.reply.binary) return telling_line(built.reply.failure.message);
  const size_t bytes = wire::encode(built.reply.binary->plan).size();
  plans_.insert(key, std::move(built.reply.binary->plan), bytes);
  return std::nullopt;
}

TrialRequest UserFunctions::request_for(const Task& task, KernelPart part, const Config& config,
                                        const Deadline& deadline) {
  if (const std::optional<std::string> refusal = build(task, part, config, deadline))
    throw Uncheckable(fmt::format("{} cannot be built: {}", name_of_part(*task.kernel, part), *refusal));
  TrialRequest request{.plan = *plans_.find(key_of_plan(task, part, config)),
                       .call_limit = reference_limit(host_.options.run_timeout, task.flops),
                       .compile_limit = host_.options.build_timeout.value_or(kDriverCompileLimit)};
  const Target& target = host_.target_for(*task.kernel, part);
  if (target.kind == TargetKind::kCpu) request.memory_limit = memory_limit(request.plan, target);
  return request;
}

TestCase UserFunctions::complete_case(const Task& task, const Config& config, const Deadline& deadline) {
  KernelData& data = host_.data_of(task, deadline);
  TestCase test = data.case_of(config, deadline);
  if (!data.lacks(test, Oracle::kReferenceKernel)) return test;
  // The default's knobs do not describe other shapes, and a source that both share may refuse them.
  const Config usual = default_config_of(*task.kernel);
  const bool takes_default =
      data.is_like_default(test) && !build(task, KernelPart::kReference, usual, deadline);
  if (takes_default) test = data.case_of(usual, deadline);
  run_reference(task, takes_default ? usual : config, test, deadline);
  data.learn(test);
  return data.case_of(config, deadline);
}

void UserFunctions::run_reference(const Task& task, const Config& config, TestCase& test,
                                  const Deadline& deadline) {
  const KernelData& data = host_.data_of(task, deadline);
  const std::vector<KernelArgument>& arguments = test.inputs.arguments;
  const std::string name = name_of_part(*task.kernel, KernelPart::kReference);
  WorkerLink& link = runs_on_host(*task.kernel, KernelPart::kReference) ? host_worker() : device_;
  KernelCall call(request_for(task, KernelPart::kReference, config, deadline), test.inputs);
  const auto results = [&](uint8_t integer_poison) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (is_integer(arguments[i].dtype)) call.set_poison(i, integer_poison);
      if (arguments[i].is_summed) call.set_poison(i, 0);  // so it may leave the total in one element
    }
    return blaming(name, [&] {
      call.untimed().run(link, deadline);
      KernelOutputs outputs(arguments.size());
      for (size_t i = 0; i < arguments.size(); ++i) {
        if (data.oracle_of(i) == Oracle::kReferenceKernel) outputs[i] = call.fetch(i, link, deadline);
      }
      return outputs;
    });
  };
  KernelOutputs first = results(kIntegerPoisonByte);
  const KernelOutputs again = has_integer_output(arguments) ? results(kPoisonByte) : first;
  link.replace_worker();  // no config gets the memory or the threads that it has left
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (data.oracle_of(i) != Oracle::kReferenceKernel) continue;
    if (const std::optional<std::string> element = first_unwritten(arguments[i], first[i], again[i])) {
      throw Uncheckable(fmt::format(
          "{} leaves {} unwritten; if that is meant, make its role inout or scratch", name, *element));
    }
    test.answers[i] =
        std::make_shared<ExpectedArray>(arguments, i, std::move(first[i]), task.kernel->tolerance);
  }
}

std::optional<std::string> UserFunctions::run_check(const Task& task, const Config& config,
                                                    KernelInputs inputs, const KernelOutputs& outputs,
                                                    const Deadline& deadline) {
  const std::string name = name_of_part(*task.kernel, KernelPart::kCheck);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].empty()) inputs.fills[i].emplace(outputs[i], i);
  }
  KernelCall call(request_for(task, KernelPart::kCheck, config, deadline), inputs);
  return blaming(fmt::format("{}, given the output of {},", name, knobs_text(config)), [&] {
    const std::string printed = call.untimed().run(host_worker(), deadline).printed;
    const std::string returned = call.fetch(inputs.arguments.size(), host_worker(), deadline);
    const int64_t verdict =
        decode_integer(DType::kInt32, reinterpret_cast<const std::byte*>(returned.data()));
    if (verdict == 0) return std::optional<std::string>();
    return std::optional(printed.empty() ? fmt::format("{} returned {}", name, verdict)
                                         : fmt::format("{} says: {}", name, printed));
  });
}

}  // namespace autotune
