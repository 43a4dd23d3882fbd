#include "model/lowering.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "ir/traverse.h"
#include "model/anchors.h"
#include "model/coverage.h"
#include "model/discontinuities.h"
#include "model/extraction.h"
#include "model/merging.h"
#include "model/narrow_constants.h"
#include "model/operands.h"
#include "model/ordering.h"
#include "model/pruning.h"
#include "model/repeats.h"
#include "model/short_weights.h"
#include "model/unrolling.h"
#include "onnx/integer_sums.h"
#include "onnx/narrow_types.h"
#include "onnx/operators.h"
#include "onnx/recurrence.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace autotune::model {
namespace {

using graph::kAbsent;
using graph::ValueId;

constexpr size_t kMostNodes = 30'000;
// A node with more, such as a Concat, takes as long to compile as one for each input.
constexpr size_t kMostInputsOfOne = 8;
// A longer chain is cut, or its kernel would be slow to compile and short of registers.
constexpr int64_t kMostEffort = 48;
constexpr size_t kMostLoads = 12;

// Then it is cheaper for each reader to work it out again than for all to read it back.
bool is_cheap(const Expr& element) {
  return parts_of(element, Op::kLoad).size() <= 1 && parts_of(element, Op::kFunction).empty() &&
         parts_of(element, Op::kDiv).empty();
}

// Its later inputs are a scale and a zero point.
bool changes_scale(const graph::Operation& node) {
  return is_among(node.qualified_op(), {"QuantizeLinear", "DequantizeLinear", graph::kRescale,
                                        graph::kRequantize, graph::kRequantizeMean});
}

class Lowering {
 public:
  Lowering(const graph::Graph& graph, Layout layout, Obstacles& obstacles)
      : graph_(graph),
        flow_(graph),
        layout_(layout),
        obstacles_(obstacles),
        partition_(graph::partition(graph, layout)),
        fields_(graph.values.size()),
        wants_layout_(graph.values.size()) {}

  Lowering(const Lowering&) = delete;
  Lowering& operator=(const Lowering&) = delete;
  // Each field keeps alive those that it was made from, so in the other order a long chain would overflow the
  // stack.
  ~Lowering() {
    borrowed_.clear();
    while (!fields_.empty()) fields_.pop_back();
  }

  Model run(Weights weights) && {
    take_sizes();
    for (const ValueId input : graph_.inputs) {
      fields_[input] = builder_.input(port_for(input, graph_[input].name));
    }
    std::map<const graph::Operation*, const graph::Group*> groups;
    for (const graph::Group& group : partition_.groups) {
      for (const graph::Operation* node : group.nodes()) groups[node] = &group;
    }
    spread_layouts(groups);
    for (const graph::Operation& node : graph_.nodes) {
      throw_if_interrupted();
      enter(node.condition);
      const auto grouped = groups.find(&node);
      if (grouped == groups.end()) lower(node);
      if (grouped != groups.end() && grouped->second->last() == &node) lower(*grouped->second);
    }
    obstacles_.refuse_if_any();
    enter(Expr::boolean(true));
    for (size_t i = 0; i < graph_.outputs.size(); ++i)
      builder_.output(port_for(graph_.outputs[i], graph_.output_names[i]), *field_of(graph_.outputs[i]));
    if (weights == Weights::kRead) builder_.fill_constants();
    model_.workload.tasks = merged_tasks(partition_.groups);
    return std::move(model_);
  }

 private:
  void take_sizes() {
    model_.sizes = graph::all_sizes(graph_);
    model_.typical = graph_.typical;
    for (const auto& [holds, message] : graph_.rules) model_.rules.push_back({holds, message});
    for (const auto& [size, input] : graph_.scalar_sizes) model_.scalar_sizes.push_back({size.name, input});
  }

  void enter(const Expr& condition) {
    condition_ = condition;
    builder_.set_condition(condition);
  }

  Port port_for(ValueId id, const std::string& name) const {
    const graph::Value& value = graph_[id];
    if (value.type.narrow() == nullptr) return {name, value.shape.value(), value.type.dtype()};
    return {.name = name, .shape = value.shape.value(), .dtype = DType::kUInt8, .narrow_type = value.type};
  }

