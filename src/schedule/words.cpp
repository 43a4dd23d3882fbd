#include "schedule/words.h"

#include <algorithm>

#include "schedule/convolution.h"
#include "schedule/inlining.h"
#include "schedule/nest.h"

namespace autotune {
namespace {

bool lies_within(const Range& inner, const Range& outer) {
  return inner.least >= outer.least && inner.most <= outer.most;
}

Range shifted(const Range& range, int64_t by) { return {range.least + by, range.most + by}; }

Range range_of_type(DType dtype) { return Tensor{.dtype = dtype}.range(); }

std::vector<Axis> axes_within(const Expr& expr, std::vector<Axis> axes) {
  std::erase_if(axes, [&](const Axis& axis) { return !depends_on(expr, axis.name); });
  return axes;
}

// How an operand's elements come to be of the instruction's type.
struct WordCoding {
  IntegerFactor factor;  // a float has no zero point
  DType dtype = DType::kInt8;
  bool loses_zero = false;
  int64_t shift = 0;  // added to each byte, so that a signed one becomes unsigned or the reverse
  Range range;        // of what is stored

  bool keeps_zero() const { return !loses_zero && (shift != 0 || !is_number(factor.zero, 0)); }
  Expr zero() const { return factor.zero + integer_constant(shift, DType::kInt32); }
  // Padding then holds the zero point, where otherwise it is skipped.
  bool is_padded() const { return keeps_zero() && !is_true(factor.load->guard()); }

  Expr encoded(const Expr& element) const {
    if (is_float(dtype)) return element;
    return cast(element, dtype) + (loses_zero ? -cast(factor.zero, dtype) : integer_constant(shift, dtype));
  }
};

std::optional<WordCoding> coding_for(const Compute& compute, const IntegerFactor& factor, DType dtype) {
  WordCoding coding{factor, dtype};
  if (is_float(dtype)) return coding;
  const Range room = range_of_type(dtype);
  if (size_of(dtype) > 1) {
    coding.loses_zero = !is_number(factor.zero, 0);
    coding.range = range_of(compute, factor);
    return lies_within(coding.range, room) ? std::optional(coding) : std::nullopt;
  }
  const Tensor& tensor = compute.tensors[factor.load->tensor()];
  if (size_of(tensor.dtype) > 1 || tensor.dtype != factor.load->dtype()) return std::nullopt;
  if (!lies_within(tensor.range(), room)) coding.shift = room.least - range_of_type(tensor.dtype).least;
  coding.range = shifted(tensor.range(), coding.shift);
  if (!coding.is_padded()) return coding;
  const Range padding = shifted(range_of_value(compute, factor.zero), coding.shift);
  coding.range = {std::min(coding.range.least, padding.least), std::max(coding.range.most, padding.most)};
  const bool is_guarded_by_bounds = factor.load->guard() == tensor.contains(factor.load->indices());
  return is_guarded_by_bounds && lies_within(coding.range, room) ? std::optional(coding) : std::nullopt;
}

// The left one is never negative.
bool pairs_fit_16_bits(const Range& left, const Range& right) {
  return lies_within({2 * left.most * std::min<int64_t>(right.least, 0), 2 * left.most * right.most},
                     range_of_type(DType::kInt16));
}

// For the instruction's left operand and its right.
std::optional<std::array<WordCoding, 2>> codings_for(const Compute& compute, const Stage& stage,
                                                     const DotInstruction& instruction) {
  std::optional<std::array<IntegerFactor, 2>> factors;
  if (!is_float(instruction.left)) {
    factors = integer_factors(stage);
  } else if (compute.math == Math::kBFloat16 && multiplies_float32(compute, stage) &&
             std::ranges::all_of(stage.body->args, [](const Expr& e) { return is_number(e->fill(), 0); })) {
    const Expr none = structural_zero(DType::kInt32);
    factors = {{{stage.body->args[0], none}, {stage.body->args[1], none}}};
  }
  if (!factors) return std::nullopt;
  auto& [first, second] = *factors;
  const auto rank = [&](const IntegerFactor& factor) {
    const Tensor& tensor = compute.tensors[factor.load->tensor()];
    return std::pair(!is_unsigned(tensor.dtype), tensor.is_constant());
  };
  if (rank(second) < rank(first)) std::swap(first, second);
  const std::optional<WordCoding> left = coding_for(compute, first, instruction.left);
  const std::optional<WordCoding> right = coding_for(compute, second, instruction.right);
  if (!left || !right || (instruction.sums_in_16_bits && !pairs_fit_16_bits(left->range, right->range)))
    return std::nullopt;
  return std::array{*left, *right};
}

// Whether several points of the stage meet at one place along that dimension, as a convolution's taps do.
bool is_window(const Compute& compute, const Stage& stage, const Expr& load, size_t dimension) {
  const std::vector<Axis> axes =
      axes_within(load->indices()[dimension], chain({stage.spatial, stage.reduce}));
  return axes.size() > 1 && volume(axes).most() > compute.tensors[load->tensor()].shape[dimension].most();
}

// The longest reduce axis that is no window's.
std::optional<Axis> depth_of(const Compute& compute, const Stage& stage,
                             const std::array<WordCoding, 2>& codings) {
  std::optional<Axis> depth;
  for (const Axis& axis : stage.reduce) {
    const auto runs_through = [&](const WordCoding& coding) {
      const Expr& load = coding.factor.load;
      const std::vector<Expr> indices = load->indices();
      for (size_t d = 0; d < indices.size(); ++d) {
        if (depends_on(indices[d], axis.name) && is_window(compute, stage, load, d)) return false;
      }
      return depends_on(load, axis.name) && !depends_on(load->guard(), axis.name) &&
             parts_of(load, Op::kToIndex).empty();
    };
    if (std::ranges::all_of(codings, runs_through) && (!depth || axis.extent.most() > depth->extent.most()))
      depth = axis;
  }
  return depth;
}

class WordRewriter {
 public:
  WordRewriter(Compute& compute, Stage stage, const DotInstruction& instruction, Axis depth)
      : compute_(compute),
        stage_(std::move(stage)),
        instruction_(instruction),
        depth_(std::move(depth)),
        words_{depth_.name, ceil_div(depth_.extent, instruction.steps())} {}

