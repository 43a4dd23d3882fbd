#include "ir/expectation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "ir/quantized_data.h"
#include "ir/rounding.h"
#include "ir/traverse.h"

namespace autotune {
namespace {

// These are shares of the range of a quantised value, which its terms seldom pass.
constexpr double kErrorOfFormula = 0x1p-18;
constexpr double kErrorOfSum = 1e-4;
constexpr double kErrorOfTerm = 4e-7;

// How far a kernel's float may be from that of the reference in float32. Products, conversions and choices
// have one answer. A sum may be fused with a product, and a GPU may divide less exactly.
class FloatErrors {
 public:
  explicit FloatErrors(const Compute& compute) : compute_(compute), stored_(compute.tensors.size()) {}

  // Stages come in order.
  void enter(const Stage& stage) {
    known_.clear();
    double total = of(stage.body);
    if (!stage.reduce.empty() && is_float(stage.dtype()) &&
        (stage.reduction == Reduction::kSum || stage.reduction == Reduction::kProduct)) {
      total += kErrorOfSum + kErrorOfTerm * std::sqrt(static_cast<double>(volume(stage.reduce).most())) +
               rounding_error(compute_.math);
    }
    known_[reduced()->hash] = total;
    // The scheduler may merge the stages, and fold their constants.
    stored_[stage.output] = std::max(of(stage.tail), kErrorOfFormula);
  }

  double of(const Expr& expr) {
    if (expr->is_index() || expr->op == Op::kQuantize) return 0;
    if (expr->op == Op::kLoad) return is_float(expr->dtype()) ? stored_[expr->tensor()] : 0;
    if (const auto known = known_.find(expr->hash); known != known_.end()) return known->second;
    double error = 0;
    for (const Expr& arg : expr->args) error = std::max(error, of(arg));
    if (is_float(expr->dtype()) && !has_one_answer(expr)) error = std::max(error, kErrorOfFormula);
    if (expr->op == Op::kCast && error > 0)
      error = std::max(error, precision_of(static_cast<DType>(expr->integer)));
    return known_[expr->hash] = error;
  }

 private:
  static bool has_one_answer(const Expr& expr) {
    constexpr std::array kExact = {Op::kConstant, Op::kTable, Op::kCast,  Op::kMul,
                                   Op::kMin,      Op::kMax,   Op::kSelect};
    return std::ranges::count(kExact, expr->op) > 0;
  }

