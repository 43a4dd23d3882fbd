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

BuilderPool::Ticket BuilderPool::submit(const BuildRequest& request, Seconds limit) {
  queue_.push_back({next_ticket_, Frame::of(request).bytes(), limit});
  hand_out();
  return next_ticket_++;
}

void BuilderPool::tend() { exchange(0); }

void BuilderPool::wait(const Patience& patience) {
  patience.check();
  Seconds timeout = Patience::kTick;
  for (const Slot& slot : slots_) {
    if (slot.job) timeout = std::min(timeout, slot.job->limit);
  }
  exchange(timeout);
}

BuildResult BuilderPool::take(Ticket ticket, const Patience& patience) {
  while (!is_finished(ticket)) wait(patience);
  return std::move(finished_.extract(ticket).mapped());
}

void BuilderPool::cancel_all() {
  queue_.clear();
  finished_.clear();
  for (Slot& slot : slots_) {
    if (slot.job) slot = Slot();
  }
}

BuildResult BuilderPool::build_now(const BuildRequest& request, Seconds limit, bool afresh,
                                   const Patience& patience) {
  const Ticket ticket = next_ticket_++;
  queue_.push_front({ticket, Frame::of(request).bytes(), limit, afresh});
  hand_out();
  return take(ticket, patience);
}

void BuilderPool::hand_out() {
  for (Slot& slot : slots_) {
    if (slot.job || queue_.empty()) continue;
    if (!slot.process || queue_.front().afresh) slot.process = std::make_unique<Process>(command_);
    slot.job = std::move(queue_.front());
    queue_.pop_front();
    slot.process->send(slot.job->request);
    slot.started = monotonic_now();
  }
}

void BuilderPool::exchange(Seconds timeout) {
  std::vector<Process*> busy;
  for (const Slot& slot : slots_) {
    if (slot.job) busy.push_back(slot.process.get());
  }
  if (busy.empty()) return;
  Process::exchange(busy, timeout);
  for (Slot& slot : slots_) {
    if (slot.job) collect(slot);
  }
  hand_out();
}

void BuilderPool::collect(Slot& slot) {
  // A reply may come in many pieces, and the next look may be long in coming.
  for (size_t seen = 0; seen < slot.process->output().size(); slot.process->exchange(0))
    seen = slot.process->output().size();
  const Seconds elapsed = monotonic_now() - slot.started;
  std::optional<BuildResult> result = result_of(*slot.process, elapsed, slot.job->limit);
  if (!result) return;
  result->seconds = elapsed;
  if (result->builder_failed) slot.process.reset();
  finished_.emplace(slot.job->ticket, std::move(*result));
  slot.job.reset();
}

}  // namespace autotune
