// Operators that make indices or follow them, among them all whose output's size depends on data.

#include <algorithm>
#include <cmath>

#include "onnx/open_extents.h"
#include "onnx/operators.h"

namespace autotune::graph {
namespace {

constexpr const char* kNoRows = "it picks among no rows";

Field::Element gathered_rows(const Definition& op) {
  const Dim extent = op.input(0)->shape[op.axis()];
  if (op.input(1)->elements().most() > extent.most()) op.store.store_unless_view(*op.input(0));
  return op.checked_rows(op.input(1), extent);
}

void infer_gather(Inference& op) {
  const int64_t axis = op.settle_axis(0, op.rank(0));
  op.yield(part_of(op.shape(0), 0, axis) + op.shape(1) + part_of(op.shape(0), axis + 1));
  require_elements(op, op.shape(0), kNoRows);
}

void define_gather(const Definition& op) {
  const auto axis = static_cast<int64_t>(op.axis());
  const int64_t end = axis + std::ssize(op.input(1)->shape);
  op.yield_moved([x = op.input(0), row = gathered_rows(op), axis, end](const Indices& i) {
    return x->at(part_of(i, 0, axis) + Indices{row(part_of(i, axis, end))} + part_of(i, end));
  });
}

void infer_gather_elements(Inference& op) {
  infer_element_indices(op);
  op.yield(op.shape(1));
  require_elements(op, op.shape(0), kNoRows);
}

void define_gather_elements(const Definition& op) {
  op.yield_moved([x = op.input(0), row = gathered_rows(op), axis = op.axis()](Indices indices) {
    indices[axis] = row(indices);
    return x->at(indices);
  });
}

void infer_gather_nd(Inference& op) {
  const Dims indices = op.shape(1, 1);
  const int64_t batch_dims = op.settle_integer("batch_dims", 0);
  require(batch_dims >= 0 && batch_dims < op.rank(1), "'batch_dims' is {}", batch_dims);
  const int64_t indexed = batch_dims + indices.back().fixed();
  op.yield(part_of(indices, 0, op.rank(1) - 1) + part_of(op.shape(0, indexed), indexed));
  op.require_same_shape(part_of(indices, 0, batch_dims), part_of(op.shape(0), 0, batch_dims),
                        "its inputs' batches differ");
  require_elements(op, op.shape(0), kNoRows);
}

void define_gather_nd(const Definition& op) {
  const FieldPtr x = op.input(0), tuples = op.input(1);
  const int64_t batch = op.node.integer("batch_dims");
  const int64_t outer = std::ssize(tuples->shape) - 1;

  op.yield_moved([=, tuple_at = op.checked_tuples(tuples, part_of(x->shape, batch))](const Indices& i) {
    return x->at(part_of(i, 0, batch) + tuple_at(part_of(i, 0, outer)) + part_of(i, outer));
  });
}

// A Range's start, limit and step as whole numbers. Fractions, such as a step of 0.5, count in smaller units.
Dims range_arguments(const Inference& op) {
  constexpr int64_t kSmallestUnit = 1024;
  int64_t units = 1;
  const auto is_fraction = [&](size_t input) { return is_real(op.type(input)) && op.known(input); };
  for (size_t i = 0; i < 3; ++i) {
    if (!is_fraction(i)) continue;
    while (std::fmod(op.real(i) * real(units), 1) != 0 && units <= kSmallestUnit) units *= 2;
    if (units > kSmallestUnit || !(std::abs(op.real(i)) < 0x1p40))
      throw NeedsFixedSize(fmt::format("with {} among its inputs, its length must be fixed", op.real(i)));
  }
  Dims arguments;
  for (size_t i = 0; i < 3; ++i)
    arguments.push_back(is_fraction(i) ? Dim(std::llround(op.real(i) * real(units))) : op.dim(i) * units);
  return arguments;
}

void infer_range(Inference& op) {
  if (!op.has_dims(0) || !op.has_dims(1) || !op.has_dims(2))
    return op.yield({op.data_size("range", {}, "the length of")});
  if (is_real(op.type(0)) && op.known(0) && op.known(1) && op.known(2)) {
    const double count = std::ceil((op.real(1) - op.real(0)) / op.real(2));
    require(count < 0x1p56, "it has no end, or too many elements");
    return op.yield({static_cast<int64_t>(std::max(count, 0.0))});
  }
  const Dims arguments = range_arguments(op);
  const Dim &start = arguments[0], &limit = arguments[1], &step = arguments[2];
  op.require_sizes(logical_not(equal(step, 0)), "it has no end, or too many elements");
  const bool rises = step >= 0;
  const Dim distance = max(rises ? limit - start : start - limit, 0);
  op.yield({(distance - 1) / max(rises ? step : -step, 1) + 1});
}

void define_range(const Definition& op) {
  const DType wide = is_float(op.dtype()) ? DType::kFloat64 : DType::kInt64;
  op.yield([start = converted(op.input(0), wide), step = converted(op.input(2), wide), wide](
               const Indices& i) { return start->only_element() + cast(i[0], wide) * step->only_element(); });
}

Literal nonzero_positions(const Literal& input) {
  const Shape shape = input.shape().empty() ? Shape{1} : input.shape();
  std::vector<Ints> rows(shape.size());
  for (int64_t i = 0; i < input.size(); ++i) {
    if (input.real(i) == 0) continue;
    const Ints position = position_of(i, shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) rows[axis].push_back(position[axis]);
  }
  Ints flat;
  for (const Ints& row : rows) flat = std::move(flat) + row;
  return Literal::of_ints(flat, {std::ssize(rows), std::ssize(rows[0])});
}

void infer_nonzero(Inference& op) {
  if (op.known(0)) return op.yield_constant(nonzero_positions(op.data(0)));
  const Dim count = op.data_size("nonzero", count_of(op.shape(0)), "the elements found by");
  op.yield({std::max<int64_t>(op.rank(0), 1), count}, DType::kInt64);
}

// Without an axis, these operators flatten their input.
std::pair<Dims, int64_t> shape_and_axis(Inference& op) {
  if (!op.node.has("axis")) return {{count_of(op.shape(0))}, 0};
  return {op.shape(0), op.settle_axis({}, op.rank(0))};
}

void infer_compress(Inference& op) {
  auto [shape, axis] = shape_and_axis(op);
  const Dim most = min(shape[axis], count_of(op.shape(1)));
  shape[axis] = op.known(1) ? Dim(std::ranges::count(op.ints(1), 1))
                            : op.data_size("kept", most, "the elements kept by");
  op.yield(shape);
}

void infer_unique(Inference& op) {
  auto [shape, axis] = shape_and_axis(op);
  const Dim extent = shape[axis];
  shape[axis] = op.data_size("unique", extent, "the distinct elements found by");
  op.yield(shape);
  for (const Dim& length : {shape[axis], extent, shape[axis]}) op.yield({length}, DType::kInt64);
}

void infer_non_max_suppression(Inference& op) {
  const Dims scores = op.shape(1, 3, 3);  // batch, classes, boxes
  const int64_t limit = !op.has(2) ? 0 : op.known(2) ? op.integer(2) : INT64_MAX;
  const Dim most = scores[0] * scores[1] * min(scores[2], std::max<int64_t>(limit, 0));
  op.yield({op.data_size("boxes", most, "the boxes kept by"), 3}, DType::kInt64);
}

}  // namespace

void infer_element_indices(Inference& op) {
  const int64_t axis = op.settle_axis(0, op.rank(0));
  const Dims data = op.shape(0);
  const Dims indices = op.shape(1, op.rank(0), op.rank(0));
  for (int64_t d = 0; d < op.rank(0); ++d) {
    if (d == axis) continue;
    op.require_sizes(at_least(data[d], indices[d]),
                     fmt::format("its indices are larger than its data along axis {}", d));
  }
}

OperatorRows indexing_operators() {
  return {
      {"Gather", "axis", infer_gather, define_gather},
      {"GatherElements", "axis", infer_gather_elements, define_gather_elements},
      {"GatherND", "batch_dims", infer_gather_nd, define_gather_nd},
      {"Range", "stash_type", infer_range, define_range, Takes::kNumbers},
      {"NonZero", "", infer_nonzero},
      {"Compress", "axis", infer_compress},
      {"Unique", "axis sorted", infer_unique},
      {"NonMaxSuppression", "center_point_box", infer_non_max_suppression},
  };
}

}  // namespace autotune::graph
