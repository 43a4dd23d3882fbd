#include "run/checking.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compile/planner.h"
#include "ir/judging.h"
#include "model/affine.h"
#include "support/text.h"
#include "target/host.h"
#include "worker/compare.h"

namespace autotune::model {
namespace {

// Of the output's array, on each side of what a step should write.
constexpr int64_t kWatchedMargin = 4096;
// The values, their copies in the evaluator, and what the device returns.
constexpr double kCheckingBytesPerElement = 16;

// The part of its array that a tensor lies in, in elements.
struct Extent {
  int64_t first = 0;
  int64_t end = 0;
};

Extent extent_of(const Tensor& tensor, int64_t margin) {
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

// Large integers show whether sums and products are exact. Small ones are now and then equal or a valid
// index, and do not drown the floats beside them.
float end_of_integers(const Compute& compute, DType dtype) {
  constexpr float kSmall = 10;
  constexpr int kMostBits = 20;
  if (dtype == DType::kBool) return 2;
  for (const Stage& stage : compute.stages) {
    const Expr value = apply_tail(stage.tail, stage.body);
    for (const Op op : {Op::kEqual, Op::kToIndex, Op::kPower}) {
      if (!parts_of(value, op).empty()) return kSmall;
    }
  }
  const bool has_floats =
      std::ranges::any_of(compute.tensors, [](const Tensor& tensor) { return is_float(tensor.dtype); });
  return has_floats ? kSmall : std::ldexp(1.0F, std::min(8 * size_of(dtype) - 1, kMostBits));
}

class StepCheck {
 public:
  StepCheck(const Model& model, const CompiledStep& compiled)
      : model_(model),
        step_(*compiled.example),
        plan_(outline_plan(step_.compute, *compiled.program)),
        arguments_(step_.compute.tensors.size()) {
    auto setup = plan_.setup.begin();
    for (size_t k = 0; k < compiled.launches.size(); ++k) {
      if (compiled.program->kernels[k].setup) {
        add_code(*setup++, compiled.launches[k]);
      } else {
        plan_.call.emplace_back(compiled.launches[k]).name = step_.name;
      }
    }
    for (TensorId id = 0; id < std::ssize(arguments_); ++id) {
      if (step_.compute.tensors[id].is_argument()) fill(id, plan_.buffers[id]);
    }
    if (step_.is_update()) fill_output();
  }

  // Nothing if the step is right.
  std::optional<std::string> find_mistake(Runner& runner) {
    double operations = 0;
    for (const Stage& stage : step_.compute.stages)
      operations += 2 * real(volume(stage.spatial).most()) * real(volume(stage.reduce).most()) *
                    real(volume(stage.serial).most());
    runner.run(plan_, uploads_, operations);
    const Tensor& output = step_.compute.tensors[step_.output()];
    const auto [first, end] = extent_of(output, kWatchedMargin);
    const int size = size_of(output.dtype);
    std::string bytes = runner.fetch({step_.output(), first * size, (end - first) * size});
    const Elements found = elements_of(output, bytes, first);

    constexpr auto kPoison = static_cast<char>(kPoisonByte);
    for_each_offset(output,
                    [&](int64_t offset) { std::fill_n(&bytes[(offset - first) * size], size, kPoison); });
    if (bytes.find_first_not_of(kPoison) != std::string::npos) return "it writes beside its output";

    const std::optional<Misfit> misfit =
        find_misfit(step_.compute, step_.output(), arguments_, inexact_, found, usable_threads());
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
    const Tensor& tensor = step_.compute.tensors[id];
    const Array& array = model_.arrays[step_.arrays[id]];
    if (array.data && !tensor.placement) {
      buffer.contents = Contents::kUploaded;
      buffer.key = step_.arrays[id];
      uploads_.emplace_back(id, *array.data);
      arguments_[id] = Elements(tensor.dtype, array.data);
      return;
    }
    if (tensor.dtype == DType::kBool)
      buffer.dtype = DType::kUInt8;  // which rounds down, so that half are false
    if (const std::optional<int64_t> rows = rows_picked_by(step_.compute, id)) {
      seed(buffer, {buffer.data.seed, 0, static_cast<float>(*rows)});
    } else if (!is_float(tensor.dtype)) {
      const float end = end_of_integers(step_.compute, tensor.dtype);
      seed(buffer, {buffer.data.seed, is_unsigned(tensor.dtype) ? 0 : -end, end});
    } else if (tensor.is_argument()) {
      inexact_.push_back(id);
    }
    const auto [first, end] = extent_of(tensor, 0);
    std::string bytes((end - first) * size_of(tensor.dtype), '\0');
    encode_seeded(buffer.dtype, buffer.data, first, std::as_writable_bytes(std::span(bytes)));
    arguments_[id] = elements_of(tensor, bytes, first);
  }

  // With what an update finds there.
  void fill_output() {
    const TensorId id = step_.output();
    Buffer before = plan_.buffers[id];
    seed(before, test_data(step_.compute, id));
    fill(id, before);
    plan_.buffers[id].initial = static_cast<int32_t>(plan_.buffers.size());
    plan_.buffers.push_back(std::move(before));
  }

  const Model& model_;
  const Step& step_;
  Plan plan_;
  Runner::Uploads uploads_;
  TensorValues arguments_;
  std::vector<TensorId> inexact_;
};

}  // namespace

int64_t check_kernels(const Model& model, const Executable& executable, Runner& runner) {
  const auto memory = static_cast<double>(usable_memory());
  int64_t passed_over = 0;
  for (const CompiledStep& compiled : executable.distinct_steps) {
    const Step& step = *compiled.example;
    double elements = 0;
    for (const Tensor& tensor : step.compute.tensors)
      elements += static_cast<double>(tensor.elements().most());
    if (elements * kCheckingBytesPerElement > memory) {
      ++passed_over;
    } else if (const std::optional<std::string> mistake = StepCheck(model, compiled).find_mistake(runner)) {
      throw NoValidKernel(
          printable(fmt::format("the kernel of '{}' is wrong, so nothing was built: {}; its config is {}",
                                step.name, *mistake, compiled.config.dump())),
          step.task ? "\"autotune tune\" may find a right one"
                    : "it is a fault of autotune's; please report it");
    }
  }
  return passed_over;
}

}  // namespace autotune::model
