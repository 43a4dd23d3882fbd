#include "schedule/depthwise.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "schedule/algorithms.h"
#include "schedule/convolution.h"
#include "schedule/inlining.h"
#include "schedule/word_coding.h"
#include "schedule/words.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

// The reduce axis whose taps share words, and the image's dimension that it runs along.
struct WordTaps {
  Axis axis;
  size_t dimension = 0;
};

// That which fills its words best. Of equals it is the outermost, along which rows lie furthest apart.
std::optional<WordTaps> choose_word_taps(const Stage& stage, const Expr& image, int steps) {
  const auto filling = [&](const Axis& axis) {
    return real(axis.extent.fixed()) / real(round_up(axis.extent.fixed(), steps));
  };
  const std::vector<Expr> indices = image->indices();
  std::optional<WordTaps> best;
  for (size_t d = 0; d < indices.size(); ++d) {
    for (const Axis& axis : axes_within(indices[d], stage.reduce)) {
      const auto uses = [&](const Expr& index) { return depends_on(index, axis.name); };
      if (axis.extent.is_fixed() && std::ranges::count_if(indices, uses) == 1 &&
          (!best || filling(axis) > filling(best->axis)))
        best = {axis, d};
    }
  }
  return best;
}

// Neighbouring places of the result, whose windows all lie within the same words. Three taps leave room in a
// word of four for a second place, which halves the interleaving.
struct SharedWords {
  Axis position;
  int64_t stride = 1;
  int64_t places = 1;
};

std::optional<SharedWords> find_shared_words(const Stage& stage, const Expr& image, const Expr& weights,
                                             const WordTaps& taps, int steps) {
  constexpr int64_t kLeastUsedForOneWasted = 10;
  const std::vector<Expr> indices = image->indices();
  const Expr& index = indices[taps.dimension];
  const std::vector<Axis> positions = axes_within(index, stage.spatial);
  if (positions.size() != 1 || slope(index, taps.axis.name) != 1) return std::nullopt;
  const Axis& position = positions.front();
  const int64_t stride = slope(index, position.name).value_or(0);
  const auto uses = [&](const Expr& other) { return depends_on(other, position.name); };
  // The vectors may have to run along the last axis.
  const auto is_later = [&](const Axis& axis) { return axis.extent.most() > 1; };
  const auto place = std::ranges::find(stage.spatial, position.name, &Axis::name);
  if (stride < 1 || uses(weights) || std::ranges::count_if(indices, uses) > 1 ||
      std::none_of(place + 1, stage.spatial.end(), is_later))
    return std::nullopt;
  const int64_t count = taps.axis.extent.fixed();
  const int64_t extent = position.extent.most();
  int64_t places = (round_up(count, steps) - count) / stride + 1;
  while ((round_up(extent, places) - extent) * kLeastUsedForOneWasted > extent) --places;
  return places > 1 ? std::optional(SharedWords{position, stride, places}) : std::nullopt;
}

class TapRewriter {
 public:
  TapRewriter(Compute compute, const DotInstruction& instruction, WordTaps taps,
              const std::optional<SharedWords>& shared)
      : compute_(std::move(compute)),
        product_(compute_.stages.front()),
        instruction_(instruction),
        taps_(std::move(taps)),
        words_{taps_.axis.name, ceil_div(taps_.axis.extent, instruction.steps())},
        within_{":tap", instruction.steps()},
        shared_(shared.value_or(SharedWords{})),
        group_{shared_.position.name, ceil_div(shared_.position.extent, shared_.places)},
        place_{":place", shared_.places} {
    compute_.stages.clear();
  }

  Compute rewritten(const WordCoding& image, const WordCoding& weights, bool is_image_left) && {
    if (image.keeps_zero())
      product_.tail = apply_tail(product_.tail,
                                 reduced(DType::kInt32) - share_of_zero(compute_, compute_.stages, product_,
                                                                        weights.factor, image.zero()));
    std::vector<Expr> words = {weights_word(weights)};
    words.insert(is_image_left ? words.begin() : words.end(), image_word(image));
    product_.body = dot(instruction_, words);
    *std::ranges::find(product_.reduce, words_.name, &Axis::name) = words_;
    if (place_.extent > 1) split_position();
    compute_.stages.push_back(product_);
    return std::move(compute_);
  }

 private:
  Expr tap() const { return words_.index() * within_.extent + within_.index(); }

  void split_position() {
    const Bindings split = {{group_.name, group_.index() * place_.extent + place_.index()}};
    const auto position = std::ranges::find(product_.spatial, group_.name, &Axis::name);
    *position = group_;
    product_.spatial.insert(position + 1, place_);
    for (Expr& index : product_.indices) index = substitute(index, split);
    product_.tail = reindex(compute_, product_.tail, split);
  }

  // Adds a stage that stores the value over these axes and the taps of a word.
  Stage& add_words(const WordCoding& coding, std::vector<Axis> axes, const Expr& value) {
    axes.push_back(within_);
    const std::string name = compute_.tensors[coding.factor.load->tensor()].name + "_words";
    Stage& stage = compute_.stages.emplace_back(stage_over(compute_, name, Role::kTemporary, axes));
    stage.body = value;
    stage.tail = reduced(coding.dtype);
    compute_.tensors[stage.output].dtype = coding.dtype;
    hoist_if_constant(compute_, stage);
    return stage;
  }

