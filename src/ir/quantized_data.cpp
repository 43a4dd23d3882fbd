#include "ir/quantized_data.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>
#include <utility>

#include "ir/traverse.h"

namespace autotune {
namespace {

// A quantised value's range is this many of its deviations.
constexpr double kDeviationsInRange = 6;
// Sums of this size get a scale of 2 or more.
constexpr double kSmallSum = 10;
// A product at the ends of its operands' ranges is 3 to 12 times a usual one.
constexpr double kExtremeProduct = 4;
constexpr double kScaleSpread = 0.3;
constexpr double kLargestBias = 0x1p30;
// The greatest of more integers than this is nearly always the same.
constexpr double kFewRivals = 16;

struct Moments {
  double mean = 0;
  double deviation = 0;

  // Never 0, since it divides.
  double rms() const { return mean == 0 && deviation == 0 ? 1 : std::hypot(mean, deviation); }
};

Moments moments_of_product(Moments a, Moments b) {
  return {a.mean * b.mean, std::hypot(a.deviation * b.deviation, a.deviation * b.mean, a.mean * b.deviation)};
}

Moments moments_of_data(const SeededData& data, DType dtype) {
  const double width = data.high - data.low;
  if (is_float(dtype)) return {data.low + width / 2, width / std::sqrt(12.0)};
  if (width > 16) return {data.low + (width - 1) / 2, width / std::sqrt(12.0)};
  const double first = std::floor(data.low);
  double mean = 0;
  double square = 0;
  for (int step = 0; width > 0 && first + step < data.high; ++step) {
    const double share =
        (std::min<double>(first + step + 1, data.high) - std::max<double>(first + step, data.low)) / width;
    mean += share * step;
    square += share * step * step;
  }
  return {first + mean, std::sqrt(std::max(square - mean * mean, 0.0))};
}

bool is_narrow_integer(DType dtype) { return is_integer(dtype) && size_of(dtype) <= 2; }

Expr without_casts(const Expr& expr) { return expr->op == Op::kCast ? without_casts(expr->args[0]) : expr; }

void collect_terms(const Expr& sum, std::vector<Expr>& terms) {
  if (sum->op != Op::kAdd) return terms.push_back(sum);
  for (const Expr& term : sum->args) collect_terms(term, terms);
}

// What is wanted of a value.
struct Wish {
  double size = 1;
  bool is_scale = false;
  bool is_offset_later = false;  // then the size is that of its deviation alone
};

class DataFitter {
 public:
  // With a `reach`, the operands of sums stray no further than that from their zero points.
  DataFitter(const Compute& compute, Sums sums, std::optional<double> reach)
      : compute_(compute), sums_(sums), reach_(reach), stored_(compute.tensors.size()) {
    data_.tensors.resize(compute.tensors.size());
    for (const Stage& stage : compute.stages) fit_stage(stage);
  }

  const QuantizedData& data() const { return data_; }
  // Before any scale.
  double largest_sum() const { return largest_sum_; }

 private:
  void fit_stage(const Stage& stage) {
    stage_ = &stage;
    known_.clear();
    data_.stages.emplace_back();
    if (stage.reduce.empty()) {
      stored_[stage.output] = fit(apply_tail(stage.tail, stage.body), {});
      return;
    }
    is_reducing_ = true;
    const Moments total = fit_reduction(stage);
    is_reducing_ = false;
    known_[reduced()->hash] = total;
    stored_[stage.output] = fit(stage.tail, {});
  }

  Moments fit_reduction(const Stage& stage) {
    if (stage.is_contraction() && is_float(stage.dtype())) return {0, 1};  // as test_data has it
    if (stage.reduction != Reduction::kSum) return fit(stage.body, {});
    const bool is_extreme = sums_ == Sums::kExtreme;
    const double growth = is_extreme ? kExtremeProduct * terms() : std::sqrt(terms());
    const Moments term = fit(stage.body, {1 / growth});
    std::optional<Moments> product;
    for (const auto& [tensor, operand] : std::exchange(factors_, {}))
      product = product ? moments_of_product(*product, operand) : operand;
    if (product) largest_sum_ = std::max(largest_sum_, summed(*product).rms());
    return is_extreme ? Moments{0, term.rms() * growth} : summed(term);
  }

  double terms() const { return static_cast<double>(std::max<int64_t>(volume(stage_->reduce).most(), 1)); }
  Moments summed(Moments term) const { return {term.mean * terms(), term.deviation * std::sqrt(terms())}; }
  bool is_summing() const { return is_reducing_ && stage_->reduction == Reduction::kSum; }

