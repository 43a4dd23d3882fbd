#include "onnx/formula_folding.h"

#include <algorithm>
#include <set>

#include "ir/traverse.h"
#include "onnx/exact_formulas.h"
#include "onnx/float_ranks.h"
#include "onnx/open_sizes.h"
#include "onnx/operators.h"

namespace autotune::graph {
namespace {

// Enough for the pads of any tensor. A kernel picks among them with a chain of selects.
constexpr int64_t kMostFormulas = 64;
constexpr double kMostFormulaOperations = 1024;

bool is_small(const Value& value) {
  return value.shape && are_fixed(*value.shape) && element_count(*value.shape) <= kMostFormulas &&
         value.type.is_readable() && value.type.narrow() == nullptr;
}

Expr element_among(const std::vector<Expr>& elements, const Expr& position) {
  Expr element = elements.back();
  for (int64_t i = std::ssize(elements) - 1; i-- > 0;)
    element = select(at_least(i, position), elements[i], element);
  return element;
}

// Calculates whatever is stored at once, an element at a time.
class FormulaStore final : public FieldStore {
 public:
  FieldPtr field_of(const std::string& name, const Shape& shape, DType dtype, std::vector<Expr> elements) {
    auto field = std::make_shared<Field>(Field{.shape = shape, .name = name, .dtype = dtype});
    keep(std::move(elements), *field);
    return field;
  }

  std::vector<Expr> elements_of(const Field& field) {
    if (field.elements() == 0) return {};
    const std::vector<Axis> axes = axes_for(field.shape);
    return calculate({.spatial = axes, .indices = indices_of(axes), .body = field.any_element()},
                     {.shape = field.shape, .dtype = field.dtype}, arrays_);
  }

  void store(Field& field) override { keep(elements_of(field), field); }
  void leave_unwritten(Field& /*field*/) override { throw InputError("formulas are not updated"); }

  FieldPtr table(const std::string& name, const Shape& shape, Elements elements) override {
    charge(name, static_cast<double>(elements.size()));
    std::vector<Expr> constants;
    for (int64_t i = 0; i < elements.size(); ++i)
      constants.push_back(constant_at(elements.dtype(), elements.element(i)));
    return field_of(name, shape, elements.dtype(), std::move(constants));
  }

  void charge(const std::string& name, double operations) {
    operations_ += operations;
    require(operations_ <= kMostFormulaOperations, "'{}' takes too long to fold", name);
  }

  void concatenate(Field& result, const std::vector<FieldPtr>& parts, size_t axis) override {
    const int64_t runs = element_count(part_of(result.shape, 0, static_cast<int64_t>(axis)));
    std::vector<std::vector<Expr>> sources;
    for (const FieldPtr& part : parts) sources.push_back(elements_of(*part));
    std::vector<Expr> elements;
    for (int64_t run = 0; run < runs; ++run) {
      for (const std::vector<Expr>& source : sources) {
        const int64_t length = std::ssize(source) / runs;
        elements = std::move(elements) + part_of(source, run * length, (run + 1) * length);
      }
    }
    keep(std::move(elements), result);
  }

  void run(const Compute& compute, const std::vector<FieldPtr>& arguments, Field& result) override {
    Arrays arrays;
    auto argument = arguments.begin();
    for (const Tensor& tensor : compute.tensors)
      arrays.push_back(
          {tensor.shape, tensor.is_argument() ? elements_of(**argument++) : std::vector<Expr>()});
    for (const Stage& stage : compute.stages)
      arrays[stage.output].elements = calculate(stage, compute.tensors[stage.output], arrays);
    keep(arrays[compute.stages.back().output].elements, result);
  }

  std::vector<SizeRule> assertions;

 private:
  struct Array {
    Shape shape;
    std::vector<Expr> elements;
  };
  using Arrays = std::vector<Array>;

  void run_stage(Stage stage, Field& result) override {
    stage.indices = indices_of(stage.spatial);
    keep(calculate(stage, {.shape = result.shape, .dtype = result.dtype}, arrays_), result);
  }

  void run_update(Stage /*stage*/, const Field& /*initial*/, const Field& /*result*/) override {
    bug("an update starts from an unwritten array");
  }

  void assert_zero(const Field& flag, const std::string& /*node*/, const std::string& problem) override {
    const Expr holds = with_exact_formulas(equal(elements_of(flag)[0], 0));
    require(is_formula(holds), "its assertion is no condition on sizes");
    if (!is_true(holds)) assertions.push_back({holds, problem});
  }

