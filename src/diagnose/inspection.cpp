#include "diagnose/inspection.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "codegen/cpu.h"
#include "codegen/gpu_source.h"
#include "codegen/nvrtc.h"
#include "ir/printer.h"
#include "ir/sizes.h"
#include "ir/traverse.h"
#include "measure/kernel_planner.h"
#include "space/named_config.h"
#include "support/error.h"
#include "support/text.h"
#include "task/kernel_instance.h"
#include "task/recorded.h"

namespace autotune {
namespace {

// So many draws in a row with nothing new mean that the space is as good as exhausted.
constexpr int kMostFruitlessDraws = 1000;
constexpr double kLargestCountedGrid = 4e6;

// The most floats that any one block of statements updates from their own values.
int64_t accumulators_in(const Block& block) {
  std::set<std::string> seen;
  int64_t own = 0;
  int64_t inner = 0;
  for (const Statement& statement : block) {
    if (const auto* assign = std::get_if<Assign>(&statement)) {
      const std::string& name = assign->accumulator->name;
      if (seen.contains(name) || !depends_on(assign->value, name)) continue;
      seen.insert(name);
      own += assign->accumulator->lanes;
    } else if (const auto* product = std::get_if<MultiplyFragments>(&statement)) {
      for (const Expr& sum : product->sums) own += seen.insert(sum->name).second ? 1 : 0;
    } else if (const auto* loop = std::get_if<Loop>(&statement)) {
      inner = std::max(inner, accumulators_in(loop->body));
    } else if (const auto* branch = std::get_if<Branch>(&statement)) {
      inner = std::max({inner, accumulators_in(branch->if_true), accumulators_in(branch->if_false)});
    }
  }
  return std::max(own, inner);
}

KernelFacts facts_of(const Program& program, const Kernel& kernel) {
  KernelFacts facts{.name = kernel.name,
                    .setup = kernel.setup,
                    .blocks = kernel.work_items.most(),
                    .threads = kernel.threads,
                    .accumulators = accumulators_in(kernel.body)};
  for (const TensorId id : buffers_used(kernel).written) {
    if (program.buffers[id].role == Role::kScratch) facts.shared_bytes += program.buffers[id].bytes().most();
  }
  return facts;
}

void refuse_unsuitable(const Target& target, const InspectOptions& options) {
  const bool on_cpu = target.kind == TargetKind::kCpu;
  if (on_cpu && (options.listing == Listing::kSource || options.listing == Listing::kPtx))
    throw InputError("--show: a CPU's kernels have neither source nor PTX", "use --show ir or --show asm");
  if (!on_cpu && options.listing == Listing::kAssembly)
    throw InputError("--show asm is for the CPU", "use --show source or --show ptx");
  if (options.architecture != 0 && (on_cpu || target.gpu.is_serial()))
    throw InputError("--arch: this target is no GPU", "name one, as in --target cuda:h100");
  if (target.kind == TargetKind::kOpenCl && options.architecture == 0 &&
      (options.compile || options.listing == Listing::kPtx)) {
    throw InputError("an OpenCL kernel is compiled only by its device's driver, when it is tuned",
                     "with a preset, --arch sm_75 compiles the same kernels as CUDA");
  }
}

std::vector<Point> distinct_draws(const Space& space, int64_t count, uint64_t seed) {
  Random random(seed);
  std::set<Point> seen;
  std::vector<Point> members;
  for (int fruitless = 0; std::ssize(members) < count && fruitless < kMostFruitlessDraws; ++fruitless) {
    const std::optional<Point> member = space.draw(random);
    if (!member || !seen.insert(*member).second) continue;
    members.push_back(*member);
    fruitless = 0;
  }
  return members;
}

class Inspector {
 public:
  Inspector(const ScheduleSpace& space, OpenSizes sizes, const Target& target, const InspectOptions& options)
      : space_(space), sizes_(std::move(sizes)), target_(target), options_(options) {}

  ConfigFacts facts(const Point& member) const {
    ConfigFacts config{.config = space_.config_of(member)};
    const Program program = bind_sizes(space_.lower(member), sizes_);
    for (const Kernel& kernel : program.kernels) {
      KernelFacts& facts = config.kernels.emplace_back(facts_of(program, kernel));
      std::vector<std::string> problems;
      try {
        if (options_.compile) facts.compilation = compile(program, kernel);
      } catch (const SourceRefused& refusal) {
        problems.emplace_back(refusal.what());
      }
      if (!on_cpu()) std::ranges::move(broken_limits(facts, target_.gpu), std::back_inserter(problems));
      for (const std::string& problem : problems) config.problems.push_back(kernel.name + ": " + problem);
    }
    return config;
  }

