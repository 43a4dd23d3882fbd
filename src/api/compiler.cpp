#include "api/compiler.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "api/digest.h"
#include "compile/allowed_math.h"
#include "compile/layout_choices.h"
#include "compile/similar_tasks.h"
#include "plan/wire.h"
#include "support/text.h"
#include "target/gpu.h"
#include "target/host.h"
#include "task/task_math.h"

namespace autotune::api {
namespace {

Math math_option(const std::string& name) {
  const std::optional<Math> math = name.empty() ? Math::kFloat32 : math_named(name);
  if (!math)
    throw InputError(fmt::format("there is no math \"{}\"", printable(name)),
                     spelling_hint(name, math_names(), "maths"));
  return *math;
}

// A host may ask for more threads than there are cores.
Target cpu_for(int threads) {
  try {
    return detect_host(threads).target;
  } catch (const InputError&) {
    return detect_host(0, Cores::kAll).target;
  }
}

}  // namespace

Compiler::Compiler(const CompilerOptions& options)
    : choice_(options.target.empty() ? TargetChoice() : parse_target(options.target)),
      math_(math_option(options.math)),
      rounding_(options.exact ? Rounding::kExact : Rounding::kChecked),
      cache_(options.cache) {
  require_real_device(choice_);
  refuse_idle_flags(choice_, options.threads != 0);
  if (!choice_.more_indices.empty())
    throw InputError("a model runs on one device", "name only one in the target");
  if (options.threads < 0) throw InputError("the number of threads is negative", "give 0 for the default");
  const std::string records = read_logs_for(options);
  choice_.kind == TargetKind::kCpu ? choose_cpu(options.threads) : void(device_ = describe_gpu(choice_));
  if (const std::optional<std::string>& problem = cache_.problem()) warnings_.push_back(*problem);

  Target chip = device_;
  chip.memory_bytes = 0;  // it differs from process to process, and changes no code
  setting_ = Digest()
                 .add(build_digest())
                 .add(to_json(chip).dump())
                 .add(records)
                 .add(name_of(math_))
                 .add(options.exact)
                 .text();
}

// Returns a digest of them.
std::string Compiler::read_logs_for(const CompilerOptions& options) {
  if (std::ranges::count(options.logs, "-") > 0)
    throw InputError("a library does not read its host's standard input", "write a log of that name as ./-");
  Digest digest;
  digest.add(options.logs.empty());  // an empty log changes no code, but earns a warning
  std::set<std::string> workloads;
  logs_ = read_logs(options.logs, [&](Place, const LogLine& line) {
    digest.add(line.text);
    const auto* run = line.record ? std::get_if<RunRecord>(&*line.record) : nullptr;
    const Json* tasks = run != nullptr ? run->workload.find("tasks") : nullptr;
    if (tasks != nullptr && tasks->is_array() && workloads.insert(tasks->dump()).second)
      logged_tasks_.insert(logged_tasks_.end(), tasks->as_array().begin(), tasks->as_array().end());
  });
  if (!logs_.skipped.empty()) {
    const SkippedLine& first = logs_.skipped.front();
    const size_t more = logs_.skipped.size() - 1;
    warnings_.push_back(printable(
        fmt::format("{}: line {}{} could not be read: {}", logs_.paths[first.place.log], first.place.line,
                    more > 0 ? fmt::format(" and {} more", more) : "", first.problem)));
  }
  return digest.text();
}

// Code for more threads runs well on fewer, but not the reverse. So the records that serve are those of the
// fewest threads that are enough.
void Compiler::choose_cpu(int threads) {
  device_ = cpu_for(threads);
  threads_ = device_.threads;
  const std::string identity = identity_of(device_, CacheMode::kWarm);
  const auto merit = [&](const RunRecord& run) {
    return std::pair(threads == 0 ? 0 : -run.device.threads, run.timestamp);
  };
  const RunRecord* best = nullptr;
  for (const auto& [target, run] : logs_.last_run) {
    if (chip_in(target) != chip_in(identity) || (threads != 0 && run.device.threads < threads_)) continue;
    if (best == nullptr || merit(run) > merit(*best)) best = &run;
  }
  if (best == nullptr || best->device.threads == threads_) return;
  device_ = cpu_for(best->device.threads);
  if (threads == 0) threads_ = device_.threads;
  device_.threads = best->device.threads;
}

std::string Compiler::key_of(const std::string& subject) const {
  return Digest().add(setting_).add(subject).text();
}

std::shared_ptr<const Module> Compiler::cached(const std::string& subject) const {
  const std::optional<Cache::Entry> entry = entry_of(subject);
  return entry ? load(*entry) : nullptr;
}

std::shared_ptr<const Module> Compiler::load(const Cache::Entry& entry) const {
  std::optional<Cache::Contents> contents = entry.contents();
  if (!contents) return nullptr;
  return std::make_shared<const Module>(wire::decode<ModuleDescription>(contents->description),
                                        std::move(contents->weights), choice_.index);
}

std::shared_ptr<const Module> Compiler::compile(const std::string& subject, model::Model model,
                                                const std::optional<SizeValues>& usual) const {
  allow_math(model, math_, device_);
  const model::Records records{logs_.standings, logs_.last_run, math_};
  model::Tuning tuning =
      usual ? tuning_by_similar_tasks(model.workload, *usual, logged_tasks_, device_, records, rounding_)
            : tuning_for(model.workload, device_, records, rounding_);
  if (usual) tuning.device.memory_bytes = 0;
  lay_out(model, tuning);
  PackedModel packed = compile_and_pack(model, tuning);
  model = {};
  ModuleDescription& description = packed.description;
  if (!logs_.paths.empty() && description.tuned < description.tasks) {
    description.warnings.push_back(
        fmt::format("{} of {} run with their defaults: {}", description.tasks - description.tuned,
                    counted(description.tasks, "task"),
                    tuning.note.empty() ? "the logs have no winner for them" : printable(tuning.note)));
  }
  cache_.store(key_of(subject), wire::encode(description),
               {static_cast<const char*>(packed.weights.get()), packed.weights_bytes});
  return std::make_shared<const Module>(std::move(description), std::move(packed.weights), choice_.index);
}

void Compiler::remember(const std::string& subject, std::string_view bytes) const {
  cache_.store(key_of(subject), bytes);
}

std::optional<std::string> Compiler::recall(const std::string& subject) const {
  const std::optional<Cache::Entry> entry = entry_of(subject);
  std::optional<Cache::Contents> contents = entry ? entry->contents() : std::nullopt;
  return contents ? std::optional(std::move(contents->description)) : std::nullopt;
}

}  // namespace autotune::api
