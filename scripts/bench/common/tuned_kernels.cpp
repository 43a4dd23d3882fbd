#include "common/tuned_kernels.h"

#include <fmt/core.h>

#include "compile/planner.h"
#include "log/reader.h"
#include "schedule/schedule.h"

namespace autotune::bench {
namespace {

class LoadedKernel final : public Contender {
 public:
  LoadedKernel(Device& device, const Stopwatch& stopwatch, const Plan& plan, TensorId output)
      : device_(device), stopwatch_(stopwatch), output_(output) {
    device_.load(plan);
    device_.rest();
  }

  std::vector<float> output() override {
    device_.poison();
    device_.time_calls(1);
    return device_.decoded(output_);
  }
  void make_constants_cold() override { device_.make_constants_cold(); }
  Seconds time_calls(int64_t calls) override { return stopwatch_(device_, calls); }
  void rest() override { device_.rest(); }

 private:
  Device& device_;
  const Stopwatch& stopwatch_;
  TensorId output_;
};

}  // namespace

TunedKernels::TunedKernels(std::string log, const TargetChoice& choice, Stopwatch stopwatch)
    : log_(std::move(log)), stopwatch_(std::move(stopwatch)) {
  read_log(log_, [&](const LogLine& line) {
    if (!line.record) return;
    standings_.add(*line.record);
    if (const auto* run = std::get_if<RunRecord>(&*line.record)) run_ = *run;
  });
  if (run_.target.empty())
    throw InputError(log_ + ": it has no \"run\" line", "give a log that \"autotune tune\" wrote");
  device_ = open_device(choice, run_.device.threads);
  if (const std::string here = identity_of(target(), run_.cache); here != run_.target) {
    throw InputError(fmt::format("{}: it was tuned on {}, and this is {}", log_, run_.target, here),
                     "leave the log out to tune here");
  }
}

std::unique_ptr<Contender> TunedKernels::best_for(const Task& task) {
  const Standing* standing = standings_.find(task.key, run_.target);
  const Result* best =
      standing != nullptr && standing->space_version() == kSpaceVersion ? standing->best() : nullptr;
  const auto space = make_schedule_space(task.compute, target(), run_.cache);
  const std::optional<Point> point = best != nullptr ? space->point_of(best->config) : std::nullopt;
  if (!point) {
    throw InputError(fmt::format("{}: the result for task \"{}\" is missing or stale", log_, task.name),
                     "leave the log out to tune anew");
  }
  return load(task, space->lower(*point));
}

std::unique_ptr<Contender> TunedKernels::default_for(const Task& task) {
  const auto space = make_schedule_space(task.compute, target(), run_.cache);
  return load(task, space->lower(space->default_point()));
}

std::unique_ptr<Contender> TunedKernels::load(const Task& task, const Program& program) {
  const Binary binary = Planner(target()).plan(task.compute, program);
  return std::make_unique<LoadedKernel>(*device_, stopwatch_, binary.plan, task.compute.stages.back().output);
}

}  // namespace autotune::bench