  std::vector<Stage> stages(const std::array<WordCoding, 2>& codings) && {
    const auto& [left, right] = codings;
    Stage product = stage_;
    const Expr left_word = word(left);
    product.body = dot(instruction_, {left_word, word(right)});
    *std::ranges::find(product.reduce, depth_.name, &Axis::name) = words_;

    // Each product was (a + left zero) * (b + right zero).
    Expr sum = reduced(stage_.dtype());
    if (left.keeps_zero()) sum = sum - left.zero() * total(right);
    if (right.keeps_zero()) sum = sum - right.zero() * total(left);
    if (left.keeps_zero() && right.keeps_zero())
      sum = sum - left.zero() * right.zero() * cast(Expr(volume(stage_.reduce)), DType::kInt32);
    product.tail = apply_tail(stage_.tail, sum);

    // What runs in each call stays together, so that it can be fused.
    std::ranges::stable_partition(
        stages_, [&](const Stage& stage) { return compute_.tensors[stage.output].is_constant(); });
    stages_.push_back(std::move(product));
    return std::move(stages_);
  }

 private:
  Expr total(const WordCoding& coding) {
    const Stage& sum = stages_.emplace_back(sum_of_factor(compute_, stage_, coding.factor));
    return compute_.at(sum.output, sum.indices);
  }

  Expr word(const WordCoding& coding) {
    const Expr& original = coding.factor.load;
    const DType stored = compute_.tensors[original->tensor()].dtype;
    const bool is_read_in_place = size_of(stored) == size_of(coding.dtype) && !coding.loses_zero &&
                                  coding.shift == 0 && !coding.is_padded() &&
                                  depth_.extent.is_multiple_of(instruction_.steps()) &&
                                  slope(flat_loads(compute_, original)->offset(), depth_.name) == 1;
    const Expr element = is_read_in_place ? original : copied(coding);
    return substitute(
        load(element->tensor(), element->indices(), element->guard(), structural_zero(DType::kWord)),
        {{depth_.name, words_.index() * instruction_.steps()}});
  }

  // The places that a window reaches, on padding or not.
  std::pair<int64_t, Dim> reach_of(const Expr& index) const {
    const int64_t first = index->range.least;
    if (!index->is_open) return {first, index->range.most - first + 1};
    Expr last = index;
    for (const Axis& axis : axes_within(index, chain({stage_.spatial, stage_.reduce})))
      last = substitute(last, {{axis.name, slope(index, axis.name) < 0 ? Expr(0) : Expr(axis.extent - 1)}});
    return {first, max(Dim(last) - first + 1, 0)};
  }

