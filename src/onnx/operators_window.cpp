// Operators that slide a window: convolutions and pools.

#include <algorithm>

#include "onnx/channels_last.h"
#include "onnx/open_extents.h"
#include "onnx/operators.h"
#include "onnx/window.h"
#include "ops/conv.h"
#include "ops/pool.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

// Small enough that the sums and products below cannot overflow.
constexpr int64_t kLargestParameter = INT32_MAX;

// A window's attributes, one entry for each spatial axis.
class WindowAttributes {
 public:
  WindowAttributes(Inference& op, Ints kernel_shape) : op_(op), rank_(kernel_shape.size()) {
    op.set("kernel_shape", std::move(kernel_shape));
    kernel = settle("kernel_shape", rank_, 1);
    strides = settle("strides", rank_, 1);
    dilations = settle("dilations", rank_, 1);
    auto_pad = op.node.text("auto_pad", "NOTSET");
    op.node.attributes.erase("auto_pad");
    const bool explicit_pads = auto_pad == "NOTSET" || auto_pad.empty();
    require(explicit_pads || auto_pad == "VALID" || pads_to_same(), "'auto_pad' is '{}'", auto_pad);
    if (!explicit_pads) op.node.attributes.erase("pads");
    pads = dims_of(settle("pads", 2 * rank_, 0));
  }

  // A list whose entries are at least `least`, which is also their default.
  Ints settle(const std::string& name, size_t count, int64_t least) {
    Ints values = op_.node.ints(name, Ints{});
    if (values.empty()) values.assign(count, least);
    require(values.size() == count, "'{}' has {} entries instead of {}", name, values.size(), count);
    for (const int64_t value : values) {
      require(value >= least && value <= kLargestParameter, "'{}' has the entry {}", name, value);
    }
    op_.set(name, values);
    return values;
  }

