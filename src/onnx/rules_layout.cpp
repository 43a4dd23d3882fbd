// Operators that rearrange elements in a pattern which the shapes alone decide.

#include <algorithm>
#include <cmath>

#include "onnx/rule.h"
#include "support/arithmetic.h"

namespace autotune::graph {
namespace {

// For the operators of which nothing but the output's shape remains.
void yield_reshaped(Call& call, Shape shape) {
  call.keep_inputs(1);
  call.node.attributes.clear();
  call.yield(std::move(shape));
}

void fold_in_order(const Call& call, size_t /*output*/, Tensor& result) {
  result = Tensor(result.type(), result.shape(), call.data(0).bytes());
}

// Fills the result from the first input; `source_of` turns a position in the one into a position in the
// other.
void fill_from(const Call& call, Tensor& result, const std::function<void(Ints&)>& source_of) {
  const Tensor& input = call.data(0);
  for (int64_t i = 0; i < result.size(); ++i) {
    Ints position = position_of(i, result.shape());
    source_of(position);
    result.copy(i, input, offset_of(position, input.shape()));
  }
}

void infer_shape(Call& call) {
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = call.node.integer(name, fallback);
    return axis < 0 ? axis + call.rank(0) : axis;
  };
  const Shape extents = part_of(call.shape(0), bound("start", 0), bound("end", INT64_MAX));
  call.yield(Tensor::of_ints(extents, {std::ssize(extents)}));
}

void infer_reshape(Call& call) {
  const Ints target = call.ints(1);
  Shape shape = target;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0 && call.node.integer("allowzero", 0) == 0) shape[i] = call.shape(0, i + 1)[i];
  }
  if (const auto rest = std::ranges::find(shape, -1); rest != shape.end()) {
    *rest = 1;
    *rest = element_count(call.shape(0)) / std::max<int64_t>(element_count(shape), 1);
  }
  // A full target brings shapes back after an unknown operator.
  if (call.value(0).shape && element_count(shape) != element_count(call.shape(0))) {
    throw InputError(
        fmt::format("the shape {} cannot be reshaped to {}", list_text(call.shape(0)), list_text(target)));
  }
  yield_reshaped(call, shape);
}

void infer_flatten(Call& call) {
  const Shape& shape = call.shape(0);
  int64_t axis = call.node.integer("axis", 1);
  if (axis != call.rank(0)) axis = positive_axis(axis, call.rank(0));
  yield_reshaped(call, {element_count(part_of(shape, 0, axis)), element_count(part_of(shape, axis))});
}

void infer_squeeze(Call& call) {
  constexpr int64_t kGone = -1;
  Shape shape = call.shape(0);
  const Ints axes = call.has(1) ? positive_axes(call.ints(1), call.rank(0)) : Ints{};
  for (const int64_t axis : axes) {
    require(shape[axis] == 1, "axis {} has the extent {}, so it cannot be squeezed", axis, shape[axis]);
    shape[axis] = kGone;
  }
  std::erase(shape, axes.empty() ? 1 : kGone);
  yield_reshaped(call, shape);
}

void infer_unsqueeze(Call& call) {
  Shape shape = call.shape(0);
  Ints axes = positive_axes(call.ints(1), call.rank(0) + call.data(1).size());
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  yield_reshaped(call, shape);
}

void infer_tile(Call& call) {
  Shape shape = call.ints(1);
  const Shape& input = call.shape(0, std::ssize(shape), std::ssize(shape));
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = checked_product(shape[i], input[i]);
  yield_reshaped(call, shape);
}

// Also folds Expand, whose input may have fewer axes.
void fold_tile(const Call& call, size_t /*output*/, Tensor& result) {
  const Shape& input = call.shape(0);
  fill_from(call, result, [&](Ints& position) {
    for (size_t i = 0; i < input.size(); ++i) position[position.size() - input.size() + i] %= input[i];
  });
}

void infer_transpose(Call& call) {
  Ints reversed = all_axes(call.rank(0));
  std::ranges::reverse(reversed);
  const Ints perm = positive_axes(call.node.ints("perm", reversed), call.rank(0));
  Shape shape;
  for (const int64_t axis : perm) shape.push_back(call.shape(0)[axis]);
  require(std::ssize(perm) == call.rank(0), "'perm' has {} axes, but the input has {}", perm.size(),
          call.rank(0));
  call.set("perm", perm);
  call.yield(shape);
}