  // Adds a stage that copies the operand, with the depth last and in whole words. Returns the element there.
  Expr copied(const WordCoding& coding) {
    const Expr& original = coding.factor.load;
    const Tensor source = compute_.tensors[original->tensor()];
    std::vector<Expr> from = original->indices();
    std::vector<Axis> axes;
    std::vector<Expr> places;
    const auto add_axes_of = [&](const Expr& expr) {
      for (const Axis& axis : axes_within(expr, chain({stage_.spatial, stage_.reduce}))) {
        if (axis.name == depth_.name || std::ranges::count(axes, axis.name, &Axis::name) > 0) continue;
        axes.push_back(axis);
        places.push_back(axis.index());
      }
    };
    for (size_t d = 0; d < from.size(); ++d) {
      if (!is_window(compute_, stage_, original, d)) {
        add_axes_of(from[d]);
        continue;
      }
      const auto [first, extent] = coding.is_padded() ? reach_of(from[d]) : std::pair(0L, source.shape[d]);
      axes.push_back({":d" + std::to_string(d), extent});
      places.push_back(from[d] - first);
      from[d] = axes.back().index() + first;
    }
    if (coding.loses_zero || coding.is_padded()) add_axes_of(coding.factor.zero);
    const Axis whole{depth_.name, words_.extent * instruction_.steps()};
    axes.push_back(whole);
    places.push_back(depth_.index());

    for (Expr& index : from) index = substitute(index, {{depth_.name, whole.index()}});
    const Expr is_within = less(whole.index(), depth_.extent);
    const Expr element = compute_.at(original->tensor(), from, structural_zero(), is_within);
    Expr value = coding.encoded(element);
    if (coding.is_padded()) value = select(source.contains(from), value, cast(coding.zero(), coding.dtype));
    if (value != element) value = select(is_within, value, 0);
    Stage& copy = stages_.emplace_back(stage_over(compute_, source.name + "_words", Role::kTemporary, axes));
    copy.body = value;
    copy.tail = reduced(value->dtype());
    compute_.tensors[copy.output].dtype = coding.dtype;
    hoist_if_constant(compute_, copy);
    return load(copy.output, places, coding.is_padded() ? Expr::boolean(true) : original->guard(),
                structural_zero(coding.dtype));
  }

  Compute& compute_;
  Stage stage_;
  const DotInstruction& instruction_;
  Axis depth_;
  Axis words_;
  std::vector<Stage> stages_;
};

}  // namespace

std::optional<Compute> in_words(const Compute& compute, const DotInstruction& instruction) {
  Compute result = compute;
  result.stages.clear();
  bool has_changed = false;
  for (const Stage& stage : compute.stages) {
    const auto codings = codings_for(compute, stage, instruction);
    const std::optional<Axis> depth = codings ? depth_of(compute, stage, *codings) : std::nullopt;
    if (!depth || compute.tensors[stage.output].is_constant()) {
      result.stages.push_back(stage);
      continue;
    }
    for (Stage& part : WordRewriter(result, stage, instruction, *depth).stages(*codings))
      result.stages.push_back(std::move(part));
    has_changed = true;
  }
  return has_changed ? std::optional(result) : std::nullopt;
}

Range range_of_value(const Compute& compute, const Expr& value) {
  if (value->op == Op::kConstant) return {value->integer, value->integer};
  const Expr& inner = value->op == Op::kCast ? value->args[0] : value;
  if (inner->op != Op::kLoad || !is_integer(inner->dtype()) || size_of(inner->dtype()) > 2)
    return range_of_type(DType::kInt32);
  const Tensor& tensor = compute.tensors[inner->tensor()];
  const bool is_as_stored = tensor.dtype == inner->dtype() && is_number(inner->fill(), 0);
  return is_as_stored ? tensor.range() : range_of_type(inner->dtype());
}

Range range_of(const Compute& compute, const IntegerFactor& factor) {
  const Range element = range_of_value(compute, factor.load);
  const Range zero = range_of_value(compute, factor.zero);
  return {std::min<int64_t>(element.least - zero.most, 0), std::max<int64_t>(element.most - zero.least, 0)};
}

Stage sum_of_factor(Compute& compute, const Stage& product, const IntegerFactor& factor) {
  const Expr value = value_of(factor);
  Stage sum = stage_over(compute, compute.tensors[factor.load->tensor()].name + "_sums", Role::kTemporary,
                         axes_within(value, product.spatial));
  sum.reduce = product.reduce;
  sum.body = value;
  sum.tail = reduced(DType::kInt32);
  compute.tensors[sum.output].dtype = DType::kInt32;
  hoist_if_constant(compute, sum);
  return sum;
}

}  // namespace autotune