  bool pads_to_same() const { return auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER"; }
  int64_t span(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  Dim padding(size_t axis) const { return pads[axis] + pads[rank_ + axis]; }

  void share_padding(size_t axis, const Dim& total) {
    pads[axis] = total / 2;
    pads[rank_ + axis] = ceil_div(total, 2);
    if (auto_pad != "SAME_UPPER") std::swap(pads[axis], pads[rank_ + axis]);
    op_.set_dims("pads", pads);
  }

  // The output's spatial extents.
  Dims slide_over(const Dims& input, bool ceil_mode) {
    Dims output;
    for (size_t axis = 0; axis < rank_; ++axis) {
      Slide slide{input[2 + axis], kernel[axis], strides[axis], dilations[axis]};
      if (pads_to_same()) share_padding(axis, slide.same_padding());
      slide.pad_begin = pads[axis];
      slide.pad_end = pads[rank_ + axis];
      slide.ceil_mode = ceil_mode;
      output.push_back(slide.output_size());
      if (pads_to_same() || output.back().least() > 0) continue;
      op_.require_sizes(at_least(output.back(), 1), fmt::format("its window of {} does not fit the input {}",
                                                                list_text(kernel), list_text(input)));
    }
    return output;
  }

  // The extent that all the windows of a transposed operator cover.
  Dim spread(size_t axis, const Dim& size) const { return (size - 1) * strides[axis] + span(axis); }

  Ints kernel;
  Ints strides;
  Ints dilations;
  Dims pads;
  std::string auto_pad;

 private:
  Inference& op_;
  size_t rank_;
};

// The weights take so many of the input's channels.
void require_fit(Inference& op, const Dims& input, const Dims& weights, const Dim& channels, int64_t groups) {
  const bool has_whole_groups = groups > 0 && weights[0].fixed() % groups == 0;
  if (has_whole_groups && input[1] == channels) return;
  const std::string complaint = fmt::format("the weights {} do not fit the input {} in {}",
                                            list_text(weights), list_text(input), counted(groups, "group"));
  require(has_whole_groups, "{}", complaint);
  op.require_equal(input[1], channels, complaint);
}

void require_bias(Inference& op, size_t input, const Dim& channels) {
  if (!op.has(input) || !op.value(input).shape) return;
  const Dim count = count_of(op.shape(input));
  op.require_equal(channels, count, fmt::format("its bias has {} elements for {} channels", count, channels));
}

void infer_conv_transpose(Inference& op) {
  const Dims x = op.shape(0, 3);
  const Dims w = op.shape(1, op.rank(0), op.rank(0));
  const int64_t groups = op.settle_integer("group", 1);
  require_fit(op, x, w, w[0], groups);
  const size_t rank = x.size() - 2;
  WindowAttributes window(op, fixed(part_of(w, 2)));
  Ints output_padding = window.settle("output_padding", rank, 0);
  const Ints asked = op.node.ints("output_shape", Ints{});  // with or without batch and channels
  require(asked.empty() || asked.size() >= rank, "'output_shape' has {} entries for {} axes", asked.size(),
          rank);
  count_of(dims_of(asked));

  Dims shape{x[0], w[1] * groups};
  for (size_t axis = 0; axis < rank; ++axis) {
    const Dim full = window.spread(axis, x[2 + axis]) + output_padding[axis];
    Dim size = full - window.padding(axis);
    if (!asked.empty() || window.pads_to_same()) {
      size = asked.empty() ? x[2 + axis] * window.strides[axis] : Dim(asked[asked.size() - rank + axis]);
      // ONNX's text, its shape inference and its reference each give that case another meaning.
      require(!asked.empty() || size <= full,
              "its auto_pad {} needs negative pads, as its kernel is smaller than its stride",
              window.auto_pad);
      window.share_padding(axis, max(full - size, 0));
      output_padding[axis] += max(size - full, 0).fixed();
    }
    op.require_sizes(at_least(size, 1), "its pads leave nothing of the output");
    shape.push_back(max(size, 0));
  }
  require_bias(op, 2, shape[1]);
  op.node.attributes.erase("output_shape");
  op.set("output_padding", output_padding);
  op.yield(shape);
}

void infer_max_pool(Inference& op) {
  const Dims shape = pooled(op);
  op.yield(shape);
  op.yield(shape, DType::kInt64);
  require_elements(op, op.shape(0));
}

FieldPtr pool_of(const Definition& op, PoolKind kind) {
  const FieldPtr x = op.input(0);

  const PoolSpec spec{.kind = kind,
                      .batch = x->shape[0],
                      .channels = x->shape[1],
                      .window = window_of(op),
                      .count_include_pad = op.node.integer("count_include_pad", 0) != 0,
                      .layout = Layout::kChannelsFirst,
                      .dtype = arithmetic_type(x->dtype)};
  return op.run(compute_of(spec), {x}, op.shape());
}

// Of each window's maximum, in the input. The first in row-major order wins, however they are then numbered.
void define_pool_positions(const Definition& op, const FieldPtr& top) {
  const FieldPtr x = op.input(0);
  const Window window = window_of(op);
  const FieldPtr first = op.store.reduce(
      op.node.name, op.shape(), kernel_of(window), Reduction::kMin,
      [&](const Indices& place, const Indices& tap) {
        const Indices from = under_window(window, place, tap);
        const Expr value = at_or(*x, from, constant(0, x->dtype));
        const Expr is_top = any_of({equal(value, top->at(place)), logical_not(equal(value, value))});
        return select(all_of({Tensor{.shape = x->shape}.contains(from), is_top}),
                      cast(linearize(from, axes_for(x->shape)), DType::kInt64),
                      identity_of(Reduction::kMin, DType::kInt64));
      });
  if (op.node.integer("storage_order", 0) == 0) return op.yield(first, 1);
  const auto by_columns = [first, x](const Indices& place) {
    std::vector<Axis> axes = axes_for(x->shape);
    Indices from = delinearize(index_below(first->at(place), x->elements()), axes);
    std::reverse(axes.begin() + 2, axes.end());
    std::reverse(from.begin() + 2, from.end());
    return linearize(from, axes);
  };
  op.yield(by_columns, 1);
}

void define_max_pool(const Definition& op) {
  const FieldPtr top = pool_of(op, PoolKind::kMax);
  op.yield(top);
  if (op.wants(1)) define_pool_positions(op, top);
}

// In ceil mode the last window may hang over the end. Runtimes never count that part, and exporters, which
// always write `pads`, rely on it. ONNX's reference counts it as padding. So a node that counts padding and
// names none has two meanings.
void infer_average_pool(Inference& op) {
  const bool counts_unnamed_padding = op.settle_integer("count_include_pad", 0) != 0 &&
                                      !op.node.has("pads") && op.node.text("auto_pad", "NOTSET") == "NOTSET";
  const Dims shape = pooled(op);
  op.yield(shape);
  require_elements(op, op.shape(0));
  if (!counts_unnamed_padding || op.node.integer("ceil_mode") == 0) return;
  const WindowAttributes window(op, op.node.ints("kernel_shape"));
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const std::string complaint =
        "with ceil_mode, count_include_pad and no pads, ONNX and its runtimes disagree on the last window";
    const Expr fits = at_least(op.shape(0)[2 + axis], window.spread(axis, shape[2 + axis]));
    if (is_false(fits))
      throw InputError(complaint,
                       "set count_include_pad to 0, or give it pads; what hangs over them is not counted");
    op.require_sizes(fits, complaint);
  }
}

OperatorRow::Define global_pool_of(ReduceKind kind) {
  return [kind](const Definition& op) {
    op.yield(reduce_axes(op, kind, op.input(0), part_of(all_axes(std::ssize(op.shape())), 2)));
  };
}

void infer_max_unpool(Inference& op) {
  const Ints kernel = op.node.ints("kernel_shape");
  Dims shape = op.shape(0, std::ssize(kernel) + 2, std::ssize(kernel) + 2);
  const WindowAttributes window(op, kernel);
  for (size_t axis = 0; axis < kernel.size() && !op.has(2); ++axis) {
    const Dim size = window.spread(axis, shape[2 + axis]) - window.padding(axis);
    op.require_sizes(at_least(size, 0), "its pads leave nothing of the output");
    shape[2 + axis] = max(size, 0);
  }
  op.yield(op.has(2) ? op.dims(2) : shape);
  if (op.value(1).shape)
    op.require_same_shape(op.shape(0), op.shape(1), "its indices and its input differ in shape");
  require_targets(op, op.shape(0));
}

void infer_col_to_im(Inference& op) {
  const Dims columns = op.shape(0, 3, 3), image = op.dims(1);
  const Ints block = op.ints(2);
  require(!block.empty() && block.size() == image.size(), "its image and its block differ in rank");
  WindowAttributes window(op, block);
  const Dim taps = count_of(dims_of(block));
  const Dims shape = Dims{columns[0], columns[1] / taps} + image;
  count_of(shape);
  const Dims places = window.slide_over(shape, false);
  op.require_same_shape(columns, {shape[0], shape[1] * taps, count_of(places)},
                        fmt::format("its input {} does not hold blocks of {} for {} places",
                                    list_text(columns), list_text(block), list_text(places)));
  op.keep_inputs(1);
  op.yield(shape);
}

// Each pixel sums what lands on it. Without dilation only one tap in each stride does, and the others are not
// tried.
void define_col_to_im(const Definition& op) {
  const Window window = window_over(op.node, op.shape());
  op.store.store_unless_view(*op.input(0));
  const FieldPtr blocks =
      reshaped(op.input(0), part_of(op.shape(), 0, 2) + kernel_of(window) + output_sizes(window));
  Shape steps;
  for (const Slide& slide : window)
    steps.push_back(slide.dilation == 1 ? ceil_div(slide.kernel, slide.stride) : slide.kernel);
  count_of(op.shape() + steps);
  op.yield(op.store.reduce(
      op.node.name, op.shape(), steps, Reduction::kSum, [&](const Indices& pixel, const Indices& step) {
        Indices taps, places;
        std::vector<Expr> lands;
        for (size_t d = 0; const Slide& slide : window) {
          const Expr padded = pixel[2 + d] + slide.pad_begin;
          taps.push_back(slide.dilation == 1 ? padded % slide.stride + step[d] * slide.stride : step[d]);
          const Expr start = padded - step[d] * (slide.dilation == 1 ? slide.stride : slide.dilation);
          places.push_back(start / slide.stride);
          if (slide.dilation > 1) lands.push_back(less(start % slide.stride, 1));
          ++d;
        }
        const Expr zero = constant(0, blocks->dtype);
        return select(all_of(lands), at_or(*blocks, part_of(pixel, 0, 2) + taps + places, zero), zero);
      }));
}

}  // namespace

