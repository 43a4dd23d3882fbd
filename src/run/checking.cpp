#include "run/checking.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "compile/arrangement.h"
#include "compile/planner.h"
#include "ir/judging.h"
#include "ir/quantized_data.h"
#include "ir/sizes.h"
#include "ir/sizes_text.h"
#include "ir/test_data.h"
#include "measure/integer_stress.h"
#include "model/affine.h"
#include "model/sample_sizes.h"
#include "plan/wire.h"
#include "support/hash.h"
#include "support/text.h"
#include "target/host.h"
#include "worker/compare.h"

namespace autotune::model {
namespace {

// Of the output's array, on each side of what a step should write.
constexpr int64_t kWatchedMargin = 4096;
// The values, their copies in the evaluator, and what the device returns.
constexpr double kCheckingBytesPerElement = 16;
// How far through the ranges, by ratio. The first is all edges, and the second has whole tiles too.
constexpr double kSmallShare = 0.1;
constexpr double kMiddlingShare = 0.55;

// The part of its array that a tensor lies in, in elements.
struct Extent {
  int64_t first = 0;
  int64_t end = 0;
};

Extent extent_of(const Tensor& tensor, int64_t margin) {
  if (tensor.elements() == 0) return {};
  const Placement placement = placement_in_array(tensor);
  Dim last = placement.offset;
  for (size_t d = 0; d < tensor.shape.size(); ++d) last += (tensor.shape[d] - 1) * placement.strides[d];
  return {std::max<int64_t>(placement.offset.fixed() - margin, 0),
          std::min(last.fixed() + 1 + margin, placement.elements.fixed())};
}

// How many rows the tensor's elements pick among, if they are indices.
std::optional<int64_t> rows_picked_by(const Compute& compute, TensorId id) {
  for (const Stage& stage : compute.stages) {
    std::vector<Expr> picks = parts_of(stage.body, Op::kToIndex);
    if (stage.is_update())
      std::ranges::copy(parts_of(stage.indices[0], Op::kToIndex), std::back_inserter(picks));
    for (const Expr& index : picks) {
      const std::vector<Expr> loads = parts_of(index, Op::kLoad);
      if (index->range.least == 0 && loads.size() == 1 && loads[0]->tensor() == id)
        return index->range.most + 1;
    }
  }
  return std::nullopt;
}

// Whether its integers had better be small, so that they are now and then equal or a valid index.
bool wants_small_integers(const Compute& compute) {
  for (const Stage& stage : compute.stages) {
    const Expr value = apply_tail(stage.tail, stage.body);
    for (const Op op : {Op::kEqual, Op::kToIndex, Op::kPower}) {
      if (!parts_of(value, op).empty()) return true;
    }
  }
  return false;
}

// Large integers show whether sums and products are exact. Small ones do not drown the floats beside them.
float end_of_integers(const Compute& compute, DType dtype) {
  constexpr float kSmall = 10;
  constexpr int kMostBits = 20;
  if (dtype == DType::kBool) return 2;
  const bool has_floats =
      std::ranges::any_of(compute.tensors, [](const Tensor& tensor) { return is_float(tensor.dtype); });
  return has_floats || wants_small_integers(compute)
             ? kSmall
             : std::ldexp(1.0F, std::min(8 * size_of(dtype) - 1, kMostBits));
}

// Quantised data and their scales have been chosen to suit each other.
bool keeps_test_data(const Compute& compute, const Tensor& integers) {
  if (integers.values || sums_integers(compute)) return true;
  const bool is_narrow = size_of(integers.dtype) <= 2;
  return (is_narrow || std::ranges::any_of(compute.stages, quantizes)) && !wants_small_integers(compute);
}

// Half of the draws saturate. That tries the model's own weights against runs of extreme activations.
SeededData with_ends_common(const SeededData& data) {
  const float beyond = (data.high - data.low) / 2;
  return {data.seed, data.low - beyond, data.high + beyond};
}

// Changes the buffer's seeded data to what tries this argument best.
void suit_data(const Compute& compute, TensorId id, Buffer& buffer) {
  const Tensor& tensor = compute.tensors[id];
  if (tensor.dtype == DType::kBool)
    buffer.dtype = DType::kUInt8;  // which rounds down, so that half are false
  if (const std::optional<int64_t> rows = rows_picked_by(compute, id)) {
    seed(buffer, {buffer.data.seed, 0, static_cast<float>(*rows)});
  } else if (is_integer(tensor.dtype) && keeps_test_data(compute, tensor)) {
    if (size_of(tensor.dtype) == 1 && !tensor.values && tensor.elements() != 1 && sums_integers(compute))
      seed(buffer, with_ends_common(buffer.data));
  } else if (!is_float(tensor.dtype)) {
    const float end = end_of_integers(compute, tensor.dtype);
    seed(buffer, {buffer.data.seed, is_unsigned(tensor.dtype) ? 0 : -end, end});
  }
}

// The step's kernels at these sizes, on its test data.
Plan plan_of(const Model& model, const Step& step, const CompiledStep& compiled, const SizeValues& sizes) {
  Plan plan = outline_plan(step.compute, *compiled.program, sizes);
  auto setup = plan.setup.begin();
  for (size_t k = 0; k < compiled.launches.size(); ++k) {
    const Kernel& kernel = compiled.program->kernels[k];
    if (kernel.setup) {
      add_code(*setup++, compiled.launches[k]);
    } else if (const int64_t items = kernel.work_items.at(sizes); items > 0) {
      Launch& launch = plan.call.emplace_back(compiled.launches[k]);
      launch.name = step.name;
      (launch.entry.empty() ? launch.items : launch.grid.x) = items;
    }
  }
  for (Buffer& buffer : plan.buffers) {
    if (buffer.contents != Contents::kInline) continue;
    buffer.value.clear();
    for (const OpenSize& size : model.sizes) wire::put(buffer.value, sizes.at(size.name));
    buffer.key = hash_bytes(buffer.value);
  }
  return plan;
}

double operations_of(const Compute& compute) { return 2 * real(work_of(compute).most()); }

// Fused steps against their references, one after another, with the model's own weights. What an earlier step
// rounds a later one may magnify, so their outputs are judged by their norms.
class FusedCheck {
 public:
  FusedCheck(const Model& model, const CompiledStep& compiled, const SizeValues& sizes)
      : model_(model),
        sizes_(sizes),
        steps_(compiled.example, compiled.steps),
        joined_(joined_step(model, ArrayLives(model), run_of(model, compiled))),
        plan_(plan_of(model, joined_, compiled, sizes)) {}

