#include "schedule/joined_dots.h"

#include <algorithm>
#include <limits>

#include "schedule/estimate.h"
#include "schedule/lower_nest.h"
#include "schedule/nest_lowering.h"
#include "schedule/words.h"

namespace autotune {
namespace {

// Of the two 16-bit sums in a lane. Each is greatest where the bytes are 255 on its positive weights and 0 on
// the others.
Expr sums_fit_16_bits(const DotInstruction& instruction, const std::vector<Expr>& weights) {
  constexpr int kMostOfOneSign = std::numeric_limits<int16_t>::max() / std::numeric_limits<uint8_t>::max();
  Expr greatest = integer_constant(0, DType::kInt32);
  for (const int first : {0, 2}) {
    Expr positive = structural_zero(DType::kInt32);
    Expr all = positive;
    for (const Expr& word : weights) {
      for (const int position : {first, first + 1}) {
        const Expr weight = element_of(word, position, instruction.right);
        positive = positive + max(weight, 0);
        all = all + weight;
      }
    }
    greatest = max(greatest, max(positive, positive - all));
  }
  return at_least(kMostOfOneSign, greatest);
}

}  // namespace

std::optional<Compute> in_joinable_dots(const Compute& compute, const DotInstruction& instruction) {
  std::optional<Compute> pairs =
      instruction.sums_in_16_bits ? in_pairs_of_words(compute, instruction) : std::nullopt;
  if (!pairs) return std::nullopt;
  for (Stage& stage : pairs->stages) {
    const std::vector<Expr> words = stage.body->args;
    if (stage.body->op != Op::kDot || words.size() != 4) continue;
    if (!pairs->tensors[words[1]->tensor()].is_constant()) return std::nullopt;
    stage.body = dot(instruction, {words[0], words[1]}) + dot(instruction, {words[2], words[3]});
  }
  return pairs;
}

bool is_joinable(const Expr& body) {
  return body->op == Op::kAdd &&
         std::ranges::all_of(body->args,
                             [](const Expr& term) {
                               return term->op == Op::kDot && term->args.size() == 2 &&
                                      instruction_of(term).sums_in_16_bits;
                             }) &&
         body->args[0]->args[1] != body->args[1]->args[1];
}

Expr joined_dots(const Expr& term) {
  if (!is_joinable(term)) return term;
  const std::vector<Expr>& first = term->args[0]->args;
  const std::vector<Expr>& second = term->args[1]->args;
  return dot(instruction_of(term->args[0]), {first[0], first[1], second[0], second[1]});
}

void prove_joins(NestLowering& l) {
  const Nest& nest = l.nest;
  const std::optional<size_t> panel = l.orientation.panel;
  if (!is_joinable(nest.body) || !panel || !l.orientation.prepacked[*panel] || l.recipe.across_lanes) return;
  const std::vector<Expr> weights = {nest.body->args[0]->args[1], nest.body->args[1]->args[1]};
  const Access& operand = nest.operands[*panel];
  if (std::ranges::count(weights, operand.load) == 0) return;

  // As the packed weights of a ranged task, the proofs owe nothing to the tile.
  const Axis lanes{"$lane", l.tiling.lanes};
  FlatStage proof{.reduce = {lanes},
                  .reduction = Reduction::kMin,
                  .body = cast(sums_fit_16_bits(instruction_of(nest.body->args[0]), weights), DType::kInt32)};
  std::vector<Expr> indices;
  for (size_t a = 0; a < l.axes.size(); ++a) {
    if (!operand.varies(a)) continue;
    const Axis& axis = nest.axes[a];
    const int64_t width = a == l.orientation.vector_axis ? l.tiling.lanes : 1;
    proof.spatial.push_back({axis.name, ceil_div(axis.extent, width)});
    indices.push_back(l.axes[a].position() / width);
    if (width == 1) continue;
    const Expr position = proof.spatial.back().index() * width + lanes.index();
    proof.body = rewrite(substitute(proof.body, {{axis.name, position}}), Op::kLoad,
                         [&](const Expr& word) { return guarded(word, less(position, axis.extent)); });
  }
  std::vector<Tensor>& buffers = l.program.buffers;
  const auto buffer = static_cast<TensorId>(buffers.size());
  proof.name = buffers[operand.load->tensor()].name + "_proofs";
  buffers.push_back({proof.name, {volume(proof.spatial)}, Role::kDerived, DType::kUInt8});
  const auto element = [&](const std::vector<Expr>& at) {
    return buffer_element(buffer, linearize(at, proof.spatial), DType::kUInt8);
  };
  proof.destination = element(indices_of(proof.spatial));
  l.recipe.may_join = element(indices);

  const Nest setup = make_nest(proof, buffers);
  const std::vector<Orientation> orientations = orientations_of(setup, l.tiling.lanes);
  lower_as_kernel(setup,
                  plain_tiling(setup, orientations, {.target = &l.target, .threads = l.target.threads}),
                  l.target, l.program);
}

}  // namespace autotune
