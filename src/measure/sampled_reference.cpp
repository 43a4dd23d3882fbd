#include "measure/sampled_reference.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>

#include "ir/contraction.h"
#include "ir/product_sides.h"
#include "ir/traverse.h"
#include "plan/box_rows.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

constexpr int kBoxes = 4;
// The evaluator multiplies a contraction's operands in blocks, far faster than it interprets them.
constexpr double kMostReuse = 32;
constexpr double kWorthwhileSaving = 0.9;

double points_in(const std::vector<Axis>& axes) { return real(volume(axes).fixed()); }

// What it takes to calculate one box of an output: each tensor is cut down to a box of its own.
struct Crop {
  Compute compute;
  std::vector<std::optional<Box>> boxes;  // by tensor; nothing for one that is not needed
};

bool may_store_in(const Stage& stage, const Box& box, const Axis& axis, Range positions) {
  for (size_t d = 0; d < stage.indices.size(); ++d) {
    const Range reach = substitute(stage.indices[d], {{axis.name, variable(axis.name, positions)}})->range;
    if (reach.most < box.origin[d] || reach.least >= box.origin[d] + box.shape[d]) return false;
  }
  return true;
}

// Leaves out the points at either end of each axis that store nothing in the box.
Stage narrowed_to(const Box& box, Stage stage) {
  Bindings shifts;
  for (Axis& axis : stage.spatial) {
    const int64_t last = axis.extent.fixed() - 1;
    if (last < 1) continue;
    const auto count_idle = [&](int64_t most, const auto& positions) {
      return *std::ranges::partition_point(std::views::iota(int64_t{0}, most), [&](int64_t i) {
        return !may_store_in(stage, box, axis, positions(i));
      });
    };
    const int64_t before = count_idle(last, [](int64_t i) { return Range{0, i}; });
    const int64_t after = count_idle(last - before, [&](int64_t i) { return Range{last - i, last}; });
    axis.extent = last + 1 - before - after;
    shifts.emplace_back(axis.name, axis.index() + before);
  }
  for (Expr& index : stage.indices) index = substitute(index, shifts);
  stage.body = substitute(stage.body, shifts);
  stage.tail = substitute(stage.tail, shifts);
  return stage;
}

void widen_for(const Expr& load, const Tensor& tensor, std::optional<Box>& box) {
  const std::vector<Expr> indices = load->indices();
  Box wider;
  for (size_t d = 0; d < indices.size(); ++d) {
    const int64_t extent = tensor.shape[d].fixed();
    int64_t begin = std::clamp<int64_t>(indices[d]->range.least, 0, std::max<int64_t>(extent - 1, 0));
    int64_t end = std::min(std::max(indices[d]->range.most, begin) + 1, extent);
    if (box) {
      begin = std::min(begin, box->origin[d]);
      end = std::max(end, box->origin[d] + box->shape[d]);
    }
    wider.origin.push_back(begin);
    wider.shape.push_back(end - begin);
  }
  box = std::move(wider);
}

std::vector<Expr> relative_to(const Box& box, std::vector<Expr> indices) {
  for (size_t d = 0; d < indices.size(); ++d) indices[d] = indices[d] - box.origin[d];
  return indices;
}

Crop crop_for(const Compute& whole, TensorId output, const Box& box) {
  Crop crop{{.tensors = whole.tensors, .math = whole.math},
            std::vector<std::optional<Box>>(whole.tensors.size())};
  crop.boxes[output] = box;
  std::vector<Stage>& stages = crop.compute.stages;
  for (size_t i = whole.stages.size(); i-- > 0;) {
    const std::optional<Box>& needed = crop.boxes[whole.stages[i].output];
    if (!needed) continue;
    stages.insert(stages.begin(), narrowed_to(*needed, whole.stages[i]));
    for (const Expr& each : stages.front().loads())
      widen_for(each, whole.tensors[each->tensor()], crop.boxes[each->tensor()]);
  }
  const auto shifted = [&](const Expr& old) {
    return load(old->tensor(), relative_to(*crop.boxes[old->tensor()], old->indices()), old->guard(),
                old->fill());
  };
  for (Stage& stage : stages) {
    stage.indices = relative_to(*crop.boxes[stage.output], stage.indices);
    stage.body = rewrite(stage.body, Op::kLoad, shifted);
    stage.tail = rewrite(stage.tail, Op::kLoad, shifted);
  }
  for (size_t id = 0; id < crop.boxes.size(); ++id)
    crop.compute.tensors[id].shape = crop.boxes[id] ? dims_of(crop.boxes[id]->shape) : Dims{0};
  return crop;
}