  std::optional<std::string> find_mistake(Runner& runner) {
    constexpr double kMostDrift = 1e-3;
    constexpr double kMostDriftInSteps = 5e-2;  // where a value is rounded to a few bits on the way
    double operations = 0;
    double most = kMostDrift;
    for (const Step& step : steps_) {
      const Compute compute = at_sizes(step.compute, sizes_);
      evaluate(step, compute);
      operations += operations_of(compute);
      if (step.needs_plain_sums || compute.math != Math::kFloat32 ||
          size_of(compute.tensors[step.output()].dtype) < 4)
        most = kMostDriftInSteps;
    }
    runner.run(plan_, uploads_, operations);
    for (TensorId id = 0; id < std::ssize(joined_.arrays); ++id) {
      const Tensor& tensor = joined_.compute.tensors[id];
      if (tensor.role != Role::kOutput) continue;
      const std::string& expected = arrays_.at(joined_.arrays[id]);
      const Drift drift =
          drift_of({tensor.dtype, runner.fetch({id, 0, std::ssize(expected)})}, {tensor.dtype, expected});
      if (drift.not_finite > 0 || drift.relative > most)
        return fmt::format("{} elements of {} differ, by up to {}", drift.changed, tensor.name,
                           drift.largest);
    }
    return std::nullopt;
  }

 private:
  static StepRun run_of(const Model& model, const CompiledStep& compiled) {
    const auto first = static_cast<size_t>(compiled.example - model.steps.data());
    return {first, first + compiled.steps};
  }

