// A small model, and the C interface with owners for its handles.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "api/autotune.h"
#include "common/onnx_builder.h"
#include "common/temp_dir.h"
#include "support/json.h"

namespace autotune::client {

using namespace onnx_builder;
using Floats = std::vector<float>;
using ModelHandle = std::unique_ptr<autotune_model, decltype(&autotune_model_close)>;
using InstanceHandle = std::unique_ptr<autotune_instance, decltype(&autotune_instance_destroy)>;

// Whole and small, so that their sums are exact in any order.
inline Floats whole_numbers(int64_t count, int seed) {
  Floats values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>((i * i / 3 + seed) % 7 - 3);
  return values;
}

inline Bytes raw(const Floats& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

// y = Relu(x w), with a square w. It has work for several threads.
struct Layer {
  static constexpr int64_t kWidth = 128;

  Floats weights = whole_numbers(kWidth * kWidth, 0);

  Bytes file(const std::string& rows) const { return file(rows, block(9, raw(weights))); }
  static Bytes file(const std::string& rows, const Bytes& data) {
    return onnx_builder::model(input("x", {rows, std::to_string(kWidth)}) +
                               weight("w", {kWidth, kWidth}, data) + node("MatMul", {"x", "w"}, {"product"}) +
                               node("Relu", {"product"}, {"y"}) + output("y"));
  }

  Floats operator()(const Floats& x) const {
    Floats y(x.size());
    for (size_t row = 0; row < x.size(); row += kWidth) {
      for (int64_t k = 0; k < kWidth; ++k) {
        for (int64_t n = 0; n < kWidth; ++n) y[row + n] += x[row + k] * weights[k * kWidth + n];
      }
    }
    for (float& value : y) value = std::max(value, 0.0F);
    return y;
  }
};

inline autotune_array rows_of(Floats& values) {
  return {values.data(), kFloat, 2, {std::ssize(values) / Layer::kWidth, Layer::kWidth}};
}

inline ModelHandle opened(const std::string& path, const autotune_model_options& options) {
  autotune_model* model = nullptr;
  const autotune_status status = autotune_model_open(path.c_str(), &options, &model);
  REQUIRE_MESSAGE(status == AUTOTUNE_OK, std::string(autotune_last_error()));
  return {model, autotune_model_close};
}

inline InstanceHandle instance_of(const ModelHandle& model, const autotune_threads* pool = nullptr) {
  autotune_instance* instance = nullptr;
  const autotune_status status = autotune_instance_create(model.get(), pool, &instance);
  REQUIRE_MESSAGE(status == AUTOTUNE_OK, std::string(autotune_last_error()));
  return {instance, autotune_instance_destroy};
}

inline Json report_of(const ModelHandle& model) { return Json::parse(autotune_model_report(model.get())); }

// Of a layer. Empty if the call fails.
inline Floats answer(const InstanceHandle& instance, Floats x) {
  Floats y(x.size(), -1);
  const autotune_array input = rows_of(x), output = rows_of(y);
  return autotune_instance_run(instance.get(), &input, &output) == AUTOTUNE_OK ? y : Floats();
}

inline void check_failure(autotune_status found, autotune_status wanted, const std::string& words) {
  const std::string told = autotune_last_error();
  CAPTURE(told);
  CAPTURE(words);
  CHECK(found == wanted);
  CHECK(told.find(words) != std::string::npos);
}

}  // namespace autotune::client
