// The Flattener's handling of If, Loop and Scan, and of sequences whose elements are known.

#include <algorithm>
#include <ranges>

#include "onnx/flattener.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

// A `while` loop is exported with a trip count that stands for "no limit".
constexpr double kNoTripLimit = INT32_MAX;
constexpr int64_t kLongestSequence = 1 << 14;

}  // namespace

Flattener::Ids Flattener::add_if(ResolvedNode resolved) {
  require(resolved.node.input(0) != kAbsent, "it has no condition");
  const std::optional<double> condition = scalar(resolved.node.inputs[0]);
  if (condition) return add_branch(resolved, *condition != 0 ? "then" : "else");
  if (const std::optional<Expr> holds = condition_on_sizes(out_.graph(), resolved.node.inputs[0]))
    return add_if_on_sizes(resolved, *holds);
  return add_undecided_if(std::move(resolved));
}

Flattener::Ids Flattener::add_branch(const ResolvedNode& resolved, const std::string& side) {
  Ids results = add_subgraph(resolved, resolved.subgraph(side + "_branch"), {});
  require(results.size() >= resolved.source.outputs.size(), "its {} branch has too few outputs", side);
  return results;
}

// A branch that suits none of the sizes is left out, and a call that would take it is refused.
Flattener::Ids Flattener::add_if_on_sizes(const ResolvedNode& resolved, const Expr& condition) {
  const Operation& node = resolved.node;
  const Expr outer = out_.condition;
  const Expr taken[] = {all_of({outer, condition}), all_of({outer, logical_not(condition)})};
  const std::string sides[] = {"then", "else"};
  for (const size_t side : {0, 1}) {
    if (taken[side] == outer) return add_branch(resolved, sides[side]);
  }
  const size_t first_node = out_.graph().nodes.size();
  std::optional<Ids> results[2];
  for (const size_t side : {0, 1}) {
    const int depth = depth_;
    const size_t calls = calls_.size(), nodes = out_.graph().nodes.size();
    const std::string branch = out_.branch;
    out_.condition = taken[side];
    try {
      results[side] = add_branch(resolved, sides[side]);
    } catch (const NodeError& error) {
      if (error.hint() == kFixTheSize || (side == 1 && !results[0])) throw;
      depth_ = depth;
      calls_.resize(calls);
      out_.graph().nodes.resize(nodes);
      out_.branch = branch;
      out_.condition = outer;
      const std::string complaint =
          fmt::format("its {} branch does not suit these inputs: {}", sides[side], error.what());
      out_.add_rule(node, side == 0 ? logical_not(condition) : condition, complaint);
      out_.graph().notes.push_back(
          fmt::format("If '{}' is refused in some calls, as {}", node.name, complaint));
    }
    out_.condition = outer;
  }
  if (!results[0] || !results[1]) {
    for (size_t i = first_node; i < out_.graph().nodes.size(); ++i) {
      Expr& runs = out_.graph().nodes[i].condition;
      if (runs == taken[results[0] ? 0 : 1]) runs = outer;
    }
    return results[0] ? *results[0] : *results[1];
  }
  note_both_branches(node, first_node, "decided in each call");

  const ValueId choice = out_.add_condition(condition, node);
  Ids outputs = new_outputs(resolved);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == kAbsent) continue;
    out_.add({.op = "Choose",
              .domain = "autotune",
              .name = node.name,
              .inputs = {choice, (*results[0])[i], (*results[1])[i]},
              .outputs = {outputs[i]},
              .part_of = "If"});
  }
  return outputs;
}

Flattener::Ids Flattener::add_undecided_if(ResolvedNode resolved) {
  Operation& node = resolved.node;
  const size_t first_node = out_.graph().nodes.size();
  const std::string outer = out_.branch;
  const auto add_side = [&](const std::string& side) {
    out_.branch = (outer.empty() ? "" : outer + "/") + node.name + ":" + side;
    Ids results = add_branch(resolved, side);
    node.inputs.insert(node.inputs.end(), results.begin(), results.end());
    out_.branch = outer;
    return results;
  };
  const Ids then_results = add_side("then");
  const Ids else_results = add_side("else");
  note_both_branches(node, first_node, "undecided");

  node.outputs = new_outputs(resolved);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == kAbsent) continue;
    out_[node.outputs[i]].type = out_[then_results[i]].type;
    out_[node.outputs[i]].shape = merged_shape(node, node.outputs[i], then_results[i], else_results[i]);
  }
  out_.append(node);
  explain(resolved, node.outputs, {"its branches give no one shape"});
  return node.outputs;
}

