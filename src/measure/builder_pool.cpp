#include "measure/builder_pool.h"

#include <algorithm>

namespace autotune {
namespace {

// A dying process closes its streams a moment before it can be waited for.
constexpr Seconds kTimeToDie = 0.5;

BuildResult failed(Process& process, ErrorNo error_no, Blame suspect, const std::string& message) {
  return {.reply = {.failure = {error_no, suspect, process.with_errors(message)}}, .builder_failed = true};
}

BuildResult died(Process& process, const Exit& exit) {
  return failed(process, ErrorNo::kHostCompile, exit.crashed() ? Blame::kConfig : Blame::kEnvironment,
                "the builder " + exit.describe());
}

// Nothing while it is still at work.
std::optional<BuildResult> result_of(Process& process, Seconds elapsed, Seconds limit) {
  try {
    if (const auto frame = take_frame(process.output())) return BuildResult{.reply = frame->as<BuildReply>()};
  } catch (const EnvironmentError& error) {
    return failed(process, ErrorNo::kUnknown, Blame::kEnvironment, error.what());
  }
  if (process.hung_up()) return died(process, process.stop(kTimeToDie));
  if (elapsed < limit) return std::nullopt;
  if (const Exit exit = process.stop(); exit.crashed()) return died(process, exit);
  return failed(process, ErrorNo::kBuildTimeout, Blame::kConfig,
                "stopped after " + format_seconds(limit) + " of compiling");
}

}  // namespace

BuilderPool::BuilderPool(std::vector<std::string> command, int size)
    : command_(std::move(command)), slots_(size) {}

std::vector<BuildResult> BuilderPool::build(std::span<const BuildRequest> requests, Seconds limit,
                                            const Patience& patience) {
  std::vector<BuildResult> results(requests.size());
  try {
    for (size_t next = 0, finished = 0; finished < requests.size();) {
      patience.check();
      for (Slot& slot : slots_) {
        if (slot.request || next == requests.size()) continue;
        hand_out(slot, requests[next], next);
        ++next;
      }
      await_builders(std::min(limit, Patience::kTick));
      for (Slot& slot : slots_) {
        std::optional<BuildResult> result = collect(slot, limit);
        if (!result) continue;
        results[*std::exchange(slot.request, std::nullopt)] = std::move(*result);
        ++finished;
      }
    }
  } catch (...) {
    for (Slot& slot : slots_) {
      if (slot.request) slot = Slot();
    }
    throw;
  }
  return results;
}

BuildResult BuilderPool::build_afresh(const BuildRequest& request, Seconds limit, const Patience& patience) {
  slots_.front().process.reset();  // a lone request goes to the first
  return std::move(build({&request, 1}, limit, patience).front());
}

void BuilderPool::hand_out(Slot& slot, const BuildRequest& request, size_t position) {
  if (!slot.process) slot.process = std::make_unique<Process>(command_);
  slot.process->send(Frame::of(request).bytes());
  slot.request = position;
  slot.started = monotonic_now();
}

void BuilderPool::await_builders(Seconds timeout) {
  std::vector<Process*> busy;
  for (const Slot& slot : slots_) {
    if (slot.request) busy.push_back(slot.process.get());
  }
  Process::exchange(busy, timeout);
}

std::optional<BuildResult> BuilderPool::collect(Slot& slot, Seconds limit) {
  if (!slot.request) return std::nullopt;
  const Seconds elapsed = monotonic_now() - slot.started;
  std::optional<BuildResult> result = result_of(*slot.process, elapsed, limit);
  if (!result) return std::nullopt;
  result->seconds = elapsed;
  if (result->builder_failed) slot.process.reset();
  return result;
}

}  // namespace autotune
