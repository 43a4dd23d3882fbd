// Softmax and the normalisations.

#include <cmath>

#include "onnx/open_extents.h"
#include "onnx/operators.h"
#include "ops/power.h"

namespace autotune::graph {
namespace {

void infer_along_last_axis(Inference& op) {
  op.settle_axis(-1, op.rank(0));
  same_shape(op);
}

void define_softmax(const Definition& op) {
  const SoftmaxSpec spec{op.node.is("LogSoftmax"), op.shape(), op.node.integer("axis"),
                         arithmetic_type(op.dtype())};
  op.yield(op.run(compute_of(spec), {op.input(0)}, op.shape()));
}

void infer_layer_norm(Inference& op) {
  const Dims x = op.shape(0);
  const int64_t axis = op.settle_axis(-1, op.rank(0));
  for (size_t i = 1; i < op.node.inputs.size(); ++i) {
    if (op.has(i)) require_stretches_to(op, op.shape(i), x, "its scale or bias is larger than its input");
  }
  op.settle_real("epsilon", 1e-5);
  op.yield(x);
  const Dims statistics = part_of(x, 0, axis) + Dims(x.size() - axis, 1);
  op.yield(statistics, op.type_named("stash_type", DType::kFloat32));
  op.yield(statistics, op.type_named("stash_type", DType::kFloat32));
}

void define_layer_statistics(const Definition& op) {
  const FieldPtr x = converted(op.input(0), arithmetic_type(op.dtype()));
  const Ints axes = part_of(all_axes(std::ssize(x->shape)), op.node.integer("axis"));
  const FieldPtr mean = reduce_axes(op, ReduceKind::kMean, x, axes);
  const FieldPtr squares = derive({x}, x->shape, [=](const Indices& i) {
    const Expr centred = x->at(i) - broadcast_at(*mean, i);
    return centred * centred;
  });
  op.yield(mean, 1);
  op.yield([variance = reduce_axes(op, ReduceKind::kMean, squares, axes),
            epsilon = op.node.real("epsilon")](const Indices& i) { return rsqrt(variance->at(i) + epsilon); },
           2);
}

// Input 1 times the field, plus input 2. Both are first given the shape `of_parameters`, if there is one.
void yield_scaled(const Definition& op, const FieldPtr& x, const std::optional<Shape>& of_parameters = {}) {
  const auto parameter = [&](size_t input) {
    FieldPtr field = op.optional_input(input);
    if (field == nullptr) return field;
    require(!of_parameters || field->elements() == count_of(*of_parameters),
            "its scale or bias does not fit its channels");
    return converted(of_parameters ? reshaped(field, *of_parameters) : field, x->dtype);
  };
  op.yield([x, scale = parameter(1), bias = parameter(2)](const Indices& i) {
    const Expr scaled = scale != nullptr ? x->at(i) * broadcast_at(*scale, i) : x->at(i);
    return bias != nullptr ? scaled + broadcast_at(*bias, i) : scaled;
  });
}

void define_layer_norm(const Definition& op) {
  const bool centered = op.node.is("LayerNormalization");
  require(centered || op.results.size() == 1, "more than its first output is used");
  if (op.wants(1) || op.wants(2)) define_layer_statistics(op);
  if (!op.wants(0)) return;
  const LayerNormSpec spec{.centered = centered,
                           .shape = op.shape(),
                           .axis = op.node.integer("axis"),
                           .epsilon = op.node.real("epsilon"),
                           .scale = false,
                           .bias = false,
                           .dtype = arithmetic_type(op.dtype())};
  yield_scaled(op, op.run(compute_of(spec), {op.input(0)}, op.shape()));
}

// The inputs after the first have an element for each channel.
void infer_channel_norm(Inference& op, size_t input_count) {
  const Dims x = op.shape(0, 1);
  const Dim channels = x.size() > 1 ? x[1] : 1;
  for (size_t i = 1; i < input_count; ++i) {
    const Dim count = op.shape(i, 1)[0];
    if (count == channels) continue;
    op.require_equal(
        channels, count,
        fmt::format("input '{}' has {} elements for {} channels", op.value(i).name, count, channels));
  }
  op.settle_real("epsilon", 1e-5);
  op.yield(x);
}

void infer_batch_norm(Inference& op) {
  infer_channel_norm(op, 5);
  while (op.results.size() < op.node.outputs.size()) op.yield(op.shape(3), op.type(3));
}

// Whether the mean can be folded into the bias: their sum then loses no more than the last bits of a result
// near 1.
bool has_small_mean(const Definition& op) {
  constexpr double kLargestFolded = 16;
  for (size_t i = 1; i <= 4; ++i) {
    if (!op.graph[op.node.input(i)].data) return false;
  }
  const Reals scale = op.data(1)->reals(), mean = op.data(3)->reals(), variance = op.data(4)->reals();
  const double epsilon = op.node.real("epsilon");
  for (size_t c = 0; c < scale.size(); ++c) {
    const auto factor = static_cast<float>(scale[c] / std::sqrt(variance[c] + epsilon));  // may be infinite
    if (!(std::abs(mean[c] * factor) < kLargestFolded)) return false;
  }
  return true;
}

void define_batch_norm(const Definition& op) {
  require(op.node.integer("training_mode", 0) == 0 && op.results.size() == 1, "it is in training mode");
  // Opset 7 may have parameters for each position too.
  const Shape& parameters = op.input(1)->shape;
  bool fits = parameters.size() == 1 || parameters == part_of(op.shape(), 1);
  for (size_t i = 2; i <= 4; ++i) fits &= op.input(i)->shape == parameters;
  require(fits, "its parameters do not fit its input");
  const DType dtype = arithmetic_type(op.dtype());
  const auto parameter = [&](size_t input) { return converted(op.input(input), dtype); };
  const FieldPtr scale = parameter(1), bias = parameter(2), mean = parameter(3), variance = parameter(4);
  const FieldPtr factor =
      derive({scale, variance}, parameters, [=, epsilon = op.node.real("epsilon")](const Indices& i) {
        return scale->at(i) / call(Function::kSqrt, variance->at(i) + epsilon);
      });
  op.store.store_unless_view(*factor);
  const bool folds = has_small_mean(op);
  const FieldPtr term = !folds ? bias : derive({bias, mean, factor}, parameters, [=](const Indices& i) {
    return bias->at(i) - mean->at(i) * factor->at(i);
  });
  op.store.store_unless_view(*term);
  op.yield([=, x = op.input(0)](const Indices& indices) {
    const Indices own = indices.size() > 1 ? part_of(indices, 1, 1 + std::ssize(factor->shape)) : Indices{0};
    return (folds ? x->at(indices) : x->at(indices) - mean->at(own)) * factor->at(own) + term->at(own);
  });
}

void infer_group_norm(Inference& op) {
  const int64_t groups = op.node.integer("num_groups");
  const Dim channels = op.shape(0, 2)[1];
  op.require_sizes(groups > 0 ? equal(channels % groups, 0) : Expr::boolean(false),
                   fmt::format("{} channels do not make {} groups", channels, groups));
  infer_channel_norm(op, 3);
}

Image image_of(const Shape& shape) {
  require(shape.size() >= 2, "its input has no channels");
  return {shape[0], shape[1], {count_of(part_of(shape, 2))}, Layout::kChannelsFirst};
}

// An InstanceNormalization has a group for each channel.
void define_group_norm(const Definition& op) {
  const Image image = image_of(op.shape());
  const GroupNormSpec spec{image, op.node.has("num_groups") ? op.node.dim("num_groups") : image.channels,
                           op.node.real("epsilon"), arithmetic_type(op.dtype())};
  yield_scaled(op, op.run(compute_of(spec), {op.input(0)}, op.shape()),
               Shape{image.channels} + Shape(op.shape().size() - 2, 1));
}

// The mean is taken about the first element, so that of equal elements is exact. The tiny epsilon would
// magnify any error in it.
void define_mean_variance_norm(const Definition& op) {
  const int64_t rank = std::ssize(op.shape());
  Ints axes = positive_axes(op.node.ints("axes", Ints{0, 2, 3}), rank);
  if (axes.empty()) axes = all_axes(rank);
  std::ranges::sort(axes);
  op.store.store_unless_view(*op.input(0));
  const FieldPtr x = converted(op.input(0), arithmetic_type(op.dtype()));
  const FieldPtr shifted = derive({x}, x->shape, [=](const Indices& i) {
    Indices first = i;
    for (const int64_t axis : axes) first[axis] = 0;
    return x->at(i) - x->at(first);
  });
  const FieldPtr mean = reduce_axes(op, ReduceKind::kMean, shifted, axes);
  const FieldPtr centred =
      derive({shifted}, x->shape, [=](const Indices& i) { return shifted->at(i) - broadcast_at(*mean, i); });
  const FieldPtr norm = reduce_axes(op, ReduceKind::kL2, centred, axes);
  Dim count = 1;
  for (const int64_t axis : axes) count *= x->shape[axis];
  op.yield([=, root = call(Function::kSqrt, cast(count, x->dtype)), epsilon = op.node.real("epsilon", 1e-9)](
               const Indices& i) { return centred->at(i) / (broadcast_at(*norm, i) / root + epsilon); });
}

void infer_lrn(Inference& op) {
  require(op.node.integer("size") > 0, "'size' is not positive");
  op.settle_real("alpha", 1e-4);
  op.settle_real("beta", 0.75);
  op.settle_real("bias", 1);
  op.yield(op.shape(0, 2));
}

void define_lrn(const Definition& op) {
  const Operation& node = op.node;
  const LrnSpec spec{image_of(op.shape()), node.integer("size"), node.real("alpha"),
                     node.real("beta"),    node.real("bias"),    arithmetic_type(op.dtype())};
  op.yield(op.run(compute_of(spec), {op.input(0)}, op.shape()));
}

}  // namespace

OperatorRows normalization_operators() {
  using enum Takes;
  return {
      {"Softmax", "axis", infer_along_last_axis, define_softmax, kFloats},
      {"LogSoftmax", "axis", infer_along_last_axis, define_softmax, kFloats},
      {"LayerNormalization", "axis epsilon stash_type", infer_layer_norm, define_layer_norm, kFloats},
      {"RMSNormalization", "axis epsilon stash_type", infer_layer_norm, define_layer_norm, kFloats},
      {"BatchNormalization", "epsilon momentum training_mode", infer_batch_norm, define_batch_norm, kFloats},
      {"InstanceNormalization", "epsilon", [](Inference& op) { infer_channel_norm(op, 3); },
       define_group_norm, kFloats},
      {"GroupNormalization", "epsilon num_groups stash_type", infer_group_norm, define_group_norm, kFloats},
      {"MeanVarianceNormalization", "axes epsilon", same_shape, define_mean_variance_norm, kFloats},
      {"LRN", "alpha beta bias size", infer_lrn, define_lrn, kFloats},
  };
}

}  // namespace autotune::graph