std::optional<Shape> Flattener::merged_shape(Operation& node, ValueId output, ValueId a, ValueId b) {
  const std::optional<Shape>& first = out_[a].shape;
  const std::optional<Shape>& second = out_[b].shape;
  if (first == second) return first;
  node.dynamic = true;
  if (!first || !second) return first ? first : second;
  if (first->size() != second->size()) {
    return count_of(*first) == 0 ? second : count_of(*second) == 0 ? first : std::nullopt;
  }
  Shape shape = *first;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == (*second)[axis]) continue;
    const std::string place = fmt::format("{} {} {}", node.name, out_[output].name, axis);
    shape[axis] = out_.sizes().take(
        out_.sizes().name_at(place, "branch"), std::max(shape[axis].most(), (*second)[axis].most()),
        fmt::format("axis {} of '{}', from If '{}'", axis, out_[output].name, node.name));
  }
  count_of(shape);
  return shape;
}

void Flattener::note_both_branches(const Operation& node, size_t first_node, std::string_view state) {
  Graph& graph = out_.graph();
  if (std::ranges::none_of(graph.nodes | std::views::drop(first_node), &Operation::reduces)) return;
  std::vector<bool> decides(graph.values.size());
  decides[node.inputs[0]] = true;
  for (auto earlier = graph.nodes.rbegin(); earlier != graph.nodes.rend(); ++earlier) {
    if (std::ranges::none_of(earlier->outputs, [&](ValueId id) { return id != kAbsent && decides[id]; }))
      continue;
    for (const ValueId input : earlier->inputs) {
      if (input != kAbsent) decides[input] = true;
    }
  }
  std::vector<std::string> flags;
  bool by_flags_alone = true;
  for (const ValueId input : graph.inputs) {
    if (!decides[input]) continue;
    by_flags_alone &= graph[input].shape && count_of(*graph[input].shape) == 1;
    flags.push_back(fmt::format("--value {}=N", graph[input].name));
  }
  graph.notes.push_back(
      fmt::format("If '{}' is {}, so both branches are counted, though only one runs{}", node.name, state,
                  by_flags_alone && !flags.empty() ? "; " + joined(flags, " ") + " decides it" : ""));
}

// Those of the inputs that are not constant are new values, which change from trip to trip.
Flattener::LoopBody Flattener::add_body(const ResolvedNode& resolved, const Ids& inputs) {
  const size_t first_node = out_.graph().nodes.size();
  Operation entry = resolved.node;
  entry.op = "LoopInputs";
  for (const ValueId input : inputs) entry.outputs.push_back(out_[input].constant ? kAbsent : input);
  out_.append(std::move(entry));
  return {add_subgraph(resolved, resolved.subgraph("body"), inputs), first_node + 1};
}

// The body's results are the carried values, whose first ones were `initial`, and then those to be stacked.
Flattener::Ids Flattener::end_loop(ResolvedNode resolved, const LoopBody& body, const Ids& initial,
                                   int64_t trips, const Ints& stacking_axes) {
  Operation& node = resolved.node;
  std::vector<Operation>& nodes = out_.graph().nodes;
  const bool contracts =
      std::any_of(nodes.begin() + body.first_node, nodes.end(), std::mem_fn(&Operation::contracts));
  for (size_t i = body.first_node; i < nodes.size(); ++i)
    nodes[i].repeat = (Dim(nodes[i].repeat) * trips).fixed();
  if (trips == 0) {
    nodes.resize(body.first_node);
    node.inputs = initial;
  }
  node.outputs = new_outputs(resolved);
  require(node.outputs.size() <= body.results.size(), "its body has too few outputs");
  bool changes_shape = false;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == kAbsent) continue;
    const bool carried = i < initial.size();
    const Value& result = out_[carried && trips == 0 ? initial[i] : body.results[i]];
    Value& output = out_[node.outputs[i]];
    output.type = result.type;
    if (carried && (trips <= 1 || result.shape == out_[initial[i]].shape)) output.shape = result.shape;
    changes_shape |= carried && result.shape && !output.shape;
    if (carried || !result.shape) continue;
    const size_t stack = i - initial.size();
    const int64_t axis =
        positive_axis(stack < stacking_axes.size() ? stacking_axes[stack] : 0, std::ssize(*result.shape) + 1);
    output.shape = part_of(*result.shape, 0, axis) + Shape{trips} + part_of(*result.shape, axis);
    count_of(*output.shape);
  }
  if (changes_shape && contracts) {
    out_.graph().notes.push_back(
        fmt::format("the shapes in {} '{}' change from trip to trip; those of the first trip are used",
                    node.op, node.name));
  }
  node.dynamic |= changes_shape;
  out_.append(node);
  explain(resolved, node.outputs, {changes_shape ? "a value that it carries changes its shape" : ""});
  return node.outputs;
}

