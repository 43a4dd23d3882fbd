#include "task/reducing_operators.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "ops/pool.h"
#include "ops/reduction.h"
#include "support/arithmetic.h"
#include "task/common_fields.h"
#include "task/epilogue_fields.h"

namespace autotune {
namespace {

// Each window that starts on padding is looked at.
constexpr int64_t kMaxPoolPad = 1 << 16;
constexpr int64_t kMaxSummedBytes = 1 << 23;
constexpr double kDefaultEpsilon = 1e-5;

const std::string& op_of(const Fields& fields) { return fields.definition().at("op").as_string(); }

// `details` is what the summary says besides the input's shape.
template <typename Spec>
Task task_of(const Spec& spec, std::string_view title, const Dims& shape, const std::string& details,
             double flops_per_element) {
  return {.name = fmt::format("{}_{}", title, shape_text(shape)),
          .summary = fmt::format("{} {}{}{}{}", title, shape_text(shape), details, dtype_text(spec.dtype),
                                 epilogue_text(spec.epilogue)),
          .operations = {{{flops_per_element, shape}}},
          .compute = compute_of(spec)};
}

template <typename Spec>
void read_dtype_and_epilogue(Fields& fields, Spec& spec) {
  spec.dtype = read_dtype(fields);
  spec.epilogue = read_epilogue(fields, spec.dtype, spec.dtype);
}

// For an operator that takes 8-bit integers too. `terms` are the extents that it reduces.
template <typename Spec>
void read_dtype_and_epilogue(Fields& fields, Spec& spec, const Dims& terms) {
  spec.dtype = read_dtype(fields, /*takes_bytes=*/true);
  if (spec.result_type() != spec.dtype && product(terms) > kMaxSummedBytes) {
    refuse_field(
        "dtype",
        fmt::format("a sum of {} bytes may overflow; the most is {}", shape_text(terms), kMaxSummedBytes),
        "reduce fewer elements, or floats");
  }
  spec.epilogue = read_epilogue(fields, spec.dtype, spec.result_type());
}

Dims reduced_extents(const ReduceSpec& reduce) {
  Dims extents;
  for (const int64_t axis : reduce.axes) extents.push_back(reduce.shape[axis]);
  return extents;
}

double read_non_negative(Fields& fields, std::string_view key, double fallback) {
  const double value = fields.number(key, fallback);
  if (value < 0) refuse_field(key, fmt::format("must be at least 0, but is {}", value));
  return value;
}

Image read_image(Fields& fields) {
  Image image;
  image.batch = read_extent(fields, "batch", 1);
  image.channels = read_extent(fields, "channels");
  image.size = read_size(fields);
  image.layout = read_layout(fields, image.size.size());
  refuse_overflow(fields, {image.shape()}, {});
  return image;
}

Dims read_shape(Fields& fields) {
  Dims shape = shape_from(fields, "shape", fields.require("shape"));
  if (shape.empty()) refuse_field("shape", "it has no dimensions", "a single value has the shape [1]");
  record_extents(fields, "shape", shape);
  refuse_overflow(fields, {shape}, {});
  return shape;
}

// A negative dimension counts from the end.
int64_t dimension_from(std::string_view key, const Json& value, int64_t rank) {
  const int64_t dimension = whole_number(key, value, -kMaxFieldValue);
  if (dimension < -rank || dimension >= rank) {
    refuse_field(key, fmt::format("\"shape\" has no dimension {}", dimension),
                 fmt::format("give 0 to {}, or -{} to -1 to count from the end", rank - 1, rank));
  }
  return floor_mod(dimension, rank);
}

int64_t read_axis(Fields& fields, int64_t rank) {
  const Json* given = fields.find("axis");
  const int64_t axis = given ? dimension_from("axis", *given, rank) : rank - 1;
  fields.record_plain("axis", axis, axis == rank - 1);
  return axis;
}

std::vector<int64_t> consecutive(int64_t first, size_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

std::vector<int64_t> read_axes(Fields& fields, int64_t rank) {
  const Json given = fields.find("axes") ? fields.require("axes") : Json(consecutive(0, rank));
  std::vector<int64_t> axes;
  for (const Json& axis : given.is_array() ? given.as_array() : Json::Array{given}) {
    axes.push_back(dimension_from("axes", axis, rank));
  }
  if (axes.empty()) refuse_field("axes", "the list is empty", "leave it out to reduce every dimension");
  std::ranges::sort(axes);
  if (const auto twice = std::ranges::adjacent_find(axes); twice != axes.end()) {
    refuse_field("axes", fmt::format("dimension {} is given twice", *twice), "remove one of them");
  }
  fields.record_plain("axes", axes, std::ssize(axes) == rank);
  return axes;
}

bool touches_input(const Slide& slide, int64_t window) {
  const int64_t start = window * slide.stride - slide.pad_begin.fixed();
  const int64_t first_tap = std::max<int64_t>(ceil_div(-start, slide.dilation), 0);
  return first_tap < slide.kernel && start + first_tap * slide.dilation < slide.size.fixed();
}

// Such a window has neither a maximum nor an average. Where sizes vary, the largest input is looked at.
void refuse_empty_windows(Slide slide, size_t axis) {
  for (Dim* dim : {&slide.size, &slide.pad_begin, &slide.pad_end}) {
    SizeValues largest;
    for (const OpenSize& size : sizes_of(*dim)) largest[size.name] = size.range.most;
    *dim = dim->at(largest);
  }
  if (slide.pad_begin > kMaxPoolPad) {
    refuse_field("pad",
                 fmt::format("{} is too large for a pool; the most is {}", slide.pad_begin, kMaxPoolPad));
  }
  const int64_t windows = slide.output_size().fixed();
  if (windows == 0) return;
  std::vector<int64_t> suspects =
      consecutive(0, std::min(windows, ceil_div(slide.pad_begin.fixed(), slide.stride)));
  suspects.push_back(windows - 1);
  for (const int64_t window : suspects) {
    if (touches_input(slide, window)) continue;
    refuse_field("pad", fmt::format("window {} along axis {} lies wholly on padding", window, axis),
                 R"(lower "pad" or "dilation", or raise "kernel")");
  }
}

template <PoolKind kKind>
Task read_pool(Fields& fields) {
  PoolSpec pool{.kind = kKind};
  pool.batch = read_extent(fields, "batch", 1);
  pool.channels = read_extent(fields, "channels");
  pool.window = read_window(fields, WindowUse::kPool);
  if (kKind == PoolKind::kAverage) pool.count_include_pad = fields.flag("count_include_pad");
  pool.layout = read_layout(fields, pool.window.size());
  const std::vector<int64_t> kernel = along(pool.window, &Slide::kernel);
  read_dtype_and_epilogue(fields, pool, dims_of(kernel));
  if (pool.count_include_pad && is_byte(pool.dtype)) {
    refuse_field("count_include_pad", "the padding of 8-bit integers holds a zero point, which a pool lacks",
                 "leave it out, or pool floats");
  }
  for (size_t i = 0; i < pool.window.size() && !pool.count_include_pad; ++i) {
    refuse_empty_windows(pool.window[i], i);
  }
  Dims loops = pool.output_shape();
  loops.insert(loops.end(), kernel.begin(), kernel.end());
  refuse_overflow(fields, {pool.output_shape(), reach_of(pool.window, pool.batch, pool.channels)}, loops);

  return {.name = fmt::format("{}_{}_{}_k{}", op_of(fields), shape_text(along(pool.window, &Slide::size)),
                              pool.channels, shape_text(kernel)),
          .summary = fmt::format("{} {} kernel {}{}{}{}", op_of(fields), shape_text(pool.input_shape()),
                                 shape_text(kernel), steps_text(pool.window), dtype_text(pool.dtype),
                                 epilogue_text(pool.epilogue)),
          .operations = {{{1, loops}}},
          .compute = compute_of(pool)};
}

template <ReduceKind kKind>
Task read_global_pool(Fields& fields) {
  const Image image = read_image(fields);
  ReduceSpec reduce{.kind = kKind,
                    .shape = image.shape(),
                    .axes = consecutive(image.layout == Layout::kChannelsFirst ? 2 : 1, image.size.size()),
                    .widens_bytes = true};
  read_dtype_and_epilogue(fields, reduce, image.size);
  return task_of(reduce, op_of(fields), reduce.shape, "", 1);
}

Task read_reduce(Fields& fields) {
  // In the order of ReduceKind.
  const std::vector<std::string> kinds = {"sum",        "mean", "max", "min",     "prod",
                                          "sum_square", "l1",   "l2",  "log_sum", "log_sum_exp"};
  constexpr double kFlopsPerElement[] = {1, 1, 1, 1, 1, 2, 2, 2, 1, 4};
  const size_t kind = fields.choice("kind", kinds);
  ReduceSpec reduce{.kind = static_cast<ReduceKind>(kind), .shape = read_shape(fields), .widens_bytes = true};
  reduce.axes = read_axes(fields, std::ssize(reduce.shape));
  read_dtype_and_epilogue(fields, reduce, reduced_extents(reduce));
  if (is_byte(reduce.dtype) && reduce.kind > ReduceKind::kMin) {
    refuse_field("kind", fmt::format("there is no {} of {}", kinds[kind], name_of(reduce.dtype)),
                 "8-bit integers have a sum, a mean, a max and a min");
  }
  return task_of(reduce, "reduce_" + kinds[kind], reduce.shape, " axes " + Json(reduce.axes).dump(),
                 kFlopsPerElement[kind]);
}

std::string axis_text(int64_t axis, const Dims& shape) {
  return axis == std::ssize(shape) - 1 ? "" : fmt::format(" axis {}", axis);
}

template <bool kLogarithm>
Task read_softmax(Fields& fields) {
  SoftmaxSpec softmax{.logarithm = kLogarithm, .shape = read_shape(fields)};
  softmax.axis = read_axis(fields, std::ssize(softmax.shape));
  read_dtype_and_epilogue(fields, softmax);
  return task_of(softmax, op_of(fields), softmax.shape, axis_text(softmax.axis, softmax.shape), 5);
}

template <bool kCentered>
Task read_layer_norm(Fields& fields) {
  LayerNormSpec norm{.centered = kCentered, .shape = read_shape(fields)};
  norm.axis = read_axis(fields, std::ssize(norm.shape));
  norm.epsilon = read_non_negative(fields, "epsilon", kDefaultEpsilon);
  norm.scale = fields.flag("scale", true);
  norm.bias = kCentered && fields.flag("bias", true);
  read_dtype_and_epilogue(fields, norm);
  return task_of(norm, op_of(fields), norm.shape, axis_text(norm.axis, norm.shape),
                 (kCentered ? 5 : 3) + (norm.scale ? 1 : 0) + (norm.bias ? 1 : 0));
}

Task read_group_norm(Fields& fields) {
  // An instance norm is the same task by another name, so it gets the same key.
  fields.record("op", "group_norm", "group_norm");
  GroupNormSpec norm{.image = read_image(fields)};
  const Dim& channels = norm.image.channels;
  norm.groups = read_extent(fields, "groups", channels);
  if (norm.groups != channels && !channels.is_multiple_of(norm.groups)) {
    refuse_field("groups",
                 channels.is_fixed()
                     ? fmt::format("{} does not divide \"channels\", which is {}", norm.groups, channels)
                     : fmt::format("{} does not divide \"channels\" at every size", norm.groups));
  }
  norm.epsilon = read_non_negative(fields, "epsilon", kDefaultEpsilon);
  read_dtype_and_epilogue(fields, norm);
  const bool per_channel = norm.groups == channels;
  return task_of(norm, per_channel ? "instance_norm" : "group_norm", norm.image.shape(),
                 per_channel ? "" : fmt::format(" groups {}", norm.groups), 5);
}

Task read_lrn(Fields& fields) {
  LrnSpec lrn{.image = read_image(fields)};
  lrn.window = fields.integer("window", 1);
  lrn.alpha = read_non_negative(fields, "alpha", 1e-4);
  lrn.beta = fields.number("beta", 0.75);
  lrn.bias = read_non_negative(fields, "bias", 1);
  read_dtype_and_epilogue(fields, lrn);
  Image reach = lrn.image;
  reach.channels += lrn.window;
  refuse_overflow(fields, {reach.shape()},
                  {lrn.image.batch * lrn.image.channels, lrn.image.pixels(), lrn.window});
  return task_of(lrn, "lrn", lrn.image.shape(), fmt::format(" window {}", lrn.window),
                 2 * static_cast<double>(lrn.window) + 4);
}

}  // namespace

std::vector<Operator> reducing_operators() {
  const auto image_and = [](std::vector<std::string> keys) {
    keys.insert(keys.begin(), {"batch", "channels", "size", "layout"});
    return keys;
  };
  return {
      {"max_pool", image_and({"kernel", "stride", "dilation", "pad", "ceil_mode"}),
       read_pool<PoolKind::kMax>},
      {"avg_pool", image_and({"kernel", "stride", "dilation", "pad", "ceil_mode", "count_include_pad"}),
       read_pool<PoolKind::kAverage>},
      {"global_max_pool", image_and({}), read_global_pool<ReduceKind::kMax>},
      {"global_avg_pool", image_and({}), read_global_pool<ReduceKind::kMean>},
      {"reduce", {"kind", "shape", "axes"}, read_reduce},
      {"softmax", {"shape", "axis"}, read_softmax<false>},
      {"log_softmax", {"shape", "axis"}, read_softmax<true>},
      {"layer_norm", {"shape", "axis", "epsilon", "scale", "bias"}, read_layer_norm<true>},
      {"rms_norm", {"shape", "axis", "epsilon", "scale"}, read_layer_norm<false>},
      {"group_norm", image_and({"groups", "epsilon"}), read_group_norm},
      {"instance_norm", image_and({"epsilon"}), read_group_norm},
      {"lrn", image_and({"window", "alpha", "beta", "bias"}), read_lrn},
  };
}

}  // namespace autotune