  Moments fit(const Expr& expr, Wish wish) {
    if (const auto known = known_.find(expr->hash); known != known_.end()) return known->second;
    const Moments moments = fit_anew(expr, wish);
    return known_[expr->hash] = moments;
  }

  Moments fit_anew(const Expr& expr, Wish wish) {
    if (expr->is_index()) return {0, 1};
    const std::vector<Expr>& args = expr->args;
    switch (expr->op) {
      case Op::kConstant:
        return {is_float(expr->dtype()) ? expr->number : static_cast<double>(expr->integer)};
      case Op::kLoad: return fit_load(expr, wish);
      case Op::kCast: return fit(args[0], wish);
      case Op::kMul:
      case Op::kDiv: return fit_product(expr, wish);
      case Op::kAdd: return fit_sum(args[0], args[1], wish);
      case Op::kSub: return fit_difference(args[0], args[1], wish);
      case Op::kQuantize: return fit_quantized(expr);
      case Op::kMin:
      case Op::kMax: return fit_either(args[0], args[1], wish);
      case Op::kSelect: fit(args[0], {}); return fit_either(args[1], args[2], wish);
      case Op::kBitAnd:
      case Op::kShiftRight: return fit_field(expr);
      default: break;
    }
    for (const Expr& arg : args) fit(arg, {});
    return {0, 1};
  }

  const Tensor& tensor_of(const Expr& load) const { return compute_.tensors[load->tensor()]; }
  bool is_free(const Expr& expr) const {
    return expr->op == Op::kLoad && tensor_of(expr).is_argument() && !data_.tensors[expr->tensor()];
  }

  // Whether each point reads another element, as it does not of a scale or a zero point.
  bool is_streamed(const Expr& load) const {
    return tensor_of(load).elements().most() > 1 && parts_of(load, Op::kFloorDiv).empty() &&
           std::ranges::all_of(is_reducing_ ? stage_->reduce : stage_->spatial, [&](const Axis& axis) {
             return axis.extent == 1 || depends_on(load, axis.name);
           });
  }

  // Integers stay within their promised range.
  Moments give(const Expr& load, double low, double high) {
    const Tensor& tensor = tensor_of(load);
    SeededData data{static_cast<uint64_t>(load->tensor()) + 1, static_cast<float>(low),
                    static_cast<float>(high)};
    if (is_narrow_integer(tensor.dtype) || tensor.values) {
      const SeededData all = any_integers(tensor, load->tensor());
      data.low = std::clamp(data.low, all.low, all.high);
      data.high = std::clamp(data.high, all.low, all.high);
    }
    data_.tensors[load->tensor()] = data;
    return moments_of_data(data, tensor.dtype);
  }

  Moments give_around(const Expr& load, double centre, double reach) {
    return give(load, std::round(centre) - reach, std::round(centre) + 0.99 + reach);
  }

  Moments fit_load(const Expr& load, Wish wish) {
    const Tensor& tensor = tensor_of(load);
    if (!tensor.is_argument()) return stored_[load->tensor()];
    const std::optional<SeededData>& given = data_.tensors[load->tensor()];
    if (given) return moments_of_data(*given, tensor.dtype);
    if (is_integer(tensor.dtype)) return fit_integers(load);
    if (!wish.is_scale) return moments_of_data({}, DType::kFloat32);
    const double size = std::max(wish.size, 8 * least_positive(tensor.dtype));
    return give(load, size * (1 - kScaleSpread), size * (1 + kScaleSpread));
  }

  Moments fit_integers(const Expr& load) {
    const Tensor& tensor = tensor_of(load);
    SeededData all = any_integers(tensor, load->tensor());
    // Trained weights keep well inside a promised range, and a kernel may be the faster for it.
    constexpr double kUsualMargin = 0.2;
    const bool is_trained = sums_ == Sums::kUsual && is_summing() && tensor.values && tensor.is_constant();
    const double margin = is_trained ? std::floor(kUsualMargin * (all.high - all.low)) : 0;
    const Moments moments = give(load, all.low + margin, all.high - margin);
    if (is_summing()) {
      data_.stages.back().operands.push_back({load});
      return factors_[load->tensor()] = reach_ && !is_unpacking_ ? give_around(load, 0, *reach_) : moments;
    }
    if (is_reducing_ && terms() > kFewRivals && is_narrow_integer(tensor.dtype) && !tensor.values) {
      // All but a few saturate at the losing end.
      const auto beyond = static_cast<float>((all.high - all.low) * std::min(terms() / 4, 1e4));
      if (stage_->reduction == Reduction::kMax) all.low -= beyond;
      if (stage_->reduction == Reduction::kMin) all.high += beyond;
      data_.tensors[load->tensor()] = all;
    }
    return moments;
  }