Flattener::Ids Flattener::add_loop(ResolvedNode resolved) {
  Operation& node = resolved.node;
  const Ids initial(node.inputs.begin() + std::min<size_t>(2, node.inputs.size()), node.inputs.end());
  require(std::ranges::count(initial, kAbsent) == 0, "a value that it carries has no start");
  // Whenever the body runs, the condition holds.
  Ids inputs{out_.add_value({node.name + "/trip", DType::kInt64, Shape{}}),
             out_.add_constant(Literal::of_ints({1}, {}, DType::kBool))};
  for (const ValueId start : initial)
    inputs.push_back(
        out_.add_value({node.name + "/" + out_[start].name, out_[start].type, out_[start].shape}));
  LoopBody body = add_body(resolved, inputs);
  require(body.results.size() > initial.size(), "its body has too few outputs");

  const std::optional<double> limit = scalar(node.input(0));
  std::optional<int64_t> bound;
  if (limit && *limit < kNoTripLimit) bound = static_cast<int64_t>(std::max(*limit, 0.0));
  const std::optional<double> starts = node.input(1) == kAbsent ? 1 : scalar(node.inputs[1]);
  const std::optional<double> goes_on = node.input(1) == kAbsent ? 1 : scalar(body.results[0]);
  if (goes_on == 0) bound = std::min<int64_t>(bound.value_or(1), 1);
  if (starts == 0) bound = 0;
  node.dynamic = bound != 0 && !(bound && starts && goes_on);
  const std::string place = node.name + " " + resolved.source.outputs.back();
  const int64_t trips = !node.dynamic ? *bound
                                      : out_.sizes().take(out_.sizes().name_at(place, "trips"), bound,
                                                          fmt::format("the trips of Loop '{}'", node.name));
  node.inputs = body.results;
  body.results.erase(body.results.begin());
  return end_loop(std::move(resolved), body, initial, trips, {});
}

Flattener::Ids Flattener::add_scan(ResolvedNode resolved) {
  Operation& node = resolved.node;
  const int64_t scanned = node.integer("num_scan_inputs");
  require(scanned > 0 && scanned <= std::ssize(node.inputs) && std::ranges::count(node.inputs, kAbsent) == 0,
          "it lacks inputs to scan");
  const Ids initial(node.inputs.begin(), node.inputs.end() - scanned);
  Ints axes = node.ints("scan_input_axes", Ints{});
  axes.resize(scanned);
  int64_t trips = 1;
  Ids inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value& whole = out_[node.inputs[i]];
    Value value{node.name + "/" + whole.name, whole.type, whole.shape};
    if (i >= initial.size() && value.shape) {
      const int64_t axis = positive_axis(axes[i - initial.size()], std::ssize(*value.shape));
      trips = (*value.shape)[axis].fixed();
      value.shape->erase(value.shape->begin() + axis);
    }
    inputs.push_back(out_.add_value(std::move(value)));
  }
  const LoopBody body = add_body(resolved, inputs);
  const Ints stacking_axes = node.ints("scan_output_axes", Ints{});
  node.inputs = body.results;
  return end_loop(std::move(resolved), body, initial, trips, stacking_axes);
}

