#include "compile/executable.h"

#include <fmt/core.h>

#include <algorithm>

#include "compile/planner.h"
#include "schedule/schedule.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/interrupt.h"
#include "support/parallel.h"
#include "support/text.h"
#include "target/host.h"

namespace autotune::model {
namespace {

// Equal for steps that run the same code on whatever arrays.
uint64_t signature_of(const Step& step) {
  uint64_t hash = step.task ? hash_bytes(step.task->key) : 0;
  const auto add = [&](auto value) { hash = hash_combine(hash, static_cast<uint64_t>(value)); };
  add(step.needs_plain_sums);
  for (const Tensor& tensor : step.compute.tensors) {
    add(tensor.dtype);
    add(tensor.role);
    std::ranges::for_each(tensor.shape, add);
    if (!tensor.placement) continue;
    add(tensor.placement->offset);
    add(tensor.placement->elements);
    std::ranges::for_each(tensor.placement->strides, add);
  }
  for (const Stage& stage : step.compute.stages) {
    add(stage.body->hash);
    add(stage.tail->hash);
    add(stage.reduction);
    for (const Expr& index : stage.indices) add(index->hash);
    std::ranges::for_each(extents_of(stage.reduce), add);
    if (!stage.is_update()) continue;
    std::ranges::for_each(extents_of(stage.spatial), add);
    add(stage.spatial.size());
    std::ranges::for_each(extents_of(stage.serial), add);
  }
  return hash;
}

// In a model a task's tensors may lie apart, or it may have a longer tail, and its space may then be a little
// other than that in which the config won.
Point nearest_member(const Space& space, const Config& config) {
  Point point = space.default_point();
  for (size_t k = 0; k < point.size(); ++k) {
    const std::vector<Json>& values = space.knobs()[k].values;
    const Json* wanted = config.find(space.knobs()[k].name);
    if (wanted == nullptr) continue;
    const auto found = std::ranges::find_if(values, [&](const Json& value) {
      if (!value.is_number() || !wanted->is_number()) return value == *wanted;
      return value.as_number() >= wanted->as_number() || &value == &values.back();
    });
    if (found != values.end()) point[k] = static_cast<int32_t>(found - values.begin());
  }
  return space.normalize(point).value_or(space.default_point());
}

// A config that was changed to fit has never been measured, and may be one that the logs hold as wrong.
Point member_for(const Space& space, const Step& step, const Choice& choice) {
  if (choice.config) {
    if (const std::optional<Point> same = space.point_of(*choice.config)) return *same;
    // A tile that won for another algorithm is no better than the default.
    if (Point nearest = nearest_member(space, *choice.config);
        !step.needs_plain_sums && !choice.is_wrong(space, nearest))
      return nearest;
  }
  if (!choice.is_wrong(space, space.default_point())) return space.default_point();
  throw NoValidKernel(
      printable("'" + step.name + "' fits no config but one that the log holds as wrong"),
      "\"autotune analyze\" shows the wrong answers; \"autotune resume\" may find another winner");
}

void compile(CompiledStep& compiled, const Tuning& tuning) {
  throw_if_interrupted();
  const Step& step = *compiled.example;
  const auto space = make_schedule_space(step.compute, tuning.device, tuning.cache,
                                         step.needs_plain_sums ? Rounding::kExact : tuning.rounding);
  const Choice choice = step.task ? tuning.choices.at(step.task->key) : Choice();
  const Point member = member_for(*space, step, choice);
  compiled.config = space->config_of(member);
  compiled.is_adapted = choice.config && space->point_of(*choice.config) != member;
  compiled.program = std::make_shared<const Program>(space->lower(member));
  try {
    for (const Kernel& kernel : compiled.program->kernels) {
      CompiledKernel made = compile_kernel(*compiled.program, kernel, tuning.device, /*keep_ptx=*/true);
      compiled.launches.push_back(std::move(made.launch));
      compiled.ptx.push_back(std::move(made.ptx));
    }
  } catch (const SourceRefused& refusal) {
    throw EnvironmentError("the compiler refused the kernel of '" + step.name + "': " + refusal.what());
  }
}

// Hands out the buffers of temporaries. The last to fall free goes first, as it is the likeliest to be in
// cache.
class BufferPool {
 public:
  explicit BufferPool(std::vector<Buffer>& buffers) : buffers_(buffers) {}

