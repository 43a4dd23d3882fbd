#include "measure/integer_stress.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/traverse.h"
#include "measure/extreme_operands.h"
#include "schedule/algorithms.h"

namespace autotune {
namespace {

// Of a reference. Beyond this, as for a language model's last layer, only a sample is compared.
constexpr double kMostForWholeOutput = 12e6;
constexpr double kCostOfSample = 3e6;
// So many of a scale's bits make ties common.
constexpr uint32_t kShortScaleMask = 0xfff00000;
constexpr int kMagnifiedOneIn = 3;

bool is_integer_sum(const Stage& stage, const StageOperands& found) {
  return found.operands.size() >= (is_float(stage.dtype()) ? 2U : 1U);
}

class IntegerStress {
 public:
  IntegerStress(const Compute& compute, int threads, const Checkpoint& checkpoint)
      : compute_(compute),
        merged_(inline_stages(compute)),
        threads_(threads),
        checkpoint_(checkpoint),
        usual_(test_arguments(compute)),
        small_(seeded(quantized_data(compute, Sums::kSmall))),
        extreme_(quantized_data(merged_, Sums::kExtreme)) {}

  std::optional<CheckedData> at_extremes(Extremes kind) const {
    bool is_needed = false;
    for_each_sum([&](size_t, const ExtremeOperands& operands) { is_needed |= operands.needs(kind); });
    if (!is_needed) return std::nullopt;
    TensorValues arguments = seeded(extreme_);
    for_each_sum([&](size_t stage, const ExtremeOperands& operands) {
      operands.fill(kind, arguments);
      if (extreme_.stages[stage].bias && quantizes(merged_.stages[stage])) magnify_some(stage, arguments);
    });
    return checked(kind == Extremes::kAlternating ? "inputs that alternate between the ends of their ranges"
                                                  : "inputs at the ends of their ranges",
                   std::move(arguments));
  }

  // A kernel may take a shortcut for just those weights that allow it. Extreme ones never do, so it takes a
  // mix.
  std::optional<CheckedData> with_usual_weights() const {
    TensorValues arguments = usual_;
    bool is_needed = false;
    for_each_sum([&](size_t, const ExtremeOperands& operands) {
      is_needed |= operands.fill_for_usual_weights(arguments);
    });
    if (!is_needed) return std::nullopt;
    return checked("activations at the ends of their range, with random weights", std::move(arguments));
  }

  // Not where the outputs are the sums themselves.
  std::optional<CheckedData> with_small_sums() const {
    const auto is_scaled = [](const Tensor& tensor) {
      return tensor.role == Role::kOutput && (is_float(tensor.dtype) || size_of(tensor.dtype) < 4);
    };
    if (std::ranges::none_of(compute_.tensors, is_scaled)) return std::nullopt;
    TensorValues arguments = small_;
    for (Elements& values : arguments) {
      if (values.dtype() != DType::kFloat32 || !quantizes_exactly(compute_)) continue;
      std::vector<float> scales = values.floats();
      for (float& scale : scales)
        scale = std::bit_cast<float>(std::bit_cast<uint32_t>(scale) & kShortScaleMask);
      values = scales;
    }
    return checked("inputs whose sums are small", std::move(arguments));
  }

 private:
  void for_each_sum(const auto& visit) const {
    for (size_t i = 0; i < merged_.stages.size(); ++i) {
      if (is_integer_sum(merged_.stages[i], extreme_.stages[i]))
        visit(i, ExtremeOperands(merged_, merged_.stages[i], extreme_.stages[i].operands));
    }
  }

  // What is as in the test data shares their bytes.
  TensorValues seeded(const QuantizedData& fitted) const {
    TensorValues arguments = usual_;
    for (TensorId id = 0; id < std::ssize(arguments); ++id) {
      const std::optional<SeededData>& data = fitted.tensors[id];
      if (!data) continue;
      const SeededData usual = test_data(compute_, id);
      if (data->low == usual.low && data->high == usual.high) continue;
      std::string bytes(usual_[id].bytes()->size(), '\0');
      encode_seeded(usual_[id].dtype(), *data, 0, std::as_writable_bytes(std::span(bytes)));
      arguments[id] = {usual_[id].dtype(), std::move(bytes)};
    }
    return arguments;
  }

