#include "model/spelled_out.h"

#include <algorithm>

#include "model/anchors.h"
#include "model/patterns.h"

namespace autotune::graph {
namespace {

using pattern::either;
using pattern::named;
using pattern::number;
using pattern::op;

Pattern squared(const Pattern& x) { return either({op("Pow", {x, number(2)}), op("Mul", {x, x})}); }
Pattern mean(const Pattern& x) { return op("ReduceMean", {x}); }
Pattern inverse(const Pattern& x) { return either({op("Reciprocal", {x}), op("Div", {number(1), x})}); }
Pattern divided(const Pattern& x, const Pattern& by) {
  return either({op("Div", {x, by}), op("Mul", {x, inverse(by)})});
}
Pattern inverse_root(const Pattern& x) {
  return either({inverse(op("Sqrt", {x})), op("Pow", {x, number(-0.5)})});
}
Pattern divided_by_root(const Pattern& x, const Pattern& of) {
  return either({op("Div", {x, op("Sqrt", {of})}), op("Mul", {x, inverse_root(of)})});
}

Pattern layer_norm_pattern() {
  const Pattern centred = op("Sub", {named("x"), mean(named("x"))});
  return divided_by_root(centred, op("Add", {mean(squared(centred)), named("epsilon")}));
}

Pattern rms_norm_pattern() {
  return divided_by_root(named("x"), op("Add", {mean(squared(named("x"))), named("epsilon")}));
}

Pattern shifted_pattern() { return op("Sub", {named("x"), op("ReduceMax", {named("x")})}); }

Pattern softmax_pattern() {
  const Pattern power = op("Exp", {shifted_pattern()});
  return divided(power, op("ReduceSum", {power}));
}

Pattern log_softmax_pattern() {
  const Pattern x = shifted_pattern();
  return op("Sub", {x, either({op("Log", {op("ReduceSum", {op("Exp", {x})})}), op("ReduceLogSumExp", {x})})});
}

// PyTorch's group normalisation: each group is viewed as one channel.
Pattern group_norm_pattern() {
  return op("Reshape",
            {op("InstanceNormalization", {op("Reshape", {named("x")}), named("ones"), named("zeros")})});
}

// Those of all the match's reductions; empty unless they agree, and their results broadcast back.
Ints reduced_axes(const PatternMatch& match) {
  Ints axes;
  for (const Operation* node : match.nodes) {
    if (!node->op.starts_with("Reduce")) continue;
    const Ints own = node->ints("axes");
    if (own.empty() || node->integer("keepdims") == 0 || (!axes.empty() && own != axes)) return {};
    axes = own;
  }
  return axes;
}

bool is_filled_with(const Value& value, double element) {
  constexpr int64_t kMostGroups = 1 << 20;
  const bool is_at_hand = value.constant && value.data && element_count(value.shape.value()) <= kMostGroups;
  const LiteralPtr data = is_at_hand ? value.data() : nullptr;
  return data != nullptr && std::ranges::count(data->reals(), element) == data->size();
}

Anchor covering(Anchor anchor, const PatternMatch& match) {
  anchor.nodes = match.nodes;
  anchor.node =
      *std::ranges::find_if(match.nodes, [](const Operation* node) { return holds_reduction(*node); });
  anchor.output = match.nodes.front()->output(0);
  return anchor;
}

// Takes in the Mul or Add that follows a layer normalisation, if that is its scale or its bias.
void take_following(Anchor& anchor, const Dataflow& flow, std::string_view op, std::string_view part,
                    const Ints& axes) {
  const Operation* next = flow.sole_reader(anchor.output);
  if (next == nullptr || !next->is(op) || anchor.spelling.find(part) == nullptr) return;
  const ValueId operand = next->input(next->input(0) == anchor.output ? 1 : 0);
  if (!flow.is_constant_along(operand, flow.shape(anchor.output), axes)) return;
  give_layer_norm(anchor, part, operand, flow.shape(anchor.output), axes);
  anchor.cover(*next);
}

std::optional<Anchor> as_norm(const Dataflow& flow, const PatternMatch& match, std::string_view op,
                              Layout layout) {
  const ValueId x = match["x"];
  const Shape& shape = flow.shape(x);
  const Ints axes = reduced_axes(match);
  const std::optional<double> epsilon = flow[match["epsilon"]].scalar();
  if (axes.empty() || !epsilon || !(*epsilon >= 0)) return std::nullopt;
  const bool is_image = flow.is_image(x) && shape.size() <= kMaxWindowRank + 2;
  if (op == "layer_norm" && is_image && axes == axes_from(2, shape))
    return covering(group_norm_of(flow, x, shape[1], *epsilon, layout), match);

  const bool over_last_channels = is_image && layout == Layout::kChannelsLast && axes == Ints{1};
  if (!over_last_channels && axes != axes_from(axes.front(), shape)) return std::nullopt;
  const Layout stored = over_last_channels ? layout : Layout::kChannelsFirst;
  Anchor anchor = covering(layer_norm_of(flow, x, op, axes.front(), *epsilon, stored), match);
  take_following(anchor, flow, "Mul", "scale", axes);
  take_following(anchor, flow, "Add", "bias", axes);
  return anchor;
}

std::optional<Anchor> as_softmax(const Dataflow& flow, const PatternMatch& match, std::string_view op,
                                 Layout layout) {
  const Ints axes = reduced_axes(match);
  if (axes.size() != 1) return std::nullopt;
  return covering(softmax_of(flow, match["x"], op, axes.front(), layout), match);
}

std::optional<Anchor> as_group_norm(const Dataflow& flow, const PatternMatch& match, std::string_view,
                                    Layout layout) {
  const Operation& norm = *match.nodes.at(1);
  const Shape& shape = flow.shape(match["x"]);
  const Shape& grouped = flow.shape(norm.input(0));
  if (shape.size() < 2 || shape.size() > kMaxWindowRank + 2 || grouped.size() < 2) return std::nullopt;
  if (grouped[0] != shape[0] || !shape[1].is_multiple_of(grouped[1])) return std::nullopt;
  if (!is_filled_with(flow[match["ones"]], 1) || !is_filled_with(flow[match["zeros"]], 0))
    return std::nullopt;
  return covering(group_norm_of(flow, match["x"], grouped[1], norm.real("epsilon"), layout), match);
}

// One kernel can stand for the nodes: no one else needs what is between them, and the shape is kept.
bool is_closed(const Dataflow& flow, const PatternMatch& match) {
  const Operation* last = match.nodes.front();
  const Shape& shape = flow.shape(match["x"]);
  if (shape != flow.shape(last->output(0)) || count_of(shape) == 0) return false;
  return std::ranges::all_of(match.nodes, [&](const Operation* node) {
    return node == last || (run_together(*node, *last) && flow.is_private(node->output(0), match.nodes));
  });
}

struct Spelling {
  std::string_view op;
  Pattern pattern;
  std::optional<Anchor> (*make)(const Dataflow&, const PatternMatch&, std::string_view op, Layout) = nullptr;
};

}  // namespace

std::optional<Anchor> spelled_out_anchor(const Dataflow& flow, const Operation& last, Layout layout) {
  // A layer normalisation ends in an RMS normalisation, so it comes first.
  static const std::vector<Spelling> spellings = {{"layer_norm", layer_norm_pattern(), as_norm},
                                                  {"rms_norm", rms_norm_pattern(), as_norm},
                                                  {"softmax", softmax_pattern(), as_softmax},
                                                  {"log_softmax", log_softmax_pattern(), as_softmax},
                                                  {"group_norm", group_norm_pattern(), as_group_norm}};
  if (last.output(0) == kAbsent) return std::nullopt;
  for (const Spelling& spelling : spellings) {
    // In 16 bits a square may overflow, which it would not in the task.
    const bool squares = spelling.op == "layer_norm" || spelling.op == "rms_norm";
    if (squares && flow[last.output(0)].type != DType::kFloat32) continue;
    for (const PatternMatch& match : matches(flow, spelling.pattern, last.output(0))) {
      if (!is_closed(flow, match)) continue;
      if (std::optional<Anchor> anchor = spelling.make(flow, match, spelling.op, layout)) return anchor;
    }
  }
  return std::nullopt;
}

}  // namespace autotune::graph