TensorValues cropped_arguments(const Compute& whole, const Crop& crop, const TensorValues& given) {
  TensorValues values(whole.tensors.size());
  for (TensorId id = 0; id < std::ssize(values); ++id) {
    const Tensor& tensor = whole.tensors[id];
    if (!tensor.is_argument() || !crop.boxes[id]) continue;
    const SeededData data = test_data(whole, id);
    std::string bytes(crop.compute.tensors[id].bytes().fixed(), '\0');
    std::span<std::byte> rest = std::as_writable_bytes(std::span(bytes));
    for_each_row(*crop.boxes[id], fixed(tensor.shape), [&](int64_t position, int64_t length) {
      const std::span<std::byte> row = rest.first(length * size_of(tensor.dtype));
      if (given.empty()) {
        encode_seeded(tensor.dtype, data, position, row);
      } else {
        std::copy_n(given[id].element(position), row.size(), row.begin());
      }
      rest = rest.subspan(row.size());
    });
    values[id] = {tensor.dtype, std::move(bytes)};
  }
  return values;
}

// As square as can be, since that spans most tiles and reads least. An axis stays as it is if cutting it
// saves nothing, as along a softmax.
std::vector<int64_t> box_shape_within(double cost, const Compute& compute, TensorId output) {
  Box box{.shape = fixed(compute.tensors[output].shape)};
  box.origin.resize(box.shape.size());
  double now = reference_cost(compute);
  while (now > 2 * cost && std::ranges::max(box.shape) > 1) {
    now /= 2;
    int64_t& longest = *std::ranges::max_element(box.shape);
    longest = ceil_div(longest, 2);
  }
  now = reference_cost(crop_for(compute, output, box).compute);
  std::vector<size_t> axes(box.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  while (now > cost && !axes.empty()) {
    const size_t longest = std::ranges::max(axes, {}, [&](size_t d) { return box.shape[d]; });
    Box smaller = box;
    smaller.shape[longest] = ceil_div(box.shape[longest], 2);
    const double then = reference_cost(crop_for(compute, output, smaller).compute);
    if (then > kWorthwhileSaving * now) {
      std::erase(axes, longest);
      continue;
    }
    box = std::move(smaller);
    now = then;
  }
  return box.shape;
}

}  // namespace

double reference_cost(const Compute& compute) {
  double cost = 0;
  for (const Tensor& tensor : compute.tensors) cost += real(tensor.elements().fixed());
  for (const Stage& stage : compute.stages) {
    double reuse = 1;
    if (const auto sides = product_sides(stage)) {
      const ContractionAxes axes = contraction_axes(stage.spatial, (*sides)[0], (*sides)[1]);
      reuse = std::clamp(std::min(points_in(axes.own[0]), points_in(axes.own[1])), 1.0, kMostReuse);
    }
    cost += points_in(stage.spatial) * points_in(stage.reduce) / reuse;
  }
  return cost;
}

Sample sample_reference(const Compute& compute, TensorId output, double cost, int threads,
                        const Checkpoint& checkpoint, const TensorValues& arguments) {
  const std::vector<int64_t> whole = fixed(compute.tensors[output].shape);
  const std::vector<int64_t> shape = box_shape_within(cost / kBoxes, compute, output);
  Random random(compute.tensors[output].elements().fixed());
  Sample sample;
  std::string bytes;
  for (int i = 0; i < (shape == whole ? 1 : kBoxes) && (i < 2 || cost > 0); ++i) {
    Box& box = sample.boxes.emplace_back(Box{.shape = shape});
    for (size_t d = 0; d < shape.size(); ++d) {
      const int64_t room = whole[d] - shape[d];
      box.origin.push_back(i == 0 ? 0 : i == 1 ? room : random.between(0, room));
    }
    const Crop crop = crop_for(compute, output, box);
    const Expectation own =
        expectations(crop.compute, cropped_arguments(compute, crop, arguments), threads, checkpoint)[output];
    sample.tolerance = {std::max(sample.tolerance.absolute, own.tolerance.absolute),
                        std::max(sample.tolerance.relative, own.tolerance.relative)};
    sample.has_blanks |= own.has_blanks;
    bytes += *own.values.bytes();
    sample.values = {own.values.dtype(), bytes};
    cost -= reference_cost(crop.compute);
  }
  return sample;
}

std::map<TensorId, Sample> expected_outputs(const Compute& compute, std::optional<double> sample_cost,
                                            int threads, const Checkpoint& checkpoint,
                                            const TensorValues& arguments) {
  std::map<TensorId, Sample> outputs;
  std::vector<Expectation> whole;
  for (TensorId id = 0; id < std::ssize(compute.tensors); ++id) {
    const Tensor& tensor = compute.tensors[id];
    if (tensor.role != Role::kOutput || tensor.elements() == 0) continue;
    if (sample_cost && !tensor.shape.empty() && std::ranges::none_of(compute.stages, &Stage::is_update)) {
      outputs[id] = sample_reference(compute, id, *sample_cost, threads, checkpoint, arguments);
      continue;
    }
    if (whole.empty())
      whole =
          expectations(compute, arguments.empty() ? test_arguments(compute) : arguments, threads, checkpoint);
    outputs[id] = {whole[id]};
  }
  return outputs;
}

}  // namespace autotune