  // Backwards from each task, so that whatever is stored on the way to it is stored as it wants.
  void spread_layouts(const std::map<const graph::Operation*, const graph::Group*>& groups) {
    for (const graph::Group& group : partition_.groups) {
      if (group.anchor.layout != Layout::kChannelsLast) continue;
      for (const graph::Operand& operand : group.anchor.operands) {
        if (operand.is_image) wants_layout_[operand.value] = true;
      }
      for (const graph::Operation* node : group.followers) {
        for (const ValueId input : node->inputs) {
          if (input != kAbsent && graph_[input].shape == graph_[group.output].shape)
            wants_layout_[input] = true;
        }
      }
    }
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      const auto wanting =
          std::ranges::find_if(node->outputs, [&](ValueId id) { return id != kAbsent && wants_layout_[id]; });
      if (wanting == node->outputs.end() || groups.contains(&*node) || is_view(*node) ||
          node->is("Transpose"))
        continue;
      for (const ValueId input : node->inputs) {
        if (input != kAbsent && graph_[input].shape->size() == graph_[*wanting].shape->size())
          wants_layout_[input] = true;
      }
    }
  }

  // A branch gets its own copy of a field from outside, for what it stores is not there in every call.
  FieldPtr field_of(ValueId id) {
    if (id == kAbsent) return nullptr;
    FieldPtr field = original_of(id);
    const graph::Operation* producer = flow_.producer(id);
    if (condition_ == (producer != nullptr ? producer->condition : Expr::boolean(true))) return field;
    FieldPtr& copy = borrowed_[{id, condition_->hash}];
    if (copy == nullptr) copy = std::make_shared<Field>(*field);
    return copy;
  }

  FieldPtr original_of(ValueId id) {
    if (fields_[id] != nullptr) return fields_[id];
    const graph::Value& value = graph_[id];
    if (!value.data) throw InputError("the value '" + value.name + "' has no data");
    budget_.read(value);
    const Shape& shape = value.shape.value();
    fields_[id] = value.packed ? unpacked(builder_.constant(value.name, packed_shape(shape, value.type),
                                                            DType::kUInt8, value.packed),
                                          shape, value.type)
                               : builder_.constant(value.name, shape, value.type.dtype(),
                                                   [&value] { return value.data()->elements(); });
    return fields_[id];
  }

  // Zeros, until it is given its elements.
  FieldPtr new_field(ValueId id, const std::string& name) {
    const Shape& shape = graph_[id].shape.value();
    const DType dtype = graph_[id].type.dtype();
    fields_[id] = graph::uniform(name, shape, dtype, constant(0, dtype));
    if (wants_layout_[id]) fields_[id]->wanted_order = order_in(layout_, shape.size());
    return fields_[id];
  }

  // The followers are stored just as the anchor is, so that merging can make them its tail.
  void lower(const graph::Group& group) {
    const graph::Anchor& anchor = group.anchor;
    const auto arguments = arguments_of(anchor, [this](ValueId id) { return field_of(id); });
    if (graph::meets_padding_with_infinity(flow_, *anchor.node)) {
      graph::Nodes nodes = group.nodes();
      std::ranges::sort(nodes);
      for (const graph::Operation* node : nodes) lower(*node);
      return;
    }
    const FieldPtr reduction = new_field(anchor.output, anchor.node->name);
    builder_.run_task(compute_of(group), std::make_shared<const Task>(group.task), arguments, *reduction,
                      order_in(anchor.layout, reduction->shape.size()));
    for (const graph::Operation* node : group.followers) lower(*node);
    Field& result = *fields_[group.output];
    result.wanted_order = order_in(anchor.layout, result.shape.size());
    builder_.store_unless_view(result);
  }