  std::string listing(const Point& member) const {
    if (options_.listing == Listing::kNone) return {};
    if (options_.listing == Listing::kIr) return to_string(space_.lower(member));
    const Program program = bind_sizes(space_.lower(member), sizes_);
    std::string text;
    for (const Kernel& kernel : program.kernels)
      text += fmt::format("// kernel {}\n{}\n", printable(kernel.name), code_of(program, kernel));
    return text;
  }

 private:
  bool on_cpu() const { return target_.kind == TargetKind::kCpu; }

  CudaCode through_nvrtc(const Program& program, const Kernel& kernel) const {
    CudaOptions cuda = cuda_options_for(target_);
    if (options_.architecture != 0) cuda.architecture = options_.architecture;
    cuda.keep_ptx = options_.listing == Listing::kPtx;
    return compile_cuda(emit_gpu_source(program, kernel, TargetKind::kCuda).text, cuda);
  }

  Compilation compile(const Program& program, const Kernel& kernel) const {
    const Seconds start = monotonic_now();
    if (on_cpu()) {
      const CpuCode code = compile_for_cpu(program, kernel, target_);
      return {monotonic_now() - start, std::ssize(code.image)};
    }
    const CudaCode code = through_nvrtc(program, kernel);
    return {monotonic_now() - start, std::ssize(code.cubin), code.registers, code.spill_bytes};
  }

  std::string code_of(const Program& program, const Kernel& kernel) const {
    if (options_.listing == Listing::kAssembly) return cpu_assembly(program, kernel, target_);
    if (options_.listing == Listing::kPtx) return through_nvrtc(program, kernel).ptx;
    return emit_gpu_source(program, kernel, target_.kind).text;
  }

  const ScheduleSpace& space_;
  OpenSizes sizes_;
  const Target& target_;
  const InspectOptions& options_;
};

int64_t saturated_product(const std::array<int64_t, 3>& extents) {
  int64_t product = 0;
  return __builtin_mul_overflow(extents[0] * extents[1], extents[2], &product) ? INT64_MAX : product;
}

// For a user's kernel or a recorded table.
class OwnSpaceInspector {
 public:
  OwnSpaceInspector(const Task& task, Target target, const InspectOptions& options)
      : task_(task), target_(std::move(target)), options_(options) {
    if (options.architecture != 0) target_.gpu.architecture = options.architecture;
    if (options.listing != Listing::kNone && (options.listing != Listing::kSource || !task.kernel))
      throw InputError(printable(fmt::format("--show: {} has no such form", task.name)),
                       "a kernel of your own has --show source");
    if (compiles() &&
        (target_kind_for(task.kernel->language) != target_.kind || target_.kind == TargetKind::kOpenCl)) {
      throw InputError(
          printable(fmt::format("--compile: the {} cannot be compiled for this target", task.summary)),
          "C, C++ and Fortran need --target cpu, and CUDA one like --target cuda:h100; OpenCL is compiled "
          "only when it is "
          "tuned");
    }
  }

  ConfigFacts facts(const Point& member) const {
    ConfigFacts config{.config = task_.own_space()->config_of(member)};
    if (!task_.kernel) return config;
    try {
      const KernelBuild job{*task_.kernel, instantiate(*task_.kernel, member), target_, options_.c_compiler};
      if (compiles()) add_compiled(job, config);
    } catch (const InputError& error) {
      config.problems.emplace_back(error.what());
    } catch (const SourceRefused& refusal) {
      config.problems.emplace_back(refusal.what());
    }
    return config;
  }

  std::string listing(const Point& member) const {
    if (options_.listing == Listing::kNone) return {};
    return preprocessed_source(*task_.kernel, instantiate(*task_.kernel, member));
  }

 private:
  bool compiles() const { return options_.compile && task_.kernel; }

