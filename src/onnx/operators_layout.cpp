// Operators that rearrange elements in a pattern which the shapes alone decide.

#include <algorithm>

#include "onnx/operators.h"

namespace autotune::graph {
namespace {

// For the operators of which nothing but the output's shape remains.
void yield_reshaped(Inference& op, const Dims& shape) {
  op.keep_inputs(1);
  op.node.attributes.clear();
  op.yield(shape);
}

void infer_shape(Inference& op) {
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = op.node.integer(name, fallback);
    return axis < 0 ? axis + op.rank(0) : axis;
  };
  const Dims extents = part_of(op.shape(0), bound("start", 0), bound("end", INT64_MAX));
  op.yield_constant(Literal::of_ints(fixed(extents), {std::ssize(extents)}));
}

void infer_size(Inference& op) { op.yield_constant(Literal::of_ints({count_of(op.shape(0)).fixed()}, {})); }

void define_identity(const Definition& op) { op.yield(op.input(0)); }

// A value that has a shape is a plain tensor, which is always there.
void infer_has_element(Inference& op) {
  if (op.has(0) && (!op.value(0).shape || op.type(0) == ElementType())) throw Undecided{};
  op.yield_constant(Literal::of_ints({op.has(0) ? 1 : 0}, {}, DType::kBool));
}

void infer_reshape(Inference& op) {
  const Dims target = op.dims(1);
  Dims shape = target;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0 && op.node.integer("allowzero", 0) == 0)
      shape[i] = op.shape(0, static_cast<int64_t>(i) + 1)[i];
  }
  if (const auto rest = std::ranges::find(shape, Dim(-1)); rest != shape.end()) {
    *rest = 1;
    *rest = count_of(op.shape(0)).floor_div(std::max<Dim>(count_of(shape), 1));
  }
  // A full target brings shapes back after an unknown operator.
  if (op.value(0).shape && count_of(shape) != count_of(op.shape(0))) {
    throw InputError(
        fmt::format("the shape {} cannot be reshaped to {}", dims_text(op.shape(0)), dims_text(target)));
  }
  yield_reshaped(op, shape);
}

void infer_flatten(Inference& op) {
  const Dims shape = op.shape(0);
  int64_t axis = op.node.integer("axis", 1);
  if (axis != op.rank(0)) axis = positive_axis(axis, op.rank(0));
  yield_reshaped(op, {count_of(part_of(shape, 0, axis)), count_of(part_of(shape, axis))});
}

void infer_squeeze(Inference& op) {
  constexpr int64_t kGone = -1;
  Dims shape = op.shape(0);
  const Ints axes = op.has(1) ? positive_axes(op.ints(1), op.rank(0)) : Ints{};
  for (const int64_t axis : axes) {
    require(shape[axis] == 1, "axis {} has the extent {}, so it cannot be squeezed", axis, shape[axis]);
    shape[axis] = kGone;
  }
  std::erase(shape, axes.empty() ? 1 : kGone);
  yield_reshaped(op, shape);
}

void infer_unsqueeze(Inference& op) {
  Dims shape = op.shape(0);
  Ints axes = positive_axes(op.ints(1), op.rank(0) + op.data(1).size());
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  yield_reshaped(op, shape);
}

void define_reshape(const Definition& op) { op.yield(reshaped(op.input(0), op.shape())); }

void infer_expand(Inference& op) { yield_reshaped(op, broadcast(op.shape(0), op.dims(1))); }

void define_expand(const Definition& op) {
  op.store.store_unless_view(*op.input(0));
  op.yield_moved([x = op.input(0)](const Indices& indices) { return broadcast_at(*x, indices); });
}

void infer_tile(Inference& op) {
  Dims shape = op.dims(1);
  const Dims input = op.shape(0, std::ssize(shape), std::ssize(shape));
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = shape[i] * input[i];
  yield_reshaped(op, shape);
}

void define_tile(const Definition& op) {
  op.store.store_unless_view(*op.input(0));
  op.yield_moved([x = op.input(0)](Indices indices) {
    for (size_t d = 0; d < indices.size(); ++d) indices[d] = indices[d] % x->shape[d];
    return x->at(indices);
  });
}