void fold_transpose(const Call& call, size_t /*output*/, Tensor& result) {
  const Ints perm = call.node.ints("perm");
  fill_from(call, result, [&](Ints& position) {
    const Ints target = position;
    for (size_t i = 0; i < perm.size(); ++i) position[perm[i]] = target[i];
  });
}

void infer_concat(Call& call) {
  // Exporters start a growing list from an empty tensor of any shape.
  size_t model = 0;
  while (element_count(call.shape(model)) == 0 && call.has(model + 1)) ++model;
  Shape shape = call.shape(model);
  const int64_t axis = call.settle_axis({}, std::ssize(shape));
  std::vector<ValueId> parts;
  int64_t total = 0;
  for (size_t i = 0; i < call.node.inputs.size(); ++i) {
    const Shape& part = call.shape(i);
    if (part.size() == shape.size()) shape[axis] = part[axis];
    if (part == shape) {
      total = checked_sum(total, part[axis]);
      parts.push_back(call.node.inputs[i]);
    } else if (element_count(part) > 0) {
      throw InputError(fmt::format("the shapes {} and {} cannot be joined along axis {}",
                                   list_text(call.shape(model)), list_text(part), axis));
    }
  }
  shape[axis] = total;
  call.node.inputs = parts;
  call.yield(shape);
}

void fold_concat(const Call& call, size_t /*output*/, Tensor& result) {
  const int64_t axis = call.node.integer("axis");
  int64_t start = 0;
  for (size_t input = 0; input < call.node.inputs.size(); ++input) {
    const Tensor& part = call.data(input);
    for (int64_t i = 0; i < part.size(); ++i) {
      Ints position = position_of(i, part.shape());
      position[axis] += start;
      result.copy(offset_of(position, result.shape()), part, i);
    }
    start += part.shape()[axis];
  }
}

Ints split_sizes(const Call& call, int64_t extent) {
  if (call.has(1) && call.data(1).size() > 0) return call.ints(1);
  const int64_t count = std::max(call.node.integer("num_outputs", 0), std::ssize(call.node.outputs));
  Ints sizes(call.node.outputs.size());
  for (int64_t left = extent; int64_t& size : sizes) {
    size = std::min(ceil_div(extent, count), left);
    left -= size;
  }
  return sizes;
}

void infer_split(Call& call) {
  Shape shape = call.shape(0);
  const int64_t axis = call.settle_axis(0, call.rank(0));
  const int64_t extent = shape[axis];
  int64_t total = 0;
  for (const int64_t size : split_sizes(call, extent)) {
    shape[axis] = size;
    total = checked_sum(total, size);
    call.yield(shape);
  }
  require(total == extent, "its parts add up to {}, but axis {} has the extent {}", total, axis, extent);
  call.keep_inputs(1);
}

void fold_split(const Call& call, size_t output, Tensor& result) {
  const int64_t axis = call.node.integer("axis");
  int64_t start = 0;
  for (size_t i = 0; i < output; ++i) start += call.results[i].shape[axis];
  fill_from(call, result, [&](Ints& position) { position[axis] += start; });
}

// The axes that an optional input names, or else the first `count`.
Ints axes_or_first(const Call& call, size_t input, int64_t count) {
  return positive_axes(call.has(input) ? call.ints(input) : all_axes(count), call.rank(0));
}

// For bounds that depend on data. x[i : i + 3] has 3 elements, wherever it lies.
int64_t moving_slice_length(Call& call, int64_t extent, int64_t step) {
  const double width = call.distance(1, 2).value_or(0);
  const int64_t most =
      width >= 1 && width < static_cast<double>(extent) ? static_cast<int64_t>(width) : extent;
  return call.data_size("slice", ceil_div(most, std::abs(step)), "the elements taken by");
}

