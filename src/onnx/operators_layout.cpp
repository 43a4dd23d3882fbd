// Operators that rearrange elements in a pattern which the shapes alone decide.

#include <algorithm>

#include "onnx/operators.h"
#include "onnx/short_formulas.h"

namespace autotune::graph {
namespace {

void infer_expand(Inference& op) { op.yield_reshaped(op.broadcast(op.shape(0), op.dims(1))); }

void define_expand(const Definition& op) {
  op.store.store_unless_view(*op.input(0));
  op.yield_moved([x = op.input(0)](const Indices& indices) { return broadcast_at(*x, indices); });
}

void infer_tile(Inference& op) {
  Dims shape = op.dims(1);
  const Dims input = op.shape(0, std::ssize(shape), std::ssize(shape));
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = shape[i] * input[i];
  op.yield_reshaped(shape);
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
    if (part != shape) {
      if (count_of(part) == 0) continue;
      shape = op.require_same_shape(shape, part,
                                    fmt::format("the shapes {} and {} cannot be joined along axis {}",
                                                list_text(op.shape(model)), list_text(part), axis));
    }
    total += part[axis];
    parts.push_back(op.node.inputs[i]);
  }
  shape[axis] = total;
  op.node.inputs = parts;
  op.yield(shape);
}

void define_concat(const Definition& op) {
  op.require_one_type();
  op.store.concatenate(*op.results[0], op.inputs, op.axis());
}

Dims split_sizes(const Inference& op, const Dim& extent) {
  if (op.has(1) && !op.dims(1).empty()) return op.dims(1);
  const int64_t count = std::max(op.node.integer("num_outputs", 0), std::ssize(op.node.outputs));
  Dims sizes(op.node.outputs.size());
  for (Dim left = extent; Dim & size : sizes) {
    size = min(ceil_div(extent, count), left);
    left = left - size;
  }
  return sizes;
}

void infer_split(Inference& op) {
  Dims shape = op.shape(0);
  const int64_t axis = op.settle_axis(0, op.rank(0));
  const Dim extent = shape[axis];
  Dim total = 0;
  for (const Dim& size : split_sizes(op, extent)) {
    shape[axis] = size;
    total = total + size;
    op.yield(shape);
  }
  op.require_equal(total, extent,
                   fmt::format("its parts add up to {}, but axis {} has the extent {}", total, axis, extent));
  op.keep_inputs(1);
}

void define_split(const Definition& op) {
  Dim start = 0;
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

// Where a start or an end lies on the axis: no lower than `least`, and no higher than `most`.
Dim slice_position(const Dim& given, const Dim& extent, int64_t least, const Dim& most) {
  if (given.least() >= extent.most()) return most;
  if (given.most() < -extent.most()) return min(Dim(least), most);
  return min(max(Dim(select(less(given, 0), given + extent, given)), Dim(least)), most);
}

void infer_slice(Inference& op) {
  Dims shape = op.shape(0);
  const int64_t count = element_count(op.shape(1));
  require(count <= op.rank(0) && count == count_of(op.shape(2)), "its starts and ends do not fit its input");
  const Ints axes = axes_or_first(op, 3, count);
  const Ints given_steps = op.has(4) ? op.ints(4) : Ints(count, 1);
  require(std::ssize(axes) == count && std::ssize(given_steps) == count,
          "its starts, axes and steps differ in number");
  const bool is_known = op.has_dims(1) && op.has_dims(2);
  Dims starts(shape.size(), 0);
  Ints steps(shape.size(), 1);
  for (int64_t i = 0; i < count; ++i) {
    require(given_steps[i] != 0, "a step is 0");
    const Dim extent = shape[axes[i]];
    const int64_t step = std::clamp(given_steps[i], -extent.most() - 1, extent.most() + 1);
    if (!is_known) {
      shape[axes[i]] = moving_slice_length(op, extent.most(), step);
      continue;
    }
    const Dim last = step < 0 ? extent - 1 : extent;
    const Dim start = shortened(slice_position(op.dims(1)[i], extent, 0, last));
    const Dim distance = slice_position(op.dims(2)[i], extent, step < 0 ? -1 : 0, last) - start;
    shape[axes[i]] = shortened(max(ceil_div(step < 0 ? -distance : distance, std::abs(step)), Dim(0)));
    starts[axes[i]] = shape[axes[i]] != 0 ? start : 0;
    steps[axes[i]] = step;
  }
  op.yield(shape);
  if (!is_known) return;
  op.set_dims("starts", starts);
  op.set("steps", steps);
  op.keep_inputs(1);
}

void define_slice(const Definition& op) {
  op.yield_moved(
      [x = op.input(0), starts = op.node.dims("starts"), steps = op.node.ints("steps")](Indices indices) {
        for (size_t d = 0; d < indices.size(); ++d) indices[d] = indices[d] * steps[d] + starts[d];
        return x->at(indices);
      });
}

// A negative pad crops first.
Dim left_by_pads(const Dims& shape, const Dims& pads, size_t axis) {
  return shape[axis] + min(pads[axis], Dim(0)) + min(pads[shape.size() + axis], Dim(0));
}

void infer_pad(Inference& op) {
  Dims shape = op.shape(0);
  const Dims given = op.dims(1);
  const Ints axes = axes_or_first(op, 3, op.rank(0));
  require(given.size() == 2 * axes.size(), "it has {} pads for {} axes", given.size(), axes.size());
  Dims pads(2 * shape.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    pads[axes[i]] = given[i];
    pads[shape.size() + axes[i]] = given[axes.size() + i];
    shape[axes[i]] = shortened(shape[axes[i]] + given[i] + given[axes.size() + i]);
  }
  op.set_dims("pads", pads);
  if (op.settle_text("mode", "constant") != "constant") {
    for (const int64_t axis : axes) {
      const Dim left = left_by_pads(op.shape(0), pads, axis);
      if (!left.is_fixed())
        op.require_sizes(any_of({at_least(left, 1), less(shape[axis], 1)}), "it has no edge to repeat");
    }
  }
  op.node.inputs = {op.node.input(0), op.node.input(2)};
  op.keep_inputs(2);
  op.yield(shape);
}

Expr folded_back(const Expr& index, const Dim& extent, const std::string& mode) {
  if (mode == "edge" || extent == 1) return min(max(index, 0), extent - 1);
  if (mode == "wrap") return index % extent;
  const Expr within = index % max(2 * extent - 2, Dim(1));
  return min(within, 2 * extent - 2 - within);
}

void define_constant_pad(const Definition& op, const Dims& pads) {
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
  const Dims pads = op.node.dims("pads");
  for (const Dim& pad : pads) require(pad.least() > -(int64_t{1} << 56), "it crops {} elements", pad);
  const std::string mode = op.node.text("mode");
  if (mode == "constant") return define_constant_pad(op, pads);
  Dims firsts;
  Dims extents;
  for (size_t d = 0; d < x->shape.size(); ++d) {
    firsts.push_back(max(-pads[d], Dim(0)));
    extents.push_back(left_by_pads(x->shape, pads, d));
    require(extents[d].most() > 0, "it has no edge to repeat");
  }
  op.yield_moved([=](Indices indices) {
    for (size_t d = 0; d < indices.size(); ++d) {
      if (pads[d] == 0 && pads[indices.size() + d] == 0) continue;
      indices[d] = folded_back(indices[d] - pads[d] - firsts[d], extents[d], mode) + firsts[d];
    }
    return x->at(indices);
  });
}

void infer_center_crop_pad(Inference& op) {
  Dims shape = op.shape(0);
  const Ints axes = positive_axes(op.node.ints("axes", all_axes(op.rank(0))), op.rank(0));
  const Dims sizes = op.dims(1);
  require(sizes.size() == axes.size(), "it has {} sizes for {} axes", sizes.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
  op.yield_reshaped(shape);
}

// Halving towards zero leaves an odd element at the end, whether it is cropped or added.
void define_center_crop_pad(const Definition& op) {
  op.yield_moved([x = op.input(0), shape = op.shape()](Indices indices) {
    for (size_t d = 0; d < indices.size(); ++d) {
      const Dim excess = x->shape[d] - shape[d];
      indices[d] = indices[d] + select(less(excess, 0), excess + 1, excess) / 2;
    }
    return at_or(*x, indices, constant(0, x->dtype));
  });
}

Dim exact_quotient(Inference& op, const Dim& extent, const Dim& divisor) {
  op.require_sizes(divisor > 0 ? equal(extent % divisor, 0) : Expr::boolean(false),
                   fmt::format("the extent {} is not a multiple of {}", extent, divisor));
  return extent / divisor;
}

void infer_depth_to_space(Inference& op) {
  const Dims x = op.shape(0, 4, 4);
  const Dim block = op.node.integer("blocksize");
  op.settle_text("mode", "DCR");
  op.yield({x[0], exact_quotient(op, x[1], block * block), x[2] * block, x[3] * block});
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
  op.yield({x[0], x[1] * block * block, exact_quotient(op, x[2], block), exact_quotient(op, x[3], block)});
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
