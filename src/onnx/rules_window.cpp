// Operators that slide a window: convolutions, pools, and the transforms of signals.

#include <algorithm>

#include "onnx/rule.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

using enum ElementType;

// Small enough that the sums and products below cannot overflow.
constexpr int64_t kLargestParameter = INT32_MAX;

// A window's attributes, one entry for each spatial axis.
class Window {
 public:
  Window(Call& call, Ints kernel_shape) : call_(call), rank_(kernel_shape.size()) {
    call.set("kernel_shape", std::move(kernel_shape));
    kernel = settle("kernel_shape", rank_, 1);
    strides = settle("strides", rank_, 1);
    dilations = settle("dilations", rank_, 1);
    auto_pad = call.node.text("auto_pad", "NOTSET");
    call.node.attributes.erase("auto_pad");
    const bool explicit_pads = auto_pad == "NOTSET" || auto_pad.empty();
    require(explicit_pads || auto_pad == "VALID" || pads_to_same(), "'auto_pad' is '{}'", auto_pad);
    if (!explicit_pads) call.node.attributes.erase("pads");
    pads = settle("pads", 2 * rank_, 0);
  }

  // A list whose entries are at least `least`, which is also their default.
  Ints settle(const std::string& name, size_t count, int64_t least) {
    Ints values = call_.node.ints(name, Ints{});
    if (values.empty()) values.assign(count, least);
    require(values.size() == count, "'{}' has {} entries instead of {}", name, values.size(), count);
    for (const int64_t value : values) {
      require(value >= least && value <= kLargestParameter, "'{}' has the entry {}", name, value);
    }
    call_.set(name, values);
    return values;
  }

