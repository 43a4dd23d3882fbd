#include "onnx/graph_builder.h"

#include <algorithm>

#include "onnx/narrow_types.h"
#include "support/units.h"

namespace autotune::graph {
namespace {

// Folding is for shapes and scalars. Weights wait for whoever needs them.
constexpr int64_t kMostFoldedInNode = 1 << 12;
constexpr int64_t kMostFoldedInModel = 1 << 23;
constexpr int64_t kAlwaysFolded = 64;
// In points of a stage, for the operators whose work is more than their size.
constexpr double kMostWorkInNode = 1 << 24;
constexpr double kMostWorkInModel = 1 << 27;
constexpr double kAlwaysAfforded = 1 << 13;
// Functions that call each other can make a small file into a graph of any size.
constexpr size_t kMostValues = 1 << 20;

template <typename Predicate>
bool any_present(const std::vector<ValueId>& ids, Predicate holds) {
  return std::ranges::any_of(ids, [&](ValueId id) { return id != kAbsent && holds(id); });
}

std::function<LiteralPtr()> filled_with(const LiteralPtr& element, const Shape& shape) {
  return [element, shape] {
    const int64_t size = element_count(shape) * size_of(element->type());
    require(size <= kMostCalculatedBytes, "a constant of shape {} takes {}, and the most is {}",
            list_text(shape), format_bytes(static_cast<double>(size)), format_bytes(kMostCalculatedBytes));
    std::string bytes = size > 0 ? element->bytes() : "";
    bytes.reserve(size);
    while (std::ssize(bytes) < size) bytes.append(bytes, 0, size - bytes.size());
    return std::make_shared<const Literal>(element->type(), shape, std::move(bytes));
  };
}

Formulas formulas_of_extents(const Dims& extents) {
  std::vector<Expr> formulas;
  for (const Dim& extent : extents) formulas.push_back(cast(extent, DType::kInt64));
  return std::make_shared<const std::vector<Expr>>(std::move(formulas));
}

Literal literal_of(const std::vector<Expr>& constants, const Value& value) {
  Ints integers;
  Reals reals;
  for (const Expr& constant : constants) {
    integers.push_back(constant->integer);
    reals.push_back(constant->number);
  }
  return is_real(value.type) ? Literal::of_reals(reals, *value.shape, value.type)
                             : Literal::of_ints(integers, *value.shape, value.type);
}

bool has_open_parameters(const Inference& op) {
  return std::ranges::any_of(op.results,
                             [](const Inference::Result& result) { return !are_fixed(result.shape); }) ||
         std::ranges::any_of(op.node.attributes,
                             [](const auto& entry) { return std::holds_alternative<Dims>(entry.second); });
}

}  // namespace

Value constant_value(Literal tensor, std::string name) {
  auto data = std::make_shared<const Literal>(std::move(tensor));
  return {std::move(name), data->type(), data->shape(), true, [data] { return data; }};
}

ValueId GraphBuilder::add_value(Value value) {
  require(graph_.values.size() < kMostValues, "the graph has more than {} values", kMostValues);
  graph_.values.push_back(std::move(value));
  assumed_.push_back(false);
  return static_cast<ValueId>(graph_.values.size() - 1);
}

ValueId GraphBuilder::add_extents(const Dims& extents, const Shape& shape, const Operation& owner) {
  if (are_fixed(extents))
    return add_value(constant_value(Literal::of_ints(fixed(extents), shape), owner.name));
  const ValueId id = add_value({owner.name, DType::kInt64, shape});
  set_formulas(id, formulas_of_extents(extents), owner);
  return id;
}

ValueId GraphBuilder::add_condition(const Expr& holds, const Operation& owner) {
  const ValueId id = add_value({owner.name, DType::kBool, Shape{}});
  set_formulas(id, std::make_shared<const std::vector<Expr>>(1, holds), owner);
  return id;
}

// One that mentions no size after all is a constant.
void GraphBuilder::set_formulas(ValueId id, Formulas formulas, const Operation& owner) {
  Value& value = (*this)[id];
  if (std::ranges::all_of(*formulas, [](const Expr& element) { return element->op == Op::kConstant; })) {
    value = constant_value(literal_of(*formulas, value), value.name);
    return;
  }
  value.formulas = std::move(formulas);
  append({.op = "Formulas",
          .domain = "autotune",
          .name = owner.name,
          .outputs = {id},
          .part_of = owner.written_op()});
}

void GraphBuilder::add_rule(const Operation& node, const Expr& holds, const std::string& complaint) {
  if (is_false(holds)) throw InputError(complaint);
  const Expr rule = any_of({logical_not(condition), holds});
  if (is_true(rule) || std::ranges::count(graph_.rules, rule, &SizeRule::holds) > 0) return;
  graph_.rules.push_back({rule, fmt::format("node '{}' ({}): {} ({})", node.name, node.written_op(),
                                            complaint, origins_text(graph_, rule))});
}

void GraphBuilder::add_demands(const Operation& node, const SizeChecks& checks) {
  for (const SizeChecks::Demand& demand : checks.demands()) {
    add_rule(node, demand.holds, demand.complaint);
    if (demand.equates && is_true(condition) && branch.empty()) equalities_.push_back(*demand.equates);
  }
}

// With one spelling for the extents that it needs equal, so that it fuses as it would with fixed sizes.
// Nothing if they have that already.
std::optional<Operation> GraphBuilder::with_inputs_respelled(Operation node, const SizeChecks& checks) {
  bool has_changed = false;
  for (ValueId& input : node.inputs) {
    if (checks.demands().empty() || input == kAbsent || !graph_[input].shape) continue;
    Shape shape = *graph_[input].shape;
    for (const SizeChecks::Demand& demand : checks.demands()) {
      if (demand.equates) std::ranges::replace(shape, demand.equates->second, demand.equates->first);
    }
    if (shape == graph_[input].shape) continue;
    input = add_helper({.op = "Respell",
                        .domain = "autotune",
                        .name = node.name,
                        .attributes = {{"shape", dims_attribute(shape)}},
                        .inputs = {input},
                        .repeat = node.repeat,
                        .part_of = node.written_op()});
    has_changed = true;
  }
  return has_changed ? std::optional(std::move(node)) : std::nullopt;
}

std::optional<GraphBuilder::Failure> GraphBuilder::add(Operation node) {
  const bool assumed = reads_assumed(node);
  if (assumed) mark_outputs_assumed(node);
  Failure failure{"the operator is unknown", true};
  try {
    if (const OperatorRow* row = row_for(node); row != nullptr && row->infer) {
      apply(*row, node);
      return std::nullopt;
    }
  } catch (const Undecided& undecided) {
    failure = {undecided.reason};
    node.dynamic = !failure.reason.empty();
  } catch (const InputError& error) {
    if (!assumed && branch.empty()) throw;
    failure.reason = fmt::format("{}, {}",
                                 assumed ? "at the values taken for the data-dependent sizes"
                                         : "its branch does not suit these inputs",
                                 error.what());
  }
  for (const ValueId output : node.outputs) {
    if (output != kAbsent) (*this)[output] = {.name = graph_[output].name};  // folding may have failed
  }
  // Most operators keep their type, and a later Reshape may bring the shape back.
  if (node.input(0) != kAbsent && node.output(0) != kAbsent)
    (*this)[node.outputs[0]].type = graph_[node.inputs[0]].type;
  append(std::move(node));
  return failure;
}

ValueId GraphBuilder::add_helper(Operation node) {
  const ValueId output = add_value({.name = node.name + "/" + node.op});
  node.outputs = {output};
  add(std::move(node));
  return output;
}

void GraphBuilder::append(Operation node) {
  if (node.dynamic || reads_assumed(node)) mark_outputs_assumed(node);
  node.branch = branch;
  if (any_present(node.outputs, [&](ValueId id) { return !graph_[id].constant; })) node.condition = condition;
  graph_.nodes.push_back(std::move(node));
}

void GraphBuilder::apply(const OperatorRow& row, const Operation& node) {
  Inference op(node, graph_, sizes_);
  row.infer(op);
  add_demands(node, op);
  // Each time a formula gives way to a plainer one, so this ends.
  if (const std::optional<Operation> respelled = with_inputs_respelled(node, op))
    return apply(row, *respelled);
  require(op.results.size() >= node.outputs.size(), "it has {} outputs, but can have at most {}",
          node.outputs.size(), op.results.size());
  const bool is_known = op.results[0].data != nullptr;
  const bool constant = !row.random && !op.node.dynamic && !has_open_parameters(op) &&
                        !any_present(op.node.inputs, [&](ValueId id) { return !graph_[id].constant; });
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == kAbsent) continue;
    const Inference::Result& result = op.results[i];
    Value& value = (*this)[node.outputs[i]];
    if (is_known) value.data = [data = result.data] { return data; };
    value.type = result.type;
    value.shape = result.shape;
    value.constant = constant || is_known;
  }
  if (const std::optional<Dims>& extents = op.results[0].extents) {
    (*this)[node.outputs[0]].constant = false;
    return set_formulas(node.outputs[0], formulas_of_extents(*extents), node);
  }
  if (row.expand && !op.node.dynamic && (!row.is_worth_expanding || row.is_worth_expanding(graph_, op.node)))
    return expand(row, std::move(op.node));
  if (is_known || (constant && try_to_fold(op))) return;
  if (!constant && try_to_fold_formulas(op.node)) return;
  if (constant && node.op == "Expand" && op.value(0).scalar()) {
    Value& value = (*this)[node.outputs[0]];
    value.data = filled_with(op.value(0).data(), op.results[0].shape);
    value.is_fill = true;
    return;
  }
  append(std::move(op.node));
}

