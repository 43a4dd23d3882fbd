#include "layer.h"

#include "ir/test_data.h"
#include "support/error.h"

namespace autotune::bench {
namespace {

std::vector<float> test_values(const Compute& compute, TensorId tensor) {
  std::vector<float> values(compute.tensors[tensor].elements());
  fill_seeded(values, test_data(compute, tensor));
  return values;
}

class LibraryCall final : public Contender {
 public:
  LibraryCall(Layer layer, std::function<bool()> enqueue)
      : layer_(std::move(layer)), enqueue_(std::move(enqueue)) {}

  std::vector<float> output() override {
    layer_.gpu->poison(layer_.output);
    time_calls(1);
    return layer_.gpu->download(layer_.output);
  }

  void make_constants_cold() override { layer_.gpu->flush_cache(); }

  Seconds time_calls(int64_t calls) override {
    layer_.gpu->hold_back(calls);
    return layer_.gpu->time([&] {
      for (int64_t call = 0; call < calls; ++call) {
        if (!enqueue_()) throw EnvironmentError("it refused a call that it had accepted before");
      }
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
  if (task.definition.at("dtype") != Json("float32")) return std::nullopt;

  const Json::Array& steps = task.definition.at("epilogue").as_array();
  auto step = steps.begin();
  const auto take = [&](const char* name) {
    const bool is_next = step != steps.end() && *step == Json(name);
    if (is_next) ++step;
    return is_next;
  };
  Layer layer{&task, &gpu, take("bias"), take("add"), take("relu")};
  if (step != steps.end()) return std::nullopt;

  const Compute& compute = task.compute;
  const std::vector<float> zeros(compute.tensors[compute.stages.back().output].elements());
  TensorId next = 0;
  layer.input = gpu.upload(test_values(compute, next++));
  layer.weights = gpu.upload(test_values(compute, next++));
  layer.bias = gpu.upload(layer.has_bias ? test_values(compute, next++) : zeros);
  layer.summand = gpu.upload(layer.has_summand ? test_values(compute, next) : zeros);
  layer.output = gpu.upload(zeros);
  return layer;
}

DeviceArray Layer::transposed_weights(int64_t rows, int64_t columns) const {
  const std::vector<float> given = test_values(task->compute, 1);
  std::vector<float> transposed(given.size());
  for (int64_t start = 0; start < std::ssize(given); start += rows * columns) {
    for (int64_t i = 0; i < rows * columns; ++i)
      transposed[start + i % columns * rows + i / columns] = given[start + i];
  }
  return gpu->upload(transposed);
}

void Layer::offer(Selection& selection, const std::string& description, std::function<bool()> enqueue) const {
  // Also a first call outside the timing, since that may load code.
  if (enqueue()) selection.offer({std::make_unique<LibraryCall>(*this, std::move(enqueue)), description});
}

}  // namespace autotune::bench