void infer_slice(Call& call) {
  Shape shape = call.shape(0);
  const int64_t count = element_count(call.shape(1));
  require(count <= call.rank(0) && count == element_count(call.shape(2)),
          "its starts and ends do not fit its input");
  const Ints axes = axes_or_first(call, 3, count);
  const Ints given_steps = call.has(4) ? call.ints(4) : Ints(count, 1);
  require(std::ssize(axes) == count && std::ssize(given_steps) == count,
          "its starts, axes and steps differ in number");
  const bool fixed = call.known(1) && call.known(2);
  Ints starts(shape.size(), 0);
  Ints steps(shape.size(), 1);
  for (int64_t i = 0; i < count; ++i) {
    require(given_steps[i] != 0, "a step is 0");
    const int64_t extent = shape[axes[i]];
    const int64_t step = std::clamp(given_steps[i], -extent - 1, extent + 1);
    if (!fixed) {
      shape[axes[i]] = moving_slice_length(call, extent, step);
      continue;
    }
    const auto index = [&](size_t input, int64_t least) {
      const int64_t given = call.data(input).integer(i);
      return std::min(std::max(given < 0 ? given + extent : given, least), step < 0 ? extent - 1 : extent);
    };
    const int64_t start = index(1, 0);
    const int64_t distance = index(2, step < 0 ? -1 : 0) - start;
    shape[axes[i]] = std::max<int64_t>(ceil_div(step < 0 ? -distance : distance, std::abs(step)), 0);
    starts[axes[i]] = shape[axes[i]] > 0 ? start : 0;
    steps[axes[i]] = step;
  }
  call.yield(shape);
  if (!fixed) return;
  call.set("starts", starts);
  call.set("steps", steps);
  call.keep_inputs(1);
}

void fold_slice(const Call& call, size_t /*output*/, Tensor& result) {
  const Ints starts = call.node.ints("starts");
  const Ints steps = call.node.ints("steps");
  fill_from(call, result, [&](Ints& position) {
    for (size_t i = 0; i < position.size(); ++i) position[i] = starts[i] + position[i] * steps[i];
  });
}

void infer_pad(Call& call) {
  Shape shape = call.shape(0);
  const Ints given = call.ints(1);
  const Ints axes = axes_or_first(call, 3, call.rank(0));
  require(given.size() == 2 * axes.size(), "it has {} pads for {} axes", given.size(), axes.size());
  Ints pads(2 * shape.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    pads[axes[i]] = given[i];
    pads[shape.size() + axes[i]] = given[axes.size() + i];
    shape[axes[i]] = checked_sum(shape[axes[i]], checked_sum(given[i], given[axes.size() + i]));
  }
  call.set("pads", pads);
  call.settle_text("mode", "constant");
  call.node.inputs = {call.node.input(0), call.node.input(2)};
  call.keep_inputs(2);
  call.yield(shape);
}

void fold_pad(const Call& call, size_t /*output*/, Tensor& result) {
  if (call.node.text("mode") != "constant") throw Undecided{};
  const Ints pads = call.node.ints("pads");
  const Tensor& input = call.data(0);
  for (int64_t i = 0; i < result.size(); ++i) {
    Ints position = position_of(i, result.shape());
    bool inside = true;
    for (size_t axis = 0; axis < position.size() && inside; ++axis) {
      position[axis] = checked_sum(position[axis], checked_product(pads[axis], -1));
      inside = position[axis] >= 0 && position[axis] < input.shape()[axis];
    }
    if (inside)
      result.copy(i, input, offset_of(position, input.shape()));
    else if (call.has(1) && call.data(1).size() > 0)
      result.copy(i, call.data(1), 0);
  }
}

int64_t scaled_extent(double extent) {
  require(extent >= 0 && extent < 0x1p56, "a scale gives the extent {}", extent);
  return static_cast<int64_t>(extent);
}