void infer_transpose(Inference& op) {
  Ints reversed = all_axes(op.rank(0));
  std::ranges::reverse(reversed);
  const Ints perm = positive_axes(op.node.ints("perm", reversed), op.rank(0));
  Dims shape;
  for (const int64_t axis : perm) shape.push_back(op.shape(0)[axis]);
  require(std::ssize(perm) == op.rank(0), "'perm' has {} axes, but the input has {}", perm.size(),
          op.rank(0));
  op.set("perm", perm);
  op.yield(shape);
}

void define_transpose(const Definition& op) {
  op.yield_moved([x = op.input(0), perm = op.node.ints("perm")](const Indices& indices) {
    Indices source(indices.size());
    for (size_t d = 0; d < perm.size(); ++d) source[perm[d]] = indices[d];
    return x->at(source);
  });
}

void infer_concat(Inference& op) {
  // Exporters start a growing list from an empty tensor of any shape.
  size_t model = 0;
  while (count_of(op.shape(model)) == 0 && op.has(model + 1)) ++model;
  Dims shape = op.shape(model);
  const int64_t axis = op.settle_axis({}, std::ssize(shape));
  std::vector<ValueId> parts;
  Dim total = 0;
  for (size_t i = 0; i < op.node.inputs.size(); ++i) {
    const Dims part = op.shape(i);
    if (part.size() == shape.size()) shape[axis] = part[axis];
    if (part == shape) {
      total = total + part[axis];
      parts.push_back(op.node.inputs[i]);
    } else if (count_of(part) > 0) {
      throw InputError(fmt::format("the shapes {} and {} cannot be joined along axis {}",
                                   dims_text(op.shape(model)), dims_text(part), axis));
    }
  }
  shape[axis] = total;
  op.node.inputs = parts;
  op.yield(shape);
}

void define_concat(const Definition& op) {
  op.require_one_type();
  op.store.concatenate(*op.results[0], op.inputs, op.axis());
}

Dims split_sizes(const Inference& op, Dim extent) {
  if (op.has(1) && op.data(1).size() > 0) return op.dims(1);
  const int64_t count = std::max(op.node.integer("num_outputs", 0), std::ssize(op.node.outputs));
  Dims sizes(op.node.outputs.size());
  for (Dim left = extent; Dim & size : sizes) {
    size = std::min(extent.ceil_div(count), left);
    left = left - size;
  }
  return sizes;
}

void infer_split(Inference& op) {
  Dims shape = op.shape(0);
  const int64_t axis = op.settle_axis(0, op.rank(0));
  const Dim extent = shape[axis];
  Dim total = 0;
  for (const Dim size : split_sizes(op, extent)) {
    shape[axis] = size;
    total = total + size;
    op.yield(shape);
  }
  require(total == extent, "its parts add up to {}, but axis {} has the extent {}", total, axis, extent);
  op.keep_inputs(1);
}

void define_split(const Definition& op) {
  int64_t start = 0;
  for (size_t part = 0; part < op.results.size(); ++part) {
    require(op.results[part] != nullptr, "one of its parts has no name");
    const auto at = [x = op.input(0), axis = op.axis(), start](Indices indices) {
      indices[axis] = indices[axis] + start;
      return x->at(indices);
    };
    op.yield_moved(at, part);
    start += op.results[part]->shape[op.axis()];
  }
}

// The axes that an optional input names, or else the first `count`.
Ints axes_or_first(const Inference& op, size_t input, int64_t count) {
  return positive_axes(op.has(input) ? op.ints(input) : all_axes(count), op.rank(0));
}

// For bounds that depend on data. x[i : i + 3] has 3 elements, wherever it lies.
Dim moving_slice_length(Inference& op, int64_t extent, int64_t step) {
  const double width = op.distance(1, 2).value_or(0);
  const int64_t most =
      width >= 1 && width < static_cast<double>(extent) ? static_cast<int64_t>(width) : extent;
  return op.data_size("slice", ceil_div(most, std::abs(step)), "the elements taken by");
}