Window window_over(const Operation& node, const Shape& image) {
  const Ints kernel = node.ints("kernel_shape");
  const Dims pads = node.dims("pads");
  Window window;
  for (size_t d = 0; d < kernel.size(); ++d) {
    window.push_back({image[2 + d], kernel[d], node.ints("strides")[d], node.ints("dilations")[d], pads[d],
                      pads[kernel.size() + d], node.ints("output_padding", Ints(kernel.size()))[d],
                      node.integer("ceil_mode", 0) != 0});
  }
  return window;
}

Indices under_window(const Window& window, Indices place, const Indices& tap) {
  for (size_t d = 0; d < tap.size(); ++d)
    place[d + 2] = place[d + 2] * window[d].stride + tap[d] * window[d].dilation - window[d].pad_begin;
  return place;
}

Dims convolved(Inference& op, size_t weights, size_t bias) {
  const Dims x = image_shape(op, 3);
  const Dims w = op.shape(weights, op.rank(0), op.rank(0));
  const int64_t groups = op.settle_integer("group", 1);
  require_fit(op, x, w, w[1] * groups, groups);
  const Ints kernel = fixed(part_of(w, 2));
  require(op.node.ints("kernel_shape", kernel) == kernel, "'kernel_shape' is not that of its weights");
  require_bias(op, bias, w[0]);
  return in_node_layout(op, Dims{x[0], w[0]} + WindowAttributes(op, kernel).slide_over(x, false));
}

