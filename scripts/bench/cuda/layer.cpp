#include "layer.h"

#include <cmath>

#include "ir/test_data.h"

namespace autotune::bench {
namespace {

std::vector<float> test_values(const Compute& compute, TensorId tensor) {
  std::vector<float> values(compute.tensors[tensor].elements().fixed());
  fill_seeded(values, test_data(compute, tensor));
  return values;
}

std::optional<Precision> precision_of(const Compute& compute) {
  const DType dtype = compute.tensors[0].dtype;
  if (dtype == DType::kFloat16) return Precision::kFloat16;
  if (dtype != DType::kFloat32) return std::nullopt;
  if (compute.math == Math::kFloat32) return Precision::kFloat32;
  return compute.math == Math::kTf32 ? std::optional(Precision::kTf32) : std::nullopt;
}

// In tuning's tolerances. A library may round a float16 sum before each step of its epilogue, and may cut
// TF32 operands off where we round them.
float slack_of(const Layer& layer) {
  if (layer.precision == Precision::kFloat16 || layer.activation == Activation::kGelu) return 50;
  return layer.precision == Precision::kTf32 ? 8 : 1;
}

class LibraryCall final : public Contender {
 public:
  LibraryCall(Layer layer, std::function<bool()> enqueue)
      : layer_(std::move(layer)), enqueue_(std::move(enqueue)) {}

  std::vector<float> output() override {
    layer_.gpu->poison(layer_.output);
    time_calls(1);
    std::vector<float> values = layer_.gpu->download(layer_.output);
    if (layer_.activation == Activation::kTanh) {
      for (float& value : values) value = std::tanh(value);
    }
    return values;
  }

  void make_constants_cold() override { layer_.gpu->flush_cache(); }

  Seconds time_calls(int64_t calls) override {
    return layer_.gpu->time([&] {
      for (int64_t call = 0; call < calls; ++call) {
        if (!enqueue_()) return false;
      }
      return true;
    });
  }

 private:
  Layer layer_;
  std::function<bool()> enqueue_;
};

}  // namespace

std::optional<Layer> Layer::of(const Task& task, Gpu& gpu) {
  const Json& op = task.definition.at("op");
  if (op != Json("conv") && op != Json("matmul")) return std::nullopt;
  const std::optional<Precision> precision = precision_of(task.compute);
  if (!precision) return std::nullopt;

  const Json::Array& steps = task.definition.at("epilogue").as_array();
  auto step = steps.begin();
  const auto take = [&](const char* name) {
    const bool is_next = step != steps.end() && *step == Json(name);
    if (is_next) ++step;
    return is_next;
  };
  Layer layer{&task, &gpu, *precision, take("bias"), take("add")};
  layer.activation = take("relu")   ? Activation::kRelu
                     : take("gelu") ? Activation::kGelu
                     : take("tanh") ? Activation::kTanh
                                    : Activation::kNone;
  if (step != steps.end()) return std::nullopt;

  const Compute& compute = task.compute;
  const std::vector<float> zeros(compute.tensors[compute.stages.back().output].elements().fixed());
  const auto upload = [&](const std::vector<float>& values) {
    return gpu.upload(values, compute.tensors[0].dtype);
  };
  TensorId next = 0;
  layer.input = upload(test_values(compute, next++));
  layer.weights = upload(test_values(compute, next++));
  layer.bias = upload(layer.has_bias ? test_values(compute, next++) : zeros);
  layer.summand = upload(layer.has_summand ? test_values(compute, next) : zeros);
  layer.output = upload(zeros);
  return layer;
}

DeviceArray Layer::transposed_weights(int64_t rows, int64_t columns) const {
  const std::vector<float> given = test_values(task->compute, 1);
  std::vector<float> transposed(given.size());
  for (int64_t start = 0; start < std::ssize(given); start += rows * columns) {
    for (int64_t i = 0; i < rows * columns; ++i)
      transposed[start + i % columns * rows + i / columns] = given[start + i];
  }
  return gpu->upload(transposed, weights.dtype);
}

void Layer::offer(Selection& selection, const std::string& description, std::function<bool()> enqueue) const {
  selection.widen_slack_to(slack_of(*this));
  // Also a first call outside the timing, since that may load code.
  if (enqueue()) selection.offer({std::make_unique<LibraryCall>(*this, std::move(enqueue)), description});
}

}  // namespace autotune::bench