  const Compute& compute_;
  std::vector<double> stored_;  // by tensor
  std::unordered_map<uint64_t, double> known_;
};

// The sums that no tie enters are evaluated here, once, and become arguments of the stages that remain.
void evaluate_sums_ahead(std::array<Compute, 2>& variants, TensorValues& arguments, int threads,
                         const Checkpoint& checkpoint) {
  const Stage first = variants[0].stages.front();
  if (first.reduce.empty() || first.body != variants[1].stages.front().body) return;
  Compute sums{.tensors = variants[0].tensors};
  const TensorId id = sums.add({"sums", extents_of(first.spatial), Role::kOutput, first.dtype()});
  Stage& alone = sums.stages.emplace_back(first);
  alone.output = id;
  alone.indices = indices_of(first.spatial);
  alone.tail = reduced(first.dtype());
  arguments.resize(sums.tensors.size());
  arguments[id] = evaluate_reference(sums, arguments, threads, checkpoint, {.rounds = true})[id];
  for (Compute& variant : variants) {
    variant.add(sums.tensors[id]);
    variant.tensors[id].role = Role::kInput;
    variant.stages.front().reduce.clear();
    variant.stages.front().body = variant.at(id, alone.indices);
  }
}

void blank_out(std::string& bytes, size_t position, DType dtype) {
  std::memset(&bytes[position * size_of(dtype)], 0xff, size_of(dtype));
}

// A tolerance of a half about the middle allows both neighbours of a tie, and else one integer. It grows
// where the steps are so fine that most elements are open. A tie that later steps magnify leaves a blank.
Expectation integers_between(const Elements& one, const Elements& other) {
  std::vector<float> middles = one.floats();
  std::vector<float> gaps = other.floats();
  for (size_t i = 0; i < gaps.size(); ++i) {
    const float end = std::exchange(gaps[i], std::abs(gaps[i] - middles[i]));
    middles[i] = (middles[i] + end) / 2;
  }
  float widest = 1;
  while (2 * std::ranges::count_if(gaps, [&](float gap) { return gap > widest; }) > std::ssize(gaps))
    widest *= 2;
  std::string bytes = *Elements(middles).bytes();
  for (size_t i = 0; i < gaps.size(); ++i) {
    if (gaps[i] > widest) blank_out(bytes, i, DType::kFloat32);
  }
  return {{DType::kFloat32, std::move(bytes)}, {.absolute = widest / 2}, true};
}

Expectation where_both_agree(const Elements& one, const Elements& other, Tolerance tolerance) {
  std::string bytes = *one.bytes();
  for (int64_t i = 0; i < one.size(); ++i) {
    if (std::memcmp(one.element(i), other.element(i), size_of(one.dtype())) != 0)
      blank_out(bytes, i, one.dtype());
  }
  return {{one.dtype(), std::move(bytes)}, tolerance, true};
}

}  // namespace

std::optional<Compute> with_ties_broken(const Compute& compute, int direction) {
  if (std::ranges::none_of(compute.stages, quantizes)) return std::nullopt;
  Compute broken = compute;
  FloatErrors errors(compute);
  bool has_open_ties = false;
  const auto shifted = [&](const Expr& old) {
    const double steps = std::ldexp(errors.of(old->args[0]), 8 * size_of(old->dtype()));
    has_open_ties |= steps > 0;
    return steps > 0 ? with_args(old, {old->args[0] + direction * steps, old->args[1]}) : old;
  };
  for (Stage& stage : broken.stages) {
    errors.enter(stage);
    stage.body = rewrite(stage.body, Op::kQuantize, shifted);
    stage.tail = rewrite(stage.tail, Op::kQuantize, shifted);
  }
  return has_open_ties ? std::optional(std::move(broken)) : std::nullopt;
}

bool quantizes_exactly(const Compute& compute) {
  if (std::ranges::none_of(compute.stages, quantizes) || with_ties_broken(compute, 1)) return false;
  FloatErrors errors(compute);
  return std::ranges::all_of(compute.stages, [&](const Stage& stage) {
    errors.enter(stage);
    return is_integer(compute.tensors[stage.output].dtype) && errors.of(stage.tail) == 0;
  });
}

std::vector<Expectation> expectations(const Compute& compute, const TensorValues& arguments, int threads,
                                      const Checkpoint& checkpoint) {
  TensorValues ends[2];
  if (std::optional<Compute> lower = with_ties_broken(compute, -1)) {
    std::array variants = {std::move(*lower), with_ties_broken(compute, 1).value()};
    TensorValues given = arguments;
    evaluate_sums_ahead(variants, given, threads, checkpoint);
    for (size_t i = 0; i < variants.size(); ++i)
      ends[i] = evaluate_reference(variants[i], given, threads, checkpoint, {.rounds = true});
  } else {
    ends[0] = evaluate_reference(compute, arguments, threads, checkpoint,
                                 {.rounds = std::ranges::any_of(compute.stages, quantizes)});
  }
  std::vector<Expectation> all(compute.tensors.size());
  for (TensorId id = 0; id < std::ssize(all); ++id) {
    const Elements& values = ends[0][id];
    if (values.size() == 0) continue;
    const Tolerance tolerance =
        is_float(values.dtype()) ? tolerance_for(compute, id, values.floats(), arguments, threads, checkpoint)
                                 : Tolerance();
    if (ends[1].empty()) {
      all[id] = {values, tolerance};
    } else if (is_integer(values.dtype()) && size_of(values.dtype()) <= 2) {
      all[id] = integers_between(values, ends[1][id]);
    } else {
      all[id] = where_both_agree(values, ends[1][id], tolerance);
    }
  }
  return all;
}

}  // namespace autotune