  bool pads_to_same() const { return auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER"; }
  int64_t span(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  int64_t padding(size_t axis) const { return pads[axis] + pads[rank_ + axis]; }

  void share_padding(size_t axis, int64_t total) {
    pads[axis] = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    pads[rank_ + axis] = total - pads[axis];
    call_.set("pads", pads);
  }

  // The output's spatial extents.
  Shape slide_over(const Shape& input, bool ceil_mode) {
    Shape output;
    for (size_t axis = 0; axis < rank_; ++axis) {
      const int64_t size = input[2 + axis];
      const int64_t stride = strides[axis];
      if (pads_to_same())
        share_padding(axis, std::max<int64_t>((ceil_div(size, stride) - 1) * stride + span(axis) - size, 0));
      const int64_t room = size + padding(axis) - span(axis);
      int64_t count = (ceil_mode ? ceil_div(room, stride) : floor_div(room, stride)) + 1;
      if (ceil_mode && (count - 1) * stride >= size + pads[axis]) --count;
      if (count < 1) {
        throw InputError(
            fmt::format("its window of {} does not fit the input {}", list_text(kernel), list_text(input)));
      }
      output.push_back(count);
    }
    return output;
  }

  // The extent that all the windows of a transposed operator cover.
  int64_t spread(size_t axis, int64_t size) const {
    return checked_sum(checked_product(size - 1, strides[axis]), span(axis));
  }

  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads;
  std::string auto_pad;

 private:
  Call& call_;
  size_t rank_;
};

void require_fit(bool fits, const Shape& input, const Shape& weights, int64_t groups) {
  if (fits) return;
  throw InputError(fmt::format("the weights {} do not fit the input {} in {}", list_text(weights),
                               list_text(input), counted(groups, "group")));
}

void require_bias(const Call& call, size_t input, int64_t channels) {
  if (!call.has(input) || !call.value(input).shape) return;
  const int64_t count = element_count(call.shape(input));
  require(count == channels, "its bias has {} elements for {} channels", count, channels);
}

Shape convolved(Call& call, size_t weights, size_t bias) {
  const Shape& x = call.shape(0, 3);
  const Shape& w = call.shape(weights, call.rank(0), call.rank(0));
  const int64_t groups = call.settle_integer("group", 1);
  require_fit(groups > 0 && x[1] == checked_product(w[1], groups) && w[0] % groups == 0, x, w, groups);
  require(call.node.ints("kernel_shape", part_of(w, 2)) == part_of(w, 2),
          "'kernel_shape' is not that of its weights");
  require_bias(call, bias, w[0]);
  return Shape{x[0], w[0]} + Window(call, part_of(w, 2)).slide_over(x, false);
}

void infer_conv_transpose(Call& call) {
  const Shape& x = call.shape(0, 3);
  const Shape& w = call.shape(1, call.rank(0), call.rank(0));
  const int64_t groups = call.settle_integer("group", 1);
  require_fit(groups > 0 && x[1] == w[0] && w[0] % groups == 0, x, w, groups);
  const size_t rank = x.size() - 2;
  Window window(call, part_of(w, 2));
  Ints output_padding = window.settle("output_padding", rank, 0);
  const Ints asked = call.node.ints("output_shape", Ints{});  // with or without batch and channels
  require(asked.empty() || asked.size() >= rank, "'output_shape' has {} entries for {} axes", asked.size(),
          rank);
  element_count(asked);

  Shape shape{x[0], checked_product(w[1], groups)};
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t full = checked_sum(window.spread(axis, x[2 + axis]), output_padding[axis]);
    int64_t size = full - window.padding(axis);
    if (!asked.empty() || window.pads_to_same()) {
      size = asked.empty() ? checked_product(x[2 + axis], window.strides[axis])
                           : asked[asked.size() - rank + axis];
      window.share_padding(axis, std::max<int64_t>(full - size, 0));
      output_padding[axis] += std::max<int64_t>(size - full, 0);
    }
    require(size > 0, "its pads leave nothing of the output");
    shape.push_back(size);
  }
  require_bias(call, 2, shape[1]);
  call.node.attributes.erase("output_shape");
  call.set("output_padding", output_padding);
  call.yield(shape);
}

Shape pooled(Call& call) {
  const Ints kernel = call.node.ints("kernel_shape");
  const Shape& x = call.shape(0, std::ssize(kernel) + 2, std::ssize(kernel) + 2);
  Window window(call, kernel);
  if (window.pads_to_same()) call.node.attributes.erase("ceil_mode");
  return part_of(x, 0, 2) + window.slide_over(x, call.settle_integer("ceil_mode", 0) != 0);
}

void infer_max_pool(Call& call) {
  const Shape shape = pooled(call);
  call.yield(shape);
  call.yield(shape, kInt64);
}

void infer_average_pool(Call& call) {
  call.settle_integer("count_include_pad", 0);
  call.yield(pooled(call));
}

void infer_global_pool(Call& call) {
  call.yield(part_of(call.shape(0, 2), 0, 2) + Shape(call.shape(0, 2).size() - 2, 1));
}

void infer_max_unpool(Call& call) {
  const Ints kernel = call.node.ints("kernel_shape");
  Shape shape = call.shape(0, std::ssize(kernel) + 2, std::ssize(kernel) + 2);
  const Window window(call, kernel);
  for (size_t axis = 0; axis < kernel.size(); ++axis)
    shape[2 + axis] = window.spread(axis, shape[2 + axis]) - window.padding(axis);
  call.yield(call.has(2) ? call.ints(2) : shape);
}

void infer_col_to_im(Call& call) {
  const Shape& columns = call.shape(0, 3, 3);
  call.yield(Shape{columns[0], columns[1] / std::max<int64_t>(element_count(call.ints(2)), 1)} +
             call.ints(1));
}

void infer_lrn(Call& call) {
  require(call.node.integer("size") > 0, "'size' is not positive");
  call.settle_real("alpha", 1e-4);
  call.settle_real("beta", 0.75);
  call.settle_real("bias", 1);
  call.yield(call.shape(0, 2));
}

void infer_stft(Call& call) {
  const Shape& signal = call.shape(0, 2, 3);
  const int64_t step = call.integer(1);
  const int64_t length = call.has(3) ? call.integer(3) : call.has(2) ? call.shape(2, 1, 1)[0] : signal[1];
  require(step > 0 && length > 0 && length <= signal[1], "frames of {}, {} apart, do not fit {} samples",
          length, step, signal[1]);
  const int64_t bins = call.settle_integer("onesided", 1) != 0 ? length / 2 + 1 : length;
  call.yield({signal[0], (signal[1] - length) / step + 1, bins, 2});
}

void infer_dft(Call& call) {
  Shape shape = call.shape(0, 2);
  const int64_t axis = positive_axis(call.has(2) ? call.integer(2) : -2, call.rank(0));
  const bool onesided = call.settle_integer("onesided", 0) != 0;
  const bool to_real = onesided && call.settle_integer("inverse", 0) != 0;
  const int64_t length = call.has(1) ? call.integer(1) : to_real ? 2 * (shape[axis] - 1) : shape[axis];
  shape[axis] = onesided && !to_real ? length / 2 + 1 : length;
  shape.back() = to_real ? 1 : 2;
  call.yield(shape);
}

ElementType output_datatype(const Call& call) {
  return static_cast<ElementType>(call.node.integer("output_datatype", static_cast<int64_t>(kFloat32)));
}

void infer_window_function(Call& call) { call.yield({call.integer(0)}, output_datatype(call)); }
void infer_mel_weights(Call& call) {
  call.yield({call.integer(1) / 2 + 1, call.integer(0)}, output_datatype(call));
}

}  // namespace

std::vector<Rule> window_rules() {
  return {
      {"Conv", [](Call& call) { call.yield(convolved(call, 1, 2)); }},
      {"DeformConv", [](Call& call) { call.yield(convolved(call, 1, 3)); }},
      {"ConvInteger", [](Call& call) { call.yield(convolved(call, 1, 4), kInt32); }},
      {"QLinearConv", [](Call& call) { call.yield(convolved(call, 3, 8), call.type(7)); }},
      {"ConvTranspose", infer_conv_transpose},
      {"MaxPool", infer_max_pool},
      {"AveragePool", infer_average_pool},
      {"LpPool", [](Call& call) { call.yield(pooled(call)); }},
      {"GlobalAveragePool", infer_global_pool},
      {"GlobalMaxPool", infer_global_pool},
      {"GlobalLpPool", infer_global_pool},
      {"MaxUnpool", infer_max_unpool},
      {"Col2Im", infer_col_to_im},
      {"LRN", infer_lrn},
      {"STFT", infer_stft},
      {"DFT", infer_dft},
      {"HannWindow", infer_window_function},
      {"HammingWindow", infer_window_function},
      {"BlackmanWindow", infer_window_function},
      {"MelWeightMatrix", infer_mel_weights},
  };
}

}  // namespace autotune::graph