  // Some bits of an integer.
  Moments fit_field(const Expr& expr) {
    const bool was_unpacking = std::exchange(is_unpacking_, true);
    Moments field = fit(expr->args[0], {});
    const double other = fit(expr->args[1], {}).mean;
    is_unpacking_ = was_unpacking;
    if (expr->args[1]->op != Op::kConstant) return field;
    field = expr->op == Op::kBitAnd ? Moments{other / 2, (other + 1) / std::sqrt(12.0)}
                                    : moments_of_product(field, {std::exp2(-other)});
    if (SummedOperand* operand = operand_in(expr)) factors_[operand->load->tensor()] = field;
    return field;
  }

  SummedOperand* operand_in(const Expr& expr) {
    if (!is_summing()) return nullptr;
    const std::vector<Expr> loads = parts_of(expr, Op::kLoad);
    const auto found =
        std::ranges::find_first_of(data_.stages.back().operands, loads, {}, &SummedOperand::load);
    return found != data_.stages.back().operands.end() ? &*found : nullptr;
  }

  // Never in the very middle, where leaving it out or mixing up two of them would change nothing.
  Moments fit_zero_point(const Expr& zero, Moments of, bool must_be_uniform) {
    const Expr& load = without_casts(zero);
    if (!is_free(load) || is_streamed(load)) return fit(zero, {});
    if (must_be_uniform || tensor_of(load).elements().most() == 1) {
      const double value = std::round(of.mean + (3 + load->tensor() % 8) * std::min(of.deviation / 64, 1.0));
      return give(load, value, value);
    }
    return give_around(load, of.mean, 4);
  }

  Moments fit_difference(const Expr& a, const Expr& b, Wish wish) {
    if (is_of_floats(a) ||
        (is_float(b->dtype()) && without_casts(b)->op != Op::kLoad && b->op != Op::kConstant)) {
      const Moments left = fit(a, wish);
      const Moments right = fit(b, wish);
      return {left.mean - right.mean, std::hypot(left.deviation, right.deviation)};
    }
    const Expr& element = without_casts(a);
    const bool is_narrowed = reach_ && is_summing() && is_free(element);
    Moments left = fit(a, wish);
    if (is_narrowed) left = moments_of_data(any_integers(tensor_of(element), 0), element->dtype());
    const bool has_zero_point = is_free(without_casts(b)) && !is_streamed(without_casts(b));
    const Moments zero = fit_zero_point(b, left, is_narrowed);
    if (is_narrowed) left = give_around(element, zero.mean, *reach_);
    const Moments difference{left.mean - zero.mean, std::hypot(left.deviation, zero.deviation)};
    if (SummedOperand* operand = operand_in(a)) {
      if (has_zero_point) operand->zero_point = without_casts(b)->tensor();
      factors_[operand->load->tensor()] = difference;
    }
    return difference;
  }

  bool is_bias(const Expr& expr) const {
    return is_free(expr) && is_integer(expr->dtype()) && !is_narrow_integer(expr->dtype()) && !is_reducing_;
  }

  // Of quantize(a * p + b * q + offset), where the offset stands for all the zero points.
  void fit_offset(const Expr& sum, Moments wanted) {
    std::vector<Expr> terms;
    collect_terms(sum, terms);
    const auto offset =
        std::ranges::find_if(terms, [&](const Expr& term) { return is_free(term) && !is_streamed(term); });
    if (offset == terms.end() || terms.size() == 1) return;
    const double size = wanted.deviation / std::sqrt(static_cast<double>(terms.size() - 1));
    double rest = wanted.mean;
    for (const Expr& term : terms) rest -= term == *offset ? 0 : fit(term, {size, false, true}).mean;
    give(*offset, rest - size / 4, rest + size / 4);
  }

  Moments fit_sum(const Expr& a, const Expr& b, Wish wish) {
    if (is_bias(a) && !is_bias(b)) return fit_sum(b, a, wish);
    wish.size /= std::sqrt(2.0);
    const Moments left = fit(a, wish);
    Moments right;
    if (is_bias(b)) {
      const double reach = std::clamp(left.deviation, 2.0, kLargestBias / 2);
      right = give_around(b, std::clamp(-left.mean, -kLargestBias, kLargestBias), reach);
      if (a->op == Op::kVariable) data_.stages.back().bias = b;
    } else {
      right = fit(b, wish);
    }
    return {left.mean + right.mean, std::hypot(left.deviation, right.deviation)};
  }