  Expr word_at(TensorId tensor, std::vector<Expr> indices) const {
    indices.emplace_back(0);
    return load(tensor, indices, compute_.tensors[tensor].contains(indices), structural_zero(DType::kWord));
  }

  // The taps that only fill a word have a weight of 0.
  Expr weights_word(const WordCoding& weights) {
    const Expr value = weights.encoded(weights.factor.load);
    std::vector<Axis> axes = axes_within(value, chain({product_.reduce, product_.spatial}));
    std::ranges::find(axes, words_.name, &Axis::name)->extent = words_.extent;
    axes.insert(axes.begin(), place_);
    const Expr own = tap() - place_.index() * shared_.stride;
    const Expr is_tap = all_of({at_least(own, 0), less(own, taps_.axis.extent)});
    const Expr there = reindex(compute_, value, {{words_.name, own}});
    return word_at(add_words(weights, axes, select(is_tap, there, 0)).output, indices_of(axes));
  }

  // The other windows keep their pixels, with no padding. A row is then copied from end to end.
  Expr image_word(const WordCoding& image) {
    const Expr& original = image.factor.load;
    const Tensor source = compute_.tensors[original->tensor()];
    std::vector<Expr> from = original->indices();
    std::vector<Axis> axes;
    std::vector<Expr> places;
    for (size_t d = 0; d < from.size(); ++d) {
      std::vector<Axis> own = axes_within(from[d], chain({product_.spatial, product_.reduce}));
      if (d == taps_.dimension) {
        *std::ranges::find(own, words_.name, &Axis::name) = words_;
        if (place_.extent > 1) own.front() = group_;
        from[d] = substitute(from[d], {{words_.name, tap()}, {group_.name, group_.index() * place_.extent}});
      } else if (own.size() != 1 || own[0].index() != from[d]) {
        axes.push_back({":d" + std::to_string(d), source.shape[d]});
        places.push_back(std::exchange(from[d], axes.back().index()));
        continue;
      }
      for (const Axis& axis : own) {
        if (std::ranges::count(axes, axis.name, &Axis::name) > 0) continue;
        axes.push_back(axis);
        places.push_back(axis.index());
      }
    }
    // Where there are several words, it would cost a test to leave out the taps that only fill one.
    const Expr is_tap = words_.extent == 1
                            ? less(tap(), taps_.axis.extent + (shared_.places - 1) * shared_.stride)
                            : Expr::boolean(true);
    const Expr padding = image.keeps_zero() ? cast(image.zero(), image.dtype) : constant(0, image.dtype);
    const Expr pixel = compute_.at(original->tensor(), from, structural_zero(), is_tap);
    // A row of padding reads as zeros. So the choice is between scalars, and needs no branch.
    const Expr value =
        cast(pixel, image.dtype) + select(all_of({source.contains(from), is_tap}),
                                          image.encoded(constant(0, original->dtype())), padding);
    Stage& stage = add_words(image, axes, value);
    // Blocks are cut along the first axis, and those of a short batch would be too large.
    if (axes.size() > 2 && axes[0].extent.most() < axes[1].extent.most())
      std::swap(stage.spatial[0], stage.spatial[1]);

    const Expr word = word_at(stage.output, places);
    if (!image.keeps_zero() || word->op != Op::kLoad) return image.keeps_zero() ? repeated(padding) : word;
    return select(word->guard(), word, repeated(padding));
  }

  static Expr repeated(const Expr& byte) {
    return cast(cast(byte, DType::kUInt8), DType::kWord) * integer_constant(0x01010101, DType::kWord);
  }

  Compute compute_;
  Stage product_;
  const DotInstruction& instruction_;
  WordTaps taps_;
  Axis words_;
  Axis within_;
  SharedWords shared_;
  Axis group_;  // of places that share their words
  Axis place_;
};

}  // namespace

std::optional<Compute> in_words_of_taps(const Compute& compute, const DotInstruction& instruction) {
  if (compute.stages.size() != 1 || is_float(instruction.left) || instruction.is_matrix) return std::nullopt;
  const Stage& stage = compute.stages.front();
  const std::optional<std::array<WordCoding, 2>> codings = codings_for(compute, stage, instruction);
  if (!codings || may_saturate(instruction, *codings)) return std::nullopt;
  for (size_t side = 0; side < 2; ++side) {
    const WordCoding& image = (*codings)[side];
    const WordCoding& weights = (*codings)[1 - side];
    const Expr& pixel = image.factor.load;
    const auto slides = [&](const Expr& index) {
      return !axes_within(index, stage.spatial).empty() && !axes_within(index, stage.reduce).empty();
    };
    // A zero point left in the weights would need the sum of each window too.
    if (std::ranges::none_of(pixel->indices(), slides) || weights.keeps_zero() ||
        !is_true(weights.factor.load->guard()) || !axes_within(image.factor.zero, stage.spatial).empty() ||
        pixel->guard() != compute.tensors[pixel->tensor()].contains(pixel->indices()) ||
        !parts_of(pixel, Op::kToIndex).empty())
      continue;
    const std::optional<WordTaps> taps = choose_word_taps(stage, pixel, instruction.steps());
    if (!taps || !depends_on(weights.factor.load, taps->axis.name)) continue;
    const std::optional<SharedWords> shared =
        find_shared_words(stage, pixel, value_of(weights.factor), *taps, instruction.steps());
    return TapRewriter(compute, instruction, *taps, shared).rewritten(image, weights, side == 0);
  }
  return std::nullopt;
}

}  // namespace autotune
