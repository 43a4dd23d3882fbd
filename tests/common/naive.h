// Each operator as the plainest loops, in float64, from a task's JSON definition.
//
// It uses neither `ops` nor `Expr`, so agreeing with it is evidence. Keep it that way.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <string>
#include <vector>

#include "common/naive_notation.h"
#include "ir/reference.h"
#include "support/error.h"
#include "support/json.h"

namespace autotune {
namespace naive {

struct Result {
  std::vector<double> values;
  int64_t channels = 1;
  int64_t channel_step = 1;  // the distance in memory between neighbouring channels
};

// A task's arguments, handed out in order.
class Arguments {
 public:
  explicit Arguments(const TensorValues& values) {
    for (const Elements& tensor : values) values_.push_back(tensor.floats());
  }

  const std::vector<float>& next() { return values_.at(position_++); }

 private:
  std::vector<std::vector<float>> values_;
  size_t position_ = 0;
};

using Shape = std::vector<int64_t>;

inline Shape numbers(const Json& list) {
  Shape values;
  for (const Json& value : list.as_array()) values.push_back(value.as_int());
  return values;
}

inline int64_t elements(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

// Which element of a tensor of the shape `part`, whose extents are those of `whole` or 1, is broadcast here.
inline int64_t broadcast_source(int64_t position, const Shape& whole, const Shape& part) {
  int64_t source = 0;
  int64_t step = 1;
  for (size_t d = whole.size(); d-- > 0;) {
    source += position % whole[d] % part[d] * step;
    position /= whole[d];
    step *= part[d];
  }
  return source;
}

// Where an image's elements lie.
struct Image {
  int64_t channels = 1;
  int64_t pixels = 1;
  bool channels_last = true;

  Image(const Json& task, int64_t channel_count, int64_t pixel_count)
      : channels(channel_count),
        pixels(pixel_count),
        channels_last(task.at("layout").as_string().back() == 'C') {}
  explicit Image(const Json& task)
      : Image(task, task.at("channels").as_int(), elements(numbers(task.at("size")))) {}

  int64_t offset(int64_t n, int64_t channel, int64_t pixel) const {
    return channels_last ? (n * pixels + pixel) * channels + channel
                         : (n * channels + channel) * pixels + pixel;
  }
  int64_t channel_step() const { return channels_last ? 1 : pixels; }
  int64_t channel_at(int64_t position) const { return position / channel_step() % channels; }
  Result filled(int64_t batch, double value) const {
    return {std::vector<double>(batch * channels * pixels, value), channels, channel_step()};
  }
};

// One spatial dimension of a window: every input position that meets an output position, and the tap.
struct Dimension {
  struct Meeting {
    int64_t input = 0;
    int64_t output = 0;
    int64_t tap = 0;
  };

  int64_t inputs = 1;
  int64_t outputs = 1;
  int64_t taps = 1;
  std::vector<Meeting> meetings = {Meeting{}};
};

// With `pads_are_input`, taps on padding meet too, at positions outside the input.
inline Dimension dimension_of(const Json& conv, size_t axis, bool pads_are_input) {
  const bool transposed = conv.at("op").as_string() == "conv_transpose";
  const auto field = [&](const char* key, size_t skip = 0) {
    return conv.at(key).as_array()[skip + axis].as_int();
  };
  const int64_t stride = field("stride");
  const int64_t pads = field("pad") + field("pad", conv.at("size").as_array().size());
  const int64_t span = field("dilation") * (field("kernel") - 1) + 1;
  Dimension result{field("size"), 0, field("kernel"), {}};
  if (transposed) {
    result.outputs = stride * (result.inputs - 1) + field("output_pad") + span - pads;
  } else {
    const bool ceil_mode = conv.find("ceil_mode") != nullptr && conv.at("ceil_mode").as_bool();
    const double steps = static_cast<double>(result.inputs + pads - span) / static_cast<double>(stride);
    result.outputs = static_cast<int64_t>(ceil_mode ? std::ceil(steps) : std::floor(steps)) + 1;
    if (ceil_mode && (result.outputs - 1) * stride >= result.inputs + field("pad")) --result.outputs;
  }
  result.outputs = std::max<int64_t>(result.outputs, 0);
  // A convolution gathers a window of inputs for each output; its transpose scatters each input over one.
  for (int64_t anchor = 0; anchor < (transposed ? result.inputs : result.outputs); ++anchor) {
    for (int64_t tap = 0; tap < result.taps; ++tap) {
      const int64_t reached = anchor * stride + tap * field("dilation") - field("pad");
      const bool inside = pads_are_input
                              ? reached + field("pad") < result.inputs + pads
                              : reached >= 0 && reached < (transposed ? result.outputs : result.inputs);
      if (!inside) continue;
      result.meetings.push_back({transposed ? anchor : reached, transposed ? reached : anchor, tap});
    }
  }
  return result;
}

// Two dimensions as one, in row-major order.
inline Dimension flattened(const Dimension& outer, const Dimension& inner) {
  Dimension result{outer.inputs * inner.inputs, outer.outputs * inner.outputs, outer.taps * inner.taps, {}};
  for (const auto& a : outer.meetings) {
    for (const auto& b : inner.meetings) {
      result.meetings.push_back({a.input * inner.inputs + b.input, a.output * inner.outputs + b.output,
                                 a.tap * inner.taps + b.tap});
    }
  }
  return result;
}

inline Dimension window_of(const Json& task, bool pads_are_input = false) {
  Dimension image;
  for (size_t axis = 0; axis < task.at("size").as_array().size(); ++axis) {
    image = flattened(image, dimension_of(task, axis, pads_are_input));
  }
  return image;
}

inline Result convolution(const Json& conv, Arguments& arguments) {
  const std::vector<float>& x = arguments.next();
  const std::vector<float>& w = arguments.next();
  const bool transposed = conv.at("op").as_string() == "conv_transpose";
  const Dimension image = window_of(conv);
  const int64_t batch = conv.at("batch").as_int();
  const int64_t in_channels = conv.at("in_channels").as_int();
  const int64_t out_channels = conv.at("out_channels").as_int();
  const int64_t ins = in_channels / conv.at("groups").as_int();
  const int64_t outs = out_channels / conv.at("groups").as_int();
  const Image from(conv, in_channels, image.inputs);
  const Image to(conv, out_channels, image.outputs);

  Result y = to.filled(batch, 0);
  for (int64_t n = 0; n < batch; ++n) {
    for (int64_t out = 0; out < out_channels; ++out) {
      for (int64_t in = out / outs * ins; in < (out / outs + 1) * ins; ++in) {
        const int64_t filter = transposed ? in * outs + out % outs : out * ins + in % ins;
        for (const auto& [input, output, tap] : image.meetings) {
          y.values[to.offset(n, out, output)] +=
              double{x[from.offset(n, in, input)]} * w[filter * image.taps + tap];
        }
      }
    }
  }
  return y;
}

inline Result matmul(const Json& matmul, Arguments& arguments) {
  const std::vector<float>& a = arguments.next();
  const std::vector<float>& b = arguments.next();
  const bool broadcasts = matmul.find("batch_a") != nullptr;
  const Shape batch_a = broadcasts ? numbers(matmul.at("batch_a")) : Shape{matmul.at("batch").as_int()};
  const Shape batch_b = broadcasts ? numbers(matmul.at("batch_b")) : batch_a;
  Shape whole;
  for (size_t d = 0; d < batch_a.size(); ++d) whole.push_back(batch_a[d] == 1 ? batch_b[d] : batch_a[d]);
  const int64_t rows = matmul.at("m").as_int();
  const int64_t columns = matmul.at("n").as_int();
  const int64_t depth = matmul.at("k").as_int();
  const bool transpose_a = matmul.at("transpose_a").as_bool();
  const bool transpose_b = matmul.at("transpose_b").as_bool();
  Result c{{}, columns};
  for (int64_t batch = 0; batch < elements(whole); ++batch) {
    const float* left = a.data() + broadcast_source(batch, whole, batch_a) * rows * depth;
    const float* right = b.data() + broadcast_source(batch, whole, batch_b) * depth * columns;
    for (int64_t m = 0; m < rows; ++m) {
      for (int64_t n = 0; n < columns; ++n) {
        double sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
          sum += double{left[transpose_a ? k * rows + m : m * depth + k]} *
                 right[transpose_b ? n * depth + k : k * columns + n];
        }
        c.values.push_back(sum);
      }
    }
  }
  return c;
}

inline Result pool(const Json& pool, Arguments& arguments) {
  const std::vector<float>& x = arguments.next();
  const bool averages = pool.at("op").as_string() == "avg_pool";
  const Dimension image = window_of(pool);
  std::vector<double> counts(image.outputs);
  for (const auto& meeting : window_of(pool, averages && pool.at("count_include_pad").as_bool()).meetings) {
    ++counts[meeting.output];
  }
  const Image from(pool);
  const Image to(pool, from.channels, image.outputs);
  Result y = to.filled(pool.at("batch").as_int(), averages ? 0 : -std::numeric_limits<double>::infinity());
  for (int64_t n = 0; n < pool.at("batch").as_int(); ++n) {
    for (int64_t channel = 0; channel < from.channels; ++channel) {
      for (const auto& [input, output, tap] : image.meetings) {
        const double value = x[from.offset(n, channel, input)];
        double& result = y.values[to.offset(n, channel, output)];
        result = averages ? result + value / counts[output] : std::max(result, value);
      }
    }
  }
  return y;
}

inline double reduction(const std::string& kind, const std::vector<double>& values) {
  if (values.empty() && (kind == "max" || kind == "min"))
    return (kind == "max" ? -1 : 1) * std::numeric_limits<double>::infinity();
  if (kind == "max") return std::ranges::max(values);
  if (kind == "min") return std::ranges::min(values);
  double total = kind == "prod" ? 1 : 0;
  for (const double x : values) {
    if (kind == "prod") {
      total *= x;
    } else if (kind == "sum_square" || kind == "l2") {
      total += x * x;
    } else {
      total += kind == "l1" ? std::abs(x) : kind == "log_sum_exp" ? std::exp(x) : x;
    }
  }
  if (kind == "mean") return total / static_cast<double>(values.size());
  if (kind == "l2") return std::sqrt(total);
  return kind.starts_with("log") ? std::log(total) : total;
}

// The elements of a tensor, sorted into the sets that are reduced together.
struct Sets {
  std::vector<int64_t> set_of;  // by element
  std::vector<std::vector<double>> members;

