#include "measure/stress_inputs.h"

#include <algorithm>
#include <cmath>

#include "ir/quantized_data.h"
#include "plan/plan.h"
#include "schedule/algorithms.h"
#include "schedule/convolution.h"

namespace autotune {
namespace {

// Float16 holds it.
constexpr double kHuge = 6e4;
// In pixels from the first corner. The black is wide enough to fill a window.
constexpr int64_t kBrightEnd = 1;
constexpr int64_t kBlackEnd = 4;

// Each flaw has a place of its own, so that in a large image one is not mended for the sake of another.
struct Flaws {
  Expr is_bright;
  Expr is_black;
  Expr is_outlier;
  Expr is_nan;
};

// Of the element at these indices into the image.
Flaws flaws_at(const Convolution& conv, const Tensor& image, const std::vector<Expr>& indices) {
  std::vector<Expr> bright;
  std::vector<Expr> black;
  std::vector<Expr> middle;
  std::vector<Expr> last;
  for (size_t d = 0; d < indices.size(); ++d) {
    const Expr index = conv.image->indices()[d];
    const auto is_along = [&](const Convolution::Window& window) {
      return depends_on(index, window.tap.name);
    };
    const auto is_used = [&](const Axis& axis) { return depends_on(index, axis.name); };
    last.push_back(at_least(indices[d], image.shape[d] - 1));
    if (std::ranges::any_of(conv.windows, is_along)) {
      bright.push_back(less(indices[d], kBrightEnd));
      black.push_back(less(indices[d], kBlackEnd));
      middle.push_back(equal(indices[d], image.shape[d] / 2));
    } else {
      middle.push_back(less(indices[d], 1));
      if (std::ranges::none_of(conv.channels, is_used)) black.push_back(middle.back());
    }
  }
  return {all_of({all_of(bright), all_of(black)}), all_of(black), all_of(middle), all_of(last)};
}

// A Compute with the same tensors, whose only output is a new one.
Compute with_one_output(Compute compute, Tensor output) {
  compute.stages.clear();
  for (Tensor& tensor : compute.tensors) {
    if (tensor.role == Role::kOutput) tensor.role = Role::kTemporary;
  }
  output.role = Role::kOutput;
  compute.add(std::move(output));
  return compute;
}

Compute flawed_image(const Compute& compute, const Convolution& conv) {
  const Tensor& image = compute.tensors[conv.image->tensor()];
  Compute flawed = with_one_output(compute, image);
  Stage stage{.output = static_cast<TensorId>(compute.tensors.size())};
  for (const Dim& extent : image.shape)
    stage.spatial.push_back({"d" + std::to_string(stage.spatial.size()), extent});
  stage.indices = indices_of(stage.spatial);
  const Expr usual = cast(compute.at(conv.image->tensor(), stage.indices), DType::kFloat32);
  const Flaws flaws = flaws_at(conv, image, stage.indices);
  stage.body = select(flaws.is_bright, usual * kHuge, select(flaws.is_black, 0.0, usual));
  stage.body = select(flaws.is_nan, std::nan(""), select(flaws.is_outlier, kHuge, stage.body));
  flawed.stages = {stage};
  return flawed;
}

// Whether each output's window holds a huge value. That is the same for every filter.
Compute huge_windows(const Compute& compute, const Convolution& conv) {
  const Stage& original = compute.stages[0];
  Compute marks =
      with_one_output(compute, {.shape = compute.tensors[original.output].shape, .dtype = DType::kBool});
  Stage spread{.output = static_cast<TensorId>(compute.tensors.size()),
               .spatial = original.spatial,
               .indices = original.indices};
  const Flaws flaws = flaws_at(conv, compute.tensors[conv.image->tensor()], conv.image->indices());
  Stage windows = stage_over(marks, "windows", Role::kTemporary, chain({conv.positions, conv.groups}));
  windows.reduction = Reduction::kMax;
  // The first channel has every flaw that counts here.
  const Expr is_huge =
      substitute(any_of({flaws.is_bright, flaws.is_outlier}), {{conv.channels.back().name, 0}});
  windows.body = select(is_huge, 1.0, 0.0);
  std::ranges::copy_if(original.reduce, std::back_inserter(windows.reduce),
                       [&](const Axis& axis) { return depends_on(is_huge, axis.name); });
  spread.body = less(0.0, marks.at(windows.output, windows.indices));
  marks.stages = {windows, spread};
  return marks;
}

}  // namespace

std::optional<CheckedData> stress_case(const Compute& compute, Tolerance usual, int threads,
                                       const Checkpoint& checkpoint) {
  const Compute merged = inline_stages(compute);
  if (merged.stages.size() != 1 || is_quantized(compute)) return std::nullopt;
  const std::optional<Convolution> conv = find_convolution(merged, merged.stages[0]);
  const TensorId output = merged.stages[0].output;
  if (!conv || !is_float(compute.tensors[output].dtype)) return std::nullopt;

  const size_t added = compute.tensors.size();
  const TensorId image = conv->image->tensor();
  TensorValues arguments = test_arguments(compute);
  arguments[image] = evaluate_reference(flawed_image(merged, *conv), arguments, threads, checkpoint)[added];
  const Elements is_huge = evaluate_reference(huge_windows(merged, *conv), {}, threads, checkpoint)[added];
  const Elements exact = evaluate_reference(compute, arguments, threads, checkpoint)[output];
  std::string bytes = *exact.bytes();
  const int size = size_of(exact.dtype());
  for (int64_t i = 0; i < exact.size(); ++i) {
    if (*is_huge.element(i) != std::byte{0})
      bytes.replace(i * size, size, size, static_cast<char>(kPoisonByte));
  }
  return CheckedData{"an input with an edge, an outlier and a NaN",
                     {{image, arguments[image]}},
                     {{output, {{{exact.dtype(), std::move(bytes)}, usual, true}}}}};
}

}  // namespace autotune