  // For each element of the stage's bias, the sums a quarter and three quarters of the way along the other
  // axes.
  Elements sums_beside_bias(size_t position, const TensorValues& arguments) const {
    const Expr& bias = extreme_.stages[position].bias;
    const Axis quarter{"$quarter", 2};
    Compute probe = merged_;
    probe.stages.resize(position + 1);
    Stage& stage = probe.stages.back();
    Bindings places;
    std::erase_if(stage.spatial, [&](const Axis& axis) {
      if (depends_on(bias, axis.name)) return false;
      places.emplace_back(axis.name, quarter.index() * (axis.extent.fixed() / 2) + axis.extent.fixed() / 4);
      return true;
    });
    stage.spatial.push_back(quarter);
    stage.body = substitute(stage.body, places);
    stage.tail = reduced(stage.dtype());
    const Tensor& tensor = merged_.tensors[bias->tensor()];
    stage.indices = {tensor.offset(bias->indices()), quarter.index()};
    stage.output = probe.add({"sums", {tensor.elements(), quarter.extent}, Role::kOutput, stage.dtype()});
    return evaluate_reference(probe, arguments, threads_, checkpoint_)[stage.output];
  }

  // In some channels the bias cancels the largest sum, and the scales are those for small sums. There the
  // last bit of an extreme sum reaches the output.
  void magnify_some(size_t stage, TensorValues& arguments) const {
    const Elements sums = sums_beside_bias(stage, arguments);
    const TensorId bias = extreme_.stages[stage].bias->tensor();
    const int64_t channels = arguments[bias].size();
    for (TensorId id = 0; id < std::ssize(arguments); ++id) {
      const DType dtype = arguments[id].dtype();
      if (arguments[id].size() != channels || (id != bias && !is_float(dtype))) continue;
      std::string bytes = *arguments[id].bytes();
      for (int64_t channel = kMagnifiedOneIn - 1; channel < channels; channel += kMagnifiedOneIn) {
        const double sum = std::ranges::max({sums.number(2 * channel), sums.number(2 * channel + 1)}, {},
                                            [](double each) { return std::abs(each); });
        encode_one(dtype, small_[id].number(channel) - (id == bias ? sum : 0),
                   reinterpret_cast<std::byte*>(&bytes[channel * size_of(dtype)]));
      }
      arguments[id] = {dtype, std::move(bytes)};
    }
  }

  CheckedData checked(std::string what, TensorValues arguments) const {
    const bool is_dear = reference_cost(compute_) > kMostForWholeOutput;
    CheckedData data{
        .what = std::move(what),
        .outputs = expected_outputs(compute_, is_dear ? std::optional(kCostOfSample) : std::nullopt, threads_,
                                    checkpoint_, arguments)};
    for (TensorId id = 0; id < std::ssize(arguments); ++id) {
      if (arguments[id].size() > 0 && arguments[id].bytes() != usual_[id].bytes())
        data.inputs[id] = arguments[id];
    }
    return data;
  }

  const Compute& compute_;
  Compute merged_;  // with the same tensors
  int threads_;
  const Checkpoint& checkpoint_;
  TensorValues usual_;
  TensorValues small_;
  QuantizedData extreme_;
};

}  // namespace

bool sums_integers(const Compute& compute) {
  if (!is_quantized(compute)) return false;
  const Compute merged = inline_stages(compute);
  const QuantizedData fitted = quantized_data(merged);
  for (size_t i = 0; i < merged.stages.size(); ++i) {
    if (is_integer_sum(merged.stages[i], fitted.stages[i])) return true;
  }
  return false;
}

std::vector<CheckedData> integer_stress_cases(const Compute& compute, int threads,
                                              const Checkpoint& checkpoint) {
  if (!sums_integers(compute)) return {};
  const IntegerStress stress(compute, threads, checkpoint);
  std::vector<CheckedData> cases;
  for (const Extremes kind : {Extremes::kRuns, Extremes::kOppositeRuns, Extremes::kAlternating}) {
    if (std::optional<CheckedData> data = stress.at_extremes(kind)) cases.push_back(std::move(*data));
  }
  if (std::optional<CheckedData> data = stress.with_usual_weights()) cases.push_back(std::move(*data));
  if (std::optional<CheckedData> data = stress.with_small_sums()) cases.push_back(std::move(*data));
  return cases;
}

}  // namespace autotune