  void add(int64_t set, double value) {
    set_of.push_back(set);
    if (set >= std::ssize(members)) members.resize(set + 1);
    members[set].push_back(value);
  }
  std::vector<double> reduced(const std::string& kind) const {
    std::vector<double> results;
    for (const std::vector<double>& values : members) results.push_back(reduction(kind, values));
    return results;
  }
};

inline Sets sets_along(const std::vector<float>& x, const Shape& shape, const Shape& axes) {
  Shape kept = shape;
  for (const int64_t axis : axes) kept[axis] = 1;
  Sets sets;
  sets.members.resize(elements(kept));
  for (int64_t i = 0; i < std::ssize(x); ++i) sets.add(broadcast_source(i, shape, kept), x[i]);
  return sets;
}

inline Sets sets_of_channels(const std::vector<float>& x, const Image& image, int64_t groups) {
  Sets sets;
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    sets.add(i / (image.channels * image.pixels) * groups + image.channel_at(i) / (image.channels / groups),
             x[i]);
  }
  return sets;
}

inline Result global_pool(const Json& pool, Arguments& arguments) {
  const Image image(pool);
  Sets sets = sets_of_channels(arguments.next(), image, image.channels);
  sets.members.resize(pool.at("batch").as_int() * image.channels);
  return {sets.reduced(pool.at("op").as_string() == "global_avg_pool" ? "mean" : "max"), image.channels};
}

inline Result reduce(const Json& reduce, Arguments& arguments) {
  const Shape shape = numbers(reduce.at("shape"));
  const Shape axes = numbers(reduce.at("axes"));
  Result y{sets_along(arguments.next(), shape, axes).reduced(reduce.at("kind").as_string())};
  for (int64_t d = 0; d < std::ssize(shape); ++d) {
    if (std::ranges::count(axes, d) == 0) y.channels = shape[d];
  }
  return y;
}

inline Result softmax(const Json& softmax, Arguments& arguments) {
  const std::vector<float>& x = arguments.next();
  const Shape shape = numbers(softmax.at("shape"));
  const Sets sets = sets_along(x, shape, {softmax.at("axis").as_int()});
  const std::vector<double> log_sums = sets.reduced("log_sum_exp");
  const bool logarithm = softmax.at("op").as_string() == "log_softmax";
  Result y{{}, shape.back()};
  for (size_t i = 0; i < x.size(); ++i) {
    const double log_share = x[i] - log_sums[sets.set_of[i]];
    y.values.push_back(logarithm ? log_share : std::exp(log_share));
  }
  return y;
}

inline std::vector<double> normalized(const Json& norm, const std::vector<float>& x, const Sets& sets) {
  const bool centered = norm.at("op").as_string() != "rms_norm";
  const std::vector<double> means = sets.reduced("mean");
  const std::vector<double> squares = sets.reduced("sum_square");
  std::vector<double> y;
  for (size_t i = 0; i < x.size(); ++i) {
    const int64_t set = sets.set_of[i];
    const double mean = centered ? means[set] : 0;
    const double variance = squares[set] / static_cast<double>(sets.members[set].size()) - mean * mean;
    y.push_back((x[i] - mean) / std::sqrt(variance + norm.at("epsilon").as_number()));
  }
  return y;
}

inline Result layer_norm(const Json& norm, Arguments& arguments) {
  const std::vector<float>& x = arguments.next();
  const Shape shape = numbers(norm.at("shape"));
  Shape axes;
  for (int64_t d = norm.at("axis").as_int(); d < std::ssize(shape); ++d) axes.push_back(d);
  Result y{normalized(norm, x, sets_along(x, shape, axes)), shape.back()};
  if (norm.at("scale").as_bool()) {
    const std::vector<float>& scale = arguments.next();
    for (size_t i = 0; i < x.size(); ++i) y.values[i] *= scale[i % scale.size()];
  }
  if (norm.find("bias") != nullptr && norm.at("bias").as_bool()) {
    const std::vector<float>& bias = arguments.next();
    for (size_t i = 0; i < x.size(); ++i) y.values[i] += bias[i % bias.size()];
  }
  return y;
}

inline Result group_norm(const Json& norm, Arguments& arguments) {
  const std::vector<float>& x = arguments.next();
  const Image image(norm);
  return {normalized(norm, x, sets_of_channels(x, image, norm.at("groups").as_int())), image.channels,
          image.channel_step()};
}

inline Result lrn(const Json& lrn, Arguments& arguments) {
  const std::vector<float>& x = arguments.next();
  const Image image(lrn);
  const auto number = [&](const char* key) { return lrn.at(key).as_number(); };
  const int64_t window = lrn.at("window").as_int();
  Result y = image.filled(lrn.at("batch").as_int(), 0);
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    const int64_t channel = image.channel_at(i);
    double squares = 0;
    for (int64_t shift = -((window - 1) / 2); shift <= window / 2; ++shift) {
      if (channel + shift < 0 || channel + shift >= image.channels) continue;
      squares += std::pow(x[i + shift * image.channel_step()], 2);
    }
    y.values[i] =
        x[i] / std::pow(number("bias") + number("alpha") / number("window") * squares, number("beta"));
  }
  return y;
}