// Returns the scales, and changes the sizes if the aspect ratio is to be kept.
Reals scales_for_sizes(const Call& call, const Ints& axes, Ints& sizes) {
  require(sizes.size() == axes.size(), "it has {} sizes for {} axes", sizes.size(), axes.size());
  Reals scales;
  for (size_t i = 0; i < axes.size(); ++i) {
    scales.push_back(static_cast<double>(sizes[i]) / std::max<int64_t>(call.shape(0)[axes[i]], 1));
  }
  const std::string policy = call.node.text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch" || scales.empty()) return scales;
  scales.assign(axes.size(), policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
  for (size_t i = 0; i < axes.size(); ++i)
    sizes[i] = scaled_extent(std::round(scales[i] * call.shape(0)[axes[i]]));
  return scales;
}

void infer_resize(Call& call) {
  Shape shape = call.shape(0);
  const Ints axes = positive_axes(call.node.ints("axes", all_axes(call.rank(0))), call.rank(0));
  const bool by_size = call.has(3) && element_count(call.shape(3)) > 0;
  Ints sizes = by_size ? call.ints(3) : Ints{};
  const Reals given = by_size ? scales_for_sizes(call, axes, sizes) : call.data(2).reals();
  require(given.size() == axes.size(), "it has {} scales for {} axes", given.size(), axes.size());
  const bool crops = call.settle_text("coordinate_transformation_mode", "half_pixel") == "tf_crop_and_resize";
  const Reals given_roi = crops && call.has(1) ? call.data(1).reals() : Reals{};

  Reals scales(shape.size(), 1);
  Reals roi(shape.size(), 0);
  roi.resize(2 * shape.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    scales[axes[i]] = given[i];
    // In single precision, as runtimes do: 0.7f x 10 is then 7.
    shape[axes[i]] = by_size ? sizes[i] : scaled_extent(static_cast<float>(given[i] * shape[axes[i]]));
    if (given_roi.size() != 2 * axes.size()) continue;
    roi[axes[i]] = given_roi[i];
    roi[shape.size() + axes[i]] = given_roi[axes.size() + i];
  }
  call.node.attributes.erase("axes");
  call.node.attributes.erase("keep_aspect_ratio_policy");
  call.set("scales", scales);
  call.set("roi", roi);
  call.settle_text("mode", "nearest");
  call.settle_text("nearest_mode", "round_prefer_floor");
  call.keep_inputs(1);
  call.yield(shape);
}

void infer_center_crop_pad(Call& call) {
  Shape shape = call.shape(0);
  const Ints axes = positive_axes(call.node.ints("axes", all_axes(call.rank(0))), call.rank(0));
  const Ints sizes = call.ints(1);
  require(sizes.size() == axes.size(), "it has {} sizes for {} axes", sizes.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
  yield_reshaped(call, shape);
}

int64_t exact_quotient(int64_t extent, int64_t divisor) {
  require(divisor > 0 && extent % divisor == 0, "the extent {} is not a multiple of {}", extent, divisor);
  return extent / divisor;
}

void infer_depth_to_space(Call& call) {
  const Shape& x = call.shape(0, 4, 4);
  const int64_t block = call.node.integer("blocksize");
  call.settle_text("mode", "DCR");
  call.yield({x[0], exact_quotient(x[1], checked_product(block, block)), checked_product(x[2], block),
              checked_product(x[3], block)});
}

void infer_space_to_depth(Call& call) {
  const Shape& x = call.shape(0, 4, 4);
  const int64_t block = call.node.integer("blocksize");
  call.yield({x[0], checked_product(x[1], checked_product(block, block)), exact_quotient(x[2], block),
              exact_quotient(x[3], block)});
}

}  // namespace

std::vector<Rule> layout_rules() {
  return {
      {"Shape", infer_shape},
      {"Size", [](Call& call) { call.yield(Tensor::of_ints({element_count(call.shape(0))}, {})); }},
      {"Reshape", infer_reshape, fold_in_order},
      {"Flatten", infer_flatten, fold_in_order},
      {"Squeeze", infer_squeeze, fold_in_order},
      {"Unsqueeze", infer_unsqueeze, fold_in_order},
      {"Expand", [](Call& call) { yield_reshaped(call, broadcast(call.shape(0), call.ints(1))); }, fold_tile},
      {"Tile", infer_tile, fold_tile},
      {"Transpose", infer_transpose, fold_transpose},
      {"Concat", infer_concat, fold_concat},
      {"Split", infer_split, fold_split},
      {"Slice", infer_slice, fold_slice},
      {"Pad", infer_pad, fold_pad},
      {"Resize", infer_resize},
      {"CenterCropPad", infer_center_crop_pad},
      {"DepthToSpace", infer_depth_to_space},
      {"SpaceToDepth", infer_space_to_depth},
      {"Trilu", same_shape},
      {"ReverseSequence", same_shape},
  };
}

}  // namespace autotune::graph