  void lower(const graph::Operation& node) {
    graph::Definition op{graph_, node, builder_};
    int64_t effort = 1;
    for (const ValueId input : node.inputs) {
      op.inputs.push_back(field_of(input));
      effort += input != kAbsent ? op.inputs.back()->effort : 0;
    }
    if (changes_scale(node)) prepare_to_rescale(op);
    for (const ValueId output : node.outputs) {
      op.results.push_back(output != kAbsent ? new_field(output, node.name) : nullptr);
      if (output != kAbsent) op.results.back()->effort = effort;
    }
    try {
      if (node.qualified_op() == graph::kBeginRecurrence) {
        unrolling_.begin(op);
      } else if (node.qualified_op() == graph::kEndRecurrence) {
        unrolling_.end(op);
      } else {
        define(op);
      }
    } catch (const InputError& error) {
      obstacles_.add(node, error.what());
      // The search for obstacles goes on, and must not take these for constants to be folded.
      for (const FieldPtr& result : op.results) {
        if (result != nullptr) builder_.leave_unwritten(*result);
      }
    }
    for (const ValueId output : node.outputs) {
      if (output != kAbsent && is_worth_storing(output)) builder_.store(*fields_[output]);
    }
  }

  // Scales and zero points are data and not code, so that equal layers share their kernels. And of a
  // dequantised tensor with several readers, it is the integers that are stored.
  void prepare_to_rescale(graph::Definition& op) {
    const ValueId output = op.node.output(0);
    if (output == kAbsent || graph_[output].constant) return;
    for (size_t i = 1; i < op.inputs.size(); ++i) {
      if (op.inputs[i] == nullptr || op.inputs[i]->elements() != 1 ||
          op.inputs[i]->only_element()->op != Op::kConstant)
        continue;
      if (is_number(op.inputs[i]->only_element(), 0)) continue;  // it is common, and spares an addition
      op.inputs[i] = std::make_shared<Field>(*op.inputs[i]);
      builder_.store(*op.inputs[i]);
    }
    if (op.node.is("DequantizeLinear") && uses_of(output) > 1) builder_.store_unless_view(*op.input(0));
  }

  size_t uses_of(ValueId id) const { return flow_.readers(id).size() + (flow_.is_output(id) ? 1 : 0); }

  bool is_worth_storing(ValueId id) const {
    const Field& field = *fields_[id];
    if (field.elements() == 0 || field.effort == 0) return false;
    if (field.effort > kMostEffort) return true;
    const Expr element = field.any_element();
    if (graph_[id].constant)
      return element->op != Op::kLoad && element->op != Op::kConstant && !stays_narrow(flow_, id);
    const bool is_shared = uses_of(id) > 1 && !flow_.producer(id)->is("DequantizeLinear");
    return parts_of(element, Op::kLoad).size() > kMostLoads || length_of(element) > kLongestFormula ||
           (is_shared && !is_cheap(element));
  }

  const graph::Graph& graph_;
  graph::Dataflow flow_;
  Layout layout_;
  Obstacles& obstacles_;
  graph::Partition partition_;
  Model model_;
  ConstantBudget budget_{graph_};
  Builder builder_{model_, budget_};
  Unrolling unrolling_{model_, builder_};
  std::vector<FieldPtr> fields_;                               // by value
  Expr condition_ = Expr::boolean(true);                       // of the node at hand
  std::map<std::pair<ValueId, uint64_t>, FieldPtr> borrowed_;  // by value, and the hash of a condition
  std::vector<bool> wants_layout_;                             // by value: some task will read it as an image
};

}  // namespace

Model lower_graph(const graph::Graph& graph, Layout layout, Weights weights) {
  size_t nodes = 0;
  for (const graph::Operation& node : graph.nodes)
    nodes += node.inputs.size() > kMostInputsOfOne ? node.inputs.size() : 1;
  if (nodes > kMostNodes) {
    throw InputError(
        fmt::format("it has {} nodes, and the most that can be compiled is {}", nodes, kMostNodes),
        "export it in parts, or run it with autotune's provider for ONNX Runtime");
  }
  Obstacles obstacles(graph);
  obstacles.refuse_if_any();
  Model model = Lowering(graph, layout, obstacles).run(weights);
  merge_steps(model);
  drop_repeated_glue(model);
  bring_readers_near(model);
  mark_discontinuities(model);
  mark_pruned_convolutions(model);
  narrow_weights(model);
  model.notes = graph.notes;
  return model;
}

}  // namespace autotune::model