inline Result notation(const Json& task, Arguments& arguments) {
  const auto [shape, values] =
      Interpreter(task).run([&]() -> const std::vector<float>& { return arguments.next(); });
  return {values, shape.empty() ? 1 : shape.back()};
}

inline Result operation(const Json& task, Arguments& arguments) {
  const std::string& op = task.at("op").as_string();
  if (op == "conv" || op == "conv_transpose") return convolution(task, arguments);
  if (op == "matmul") return matmul(task, arguments);
  if (op == "max_pool" || op == "avg_pool") return pool(task, arguments);
  if (op == "global_max_pool" || op == "global_avg_pool") return global_pool(task, arguments);
  if (op == "reduce") return reduce(task, arguments);
  if (op == "softmax" || op == "log_softmax") return softmax(task, arguments);
  if (op == "layer_norm" || op == "rms_norm") return layer_norm(task, arguments);
  if (op == "group_norm") return group_norm(task, arguments);
  if (op == "lrn") return lrn(task, arguments);
  if (op == "compute") return notation(task, arguments);
  bug("no naive form of the operator " + op);
}

inline double activation(const std::string& name, const Json& step, double x) {
  const auto parameter = [&](const char* key) { return step.at(key).as_number(); };
  if (name == "affine") return parameter("alpha") * x + parameter("beta");
  if (name == "relu") return x > 0 ? x : 0;
  if (name == "relu6") return std::clamp(x, 0.0, 6.0);
  if (name == "clip") return std::clamp(x, parameter("min"), parameter("max"));
  if (name == "leaky_relu") return x > 0 ? x : parameter("alpha") * x;
  if (name == "elu") return x > 0 ? x : parameter("alpha") * std::expm1(x);
  if (name == "gelu") return x * std::erfc(-x / std::sqrt(2.0)) / 2;
  if (name == "gelu_tanh")
    return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  if (name == "tanh") return std::tanh(x);
  if (name == "sigmoid") return 1 / (1 + std::exp(-x));
  if (name == "silu") return x / (1 + std::exp(-x));
  if (name == "hardsigmoid") return std::clamp(parameter("alpha") * x + parameter("beta"), 0.0, 1.0);
  if (name == "hardswish") return x * std::clamp(x + 3, 0.0, 6.0) / 6;
  if (name == "softplus") return x > 40 ? x : std::log1p(std::exp(x));
  if (name == "mish") return x * std::tanh(std::log1p(std::exp(x)));
  if (name == "exp") return std::exp(x);
  if (name == "abs") return std::abs(x);
  if (name == "neg") return -x;
  bug("no naive form of the epilogue " + name);
}