  // Whether it is made of float arguments, and of nothing that has been calculated or was an integer.
  bool is_of_floats(const Expr& expr) const {
    const std::vector<Expr> loads = parts_of(expr, Op::kLoad);
    return !loads.empty() && !depends_on(expr, reduced()->name) &&
           std::ranges::all_of(loads, [&](const Expr& load) {
             return tensor_of(load).is_argument() && is_float(tensor_of(load).dtype);
           });
  }

  bool is_scale_of(const Expr& factor, const Expr& other) const {
    if (!is_of_floats(factor)) return false;
    const bool streams =
        std::ranges::any_of(parts_of(factor, Op::kLoad), [&](const Expr& load) { return is_streamed(load); });
    return !streams || (!is_reducing_ && !is_of_floats(other) && other->op != Op::kConstant);
  }

  bool has_free_scale(const Expr& expr) const {
    return std::ranges::any_of(parts_of(expr, Op::kLoad), [&](const Expr& load) {
      return is_free(load) && is_float(load->dtype()) && !(is_reducing_ && is_streamed(load));
    });
  }

  // One side is left at a size of 1, if it can be, and the other makes up the rest.
  Moments fit_product(const Expr& expr, Wish wish) {
    const Expr& a = expr->args[0];
    const Expr& b = expr->args[1];
    const bool divides = expr->op == Op::kDiv;
    const bool scales[] = {wish.is_scale || is_scale_of(a, b), wish.is_scale || is_scale_of(b, a)};
    Moments left;
    Moments right;
    if (has_free_scale(b) && (scales[1] || !scales[0])) {
      left = fit(a, {1, wish.is_scale});
      const double size = wish.is_offset_later ? Moments{0, left.deviation}.rms() : left.rms();
      right = fit(b, {divides ? size / wish.size : wish.size / size, scales[1]});
    } else {
      right = fit(b, {1, wish.is_scale});
      left = fit(a, {divides ? wish.size * right.rms() : wish.size / right.rms(), scales[0]});
    }
    return moments_of_product(left, divides ? Moments{1 / right.rms()} : right);
  }

  Moments fit_either(const Expr& a, const Expr& b, Wish wish) {
    const Moments first = fit(a, wish);
    const Moments second = fit(b, wish);
    return second.deviation > first.deviation ? second : first;
  }

  Moments fit_quantized(const Expr& expr) {
    const auto [least, most] = Tensor{.dtype = expr->dtype()}.range();
    const Moments whole{static_cast<double>(least + most) / 2,
                        static_cast<double>(most - least) / kDeviationsInRange};
    const Moments zero = fit_zero_point(expr->args[1], whole, false);
    fit_offset(expr->args[0], {whole.mean - zero.mean, whole.deviation});
    const Moments value = fit(expr->args[0], {whole.deviation});
    return {value.mean + zero.mean, std::min(value.deviation, 2 * whole.deviation)};
  }

  const Compute& compute_;
  Sums sums_;
  std::optional<double> reach_;
  QuantizedData data_;
  std::vector<Moments> stored_;  // by tensor
  double largest_sum_ = 0;
  // Of the stage in hand:
  const Stage* stage_ = nullptr;
  std::unordered_map<uint64_t, Moments> known_;
  std::map<TensorId, Moments> factors_;  // each operand, unpacked and less its zero point
  bool is_reducing_ = false;
  bool is_unpacking_ = false;
};

}  // namespace

bool quantizes(const Stage& stage) {
  return !parts_of(stage.body, Op::kQuantize).empty() || !parts_of(stage.tail, Op::kQuantize).empty();
}

bool is_quantized(const Compute& compute) {
  return std::ranges::any_of(compute.tensors, is_narrow_integer, &Tensor::dtype) ||
         std::ranges::any_of(compute.stages, quantizes);
}

QuantizedData quantized_data(const Compute& compute, Sums sums) {
  if (sums != Sums::kSmall) return DataFitter(compute, sums, std::nullopt).data();
  // Below 1, a reach makes the operands sparse.
  constexpr double kLeastReach = 1e-3;
  for (double reach = kSmallSum;; reach *= 0.75) {
    const DataFitter fitter(compute, sums, reach);
    if (fitter.largest_sum() <= kSmallSum || reach < kLeastReach) return fitter.data();
  }
}

SeededData any_integers(const Tensor& tensor, TensorId id) {
  constexpr int64_t kModest = 1000;
  Range range{is_unsigned(tensor.dtype) ? 0 : -kModest, kModest};
  if (is_narrow_integer(tensor.dtype) || tensor.values) range = tensor.range();
  // A draw is rounded down. It stops short of the next integer, to which a float32 could round it.
  return {static_cast<uint64_t>(id) + 1, static_cast<float>(range.least),
          static_cast<float>(static_cast<double>(range.most) + 0.99)};
}

}  // namespace autotune