  void evaluate(const Step& step, const Compute& compute) {
    TensorValues arguments(compute.tensors.size());
    for (TensorId id = 0; id < std::ssize(arguments); ++id) {
      if (compute.tensors[id].is_argument())
        arguments[id] = elements_of(compute.tensors[id], bytes_of(step, compute, id));
    }
    const Elements result =
        evaluate_reference(compute, std::move(arguments), usable_threads())[step.output()];
    const ArrayId array = step.arrays[step.output()];
    std::string& bytes =
        arrays_.try_emplace(array, model_.arrays[array].bytes().at(sizes_), static_cast<char>(kPoisonByte))
            .first->second;
    const int size = size_of(result.dtype());
    int64_t next = 0;
    for_each_offset(compute.tensors[step.output()], [&](int64_t offset) {
      std::memcpy(&bytes[offset * size], result.element(next++), size);
    });
  }

  // The first step to read an array from outside chooses its data.
  const std::string& bytes_of(const Step& step, const Compute& compute, TensorId id) {
    const ArrayId array = step.arrays[id];
    const auto [known, is_new] = arrays_.try_emplace(array);
    std::string& bytes = known->second;
    if (!is_new) return bytes;
    if (const auto& data = model_.arrays[array].data) {
      bytes = *data;
    } else {
      Buffer buffer{.dtype = compute.tensors[id].dtype};
      SeededData seeded = test_data(compute, id);
      seeded.seed += array;
      seed(buffer, seeded);
      suit_data(compute, id, buffer);
      bytes.resize(model_.arrays[array].bytes().at(sizes_));
      encode_seeded(buffer.dtype, buffer.data, 0, std::as_writable_bytes(std::span(bytes)));
    }
    for (TensorId each = 0; each < std::ssize(joined_.arrays); ++each) {
      if (joined_.arrays[each] != array) continue;
      plan_.buffers[each].contents = Contents::kUploaded;
      plan_.buffers[each].key = hash_combine(hash_bytes(bytes), each);
      uploads_.emplace_back(each, bytes);
    }
    return bytes;
  }

  const Model& model_;
  const SizeValues& sizes_;
  std::span<const Step> steps_;
  Step joined_;
  Plan plan_;
  Runner::Uploads uploads_;
  std::map<ArrayId, std::string> arrays_;
};

class StepCheck {
 public:
  StepCheck(const Model& model, const CompiledStep& compiled, const SizeValues& sizes)
      : model_(model),
        step_(*compiled.example),
        compute_(sizes.empty() ? step_.compute : at_sizes(step_.compute, sizes)),
        plan_(plan_of(model, step_, compiled, sizes)),
        arguments_(compute_.tensors.size()) {
    for (TensorId id = 0; id < std::ssize(arguments_); ++id) {
      if (compute_.tensors[id].is_argument()) fill(id, plan_.buffers[id]);
    }
    if (step_.is_update()) fill_output();
  }

  // Nothing if the step is right.
  std::optional<std::string> find_mistake(Runner& runner) {
    runner.run(plan_, uploads_, operations_of(compute_));
    const Tensor& output = compute_.tensors[step_.output()];
    const auto [first, end] = extent_of(output, kWatchedMargin);
    const int size = size_of(output.dtype);
    std::string bytes = runner.fetch({step_.output(), first * size, (end - first) * size});
    const Elements found = elements_of(output, bytes, first);

    constexpr auto kPoison = static_cast<char>(kPoisonByte);
    for_each_offset(output,
                    [&](int64_t offset) { std::fill_n(&bytes[(offset - first) * size], size, kPoison); });
    if (bytes.find_first_not_of(kPoison) != std::string::npos) return "it writes beside its output";

    const std::optional<Misfit> misfit =
        find_misfit(compute_, step_.output(), arguments_, inexact_, found, usable_threads());
    if (!misfit) return std::nullopt;
    const auto text = [&](double value) {
      return output.dtype == DType::kFloat32 ? fmt::format("{}", static_cast<float>(value))
                                             : fmt::format("{}", value);
    };
    return fmt::format("{} is {}, expected {}",
                       element_name(output.name, fixed(output.shape), misfit->position),
                       text(found.number(static_cast<int64_t>(misfit->position))), text(misfit->expected));
  }