void define_conv(const Definition& op) {
  op.require_one_type();
  const FieldPtr x = op.input(0);
  const ConvSpec spec{.transposed = op.node.is("ConvTranspose"),
                      .batch = x->shape[0],
                      .in_channels = x->shape[1].fixed(),
                      .out_channels = op.shape()[1].fixed(),
                      .groups = op.node.integer("group"),
                      .window = window_of(op),
                      .layout = Layout::kChannelsFirst,
                      .finite_weights = !is_float(op.dtype()),
                      .dtype = arithmetic_type(op.dtype())};
  const FieldPtr sum = x->elements() == 0
                           ? uniform(op.node.name, op.shape(), spec.dtype, constant(0, spec.dtype))
                           : op.run(compute_of(spec), {x, op.input(1)}, op.shape());
  if (op.optional_input(2) == nullptr) return op.yield(sum);
  op.yield([sum, bias = reshaped(op.input(2), {spec.out_channels})](const Indices& i) {
    return sum->at(i) + bias->at({i[1]});
  });
}

Dims pooled(Inference& op) {
  const Ints kernel = op.node.ints("kernel_shape");
  const Dims x = image_shape(op, std::ssize(kernel) + 2, std::ssize(kernel) + 2);
  WindowAttributes window(op, kernel);
  if (window.pads_to_same()) op.node.attributes.erase("ceil_mode");
  return in_node_layout(op, part_of(x, 0, 2) + window.slide_over(x, op.settle_integer("ceil_mode", 0) != 0));
}

void infer_global_pool(Inference& op) {
  const Dims x = image_shape(op, 2);
  op.yield(in_node_layout(op, part_of(x, 0, 2) + Dims(x.size() - 2, 1)));
}

OperatorRows window_operators() {
  using enum Takes;
  const std::string of_window = "auto_pad dilations kernel_shape pads strides";
  const std::string of_conv = of_window + " group";
  const std::string of_pool = of_window + " ceil_mode";
  return {
      {"Conv", of_conv, [](Inference& op) { op.yield(convolved(op, 1, 2)); }, define_conv, kNumbers},
      {"ConvTranspose", of_conv + " output_padding output_shape", infer_conv_transpose, define_conv,
       kNumbers},
      {"MaxPool", of_pool + " storage_order=0|1", infer_max_pool, define_max_pool, kNumbers},
      {"AveragePool", of_pool + " count_include_pad", infer_average_pool,
       [](const Definition& op) { op.yield(pool_of(op, PoolKind::kAverage)); }, kFloats},
      {"GlobalAveragePool", "", infer_global_pool, global_pool_of(ReduceKind::kMean), kNumbers},
      {"GlobalMaxPool", "", infer_global_pool, global_pool_of(ReduceKind::kMax), kNumbers},
      {"MaxUnpool", "kernel_shape pads strides", infer_max_unpool, define_max_unpool, kFloats},
      {"Col2Im", "dilations pads strides", infer_col_to_im, define_col_to_im, kNumbers},
  };
}

}  // namespace autotune::graph
