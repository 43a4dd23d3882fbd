#include "schedule/pairing.h"

#include <algorithm>
#include <cmath>

#include "ir/contraction.h"
#include "schedule/algorithms.h"
#include "schedule/convolution.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

constexpr int64_t kTermsOfStep = 4;  // a pair, and two plain products
// With fewer, preparing the rows and finishing the tiles cost more than the pairs save.
constexpr int64_t kFewestTerms = 32;
constexpr int64_t kFewestFilters = 24;
constexpr int64_t kFewestRows = 8;

// Scales stay so far within float32's range that the product of any two does too.
constexpr double kSmallestScale = 0x1p-60;
constexpr double kGreatestScale = 0x1p60;
// Below it, a row's squares may have underflowed.
constexpr double kFaintestEnergy = 0x1p-100;
// Beside the root mean square of its filter.
constexpr double kIgnoredWeight = 0x1p-10;
// A row's spread is the sum of its magnitudes over its norm: the root of the channels that count. One below
// this has an outlier.
constexpr double kLeastSpread = 2;

constexpr int64_t kExponentBits = 0x7f800000;
constexpr int64_t kBitsOfOne = 0x3f800000;

Expr bits(int64_t value) { return integer_constant(value, DType::kUInt32); }
Expr bits_of(const Expr& number) { return bit_cast(number, DType::kUInt32); }
Expr exponent_of(const Expr& word) {
  return bit_cast(bitwise(Op::kBitAnd, word, bits(kExponentBits)), DType::kFloat32);
}

// The power of two that is at most x, and within the scales' range. A NaN gives the greatest.
Expr scale_below(const Expr& x) { return min(max(exponent_of(bits_of(x)), kSmallestScale), kGreatestScale); }

// A power of two near the root, from 2^-64 to 2^64 whatever x is.
Expr scale_near_root(const Expr& x) {
  return exponent_of(bitwise(Op::kShiftRight, bits_of(exponent_of(bits_of(x))) + bits(kBitsOfOne), 1));
}

class PairWriter {
 public:
  // `stage` has `image` and `weights` as its factors.
  PairWriter(Compute& compute, Stage stage, Expr image, Expr weights, ContractionAxes axes)
      : compute_(compute),
        original_(std::move(stage)),
        image_(std::move(image)),
        weights_(std::move(weights)),
        groups_(std::move(axes.shared)),
        positions_(std::move(axes.own[0])),
        filters_(chain({groups_, axes.own[1]})),
        row_(positions_.size() == 1 ? positions_[0] : Axis{":row", volume(positions_)}),
        rows_(chain({groups_, {row_}})),
        term_{":term", volume(original_.reduce)},
        step_{":step", term_.extent / kTermsOfStep} {}

  std::vector<Stage> stages() && {
    bind_position(at_row_, positions_, row_.index());
    const Side weights = scaled_weights();
    const Side image = scaled_image();
    const auto a = [&](int64_t part) { return quarter(image.scaled, part); };
    const auto b = [&](int64_t part) { return quarter(weights.scaled, part); };
    Stage stage = original_;
    stage.change_expressions([&](const Expr& expr) { return substitute(expr, at_row_); });
    stage.spatial = chain({rows_, {filters_.begin() + std::ssize(groups_), filters_.end()}});
    stage.reduce = {step_};
    stage.body = a(0) * b(0) + a(1) * b(1) + a(2) * b(2) + a(3) * b(3);
    stage.shortcut = {image.spread, weights.spread, (a(0) + b(1)) * (a(1) + b(0)) + a(2) * b(2) + a(3) * b(3),
                      image.correction + weights.correction};
    // A filter of zeros has a unit of 0, and its sum must not come out as -0.
    const auto adds_to_sum = [](const Expr& part) { return std::ranges::count(part->args, reduced()) > 0; };
    const Expr sum = reduced() * (image.unit * weights.unit);
    stage.tail = apply_tail(
        stage.tail, std::ranges::any_of(parts_of(stage.tail, Op::kAdd), adds_to_sum) ? sum : sum + 0.0);
    stages_.push_back(std::move(stage));
    return std::move(stages_);
  }

 private:
  struct Side {
    Expr scaled;  // at `term_`
    Expr unit;    // which undoes that scaling
    Expr correction;
    Expr spread;  // that a row has, or that a filter needs
  };

  Expr quarter(const Expr& element, int64_t part) const {
    return reindex(compute_, element, {{term_.name, step_.index() + step_.extent * part}});
  }

  // Adds a stage, and returns its element.
  Expr add(const std::string& name, Role role, const std::vector<Axis>& axes, const Expr& body,
           const std::vector<Axis>& reduce = {}, Reduction reduction = Reduction::kSum,
           const Expr& tail = reduced()) {
    Stage& stage = stages_.emplace_back(stage_over(compute_, "pairs:" + name, role, axes));
    stage.body = body;
    stage.reduce = reduce;
    stage.reduction = reduction;
    stage.tail = tail;
    return compute_.at(stage.output, stage.indices);
  }

  // The same over `before`, the reduce axes as one, and `after`. Returns the element at `term_`.
  Expr add_by_term(const std::string& name, Role role, const std::vector<Axis>& before,
                   const std::vector<Axis>& after, const Expr& body) {
    Expr element = add(name, role, chain({before, {term_}, after}), body);
    Stage& stage = stages_.back();
    stage.spatial = chain({before, original_.reduce, after});
    stage.indices[before.size()] = term_position();
    return element;
  }

  Expr term_position() const { return linearize(indices_of(original_.reduce), original_.reduce); }