// The parts that were made before a refusal have no reader, and so are dropped.
void GraphBuilder::expand(const OperatorRow& row, Operation node) {
  try {
    Expansion expansion(*this, node, row.is_fenced);
    row.expand(expansion);
    add_demands(node, expansion);
    expansion.finish();
    return;
  } catch (const NeedsFixedSize& error) {
    node.refusal = fmt::format("{}; {}", error.what(), kFixTheSize);
  } catch (const InputError& error) {
    node.refusal = error.what();
  }
  append(std::move(node));
}

bool GraphBuilder::try_to_fold_formulas(const Operation& node) {
  if (graph_.sizes.empty() && graph_.scalar_sizes.empty()) return false;
  const std::optional<FoldedFormulas> folded = fold_formulas(graph_, node);
  if (!folded) return false;
  for (const auto& [holds, problem] : folded->assertions) add_rule(node, holds, problem);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != kAbsent) set_formulas(node.outputs[i], folded->outputs[i], node);
  }
  return true;
}

// Gives the outputs their data, if that is possible and cheap.
bool GraphBuilder::try_to_fold(const Inference& op) {
  const Operation& node = op.node;
  if (!has_definition(node) || misplaced_narrow_type(graph_, node)) return false;
  int64_t elements = 0;
  for (const Inference::Result& result : op.results) {
    if (!result.type.is_readable() || element_count(result.shape) > kMostFoldedInNode) return false;
    elements += element_count(result.shape);
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!op.has(i)) continue;
    if (!op.known(i)) return false;
    elements += element_count(op.shape(i));
  }
  if (elements > kAlwaysFolded && folded_elements_ + elements > kMostFoldedInModel) return false;
  folded_elements_ += elements;

  const double allowed = std::clamp(kMostWorkInModel - folding_operations_, kAlwaysAfforded, kMostWorkInNode);
  double left = allowed;
  const FoldedOutputs results = folder_.fold(graph_, node, left);
  folding_operations_ += allowed - left;
  if (!results) return false;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != kAbsent) (*this)[node.outputs[i]].data = [data = (*results)[i]] { return data; };
  }
  const bool is_dequantized =
      node.is("DequantizeLinear") || (op.has(0) && op.value(0).folded_from != nullptr);
  if (is_dequantized && node.output(0) != kAbsent)
    (*this)[node.outputs[0]].folded_from = std::make_shared<const Operation>(node);
  return true;
}

