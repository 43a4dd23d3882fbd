#include "schedule/words.h"

#include <algorithm>

#include "schedule/algorithms.h"
#include "schedule/convolution.h"
#include "schedule/inlining.h"
#include "schedule/nest.h"
#include "schedule/word_coding.h"

namespace autotune {
namespace {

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
    const Expr right_word = word(right);
    // One product alone always fits. That is twice the work, but weights that are read once stay small.
    const auto of_bytes = [&](int64_t mask) {
      return dot(instruction_,
                 {bitwise(Op::kBitAnd, left_word, integer_constant(mask, DType::kWord)), right_word});
    };
    product.body = may_saturate(instruction_, codings) ? of_bytes(0x00ff00ff) + of_bytes(0xff00ff00)
                                                       : dot(instruction_, {left_word, right_word});
    *std::ranges::find(product.reduce, depth_.name, &Axis::name) = words_;

    // Each product was (a + left zero) * (b + right zero).
    Expr sum = reduced(stage_.dtype());
    if (left.keeps_zero()) sum = sum - share_of_zero(compute_, stages_, stage_, right.factor, left.zero());
    if (right.keeps_zero()) sum = sum - share_of_zero(compute_, stages_, stage_, left.factor, right.zero());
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

bool take_two_words(const Compute& compute, Stage& stage) {
  const DotInstruction& instruction = instruction_of(stage.body);
  const std::vector<Expr> words = stage.body->args;
  for (Axis& axis : stage.reduce) {
    const auto is_depth_of = [&](const Expr& word) {
      return slope(flat_loads(compute, word)->offset(), axis.name) == instruction.steps() &&
             !depends_on(word->guard(), axis.name);
    };
    if (!axis.extent.is_multiple_of(2) || !std::ranges::all_of(words, is_depth_of)) continue;
    axis.extent = axis.extent / 2;
    std::vector<Expr> both;
    for (const int step : {0, 1}) {
      for (const Expr& word : words) both.push_back(substitute(word, {{axis.name, axis.index() * 2 + step}}));
    }
    stage.body = dot(instruction, both);
    return true;
  }
  return false;
}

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

std::optional<Compute> in_pairs_of_words(const Compute& compute, const DotInstruction& instruction) {
  const std::optional<Compute> words = in_words(compute, instruction);
  if (!words) return std::nullopt;
  Compute result = split_phases(*words).value_or(*words);
  bool has_changed = false;
  for (Stage& stage : result.stages)
    has_changed |= stage.body->op == Op::kDot && stage.is_contraction() && take_two_words(result, stage);
  return has_changed ? std::optional(result) : std::nullopt;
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

Expr share_of_zero(Compute& compute, std::vector<Stage>& stages, const Stage& product,
                   const IntegerFactor& factor, const Expr& zero) {
  Stage& sum = stages.emplace_back(sum_of_factor(compute, product, factor));
  Expr total = compute.at(sum.output, sum.indices);
  const auto is_constant = [&](const Expr& load) { return compute.tensors[load->tensor()].is_constant(); };
  if (zero->variables != 0 || zero->is_open || !std::ranges::all_of(parts_of(zero, Op::kLoad), is_constant))
    return zero * total;
  sum.tail = sum.tail * zero;
  return total;
}

}  // namespace autotune