  int32_t take(int64_t bytes) {
    const auto bytes_of = [&](int32_t buffer) { return buffers_[buffer].bytes; };
    if (free_.empty()) {
      free_.push_back(static_cast<int32_t>(buffers_.size()));
      buffers_.push_back({.name = "temporary " + std::to_string(++made_)});
    }
    auto chosen =
        std::find_if(free_.rbegin(), free_.rend(), [&](int32_t buffer) { return bytes_of(buffer) >= bytes; });
    if (chosen == free_.rend()) chosen = std::ranges::max_element(free_.rbegin(), free_.rend(), {}, bytes_of);
    const int32_t buffer = *chosen;
    std::erase(free_, buffer);
    buffers_[buffer].bytes = std::max(bytes_of(buffer), bytes);
    return buffer;
  }

  void give_back(int32_t buffer) { free_.push_back(buffer); }

 private:
  std::vector<Buffer>& buffers_;
  std::vector<int32_t> free_;
  int made_ = 0;
};

class PlanBuilder {
 public:
  PlanBuilder(const Model& model, const Tuning& tuning)
      : model_(model), tuning_(tuning), last_use_(model.arrays.size()) {
    result_.buffer_of.resize(model.arrays.size());
    for (const Step& step : model.steps) {
      for (const ArrayId array : step.arrays) {
        if (array != kNoArray) last_use_[array] = &step;
      }
    }
  }

  void add(const Step& step, const CompiledStep& compiled) {
    const Program& program = *compiled.program;
    std::map<TensorId, int32_t> own;
    // Steps that share their code and their weights share the packed weights too.
    const auto [packed, is_new] = packed_.try_emplace({&compiled, constants_of(step)});
    const auto buffer_for = [&](TensorId id) {
      if (id < std::ssize(step.arrays) && step.arrays[id] != kNoArray) return buffer_of(step.arrays[id]);
      std::map<TensorId, int32_t>& known = program.buffers[id].role == Role::kDerived ? packed->second : own;
      if (!known.contains(id)) known[id] = new_buffer(step.name, program.buffers[id]);
      return known[id];
    };
    Executable::Part& part = result_.parts.emplace_back(
        Executable::Part{.node = step.name, .task = step.task.get(), .is_adapted = compiled.is_adapted});
    if (const Choice* choice = step.task ? &tuning_.choices.at(step.task->key) : nullptr) {
      part.is_tuned = choice->config && !compiled.is_adapted;
      if (part.is_tuned) part.promised = choice->seconds;
    }
    for (size_t k = 0; k < program.kernels.size(); ++k) {
      const Kernel& kernel = program.kernels[k];
      if (kernel.setup && !is_new) continue;
      Launch launch = compiled.launches[k];
      launch.name = step.name;
      for (int32_t& argument : launch.arguments) argument = buffer_for(argument);
      if (!kernel.setup) {
        result_.plan.call.push_back(std::move(launch));
        ++part.launches;
        continue;
      }
      for (const TensorId id : buffers_used(kernel).written) {
        if (program.buffers[id].role == Role::kDerived) launch.written.push_back(buffer_for(id));
      }
      result_.plan.setup.push_back(std::move(launch));
      result_.setup_sources.push_back({compiled.program, &kernel});
    }
    for (const auto& [id, buffer] : own) {
      if (program.buffers[id].role == Role::kTemporary) pool_.give_back(buffer);
    }
    for (const ArrayId array : step.arrays) {
      if (array == kNoArray || last_use_[array] != &step || model_.arrays[array].role != Role::kTemporary)
        continue;
      last_use_[array] = nullptr;
      if (result_.buffer_of[array]) pool_.give_back(*result_.buffer_of[array]);
    }
  }