bool GraphBuilder::reads_assumed(const Operation& node) const {
  return any_present(node.inputs, [&](ValueId id) { return assumed_[id]; });
}

void GraphBuilder::mark_outputs_assumed(const Operation& node) {
  for (const ValueId output : node.outputs) {
    if (output != kAbsent) mark_assumed(output);
  }
}

void GraphBuilder::skip(const Operation& node, Failure failure) {
  skips_.push_back(
      {node.outputs, {node.name, node.qualified_op(), std::move(failure.reason)}, failure.always_told});
}

void GraphBuilder::list_skipped() {
  std::vector<bool> missed(graph_.values.size());  // some reduction lacks its shape for want of this value's
  const auto is_missed = [&](ValueId id) -> bool { return missed[id]; };
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    const bool hidden = node->reduces();
    if (!hidden && !any_present(node->outputs, is_missed)) continue;
    for (const ValueId id : node->inputs) {
      if (id != kAbsent && !graph_[id].shape) missed[id] = true;
    }
    for (const ValueId id : node->outputs) {
      if (id != kAbsent && hidden) missed[id] = true;
    }
  }
  for (PendingSkip& skip : skips_) {
    if (skip.always_told || any_present(skip.outputs, is_missed))
      graph_.skipped.push_back(std::move(skip.skipped));
  }
}

Graph GraphBuilder::finish() {
  remove_dead_nodes(graph_);
  list_skipped();
  return std::move(graph_);
}

}  // namespace autotune::graph