  static Bindings point_of(int64_t offset, const std::vector<Axis>& axes) {
    Bindings point;
    for (const int64_t index : position_of(offset, extents_of(axes)))
      point.emplace_back(axes[point.size()].name, index);
    return point;
  }

  static Expr value_at(const Expr& expr, const Bindings& point, const Arrays& arrays) {
    return rewrite(substitute(expr, point), Op::kLoad, [&](const Expr& read) {
      const Array& array = arrays[read->tensor()];
      if (array.elements.empty()) return read->fill();
      const Expr position = with_exact_formulas(Tensor{.shape = array.shape}.offset(read->indices()));
      return select(read->guard(), cast(element_among(array.elements, position), read->dtype()),
                    read->fill());
    });
  }

  std::vector<Expr> calculate(const Stage& stage, const Tensor& output, const Arrays& arrays) {
    const int64_t places = volume(stage.spatial).fixed(), steps = volume(stage.reduce).fixed();
    require(!stage.is_update(), "formulas are not updated");
    charge(output.name, static_cast<double>(places) * static_cast<double>(steps));
    std::vector<Expr> elements(output.elements().fixed());
    for (int64_t place = 0; place < places; ++place) {
      const Bindings point = point_of(place, stage.spatial);
      if (!is_true(substitute(output.contains(stage.indices), point))) continue;
      Expr total;
      for (int64_t step = 0; step < steps; ++step) {
        const Expr term = value_at(stage.body, point + point_of(step, stage.reduce), arrays);
        total = total ? combine(stage.reduction, total, term) : term;
      }
      if (!total) total = identity_of(stage.reduction, stage.dtype());
      const Expr result = value_at(apply_tail(stage.tail, total), point, arrays);
      elements.at(constant_index(substitute(output.offset(stage.indices), point)).value()) =
          with_exact_formulas(cast(result, output.dtype));
    }
    return elements;
  }

  void keep(std::vector<Expr> elements, Field& field) {
    field.at = [array = static_cast<TensorId>(arrays_.size()), axes = axes_for(field.shape),
                fill = structural_zero(field.dtype)](const Indices& indices) {
      return load(array, {linearize(indices, axes)}, Expr::boolean(true), fill);
    };
    arrays_.push_back({{std::ssize(elements)}, std::move(elements)});
  }

