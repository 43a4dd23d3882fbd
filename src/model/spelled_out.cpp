#include "model/spelled_out.h"

#include <algorithm>
#include <map>

#include "model/anchors.h"

namespace autotune::graph {
namespace {

// Describes a value by the nodes that make it.
struct Pattern {
  enum class Kind : uint8_t { kNamed, kNumber, kNode, kEither };
  Kind kind = Kind::kNamed;
  std::string_view text;  // the name, which stands for one value throughout; or the node's operator
  double number = 0;
  std::vector<Pattern> parts;  // the node's inputs, or the alternatives
};

Pattern named(std::string_view name) { return {.text = name}; }
Pattern number(double value) { return {.kind = Pattern::Kind::kNumber, .number = value}; }
Pattern either(std::vector<Pattern> choices) {
  return {.kind = Pattern::Kind::kEither, .parts = std::move(choices)};
}
Pattern op(std::string_view name, std::vector<Pattern> inputs) {
  return {.kind = Pattern::Kind::kNode, .text = name, .parts = std::move(inputs)};
}

struct Match {
  std::map<std::string_view, ValueId> values;
  Nodes nodes;

  ValueId operator[](std::string_view name) const {
    const auto found = values.find(name);
    return found != values.end() ? found->second : kAbsent;
  }
};

// Every way to extend `match` so that the value fits the pattern.
std::vector<Match> matches(const Dataflow& flow, const Pattern& pattern, ValueId value, const Match& match);

void append(std::vector<Match>& all, const std::vector<Match>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

std::vector<Match> matches_of_inputs(const Dataflow& flow, const Pattern& pattern,
                                     const std::vector<ValueId>& inputs, const Match& match) {
  std::vector<Match> found = {match};
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::vector<Match> extended;
    for (const Match& partial : found) append(extended, matches(flow, pattern.parts[i], inputs[i], partial));
    found = std::move(extended);
  }
  return found;
}

std::vector<Match> matches_of_node(const Dataflow& flow, const Pattern& pattern, const Node* node,
                                   const Match& match) {
  if (node == nullptr || !node->is(pattern.text) || node->dynamic) return {};
  if (node->inputs.size() != pattern.parts.size()) return {};
  Match with_node = match;
  if (std::ranges::count(match.nodes, node) == 0) with_node.nodes.push_back(node);
  std::vector<Match> found = matches_of_inputs(flow, pattern, node->inputs, with_node);
  if (is_any(*node, {"Add", "Mul"}) && node->inputs[0] != node->inputs[1])
    append(found, matches_of_inputs(flow, pattern, {node->inputs[1], node->inputs[0]}, with_node));
  return found;
}

std::vector<Match> matches(const Dataflow& flow, const Pattern& pattern, ValueId value, const Match& match) {
  std::vector<Match> found;
  if (value == kAbsent || !flow[value].shape) return found;
  switch (pattern.kind) {
    case Pattern::Kind::kNamed:
      if (match[pattern.text] != kAbsent && match[pattern.text] != value) break;
      found.push_back(match);
      found.back().values[pattern.text] = value;
      break;
    case Pattern::Kind::kNumber:
      if (flow[value].scalar() == pattern.number) found.push_back(match);
      break;
    case Pattern::Kind::kNode: return matches_of_node(flow, pattern, flow.producer(value), match);
    case Pattern::Kind::kEither:
      for (const Pattern& choice : pattern.parts) append(found, matches(flow, choice, value, match));
      break;
  }
  return found;
}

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
  const Pattern x = named("x");
  const Pattern centred = op("Sub", {x, mean(x)});
  const Pattern variance = either({mean(squared(centred)), op("Sub", {mean(squared(x)), squared(mean(x))})});
  const Pattern spread = op("Add", {variance, named("epsilon")});
  // TensorFlow multiplies the scale in first, and subtracts the mean last.
  const Pattern gain = op("Mul", {inverse_root(spread), named("scale")});
  const Pattern shift = op("Sub", {named("bias"), op("Mul", {mean(x), gain})});
  return either({divided_by_root(centred, spread), op("Mul", {centred, gain}),
                 op("Add", {op("Mul", {x, gain}), shift})});
}

Pattern rms_norm_pattern() {
  return divided_by_root(named("x"), op("Add", {mean(squared(named("x"))), named("epsilon")}));
}

Pattern shifted_pattern() {
  return either({op("Sub", {named("x"), op("ReduceMax", {named("x")})}), named("x")});
}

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
Ints reduced_axes(const Match& match) {
  Ints axes;
  for (const Node* node : match.nodes) {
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
  const TensorPtr data = is_at_hand ? value.data() : nullptr;
  return data != nullptr && std::ranges::count(data->reals(), element) == data->size();
}

Draft covering(Draft draft, const Match& match) {
  draft.nodes = match.nodes;
  draft.output = match.nodes.front()->output(0);
  return draft;
}

// Takes in the Mul or Add that follows a layer normalisation, if that is its scale or its bias.
void take_following(Draft& draft, const Dataflow& flow, std::string_view op, std::string_view part,
                    const Ints& axes) {
  const Node* next = flow.sole_reader(draft.output);
  if (next == nullptr || !next->is(op) || draft.spelling.find(part) == nullptr) return;
  const ValueId operand = next->input(next->input(0) == draft.output ? 1 : 0);
  if (!flow.is_constant_along(operand, flow.shape(draft.output), axes)) return;
  give_layer_norm(draft, part, operand);
  draft.cover(*next);
}

std::optional<Draft> as_instance_norm(const Dataflow& flow, const Match& match, double epsilon,
                                      Layout layout) {
  const Shape& shape = flow.shape(match["x"]);
  Draft draft = covering(group_norm_of(flow, match["x"], shape[1], epsilon, layout), match);
  for (const ValueId operand : {match["scale"], match["bias"]}) {
    if (operand != kAbsent && !flow.is_constant_along(operand, shape, {1})) return std::nullopt;
  }
  if (match["scale"] != kAbsent) draft.add_scale({match["scale"]});
  if (match["bias"] != kAbsent) draft.add_bias({match["bias"]});
  return draft;
}

std::optional<Draft> as_norm(const Dataflow& flow, const Match& match, std::string_view op, Layout layout) {
  const ValueId x = match["x"];
  const Shape& shape = flow.shape(x);
  const Ints axes = reduced_axes(match);
  const std::optional<double> epsilon = flow[match["epsilon"]].scalar();
  if (axes.empty() || !epsilon || !(*epsilon >= 0)) return std::nullopt;
  const bool is_image = flow.is_image(x) && shape.size() <= kMaxWindowRank + 2;
  if (op == "layer_norm" && is_image && axes == axes_from(2, shape)) {
    if (std::optional<Draft> draft = as_instance_norm(flow, match, *epsilon, layout)) return draft;
  }

  const bool over_last_channels = is_image && layout == Layout::kChannelsLast && axes == Ints{1};
  if (!over_last_channels && axes != axes_from(axes.front(), shape)) return std::nullopt;
  const Layout stored = over_last_channels ? layout : Layout::kChannelsFirst;
  Draft draft = covering(layer_norm_of(flow, x, op, axes.front(), *epsilon, stored), match);
  for (const auto& [part, node] : {std::pair{"scale", "Mul"}, {"bias", "Add"}}) {
    if (match[part] == kAbsent) {
      take_following(draft, flow, node, part, axes);
    } else if (flow.is_constant_along(match[part], shape, axes)) {
      give_layer_norm(draft, part, match[part]);
    } else {
      return std::nullopt;
    }
  }
  return draft;
}

std::optional<Draft> as_softmax(const Dataflow& flow, const Match& match, std::string_view op,
                                Layout layout) {
  const Ints axes = reduced_axes(match);
  if (axes.size() != 1) return std::nullopt;
  return covering(softmax_of(flow, match["x"], op, axes.front(), layout), match);
}

std::optional<Draft> as_group_norm(const Dataflow& flow, const Match& match, std::string_view,
                                   Layout layout) {
  const Node& norm = *match.nodes.at(1);
  const Shape& shape = flow.shape(match["x"]);
  const Shape& grouped = flow.shape(norm.input(0));
  if (shape.size() < 2 || shape.size() > kMaxWindowRank + 2 || grouped.size() < 2) return std::nullopt;
  if (grouped[0] != shape[0] || shape[1] % grouped[1] != 0) return std::nullopt;
  if (!is_filled_with(flow[match["ones"]], 1) || !is_filled_with(flow[match["zeros"]], 0))
    return std::nullopt;
  return covering(group_norm_of(flow, match["x"], grouped[1], norm.real("epsilon"), layout), match);
}

// One kernel can stand for the nodes: no one else needs what is between them, and the shape is kept.
bool is_closed(const Dataflow& flow, const Match& match) {
  const Node* last = match.nodes.front();
  const Shape& shape = flow.shape(match["x"]);
  if (shape != flow.shape(last->output(0)) || element_count(shape) == 0) return false;
  return std::ranges::all_of(match.nodes, [&](const Node* node) {
    return node == last || (run_together(*node, *last) && flow.is_private(node->output(0), match.nodes));
  });
}

struct Spelling {
  std::string_view op;
  Pattern pattern;
  std::optional<Draft> (*make)(const Dataflow&, const Match&, std::string_view op, Layout) = nullptr;
};

}  // namespace

std::optional<Draft> spelled_out_anchor(const Dataflow& flow, const Node& last, Layout layout) {
  // A layer normalisation ends in an RMS normalisation, so it comes first.
  static const std::vector<Spelling> spellings = {{"layer_norm", layer_norm_pattern(), as_norm},
                                                  {"rms_norm", rms_norm_pattern(), as_norm},
                                                  {"softmax", softmax_pattern(), as_softmax},
                                                  {"log_softmax", log_softmax_pattern(), as_softmax},
                                                  {"group_norm", group_norm_pattern(), as_group_norm}};
  for (const Spelling& spelling : spellings) {
    for (const Match& match : matches(flow, spelling.pattern, last.output(0), {})) {
      if (!is_closed(flow, match)) continue;
      if (std::optional<Draft> draft = spelling.make(flow, match, spelling.op, layout)) return draft;
    }
  }
  return std::nullopt;
}

}  // namespace autotune::graph