void infer_slice(Inference& op) {
  Dims shape = op.shape(0);
  const int64_t count = count_of(op.shape(1)).fixed();
  require(count <= op.rank(0) && count == count_of(op.shape(2)), "its starts and ends do not fit its input");
  const Ints axes = axes_or_first(op, 3, count);
  const Ints given_steps = op.has(4) ? op.ints(4) : Ints(count, 1);
  require(std::ssize(axes) == count && std::ssize(given_steps) == count,
          "its starts, axes and steps differ in number");
  const bool is_known = op.known(1) && op.known(2);
  Ints starts(shape.size(), 0);
  Ints steps(shape.size(), 1);
  for (int64_t i = 0; i < count; ++i) {
    require(given_steps[i] != 0, "a step is 0");
    const int64_t extent = shape[axes[i]].fixed();
    const int64_t step = std::clamp(given_steps[i], -extent - 1, extent + 1);
    if (!is_known) {
      shape[axes[i]] = moving_slice_length(op, extent, step);
      continue;
    }
    const auto index = [&](size_t input, int64_t least) {
      const int64_t given = op.data(input).integer(i);
      return std::min(std::max(given < 0 ? given + extent : given, least), step < 0 ? extent - 1 : extent);
    };
    const int64_t start = index(1, 0);
    const int64_t distance = index(2, step < 0 ? -1 : 0) - start;
    shape[axes[i]] = std::max<int64_t>(ceil_div(step < 0 ? -distance : distance, std::abs(step)), 0);
    starts[axes[i]] = shape[axes[i]] > 0 ? start : 0;
    steps[axes[i]] = step;
  }
  op.yield(shape);
  if (!is_known) return;
  op.set("starts", starts);
  op.set("steps", steps);
  op.keep_inputs(1);
}

void define_slice(const Definition& op) {
  op.yield_moved(
      [x = op.input(0), starts = op.node.ints("starts"), steps = op.node.ints("steps")](Indices indices) {
        for (size_t d = 0; d < indices.size(); ++d) indices[d] = indices[d] * steps[d] + starts[d];
        return x->at(indices);
      });
}

void infer_pad(Inference& op) {
  Dims shape = op.shape(0);
  const Ints given = op.ints(1);
  const Ints axes = axes_or_first(op, 3, op.rank(0));
  require(given.size() == 2 * axes.size(), "it has {} pads for {} axes", given.size(), axes.size());
  Ints pads(2 * shape.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    pads[axes[i]] = given[i];
    pads[shape.size() + axes[i]] = given[axes.size() + i];
    shape[axes[i]] = shape[axes[i]] + given[i] + given[axes.size() + i];
  }
  op.set("pads", pads);
  op.settle_text("mode", "constant");
  op.node.inputs = {op.node.input(0), op.node.input(2)};
  op.keep_inputs(2);
  op.yield(shape);
}

Expr folded_back(const Expr& index, int64_t extent, const std::string& mode) {
  if (mode == "edge" || extent == 1) return min(max(index, 0), extent - 1);
  if (mode == "wrap") return index % extent;
  const Expr within = index % (2 * extent - 2);
  return min(within, 2 * extent - 2 - within);
}

void define_constant_pad(const Definition& op, const Ints& pads) {
  op.require_one_type();
  FieldPtr value = op.optional_input(1);
  if (value == nullptr || value->elements() == 0)
    value = uniform("zero", {}, op.dtype(), constant(0, op.dtype()));
  op.yield_moved([x = op.input(0), value, pads](Indices indices) {
    for (size_t d = 0; d < indices.size(); ++d) indices[d] = indices[d] - pads[d];
    return at_or(*x, indices, value->only_element());
  });
}

void define_pad(const Definition& op) {
  const FieldPtr x = op.input(0);
  const Ints pads = op.node.ints("pads");
  for (const int64_t pad : pads) require(pad > -(int64_t{1} << 56), "it crops {} elements", pad);
  const std::string mode = op.node.text("mode");
  if (mode == "constant") return define_constant_pad(op, pads);
  // A negative pad crops first.
  Ints firsts;
  Ints extents;
  for (size_t d = 0; d < x->shape.size(); ++d) {
    firsts.push_back(std::max<int64_t>(-pads[d], 0));
    extents.push_back(x->shape[d] - firsts[d] + std::min<int64_t>(pads[x->shape.size() + d], 0));
    require(extents[d] > 0, "it has no edge to repeat");
  }
  op.yield_moved([=](Indices indices) {
    for (size_t d = 0; d < indices.size(); ++d)
      indices[d] = firsts[d] + folded_back(indices[d] - pads[d] - firsts[d], extents[d], mode);
    return x->at(indices);
  });
}