inline void apply_epilogue(const Json& steps, Arguments& arguments, Result& result) {
  for (const Json& step : steps.as_array()) {
    const std::string& name = (step.is_object() ? step.at("op") : step).as_string();
    const bool per_channel = name == "bias" || name == "scale" || name == "prelu";
    if (!per_channel && name != "add" && name != "mul") {
      for (double& value : result.values) value = activation(name, step, value);
      continue;
    }
    const std::vector<float>& operand = arguments.next();
    const bool adds = name == "bias" || name == "add";
    for (size_t i = 0; i < result.values.size(); ++i) {
      const double other = operand.at(per_channel ? i / result.channel_step % result.channels : i);
      if (name == "prelu" && result.values[i] >= 0) continue;
      result.values[i] = adds ? result.values[i] + other : result.values[i] * other;
    }
  }
}

inline std::vector<double> result_of(const Json& definition, Arguments arguments) {
  Result result = operation(definition, arguments);
  apply_epilogue(definition.at("epilogue"), arguments, result);
  return std::move(result.values);
}

}  // namespace naive

// The output, in memory order and not rounded to the task's dtype. `definition` is a Task's, with its
// defaults filled in. The arguments are the operator's and then the epilogue's; empty entries are passed
// over.
inline std::vector<double> naive_result(const Json& definition, TensorValues values) {
  std::erase_if(values, [](const Elements& tensor) { return tensor.size() == 0; });
  return naive::result_of(definition, naive::Arguments(values));
}

}  // namespace autotune
