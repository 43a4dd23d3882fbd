// Operators that make indices or follow them, among them all whose output's size depends on data.

#include <algorithm>
#include <cmath>

#include "onnx/rule.h"

namespace autotune::graph {
namespace {

using enum ElementType;

int64_t index_within(int64_t index, int64_t extent) {
  require(index >= -extent && index < extent, "the index {} is beyond the extent {}", index, extent);
  return index < 0 ? index + extent : index;
}

void infer_gather(Call& call) {
  const int64_t axis = call.settle_axis(0, call.rank(0));
  call.yield(part_of(call.shape(0), 0, axis) + call.shape(1) + part_of(call.shape(0), axis + 1));
}

void fold_gather(const Call& call, size_t /*output*/, Tensor& result) {
  const int64_t axis = call.node.integer("axis");
  const int64_t extent = call.shape(0)[axis];
  const int64_t inner = element_count(part_of(call.shape(0), axis + 1));
  const Ints indices = call.ints(1);
  for (int64_t i = 0; i < result.size(); ++i) {
    const int64_t outer = i / inner / std::ssize(indices);
    const int64_t index = index_within(indices[i / inner % std::ssize(indices)], extent);
    result.copy(i, call.data(0), (outer * extent + index) * inner + i % inner);
  }
}

void infer_gather_elements(Call& call) {
  call.settle_axis(0, call.rank(0));
  call.yield(call.shape(1, call.rank(0), call.rank(0)));
}

// Where in the data the indices' element points, for GatherElements and ScatterElements.
int64_t element_target(const Call& call, int64_t element) {
  Ints position = position_of(element, call.shape(1));
  position[call.node.integer("axis")] = call.data(1).integer(element);
  for (size_t i = 0; i < position.size(); ++i) position[i] = index_within(position[i], call.shape(0)[i]);
  return offset_of(position, call.shape(0));
}

void fold_gather_elements(const Call& call, size_t /*output*/, Tensor& result) {
  for (int64_t i = 0; i < result.size(); ++i) result.copy(i, call.data(0), element_target(call, i));
}

void infer_gather_nd(Call& call) {
  const Shape& indices = call.shape(1, 1);
  const int64_t batch_dims = call.settle_integer("batch_dims", 0);
  require(batch_dims >= 0 && batch_dims < call.rank(1), "'batch_dims' is {}", batch_dims);
  const int64_t indexed = batch_dims + indices.back();
  call.yield(part_of(indices, 0, call.rank(1) - 1) + part_of(call.shape(0, indexed), indexed));
}

// Where in the data an element of the slices lies, for GatherND and ScatterND.
int64_t slice_target(const Call& call, int64_t element) {
  if (call.node.integer("batch_dims", 0) != 0) throw Undecided{};
  const int64_t depth = call.shape(1, 1).back();
  const Shape& shape = call.shape(0, depth);
  const int64_t inner = element_count(part_of(shape, depth));
  require(inner > 0 && (element / inner + 1) * depth <= call.data(1).size(),
          "it has more updates than indices");
  int64_t offset = 0;
  for (int64_t i = 0; i < depth; ++i) {
    offset = offset * shape[i] + index_within(call.data(1).integer(element / inner * depth + i), shape[i]);
  }
  return offset * inner + element % inner;
}

void fold_gather_nd(const Call& call, size_t /*output*/, Tensor& result) {
  for (int64_t i = 0; i < result.size(); ++i) result.copy(i, call.data(0), slice_target(call, i));
}

void infer_scatter_elements(Call& call) {
  call.settle_axis(0, call.rank(0));
  require(call.shape(1, call.rank(0), call.rank(0)) == call.shape(2),
          "its indices and updates differ in shape");
  same_shape(call);
}

Fold fold_scatter(int64_t (*target)(const Call&, int64_t)) {
  return [target](const Call& call, size_t, Tensor& result) {
    if (call.node.text("reduction", "none") != "none") throw Undecided{};
    result = call.data(0);
    for (int64_t i = 0; i < call.data(2).size(); ++i) result.copy(target(call, i), call.data(2), i);
  };
}

void infer_one_hot(Call& call) {
  const int64_t axis = call.settle_axis(-1, call.rank(0) + 1);
  call.yield(part_of(call.shape(0), 0, axis) + Shape{call.integer(1)} + part_of(call.shape(0), axis),
             call.type(2));
}

void infer_range(Call& call) {
  if (!call.known(0) || !call.known(1) || !call.known(2)) {
    return call.yield({call.data_size("range", {}, "the length of")});
  }
  const double count = std::ceil((call.real(1) - call.real(0)) / call.real(2));
  require(count < 0x1p56, "it has no end, or too many elements");
  call.yield({static_cast<int64_t>(std::max(count, 0.0))});
}

void fold_range(const Call& call, size_t /*output*/, Tensor& result) {
  for (int64_t i = 0; i < result.size(); ++i) result.set_real(i, call.real(0) + i * call.real(2));
}

void infer_top_k(Call& call) {
  Shape shape = call.shape(0);
  const int64_t axis = call.settle_axis(-1, call.rank(0));
  const int64_t k =
      call.known(1) ? call.integer(1) : call.data_size("top", shape[axis], "the elements kept by");
  require(k <= shape[axis], "it takes {} of {} elements", k, shape[axis]);
  if (call.known(1)) call.keep_inputs(1);
  shape[axis] = k;
  call.yield(shape);
  call.yield(shape, kInt64);
}

Tensor nonzero_positions(const Tensor& input) {
  const Shape shape = input.shape().empty() ? Shape{1} : input.shape();
  std::vector<Ints> rows(shape.size());
  for (int64_t i = 0; i < input.size(); ++i) {
    if (input.real(i) == 0) continue;
    const Ints position = position_of(i, shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) rows[axis].push_back(position[axis]);
  }
  Ints flat;
  for (const Ints& row : rows) flat = std::move(flat) + row;
  return Tensor::of_ints(flat, {std::ssize(rows), std::ssize(rows[0])});
}

void infer_nonzero(Call& call) {
  if (call.known(0)) return call.yield(nonzero_positions(call.data(0)));
  const int64_t count = call.data_size("nonzero", element_count(call.shape(0)), "the elements found by");
  call.yield({std::max<int64_t>(call.rank(0), 1), count}, kInt64);
}

// Without an axis, these operators flatten their input.
std::pair<Shape, int64_t> shape_and_axis(Call& call) {
  if (!call.node.has("axis")) return {{element_count(call.shape(0))}, 0};
  return {call.shape(0), call.settle_axis({}, call.rank(0))};
}

void infer_compress(Call& call) {
  auto [shape, axis] = shape_and_axis(call);
  const int64_t most = std::min(shape[axis], element_count(call.shape(1)));
  shape[axis] = call.known(1) ? std::ranges::count(call.ints(1), 1)
                              : call.data_size("kept", most, "the elements kept by");
  call.yield(shape);
}

void infer_unique(Call& call) {
  auto [shape, axis] = shape_and_axis(call);
  const int64_t extent = shape[axis];
  shape[axis] = call.data_size("unique", extent, "the distinct elements found by");
  call.yield(shape);
  for (const int64_t length : {shape[axis], extent, shape[axis]}) call.yield({length}, kInt64);
}

void infer_non_max_suppression(Call& call) {
  const Shape& scores = call.shape(1, 3, 3);  // batch, classes, boxes
  const int64_t limit = !call.has(2) ? 0 : call.known(2) ? call.integer(2) : INT64_MAX;
  const int64_t most = scores[0] * scores[1] * std::clamp<int64_t>(limit, 0, scores[2]);
  call.yield({call.data_size("boxes", most, "the boxes kept by"), 3}, kInt64);
}

void infer_roi_align(Call& call) {
  call.settle_text("coordinate_transformation_mode", "half_pixel");
  call.yield({call.shape(1, 2, 2)[0], call.shape(0, 4, 4)[1], call.settle_integer("output_height", 1),
              call.settle_integer("output_width", 1)});
}

void infer_max_roi_pool(Call& call) {
  call.yield(Shape{call.shape(1, 2, 2)[0], call.shape(0, 4, 4)[1]} + call.node.ints("pooled_shape"));
}

void infer_grid_sample(Call& call) {
  const Shape& x = call.shape(0, 3);
  call.yield(part_of(x, 0, 2) + part_of(call.shape(1, call.rank(0), call.rank(0)), 1, call.rank(0) - 1));
}

void infer_affine_grid(Call& call) {
  const Ints size = call.ints(1);
  call.yield(part_of(size, 0, 1) + part_of(size, 2) + Shape{std::ssize(size) - 2});
}

}  // namespace

std::vector<Rule> indexing_rules() {
  return {
      {"Gather", infer_gather, fold_gather},
      {"GatherElements", infer_gather_elements, fold_gather_elements},
      {"GatherND", infer_gather_nd, fold_gather_nd},
      {"ScatterElements", infer_scatter_elements, fold_scatter(element_target)},
      {"ScatterND", same_shape, fold_scatter(slice_target)},
      {"TensorScatter", same_shape},
      {"OneHot", infer_one_hot},
      {"Range", infer_range, fold_range},
      {"TopK", infer_top_k},
      {"NonZero", infer_nonzero},
      {"Compress", infer_compress},
      {"Unique", infer_unique},
      {"NonMaxSuppression", infer_non_max_suppression},
      {"RoiAlign", infer_roi_align},
      {"MaxRoiPool", infer_max_roi_pool},
      {"GridSample", infer_grid_sample},
      {"AffineGrid", infer_affine_grid},
  };
}

}  // namespace autotune::graph
