// Each operator as the plainest loops, in float64, from a task's JSON definition.
//
// It uses neither `ops` nor `Expr`, so agreeing with it is evidence. Keep it that way.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>
#include <vector>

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

// One spatial dimension of a convolution: every input position that meets an output position, and the tap.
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

inline Dimension dimension_of(const Json& conv, size_t axis, bool transposed) {
  const auto field = [&](const char* key, size_t skip = 0) {
    return conv.at(key).as_array()[skip + axis].as_int();
  };
  const int64_t stride = field("stride");
  const int64_t pads = field("pad") + field("pad", conv.at("size").as_array().size());
  const int64_t span = field("dilation") * (field("kernel") - 1) + 1;
  Dimension result{field("size"), 0, field("kernel"), {}};
  result.outputs = transposed ? stride * (result.inputs - 1) + field("output_pad") + span - pads
                              : (result.inputs + pads - span) / stride + 1;
  // A convolution gathers a window of inputs for each output; its transpose scatters each input over one.
  for (int64_t anchor = 0; anchor < (transposed ? result.inputs : result.outputs); ++anchor) {
    for (int64_t tap = 0; tap < result.taps; ++tap) {
      const int64_t reached = anchor * stride + tap * field("dilation") - field("pad");
      if (reached < 0 || reached >= (transposed ? result.outputs : result.inputs)) continue;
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

inline Result convolution(const Json& conv, const std::vector<float>& x, const std::vector<float>& w) {
  const bool transposed = conv.at("op").as_string() == "conv_transpose";
  Dimension image;
  for (size_t axis = 0; axis < conv.at("size").as_array().size(); ++axis) {
    image = flattened(image, dimension_of(conv, axis, transposed));
  }
  const int64_t batch = conv.at("batch").as_int();
  const int64_t in_channels = conv.at("in_channels").as_int();
  const int64_t out_channels = conv.at("out_channels").as_int();
  const int64_t ins = in_channels / conv.at("groups").as_int();
  const int64_t outs = out_channels / conv.at("groups").as_int();
  const bool channels_last = conv.at("layout").as_string().back() == 'C';
  const auto offset = [&](int64_t n, int64_t channel, int64_t channels, int64_t pixel, int64_t pixels) {
    return channels_last ? (n * pixels + pixel) * channels + channel
                         : (n * channels + channel) * pixels + pixel;
  };

  Result y{std::vector<double>(batch * out_channels * image.outputs), out_channels,
           channels_last ? 1 : image.outputs};
  for (int64_t n = 0; n < batch; ++n) {
    for (int64_t out = 0; out < out_channels; ++out) {
      for (int64_t in = out / outs * ins; in < (out / outs + 1) * ins; ++in) {
        const int64_t filter = transposed ? in * outs + out % outs : out * ins + in % ins;
        for (const auto& [input, output, tap] : image.meetings) {
          y.values[offset(n, out, out_channels, output, image.outputs)] +=
              double{x[offset(n, in, in_channels, input, image.inputs)]} * w[filter * image.taps + tap];
        }
      }
    }
  }
  return y;
}

inline Result matmul(const Json& matmul, const std::vector<float>& a, const std::vector<float>& b) {
  const int64_t rows = matmul.at("m").as_int();
  const int64_t columns = matmul.at("n").as_int();
  const int64_t depth = matmul.at("k").as_int();
  const bool transpose_a = matmul.at("transpose_a").as_bool();
  const bool transpose_b = matmul.at("transpose_b").as_bool();
  Result c{{}, columns};
  for (int64_t batch = 0; batch < matmul.at("batch").as_int(); ++batch) {
    for (int64_t m = 0; m < rows; ++m) {
      for (int64_t n = 0; n < columns; ++n) {
        double sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
          sum += double{a[batch * rows * depth + (transpose_a ? k * rows + m : m * depth + k)]} *
                 b[batch * depth * columns + (transpose_b ? n * depth + k : k * columns + n)];
        }
        c.values.push_back(sum);
      }
    }
  }
  return c;
}

inline double activation(const std::string& name, const Json& step, double x) {
  const auto parameter = [&](const char* key) { return step.at(key).as_number(); };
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
  if (name == "softplus") return std::log1p(std::exp(x));
  if (name == "mish") return x * std::tanh(std::log1p(std::exp(x)));
  if (name == "exp") return std::exp(x);
  if (name == "abs") return std::abs(x);
  if (name == "neg") return -x;
  bug("no naive form of the epilogue " + name);
}

inline void apply_epilogue(const Json& steps, const TensorValues& arguments, Result& result) {
  size_t next_argument = 2;
  for (const Json& step : steps.as_array()) {
    const std::string& name = (step.is_object() ? step.at("op") : step).as_string();
    const bool per_channel = name == "bias" || name == "scale";
    if (!per_channel && name != "add" && name != "mul") {
      for (double& value : result.values) value = activation(name, step, value);
      continue;
    }
    const std::vector<float>& operand = arguments.at(next_argument++);
    const bool adds = name == "bias" || name == "add";
    for (size_t i = 0; i < result.values.size(); ++i) {
      const double other = operand.at(per_channel ? i / result.channel_step % result.channels : i);
      result.values[i] = adds ? result.values[i] + other : result.values[i] * other;
    }
  }
}

}  // namespace naive

// The output, in memory order. `definition` is a Task's, with its defaults filled in. The arguments are the
// two operands and then the epilogue's.
inline std::vector<double> naive_result(const Json& definition, const TensorValues& arguments) {
  const auto run = definition.at("op").as_string() == "matmul" ? naive::matmul : naive::convolution;
  naive::Result result = run(definition, arguments.at(0), arguments.at(1));
  naive::apply_epilogue(definition.at("epilogue"), arguments, result);
  return std::move(result.values);
}

}  // namespace autotune