  static void add_compiled(const KernelBuild& job, ConfigFacts& config) {
    const Seconds start = monotonic_now();
    BuildTrace unused;
    const BuiltKernel built = build_kernel(job, unused);
    const Seconds share = (monotonic_now() - start) / static_cast<double>(built.launches.size());
    config.warning = built.binary.warning;
    for (size_t i = 0; i < built.launches.size(); ++i) {
      const KernelInstance::Call& call = job.instance.calls[i];
      const auto& [code_bytes, cuda] = built.launches[i];
      Compilation compilation{share, code_bytes};
      if (cuda) compilation = {share, code_bytes, cuda->registers, cuda->spill_bytes};
      config.kernels.push_back({.name = call.entry,
                                .blocks = saturated_product(call.grid),
                                .threads = saturated_product(call.block),
                                .shared_bytes = call.shared_bytes + (cuda ? cuda->shared_bytes : 0),
                                .compilation = compilation});
    }
  }

  const Task& task_;
  Target target_;
  const InspectOptions& options_;
};

std::optional<int64_t> count_members(const Task& task) {
  if (task.recorded) return std::ssize(task.recorded->members());
  const ConstrainedSpace& space = *task.kernel->space;
  if (space.grid_size() > kLargestCountedGrid) return std::nullopt;
  int64_t count = 0;
  Point point(space.knobs().size());
  do {
    count += space.broken_by(point) == nullptr ? 1 : 0;
  } while (space.advance(point));
  return count;
}

Inspection inspect_space(const Task& task, const Space& space, const auto& inspector,
                         const InspectOptions& options) {
  const Point chosen =
      options.config ? requested_member(space, *options.config, task.name) : space.default_point();
  Inspection inspection{.task = &task,
                        .knobs = space.knobs(),
                        .grid_size = space.grid_size(),
                        .is_default = chosen == space.default_point(),
                        .chosen = inspector.facts(chosen),
                        .listing = inspector.listing(chosen)};
  for (const Point& member :
       distinct_draws(space, options.samples, hash_combine(options.seed, hash_bytes(task.key))))
    inspection.samples.push_back(inspector.facts(member));
  return inspection;
}

}  // namespace

Seconds ConfigFacts::compile_seconds() const {
  Seconds total = 0;
  for (const KernelFacts& kernel : kernels) total += kernel.compilation ? kernel.compilation->seconds : 0;
  return total;
}

bool ConfigFacts::spills() const {
  return std::ranges::any_of(kernels, [](const KernelFacts& kernel) {
    return kernel.compilation && kernel.compilation->spill_bytes > 0;
  });
}

bool Inspection::has_problems() const {
  const auto is_faulty = [](const ConfigFacts& config) { return !config.problems.empty(); };
  return is_faulty(chosen) || std::ranges::any_of(samples, is_faulty);
}

std::vector<std::string> broken_limits(const KernelFacts& kernel, const GpuLimits& gpu) {
  std::vector<std::string> broken;
  const auto check = [&](int64_t needed, int64_t limit, const char* what) {
    if (needed > limit) broken.push_back(fmt::format("{} {}, where the limit is {}", needed, what, limit));
  };
  check(kernel.blocks, gpu.max_blocks, "blocks");
  check(kernel.threads, gpu.max_threads, "threads a block");
  check(kernel.shared_bytes, std::max(gpu.shared_bytes, gpu.dynamic_shared_bytes), "bytes of shared memory");
  check(kernel.accumulators, gpu.max_registers, "accumulators a thread");
  if (!gpu.is_serial())
    check(kernel.accumulators * kernel.threads, gpu.registers_per_unit, "accumulators a block");
  return broken;
}

Inspection inspect(const Task& task, const Target& target, const InspectOptions& options) {
  if (const std::shared_ptr<const Space> own = task.own_space()) {
    Inspection inspection = inspect_space(task, *own, OwnSpaceInspector(task, target, options), options);
    inspection.members = count_members(task);
    return inspection;
  }
  refuse_unsuitable(target, options);
  const auto space = make_schedule_space(task.compute, target, options.cache);
  return inspect_space(task, *space, Inspector(*space, sizes_of(task.compute), target, options), options);
}

Listing listing_named(std::string_view name) {
  if (name.empty()) return Listing::kNone;
  if (name == "ir") return Listing::kIr;
  if (name == "source") return Listing::kSource;
  return name == "ptx" ? Listing::kPtx : Listing::kAssembly;
}

}  // namespace autotune