void infer_center_crop_pad(Inference& op) {
  Dims shape = op.shape(0);
  const Ints axes = positive_axes(op.node.ints("axes", all_axes(op.rank(0))), op.rank(0));
  const Ints sizes = op.ints(1);
  require(sizes.size() == axes.size(), "it has {} sizes for {} axes", sizes.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
  yield_reshaped(op, shape);
}

// Halving towards zero leaves an odd element at the end, whether it is cropped or added.
void define_center_crop_pad(const Definition& op) {
  op.yield_moved([x = op.input(0), shape = op.shape()](Indices indices) {
    for (size_t d = 0; d < indices.size(); ++d) indices[d] = indices[d] + (x->shape[d] - shape[d]) / 2;
    return at_or(*x, indices, constant(0, x->dtype));
  });
}

Dim exact_quotient(Dim extent, Dim divisor) {
  require(extent.is_multiple_of(divisor), "the extent {} is not a multiple of {}", extent, divisor);
  return extent.floor_div(divisor);
}

void infer_depth_to_space(Inference& op) {
  const Dims x = op.shape(0, 4, 4);
  const Dim block = op.node.integer("blocksize");
  op.settle_text("mode", "DCR");
  op.yield({x[0], exact_quotient(x[1], block * block), x[2] * block, x[3] * block});
}

void define_depth_to_space(const Definition& op) {
  const int64_t block = op.node.integer("blocksize");
  const bool block_first = op.node.text("mode") == "DCR";
  op.yield_moved([x = op.input(0), block, block_first, channels = op.shape()[1]](const Indices& i) {
    const Expr within = i[2] % block * block + i[3] % block;
    const Expr channel = block_first ? within * channels + i[1] : i[1] * (block * block) + within;
    return x->at({i[0], channel, i[2] / block, i[3] / block});
  });
}

void infer_space_to_depth(Inference& op) {
  const Dims x = op.shape(0, 4, 4);
  const Dim block = op.node.integer("blocksize");
  op.settle_text("mode", "DCR");
  op.yield({x[0], x[1] * block * block, exact_quotient(x[2], block), exact_quotient(x[3], block)});
}

void define_space_to_depth(const Definition& op) {
  const int64_t block = op.node.integer("blocksize");
  const bool block_first = op.node.text("mode") == "DCR";
  op.yield_moved([x = op.input(0), block, block_first](const Indices& i) {
    const Expr within = block_first ? i[1] / x->shape[1] : i[1] % (block * block);
    const Expr channel = block_first ? i[1] % x->shape[1] : i[1] / (block * block);
    return x->at({i[0], channel, i[2] * block + within / block, i[3] * block + within % block});
  });
}

}  // namespace

OperatorRows layout_operators() {
  return {
      {"Shape", "end start", infer_shape},
      {"Size", "", infer_size},
      {"Identity", "", same_shape, define_identity},
      {"OptionalGetElement", "", same_shape, define_identity},
      {"OptionalHasElement", "", infer_has_element},
      {"Reshape", "allowzero", infer_reshape, define_reshape},
      {"Flatten", "axis", infer_flatten, define_reshape},
      {"Squeeze", "", infer_squeeze, define_reshape},
      {"Unsqueeze", "", infer_unsqueeze, define_reshape},
      {"Expand", "", infer_expand, define_expand},
      {"Tile", "", infer_tile, define_tile},
      {"Transpose", "perm", infer_transpose, define_transpose},
      {"Concat", "axis", infer_concat, define_concat},
      {"Split", "axis num_outputs", infer_split, define_split},
      {"Slice", "", infer_slice, define_slice},
      {"Pad", "mode=constant|reflect|edge|wrap", infer_pad, define_pad},
      {"CenterCropPad", "axes", infer_center_crop_pad, define_center_crop_pad},
      {"DepthToSpace", "blocksize mode=DCR|CRD", infer_depth_to_space, define_depth_to_space},
      {"SpaceToDepth", "blocksize mode=DCR|CRD", infer_space_to_depth, define_space_to_depth},
  };
}

}  // namespace autotune::graph
