// Integer tasks by the naive loops, whose float64 sums are exact. Each step of an epilogue rounds to float32.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "common/naive.h"

namespace autotune::naive {

inline double least_of(DType dtype) { return is_unsigned(dtype) ? 0 : -std::exp2(8 * size_of(dtype) - 1); }
inline double most_of(DType dtype) { return least_of(dtype) + std::exp2(8 * size_of(dtype)) - 1; }

class IntegerTask {
 public:
  // The arguments come first among the tensors.
  IntegerTask(const Json& definition, TensorValues arguments) : arguments_(std::move(arguments)) {
    if (definition.find("weight_dtype") != nullptr) {
      multiply(definition);
    } else {
      reduce(definition);
    }
    for (const Json& step : definition.at("epilogue").as_array()) apply(step);
  }

  const std::vector<double>& values() const { return result_.values; }

 private:
  static double wrapped(double sum) { return static_cast<int32_t>(static_cast<int64_t>(sum)); }
  static float single(double value) { return static_cast<float>(value); }

  static double quantized(float steps, const Elements& zero) {
    const double least = least_of(zero.dtype());
    if (std::isnan(steps)) return least;
    return std::clamp(std::nearbyint(double{steps}) + zero.number(0), least, most_of(zero.dtype()));
  }

  static float dequantized(double value, const Elements& scale, const Elements& zero) {
    return single(double{single(value - zero.number(0))} * scale.number(0));
  }

  const Elements& next() { return arguments_.at(position_++); }
  int64_t channel_at(size_t i) const {
    return static_cast<int64_t>(i) / result_.channel_step % result_.channels;
  }

  void for_each(const auto& change) {
    for (size_t i = 0; i < result_.values.size(); ++i) result_.values[i] = change(result_.values[i], i);
  }

  // The weights' zero point comes off as itself times the sum of the inputs.
  void multiply(const Json& task) {
    std::vector<float> x = next().floats();
    const Elements& w = next();
    const float zero = task.at("zero_point").as_bool() ? single(next().number(0)) : 0;
    for (float& value : x) value -= zero;
    const auto product_with = [&](const Elements& weights) {
      Arguments operands({x, weights});
      return operation(task, operands);
    };
    result_ = product_with(w);
    if (task.at("weight_zero_point").as_bool()) {
      const Elements& zeros = next();
      const Result inputs = product_with(std::vector<float>(w.size(), 1));
      for_each([&](double sum, size_t i) { return sum - zeros.number(channel_at(i)) * inputs.values[i]; });
    }
    for_each([](double sum, size_t) { return wrapped(sum); });
    is_int32_ = true;
  }

  void reduce(const Json& task) {
    const Elements& x = next();
    Arguments operand({x});
    result_ = operation(task, operand);
    const Json* kind = task.find("kind");
    is_int32_ = kind != nullptr && *kind == Json("sum");
    // The maximum of nothing is the least of the type.
    for_each([&](double value, size_t) -> double {
      if (std::isinf(value)) return value < 0 ? least_of(x.dtype()) : most_of(x.dtype());
      // A mean whose terms cancel is 0, and not what is left of their rounding.
      return is_int32_ ? value : std::abs(value) < 1e-9 ? 0 : single(value);
    });
  }

  void apply(const Json& step) {
    const std::string& name = (step.is_object() ? step.at("op") : step).as_string();
    is_int32_ = is_int32_ && name == "bias";
    if (name == "add_quantized") return add_quantized();
    if (name.find("quantize") != std::string::npos) return apply_scales(name);
    if (name != "bias" && name != "scale" && name != "add") {
      return for_each([&](double x, size_t) { return single(activation(name, step, single(x))); });
    }
    const Elements& operand = next();
    for_each([&](double x, size_t i) -> double {
      const double other = operand.number(name == "add" ? static_cast<int64_t>(i) : channel_at(i));
      if (is_int32_) return wrapped(x + other);
      return single(name == "scale" ? single(x) * other : single(x) + other);
    });
  }

  void apply_scales(const std::string& name) {
    const Elements& scale = next();
    const Elements& zero = next();
    if (name == "requantize")
      return for_each([&](double x, size_t i) {
        return quantized(single(single(x) * scale.number(channel_at(i))), zero);
      });
    if (name == "quantize")
      return for_each([&](double x, size_t) { return quantized(single(x) / single(scale.number(0)), zero); });
    for_each([&](double x, size_t) { return dequantized(x, scale, zero); });
  }

  void add_quantized() {
    const double ratio = next().number(0);
    const Elements& other = next();
    const double its_ratio = next().number(0);
    const double offset = next().number(0);
    const Elements zero = Elements::of(other.dtype(), std::vector<float>(1));
    for_each([&](double x, size_t i) {
      return quantized(single(x * ratio + other.number(static_cast<int64_t>(i)) * its_ratio + offset), zero);
    });
  }

  TensorValues arguments_;
  size_t position_ = 0;
  Result result_;
  bool is_int32_ = false;
};

}  // namespace autotune::naive
