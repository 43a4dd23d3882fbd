#include "compile/executable.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <span>

#include "compile/planner.h"
#include "compile/size_formulas.h"
#include "compile/step_code.h"
#include "ir/sizes.h"
#include "support/error.h"
#include "support/parallel.h"
#include "support/text.h"
#include "target/host.h"

namespace autotune::model {
namespace {

// Hands out the buffers of temporaries. The last to fall free goes first, as it is the likeliest to be in
// cache.
class BufferPool {
 public:
  BufferPool(std::vector<Buffer>& buffers, SizeFormulas& formulas) : buffers_(buffers), formulas_(formulas) {}

  int32_t take(const Dim& bytes) {
    const auto bytes_of = [&](int32_t buffer) { return buffers_[buffer].bytes; };
    if (free_.empty()) {
      free_.push_back(static_cast<int32_t>(buffers_.size()));
      buffers_.push_back({.name = "temporary " + std::to_string(++made_)});
    }
    auto chosen = std::find_if(free_.rbegin(), free_.rend(),
                               [&](int32_t buffer) { return bytes_of(buffer) >= bytes.most(); });
    if (chosen == free_.rend()) chosen = std::ranges::max_element(free_.rbegin(), free_.rend(), {}, bytes_of);
    const int32_t buffer = *chosen;
    std::erase(free_, buffer);
    formulas_.make_room(buffers_[buffer], bytes);
    return buffer;
  }

  void give_back(int32_t buffer) { free_.push_back(buffer); }

 private:
  std::vector<Buffer>& buffers_;
  SizeFormulas& formulas_;
  std::vector<int32_t> free_;
  int made_ = 0;
};

class PlanBuilder {
 public:
  PlanBuilder(const Model& model, const Tuning& tuning)
      : model_(model), tuning_(tuning), last_use_(model.arrays.size()) {
    result_.buffer_of.resize(model.arrays.size());
    describe_sizes();
    for (const Step& step : model.steps) {
      for (const ArrayId array : step.arrays) {
        if (array != kNoArray) last_use_[array] = &step;
      }
    }
  }

  // `code` is the position of the first variant among the distinct steps.
  void add(const Step& step, std::span<const CompiledStep> variants, size_t code) {
    const bool is_adapted = std::ranges::all_of(variants, &CompiledStep::is_adapted);
    Executable::Part part{.node = step.name,
                          .task = step.task.get(),
                          .is_adapted = is_adapted,
                          .code = code,
                          .variants = variants.size()};
    if (const Choice* choice = step.task ? &tuning_.choices.at(step.task->key) : nullptr) {
      part.is_tuned = choice->config && !is_adapted;
      // Where sizes vary, the log's time is a mean that no one call need take.
      if (part.is_tuned && sizes_of(step.task->compute).empty()) part.promised = choice->seconds;
    }
    const size_t before = result_.plan.call.size();
    for (const CompiledStep& variant : variants) add_launches(step, variant);
    part.launches = result_.plan.call.size() - before;
    result_.parts.push_back(std::move(part));
    for (const ArrayId array : step.arrays) {
      if (array == kNoArray || last_use_[array] != &step || model_.arrays[array].role != Role::kTemporary)
        continue;
      last_use_[array] = nullptr;
      if (result_.buffer_of[array]) pool_.give_back(*result_.buffer_of[array]);
    }
  }

  Executable finish() && { return std::move(result_); }

 private:
  void describe_sizes() {
    for (const Port& port : model_.inputs) formulas_.name_axes(port.name, port.shape);
    for (const auto& [size, input] : model_.scalar_sizes) {
      const Port& port = model_.inputs[input];
      formulas_.read_from_input(size, static_cast<int32_t>(input), port.name, port.dtype);
    }
    for (const auto& [holds, message] : model_.rules) formulas_.add_rule(holds, message);
  }

