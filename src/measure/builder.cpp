#include "measure/builder.h"

#include <unistd.h>

#include <memory>
#include <new>

#include "codegen/nvrtc.h"
#include "ir/sizes.h"
#include "measure/kernel_planner.h"
#include "schedule/schedule.h"
#include "support/diagnostics.h"
#include "support/files.h"
#include "task/task.h"

namespace autotune {
namespace {

constexpr size_t kCachedTasks = 256;

struct ScheduledTask {
  Task task;
  std::unique_ptr<ScheduleSpace> schedules;  // unless it is a user's kernel

  const Space& space() const {
    return task.kernel ? static_cast<const Space&>(*task.kernel->space) : *schedules;
  }
};

std::vector<SizeValues> named_sizes(const Task& task, const BuildRequest& request) {
  const OpenSizes open = sizes_of(task.compute);
  std::vector<SizeValues> all;
  for (const std::vector<int64_t>& numbers : request.sizes) {
    SizeValues& values = all.emplace_back();
    for (size_t i = 0; i < open.size(); ++i) values[open[i].name] = numbers.at(i);
  }
  return all;
}

class BuildServer {
 public:
  BuildReply build(const BuildRequest& request) {
    // Each step first says what its failure would mean.
    BuildReply reply{.failure = {ErrorNo::kUnknown, Blame::kEnvironment}};
    BuildTrace trace;
    try {
      const ScheduledTask& known = scheduled(request);
      const Space& space = known.space();

      reply.failure = {ErrorNo::kInstantiation, Blame::kConfig};
      const std::optional<Point> point =
          request.config ? space.point_of(Json::parse(*request.config)) : space.default_point();
      if (!point) throw InputError("the config is not in the task's space");
      reply.is_default = *point == space.default_point();
      if (known.task.kernel) {
        expect(part_of(*known.task.kernel, request.part) != nullptr, "the kernel has no such part");
        const UserKernel& kernel = *part_of(*known.task.kernel, request.part);
        const KernelBuild job{kernel, instantiate(kernel, *point), planner_->target(), request.c_compiler,
                              request.part == KernelPart::kCheck};
        reply.binary = build_kernel(job, trace).binary;
      } else {
        const Program program = known.schedules->lower(*point);
        reply.failure = {ErrorNo::kHostCompile, Blame::kConfig};
        reply.binary =
            planner_->plan(known.task.compute, program, request.held, named_sizes(known.task, request));
      }
    } catch (const SourceRefused& refusal) {
      reply.failure = {
          planner_->target().kind == TargetKind::kCpu ? ErrorNo::kHostCompile : ErrorNo::kDeviceCompile,
          tells_of_missing_file(refusal.what()) ? Blame::kEnvironment : Blame::kConfig, refusal.what()};
    } catch (const EnvironmentError& error) {
      reply.failure = {ErrorNo::kHostCompile, Blame::kEnvironment, error.what()};
      if (!error.hint().empty()) reply.failure.message += "; " + error.hint();
    } catch (const std::bad_alloc&) {
      reply.failure = {ErrorNo::kHostCompile, Blame::kEnvironment, "the builder ran out of memory"};
    } catch (const std::exception& error) {
      reply.failure.message = error.what();
    }
    reply.compiler = std::move(trace.compiler);
    reply.linkage = std::move(trace.linkage);
    reply.reads.assign(trace.reads.begin(), trace.reads.end());
    return reply;
  }

 private:
  const ScheduledTask& scheduled(const BuildRequest& request) {
    const std::string key = request.task + request.target + std::string(name_of(request.cache));
    const Target target = target_from_json(Json::parse(request.target));
    if (request.target != planner_target_) {
      planner_.emplace(target);
      planner_target_ = request.target;
    }
    if (const auto* known = tasks_.find(key)) return **known;
    auto made = std::make_unique<ScheduledTask>();
    made->task = make_task(Json::parse(request.task));
    if (!made->task.kernel) made->schedules = make_schedule_space(made->task.compute, target, request.cache);
    return *tasks_.insert(key, std::move(made), 1);
  }

  LruCache<std::string, std::unique_ptr<ScheduledTask>> tasks_{kCachedTasks};
  std::optional<Planner> planner_;
  std::string planner_target_;
};

}  // namespace

const UserKernel* part_of(const UserKernel& kernel, KernelPart part) {
  if (part == KernelPart::kKernel) return &kernel;
  return part == KernelPart::kCheck ? kernel.check.get() : kernel.reference_kernel.get();
}

void run_builder() {
  // Whatever the compiler prints must not get into the protocol.
  const Descriptor replies(dup(STDOUT_FILENO));
  dup2(STDERR_FILENO, STDOUT_FILENO);
  BuildServer builder;
  while (const std::optional<Frame> request = read_frame(STDIN_FILENO)) {
    if (!write_frame(replies.get(), Frame::of(builder.build(request->as<BuildRequest>())))) return;
  }
}

}  // namespace autotune
