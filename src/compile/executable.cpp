#include "compile/executable.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <iterator>
#include <set>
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
  PlanBuilder(const Model& model, const Tuning& tuning, const std::vector<const Step*>& steps)
      : model_(model), tuning_(tuning), last_use_(model.arrays.size()) {
    result_.buffer_of.resize(model.arrays.size());
    describe_sizes();
    for (const Step* step : steps) {
      for (const ArrayId array : step->arrays) {
        if (array != kNoArray) last_use_[array] = step;
      }
    }
  }

  // `code` is the position of the first variant among the distinct steps.
  // `step` stands for the run.
  void add(const StepRun& run, const Step& step, std::span<const CompiledStep> variants, size_t code) {
    const bool is_adapted = std::ranges::all_of(variants, &CompiledStep::is_adapted);
    for (size_t s = run.first; s < run.end; ++s) {
      const Task* task = model_.steps[s].task.get();
      Executable::Part& part = result_.parts.emplace_back(Executable::Part{.node = model_.steps[s].name,
                                                                           .task = task,
                                                                           .is_adapted = is_adapted,
                                                                           .fused_with_next = run.end - 1 - s,
                                                                           .code = code,
                                                                           .variants = variants.size()});
      if (task == nullptr) continue;
      const Choice& choice = tuning_.choices.at(task->key);
      part.is_tuned = choice.config && !is_adapted;
      // Where sizes vary, the log's time is a mean that no one call need take.
      if (part.is_tuned && sizes_of(task->compute).empty()) part.promised = choice.seconds;
    }
    const size_t before = result_.plan.call.size();
    for (const CompiledStep& variant : variants) add_launches(step, variant);
    result_.parts.back().launches = result_.plan.call.size() - before;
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

// Equal for units that have the same code.
std::string identity_of(const Unit& unit, const Arranger& arranger, const Tuning& tuning) {
  std::string identity = fmt::format("{} {}", unit.key, name_of(tuning.cache));
  if (!unit.fusion) {
    const auto timed = tuning.in_place.find(unit.key);
    return identity + (timed != tuning.in_place.end() ? timed->second.dump() : "");
  }
  for (size_t s = unit.run.first; s < unit.run.end; ++s) identity += arranger.key_of({s, s + 1}, tuning);
  return identity + to_config(*unit.fusion).dump();
}

// Adds what `code` lacks, and returns each unit's place in it.
std::vector<std::string> compile_units(const Model& model, const Arranger& arranger,
                                       const std::vector<Unit>& units, const Tuning& tuning,
                                       KnownCode& code) {
  std::vector<std::string> identities;
  std::vector<size_t> examples;
  std::set<std::string> met;
  for (const Unit& unit : units) {
    const std::string& identity = identities.emplace_back(identity_of(unit, arranger, tuning));
    if (!code.contains(identity) && met.insert(identity).second) examples.push_back(identities.size() - 1);
  }
  // The longest to compile go first.
  std::ranges::stable_sort(examples, std::greater(), [&](size_t u) { return units[u].run.size(); });
  std::vector<std::vector<CompiledStep>> variants(examples.size());
  in_parallel(std::ssize(examples), usable_threads(), [&](size_t i) {
    variants[i] = variants_of(model, arranger.lives(), units[examples[i]], tuning);
  });
  std::vector<CompiledStep*> all;
  for (std::vector<CompiledStep>& of_unit : variants) {
    for (CompiledStep& variant : of_unit) all.push_back(&variant);
  }
  in_parallel(std::ssize(all), usable_threads(), [&](size_t i) { compile_variant(*all[i], tuning.device); });
  for (size_t i = 0; i < examples.size(); ++i) code.emplace(identities[examples[i]], std::move(variants[i]));
  return identities;
}

}  // namespace

int64_t Executable::tuned() const { return std::ranges::count_if(parts, &Part::is_tuned); }
int64_t Executable::untuned() const { return std::ssize(parts) - glue() - tuned(); }
int64_t Executable::adapted() const { return std::ranges::count_if(parts, &Part::is_adapted); }
int64_t Executable::glue() const { return std::ranges::count(parts, nullptr, &Part::task); }

int64_t Executable::fused() const { return std::ranges::count(parts, size_t{1}, &Part::fused_with_next); }

Executable compile_model(const Model& model, const Tuning& tuning, KnownCode* known) {
  if (tuning.device.kind == TargetKind::kCuda) require_nvrtc(cuda_options_for(tuning.device));
  const Arranger arranger(model);
  const std::vector<Unit> units = arranger.arrange(tuning);
  std::deque<Step> joined;
  std::vector<const Step*> steps;  // by unit
  for (const Unit& unit : units) {
    const Step& last = model.steps[unit.run.end - 1];
    require_room(static_cast<double>(model.arrays[last.arrays[last.output()]].bytes().most()), model,
                 tuning.device);
    steps.push_back(unit.fusion ? &joined.emplace_back(joined_step(model, arranger.lives(), unit.run))
                                : &last);
  }
  KnownCode own;
  KnownCode& code = known != nullptr ? *known : own;
  const std::vector<std::string> identities = compile_units(model, arranger, units, tuning, code);

  std::vector<CompiledStep> distinct;
  std::map<std::string_view, size_t> firsts;  // of each identity's variants
  PlanBuilder builder(model, tuning, steps);
  for (size_t u = 0; u < units.size(); ++u) {
    const std::vector<CompiledStep>& variants = code.at(identities[u]);
    const auto [first, is_new] = firsts.try_emplace(identities[u], distinct.size());
    // Known code may have been made for another copy of the model.
    for (size_t v = 0; v < variants.size() && is_new; ++v)
      distinct.emplace_back(variants[v]).example = &model.steps[units[u].run.first];
    builder.add(units[u].run, *steps[u], variants, first->second);
  }
  Executable executable = std::move(builder).finish();
  executable.distinct_steps = std::move(distinct);
  double bytes = 0;
  for (const Buffer& buffer : executable.plan.buffers) bytes += static_cast<double>(buffer.bytes);
  require_room(bytes, model, tuning.device);
  return executable;
}

}  // namespace autotune::model