  Side scaled_weights() {
    constexpr Role kAhead = Role::kDerived;
    constexpr Reduction kMax = Reduction::kMax;
    const std::vector<Axis>& terms = original_.reduce;
    const std::vector<Axis> own(filters_.begin() + std::ssize(groups_), filters_.end());
    const Expr size = call(Function::kAbs, weights_);
    const Expr peak = add("peaks", kAhead, filters_, size, terms, kMax, scale_below(reduced()));
    // A channel counts as much as its largest weight does. Half of the pairs change sign, so that their
    // products do not pile up where a Relu has left only positive values.
    const Expr is_turned = all_of({less(term_position(), step_.extent), equal(term_position() % 2, 1)});
    const Expr share =
        add("shares", kAhead, chain({groups_, terms}),
            select(equal(size, 0.0), 0.0, max(size / peak, kSmallestScale)), own, kMax,
            select(equal(reduced(), 0.0), 0.0, scale_below(reduced())) * select(is_turned, -1.0, 1.0));
    shares_ = share;
    const Expr balanced = weights_ / peak / select(equal(share, 0.0), 1.0, share);
    const Expr norm = add("norms", kAhead, filters_, balanced * balanced, terms, Reduction::kSum,
                          select(equal(reduced(), 0.0), 0.0, scale_below(peak * scale_near_root(reduced()))));
    Side side{.unit = norm};
    side.scaled = add_by_term("weights", kAhead, groups_, own,
                              weights_ / max(norm, kSmallestScale) / select(equal(share, 0.0), 1.0, share));
    side.correction = add("filter_pairs", kAhead, filters_, quarter(side.scaled, 0) * quarter(side.scaled, 1),
                          {step_}, Reduction::kSum, -reduced());
    // A filter that ignores n channels still sees a fair part of any row whose spread passes the root of n
    // by 1. One that could not be scaled ignores them all.
    const Expr magnitude =
        call(Function::kAbs, reindex(compute_, side.scaled, {{term_.name, term_position()}}));
    const Expr is_ignored = all_of({less(magnitude, kIgnoredWeight / std::sqrt(real(term_.extent.fixed()))),
                                    logical_not(equal(share, 0.0)), less(0.0, norm)});
    const Expr is_wild = any_of(
        {logical_not(less(magnitude, 4.0)), all_of({less(0.0, norm), at_least(kSmallestScale, norm)})});
    side.spread = add("needs", kAhead, filters_, select(is_wild, kInfinity, select(is_ignored, 1.0, 0.0)),
                      terms, Reduction::kSum, max(call(Function::kSqrt, reduced()) + 1.0, kLeastSpread));
    return side;
  }

  Side scaled_image() {
    constexpr Role kInCall = Role::kTemporary;
    const std::vector<Axis>& terms = original_.reduce;
    const Expr element = substitute(image_, at_row_);
    const Expr weighed = element * shares_;
    const Expr energy = add("energies", kInCall, rows_, weighed * weighed, terms);
    const Expr size = add("sizes", kInCall, rows_, call(Function::kAbs, weighed), terms);
    const Expr is_sound = all_of({less(kFaintestEnergy, energy), less(energy, kInfinity)});
    Side side{.unit = add("units", kInCall, rows_, scale_near_root(energy)),
              .spread = add("spreads", kInCall, rows_,
                            select(is_sound, size / call(Function::kSqrt, energy), 0.0))};
    const Expr scale = add("scales", kInCall, rows_, 1.0 / side.unit);
    side.scaled = add_by_term("rows", kInCall, rows_, {}, element * (shares_ * scale));
    side.correction =
        add("row_pairs", kInCall, rows_, -quarter(side.scaled, 0) * quarter(side.scaled, 1), {step_});
    return side;
  }

  Compute& compute_;
  Stage original_;
  Expr image_;
  Expr weights_;
  std::vector<Axis> groups_;
  std::vector<Axis> positions_;
  std::vector<Axis> filters_;  // with the groups
  Axis row_;                   // all the positions
  std::vector<Axis> rows_;     // with the groups
  Axis term_;                  // all the reduce axes
  Axis step_;
  Bindings at_row_;
  Expr shares_;  // the scale of each channel
  std::vector<Stage> stages_;
};

std::vector<Axis> without_single(std::vector<Axis> axes) {
  std::erase_if(axes, [](const Axis& axis) { return axis.extent == 1; });
  return axes;
}

}  // namespace

std::optional<Compute> in_pairs(const Compute& compute) {
  Stage stage = compute.stages.back();
  if (compute.stages.size() != 1 || !stage.is_contraction() || stage.dtype() != DType::kFloat32 ||
      stage.body->op != Op::kMul)
    return std::nullopt;
  Expr image = stage.body->args[0], weights = stage.body->args[1];
  const auto is_constant = [&](const Expr& load) { return compute.tensors[load->tensor()].is_constant(); };
  if (is_constant(image)) std::swap(image, weights);
  stage.reduce = without_single(stage.reduce);
  ContractionAxes axes = contraction_axes(without_single(stage.spatial), image, weights);
  const std::vector<Axis>& filters = axes.own[1];
  if (is_constant(image) || !is_constant(weights) || weights->is_open || !is_number(image->fill(), 0) ||
      !is_true(weights->guard()) || !are_fixed(extents_of(chain({axes.shared, filters, stage.reduce}))) ||
      filters.size() != 1 || stage.reduce.empty())
    return std::nullopt;
  const int64_t terms = volume(stage.reduce).fixed();
  if (terms < kFewestTerms || terms % kTermsOfStep != 0 || filters[0].extent < kFewestFilters ||
      volume(axes.own[0]).most() < kFewestRows || misplaced(image->indices(), stage.reduce.back()) ||
      misplaced(stage.indices, filters[0]))
    return std::nullopt;

  Compute result = compute;
  result.stages = PairWriter(result, stage, image, weights, std::move(axes)).stages();
  return result;
}

}  // namespace autotune