// Nothing if the node is not about a sequence, or if that sequence is not known.
std::optional<Flattener::Ids> Flattener::add_sequence_node(const ResolvedNode& resolved) {
  const Operation& node = resolved.node;
  const auto sequence_of = [&](Ids elements) {
    // The node is dead unless the sequence as a whole is needed.
    Operation whole{
        .op = "SequenceConstruct", .name = node.name, .inputs = elements, .outputs = new_outputs(resolved)};
    sequences_[whole.outputs.back()] = std::move(elements);
    out_.append(whole);
    return whole.outputs;
  };
  if (node.op.find("Sequence") == std::string::npos || std::ranges::count(node.inputs, kAbsent) > 0)
    return std::nullopt;
  if (node.op == "SequenceEmpty" || node.op == "SequenceConstruct") return sequence_of(node.inputs);
  if (node.op == "SplitToSequence" && !node.inputs.empty() && out_[node.inputs[0]].shape &&
      (node.inputs.size() == 1 || out_[node.inputs[1]].data)) {
    return sequence_of(split_into_sequence(resolved));
  }
  if (!sequences_.contains(node.input(0))) return std::nullopt;
  Ids elements = sequences_[node.inputs[0]];
  const int64_t length = std::ssize(elements);
  if (node.op == "SequenceLength") return Ids{out_.add_constant(Literal::of_ints({length}, {}))};
  if (node.op == "ConcatFromSequence") return concat_sequence(resolved, std::move(elements));

  const bool inserts = node.op == "SequenceInsert" && node.inputs.size() > 1;
  const int64_t last = inserts ? length : length - 1;
  const ValueId given = node.input(inserts ? 2 : 1);
  const std::optional<double> position = given == kAbsent ? last : scalar(given);
  if (!position) return std::nullopt;
  require(*position >= -length && *position <= last && last >= 0, "a sequence of {} has no position {}",
          length, *position);
  const auto place = elements.begin() + static_cast<int64_t>(*position < 0 ? *position + length : *position);
  if (node.op == "SequenceAt") return Ids{*place};
  if (inserts && length < kLongestSequence)
    elements.insert(place, node.inputs[1]);
  else if (node.op == "SequenceErase")
    elements.erase(place);
  else
    return std::nullopt;
  return sequence_of(std::move(elements));
}

Flattener::Ids Flattener::split_into_sequence(const ResolvedNode& resolved) {
  const Operation& node = resolved.node;
  const Shape shape = *out_[node.inputs[0]].shape;
  const int64_t axis = positive_axis(node.integer("axis", 0), std::ssize(shape));
  require(node.inputs.size() == 1 || element_count(out_[node.inputs[1]].shape.value()) <= kLongestSequence,
          "it makes more than {} parts", kLongestSequence);
  const Literal split = node.inputs.size() > 1 ? *out_[node.inputs[1]].data() : Literal::of_ints({1}, {});
  Ints sizes = split.integers();
  if (split.shape().empty()) {
    const int64_t size = sizes[0], extent = shape[axis].fixed();
    require(size > 0 && ceil_div(extent, size) <= kLongestSequence,
            "it cannot cut {} elements into parts of {}", extent, size);
    sizes.assign(extent / size, size);
    if (extent % size > 0) sizes.push_back(extent % size);
  }
  Operation parts{.op = "Split",
                  .name = node.name,
                  .attributes = {{"axis", axis}},
                  .inputs = {node.inputs[0], out_.add_ints(sizes)}};
  for (size_t i = 0; i < sizes.size(); ++i)
    parts.outputs.push_back(out_.add_value({.name = fmt::format("{}/{}", node.name, i)}));
  if (!sizes.empty()) out_.add(parts);
  if (node.inputs.size() > 1 || node.integer("keepdims", 1) != 0) return parts.outputs;
  for (ValueId& part : parts.outputs)
    part = out_.add_helper({.op = "Squeeze", .name = node.name, .inputs = {part, out_.add_ints({axis})}});
  return parts.outputs;
}

Flattener::Ids Flattener::concat_sequence(const ResolvedNode& resolved, Ids elements) {
  const Operation& node = resolved.node;
  const int64_t axis = node.integer("axis");
  if (node.integer("new_axis", 0) != 0) {
    for (ValueId& element : elements)
      element =
          out_.add_helper({.op = "Unsqueeze", .name = node.name, .inputs = {element, out_.add_ints({axis})}});
  }
  return {out_.add_helper(
      {.op = "Concat", .name = node.name, .attributes = {{"axis", axis}}, .inputs = std::move(elements)})};
}

}  // namespace autotune::graph