  Executable finish() && { return std::move(result_); }

 private:
  static std::vector<ArrayId> constants_of(const Step& step) {
    std::vector<ArrayId> arrays;
    for (size_t id = 0; id < step.arrays.size(); ++id) {
      if (step.compute.tensors[id].is_constant()) arrays.push_back(step.arrays[id]);
    }
    return arrays;
  }

  int32_t buffer_of(ArrayId id) {
    const Array& array = model_.arrays[id];
    if (!result_.buffer_of[id])
      result_.buffer_of[id] = new_buffer(array.name, {"", {array.elements}, array.role, array.dtype});
    return *result_.buffer_of[id];
  }

  int32_t new_buffer(const std::string& name, const Tensor& tensor) {
    if (tensor.role == Role::kTemporary) return pool_.take(tensor.bytes());
    std::vector<Buffer>& buffers = result_.plan.buffers;
    const Contents contents = tensor.is_argument()            ? Contents::kUploaded
                              : tensor.role == Role::kDerived ? Contents::kDerived
                                                              : Contents::kComputed;
    buffers.push_back({.name = name,
                       .bytes = tensor.bytes(),
                       .contents = contents,
                       .key = buffers.size(),
                       .constant = tensor.is_constant(),
                       .dtype = tensor.dtype});
    return static_cast<int32_t>(buffers.size() - 1);
  }

  const Model& model_;
  const Tuning& tuning_;
  std::vector<const Step*> last_use_;  // by array
  std::map<std::pair<const CompiledStep*, std::vector<ArrayId>>, std::map<TensorId, int32_t>> packed_;
  Executable result_;
  BufferPool pool_{result_.plan.buffers};
};

void require_room(double bytes, const Target& device) {
  const auto memory = static_cast<double>(device.memory_bytes);
  if (bytes <= memory || memory == 0) return;
  throw InputError(fmt::format("the model needs at least {} of memory, and the device has {}",
                               format_bytes(bytes), format_bytes(memory)),
                   "give it smaller shapes with --shape or --dim");
}

}  // namespace

int64_t Executable::tuned() const { return std::ranges::count_if(parts, &Part::is_tuned); }
int64_t Executable::untuned() const { return std::ssize(parts) - glue() - tuned(); }
int64_t Executable::adapted() const { return std::ranges::count_if(parts, &Part::is_adapted); }
int64_t Executable::glue() const { return std::ranges::count(parts, nullptr, &Part::task); }

Executable compile_model(const Model& model, const Tuning& tuning) {
  if (tuning.device.kind == TargetKind::kCuda) require_nvrtc(cuda_options_for(tuning.device));
  std::vector<CompiledStep> distinct;
  std::vector<size_t> kinds;  // by step
  std::map<uint64_t, size_t> known;
  for (const Step& step : model.steps) {
    require_room(static_cast<double>(model.arrays[step.arrays[step.output()]].bytes()), tuning.device);
    const auto [kind, is_new] = known.try_emplace(signature_of(step), distinct.size());
    if (is_new) distinct.push_back({&step});
    kinds.push_back(kind->second);
  }
  in_parallel(std::ssize(distinct), usable_threads(), [&](size_t kind) { compile(distinct[kind], tuning); });

  PlanBuilder builder(model, tuning);
  for (size_t step = 0; step < kinds.size(); ++step) builder.add(model.steps[step], distinct[kinds[step]]);
  Executable executable = std::move(builder).finish();
  for (size_t step = 0; step < kinds.size(); ++step) executable.parts[step].code = kinds[step];
  executable.distinct_steps = std::move(distinct);
  double bytes = 0;
  for (const Buffer& buffer : executable.plan.buffers) bytes += static_cast<double>(buffer.bytes);
  require_room(bytes, tuning.device);
  return executable;
}

}  // namespace autotune::model