  void add_launches(const Step& step, const CompiledStep& variant) {
    const Program& program = *variant.program;
    std::map<TensorId, int32_t> own;
    // Steps and variants that pack the same weights alike share the result.
    const auto [packed, is_new] = packed_.try_emplace({variant.packing, constants_of(step)});
    const auto buffer_for = [&](TensorId id) {
      if (id < std::ssize(step.arrays) && step.arrays[id] != kNoArray) return buffer_of(step.arrays[id]);
      const Tensor& tensor = program.buffers[id];
      if (tensor.name == kSizesBuffer) return formulas_.sizes_buffer();
      const auto place = std::ranges::find(variant.packed, id);
      const bool is_packed = place != variant.packed.end();
      std::map<TensorId, int32_t>& known = is_packed ? packed->second : own;
      const TensorId key = is_packed ? static_cast<TensorId>(place - variant.packed.begin()) : id;
      if (!known.contains(key)) known[key] = new_buffer(step.name, tensor);
      return known[key];
    };
    for (size_t k = 0; k < program.kernels.size(); ++k) {
      const Kernel& kernel = program.kernels[k];
      if (kernel.setup && !is_new) continue;
      Launch launch = variant.launches[k];
      launch.name = step.name;
      for (int32_t& argument : launch.arguments) argument = buffer_for(argument);
      if (!kernel.setup) {
        formulas_.set_items(launch, kernel.work_items, all_of({step.condition, variant.serves}));
        result_.plan.call.push_back(std::move(launch));
        continue;
      }
      for (const TensorId id : buffers_used(kernel).written) {
        if (program.buffers[id].role == Role::kDerived) launch.written.push_back(buffer_for(id));
      }
      result_.plan.setup.push_back(std::move(launch));
      result_.setup_sources.push_back({variant.program, &kernel});
    }
    for (const auto& [id, buffer] : own) {
      if (program.buffers[id].role == Role::kTemporary) pool_.give_back(buffer);
    }
  }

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
    // In a branch that is not taken, an extent may be anything.
    const Dim bytes = max(tensor.bytes(), Dim(0));
    if (tensor.role == Role::kTemporary) return pool_.take(bytes);
    std::vector<Buffer>& buffers = result_.plan.buffers;
    const Contents contents = tensor.is_argument()            ? Contents::kUploaded
                              : tensor.role == Role::kDerived ? Contents::kDerived
                                                              : Contents::kComputed;
    buffers.push_back({.name = name,
                       .contents = contents,
                       .key = buffers.size(),
                       .constant = tensor.is_constant(),
                       .dtype = tensor.dtype});
    formulas_.make_room(buffers.back(), bytes);
    return static_cast<int32_t>(buffers.size() - 1);
  }

  const Model& model_;
  const Tuning& tuning_;
  std::vector<const Step*> last_use_;  // by array
  // By packing and weights, and then by the place in `CompiledStep::packed`.
  std::map<std::pair<uint64_t, std::vector<ArrayId>>, std::map<TensorId, int32_t>> packed_;
  Executable result_;
  SizeFormulas formulas_{model_.sizes, result_.plan};
  BufferPool pool_{result_.plan.buffers, formulas_};
};

void require_room(double bytes, const Model& model, const Target& device) {
  const auto memory = static_cast<double>(device.memory_bytes);
  if (bytes <= memory || memory == 0) return;
  const bool is_fixed = model.sizes.size() == model.scalar_sizes.size();
  throw InputError(
      fmt::format("the model needs at least {} of memory{}, and the device has {}", format_bytes(bytes),
                  is_fixed ? "" : " at the upper ends of its ranges", format_bytes(memory)),
      fmt::format("give it smaller {} with --shape or --dim", is_fixed ? "shapes" : "ranges"));
}

}  // namespace

int64_t Executable::tuned() const { return std::ranges::count_if(parts, &Part::is_tuned); }
int64_t Executable::untuned() const { return std::ssize(parts) - glue() - tuned(); }
int64_t Executable::adapted() const { return std::ranges::count_if(parts, &Part::is_adapted); }
int64_t Executable::glue() const { return std::ranges::count(parts, nullptr, &Part::task); }

Executable compile_model(const Model& model, const Tuning& tuning) {
  if (tuning.device.kind == TargetKind::kCuda) require_nvrtc(cuda_options_for(tuning.device));
  std::vector<const Step*> examples;  // by kind
  std::vector<size_t> kinds;          // by step
  std::map<uint64_t, size_t> known;
  for (const Step& step : model.steps) {
    require_room(static_cast<double>(model.arrays[step.arrays[step.output()]].bytes().most()), model,
                 tuning.device);
    const auto [kind, is_new] = known.try_emplace(signature_of(step), examples.size());
    if (is_new) examples.push_back(&step);
    kinds.push_back(kind->second);
  }
  std::vector<std::vector<CompiledStep>> variants(examples.size());
  in_parallel(std::ssize(examples), usable_threads(),
              [&](size_t kind) { variants[kind] = variants_of(*examples[kind], model.sizes, tuning); });
  std::vector<CompiledStep> distinct;
  std::vector<size_t> firsts = {0};  // by kind, and one more
  for (std::vector<CompiledStep>& of_kind : variants) {
    std::ranges::move(of_kind, std::back_inserter(distinct));
    firsts.push_back(distinct.size());
  }
  in_parallel(std::ssize(distinct), usable_threads(),
              [&](size_t code) { compile_variant(distinct[code], tuning.device); });

  PlanBuilder builder(model, tuning);
  for (size_t step = 0; step < kinds.size(); ++step) {
    const size_t first = firsts[kinds[step]];
    builder.add(model.steps[step], std::span(distinct).subspan(first, firsts[kinds[step] + 1] - first),
                first);
  }
  Executable executable = std::move(builder).finish();
  executable.distinct_steps = std::move(distinct);
  double bytes = 0;
  for (const Buffer& buffer : executable.plan.buffers) bytes += static_cast<double>(buffer.bytes);
  require_room(bytes, model, tuning.device);
  return executable;
}

}  // namespace autotune::model