 private:
  // A task's operands get the data of its trials. Glue keeps the model's constants, which may be tables of
  // indices.
  void fill(TensorId id, Buffer& buffer) {
    const Tensor& tensor = compute_.tensors[id];
    const Array& array = model_.arrays[step_.arrays[id]];
    if (array.data && !tensor.placement) {
      buffer.contents = Contents::kUploaded;
      buffer.key = step_.arrays[id];
      uploads_.emplace_back(id, *array.data);
      arguments_[id] = Elements(tensor.dtype, array.data);
      return;
    }
    suit_data(compute_, id, buffer);
    if (is_float(tensor.dtype) && tensor.is_argument() && !rows_picked_by(compute_, id))
      inexact_.push_back(id);
    const auto [first, end] = extent_of(tensor, 0);
    std::string bytes((end - first) * size_of(tensor.dtype), '\0');
    encode_seeded(buffer.dtype, buffer.data, first, std::as_writable_bytes(std::span(bytes)));
    arguments_[id] = elements_of(tensor, bytes, first);
  }

  // With what an update finds there.
  void fill_output() {
    const TensorId id = step_.output();
    Buffer before = plan_.buffers[id];
    seed(before, test_data(compute_, id));
    fill(id, before);
    plan_.buffers[id].initial = static_cast<int32_t>(plan_.buffers.size());
    plan_.buffers.push_back(std::move(before));
  }

  const Model& model_;
  const Step& step_;
  const Compute compute_;  // the step's, at the sizes
  Plan plan_;
  Runner::Uploads uploads_;
  TensorValues arguments_;
  std::vector<TensorId> inexact_;
};

// The first at which the step runs and has something to write.
const SizeValues* sizes_for(const Step& step, const std::vector<SizeValues>& samples) {
  const auto found = std::ranges::find_if(samples, [&](const SizeValues& sizes) {
    return sizes.empty() ||
           (holds_at(step.condition, sizes) && step.compute.tensors[step.output()].elements().at(sizes) > 0);
  });
  return found != samples.end() ? &*found : nullptr;
}

// False if it is too large.
bool check_step(const Model& model, const CompiledStep& compiled, const SizeValues& sizes, Runner& runner) {
  const Step& step = *compiled.example;
  double elements = 0;
  for (const Step& each : std::span(&step, compiled.steps)) {
    for (const Tensor& tensor : each.compute.tensors) elements += real(tensor.elements().at(sizes));
  }
  if (elements * kCheckingBytesPerElement > real(usable_memory())) return false;
  const std::optional<std::string> mistake = compiled.steps > 1
                                                 ? FusedCheck(model, compiled, sizes).find_mistake(runner)
                                                 : StepCheck(model, compiled, sizes).find_mistake(runner);
  if (!mistake) return true;
  throw NoValidKernel(
      printable(fmt::format("the kernel of '{}' is wrong{}, so nothing was built: {}; its config is {}",
                            step.name, sizes.empty() ? "" : " at " + sizes_text(sizes), *mistake,
                            compiled.config.dump())),
      step.task ? "\"autotune tune\" may find a right one" : "it is a fault of autotune's; please report it");
}

}  // namespace

int64_t check_kernels(const Model& model, const Executable& executable, Runner& runner) {
  const std::vector<SizeValues> small = sample_sizes(model, kSmallShare);
  const std::vector<SizeValues> middling = sample_sizes(model, kMiddlingShare);
  int64_t passed_over = 0;
  for (const CompiledStep& compiled : executable.distinct_steps) {
    const SizeValues* first = sizes_for(*compiled.example, small);
    const SizeValues* second = sizes_for(*compiled.example, middling);
    bool is_checked = first != nullptr && check_step(model, compiled, *first, runner);
    // A kernel is right at every size, also at those where another interval's runs.
    const bool varies = !sizes_of(compiled.example->compute).empty();
    if (second != nullptr && (first == nullptr || (varies && *second != *first)))
      is_checked |= check_step(model, compiled, *second, runner);
    passed_over += is_checked ? 0 : 1;
  }
  return passed_over;
}

}  // namespace autotune::model
