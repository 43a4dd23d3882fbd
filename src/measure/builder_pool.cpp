#include "measure/builder_pool.h"

#include <algorithm>

namespace autotune {
namespace {

// A dying process closes its streams a moment before it can be waited for.
constexpr Seconds kTimeToDie = 0.5;
constexpr Seconds kLongestNap = 60;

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

BuilderPool::BuilderPool(std::vector<std::string> command)
    : command_(std::move(command)), tender_([this] { tend(); }) {}

BuilderPool::Order BuilderPool::submit(const BuildRequest& request, Seconds limit) {
  auto order = std::make_shared<Order::element_type>();
  queue_.push_back({order, Frame::of(request).bytes(), limit});
  return order;
}

void BuilderPool::wait(const Condition& until, const Deadline& deadline) {
  deadline.wait([&] { return until() || tender_.is_done(); });
  tender_.rethrow();
}

BuildResult BuilderPool::build_now(const BuildRequest& request, Seconds limit, bool afresh,
                                   const Deadline& deadline) {
  const auto order = std::make_shared<Order::element_type>();
  queue_.push_front({order, Frame::of(request).bytes(), limit, true, afresh});
  wait([&] { return order->has_value(); }, deadline);
  return std::move(**order);
}

BuilderPool::Pause BuilderPool::pause(const Deadline& deadline) {
  Pause pause = pause_.lock();
  if (!pause) pause_ = pause = std::make_shared<char>();
  wait([this] { return std::ranges::none_of(slots_, [](const Slot& slot) { return slot.job.has_value(); }); },
       deadline);
  return pause;
}

void BuilderPool::tend() {
  for (;;) {
    hand_out();
    std::vector<Process*> busy;
    Seconds timeout = kLongestNap;
    for (const Slot& slot : slots_) {
      if (!slot.job) continue;
      busy.push_back(slot.process.get());
      timeout = std::min({timeout, Deadline::kTick, slot.job->limit});
    }
    Process::exchange(busy, timeout, [this] { return can_hand_out() || has_cancelled_job(); });
    for (Slot& slot : slots_) {
      if (slot.job) collect(slot);
    }
  }
}

bool BuilderPool::can_hand_out() const {
  return !queue_.empty() && (queue_.front().urgent || pause_.expired()) &&
         std::ranges::count_if(slots_, [](const Slot& slot) { return slot.job.has_value(); }) < size_;
}

bool BuilderPool::has_cancelled_job() const {
  return std::ranges::any_of(slots_, [](const Slot& slot) { return slot.job && slot.job->result.expired(); });
}

void BuilderPool::hand_out() {
  slots_.resize(size_);
  for (Slot& slot : slots_) {
    while (!queue_.empty() && queue_.front().result.expired()) queue_.pop_front();
    if (slot.job || !can_hand_out()) continue;
    slot.job = std::move(queue_.front());
    queue_.pop_front();
    if (!slot.process || slot.job->afresh) slot.process = std::make_unique<Process>(command_);
    slot.process->send(slot.job->request);
    slot.started = monotonic_now();
  }
}

void BuilderPool::collect(Slot& slot) {
  const Order order = slot.job->result.lock();
  if (!order) {
    slot = Slot();
    return;
  }
  const Seconds elapsed = monotonic_now() - slot.started;
  if (elapsed >= slot.job->limit) slot.process->exchange(0);  // it may be the host that has been busy
  std::optional<BuildResult> result = result_of(*slot.process, elapsed, slot.job->limit);
  if (!result) return;
  result->seconds = elapsed;
  if (result->builder_failed) slot.process.reset();
  *order = std::move(result);
  slot.job.reset();
}

}  // namespace autotune