  Arrays arrays_;
  double operations_ = 0;
};

// The nodes that the value depends on and that carry no formulas, in the graph's order.
std::vector<const Operation*> nodes_behind(const Graph& graph, std::set<ValueId>& needed) {
  std::vector<const Operation*> nodes;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_needed = [&](ValueId id) {
      return id != kAbsent && needed.contains(id) && !graph[id].formulas;
    };
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    needed.insert(node->inputs.begin(), node->inputs.end());
    nodes.push_back(&*node);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

ScalarSize scalar_size_for(const Graph& graph, size_t input, const std::vector<ScalarSize>& others) {
  if (const auto known = std::ranges::find(others, input, &ScalarSize::input); known != others.end())
    return *known;
  OpenSizes taken = graph.sizes;
  for (const ScalarSize& other : others) taken.push_back(other.size);
  const Value& value = graph[graph.inputs[input]];
  const DType dtype = value.type.dtype();
  const int64_t most = dtype == DType::kBool ? 1
                       : size_of(dtype) >= 4 ? INT32_MAX
                                             : (1 << (8 * size_of(dtype) - 1)) - 1;
  return {
      {unused_size_name(value.name, taken), {dtype == DType::kBool || is_unsigned(dtype) ? 0 : -most, most}},
      input};
}

}  // namespace

std::optional<FoldedFormulas> fold_formulas(const Graph& graph, const Operation& node,
                                            const std::map<ValueId, Formulas>& given) {
  const auto formulas_of = [&](ValueId id) { return given.contains(id) ? given.at(id) : graph[id].formulas; };
  const auto is_at_hand = [&](ValueId id) {
    return id == kAbsent || formulas_of(id) || (graph[id].data && is_small(graph[id]));
  };
  const auto is_small_output = [&](ValueId id) { return id == kAbsent || is_small(graph[id]); };
  if (!std::ranges::all_of(node.inputs, is_at_hand) || !std::ranges::all_of(node.outputs, is_small_output) ||
      node.dynamic || !has_definition(node) || row_for(node)->random)
    return std::nullopt;
  try {
    FormulaStore store;
    Definition op{graph, node, store};
    for (const ValueId id : node.inputs) {
      op.inputs.push_back(
          id == kAbsent ? nullptr
          : formulas_of(id)
              ? store.field_of(node.name, *graph[id].shape, graph[id].type.dtype(), *formulas_of(id))
              : store.table(node.name, *graph[id].shape, graph[id].data()->elements()));
    }
    op.results = blank_results(graph, node);
    define(op);
    FoldedFormulas folded;
    for (const FieldPtr& result : op.results)
      folded.outputs.push_back(result ? std::make_shared<const std::vector<Expr>>(store.elements_of(*result))
                                      : nullptr);
    folded.assertions = std::move(store.assertions);
    return folded;
  } catch (const InputError&) {
    return std::nullopt;  // a kernel calculates it, or whoever compiles the model refuses it
  }
}

std::optional<Expr> condition_on_sizes(Graph& graph, ValueId condition) {
  std::set<ValueId> needed{condition};
  const std::vector<const Operation*> nodes = nodes_behind(graph, needed);
  std::vector<ScalarSize> scalars = graph.scalar_sizes;
  std::map<ValueId, Formulas> given;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const Value& input = graph[graph.inputs[i]];
    if (!needed.contains(graph.inputs[i])) continue;
    if (!is_small(input) || element_count(*input.shape) != 1 ||
        (is_real(input.type) && input.type.dtype() != DType::kFloat32))
      return std::nullopt;
    const ScalarSize scalar = scalar_size_for(graph, i, scalars);
    if (std::ranges::count(scalars, i, &ScalarSize::input) == 0) scalars.push_back(scalar);
    given[graph.inputs[i]] = std::make_shared<const std::vector<Expr>>(
        1, is_real(input.type) ? float_of_rank(scalar.size)
                               : with_exact_formulas(cast(Dim(scalar.size), input.type.dtype())));
  }
  for (const Operation* node : nodes) {
    const std::optional<FoldedFormulas> folded = fold_formulas(graph, *node, given);
    if (!folded || !folded->assertions.empty()) return std::nullopt;
    for (size_t i = 0; i < node->outputs.size(); ++i) given[node->outputs[i]] = folded->outputs[i];
  }
  const Formulas formulas = given.contains(condition) ? given[condition] : graph[condition].formulas;
  if (!formulas || formulas->size() != 1) return std::nullopt;
  Expr holds = with_exact_formulas(cast(formulas->front(), DType::kBool));
  if (!is_formula(holds)) return std::nullopt;
  graph.scalar_sizes = std::move(scalars);
  return holds;
}

OperatorRows formula_operators() {
  const auto define_formulas = [](const Definition& op) {
    op.yield_moved([formulas = op.graph[op.node.outputs[0]].formulas, axes = axes_for(op.shape())](
                       const Indices& i) { return element_among(*formulas, linearize(i, axes)); });
  };
  // The same elements, in a shape that the rules make equal.
  const auto infer_respell = [](Inference& op) { op.yield(op.node.dims("shape")); };
  const auto infer_choose = [](Inference& op) {
    const Shape a = op.shape(1), b = op.shape(2);
    if (a.size() != b.size()) {
      throw NeedsFixedSize(
          fmt::format("its branches give the shapes {} and {}, which differ in their number of axes",
                      list_text(a), list_text(b)));
    }
    Shape shape;
    for (size_t i = 0; i < a.size(); ++i)
      shape.emplace_back(select(op.value(0).formulas->front(), a[i], b[i]));
    op.yield(shape, op.type(1));
  };
  // The branch that is not taken has written nothing, and its rules need not hold.
  const auto define_choose = [](const Definition& op) {
    op.require_one_type(1);
    op.yield_moved([condition = op.graph[op.node.inputs[0]].formulas->front(), a = op.input(1),
                    b = op.input(2)](const Indices& i) {
      return at_or(*a, i, at_or(*b, i, constant(0, a->dtype), logical_not(condition)), condition);
    });
  };
  return {{"autotune.Formulas", "", {}, define_formulas},
          {"autotune.Respell", "shape", infer_respell, [](const Definition& op) { op.yield(op.input(0)); }},
          {"autotune.Choose", "", infer_choose, define_choose}};
}

}  // namespace autotune::graph
