#include "onnx/folding.h"

#include <fmt/ranges.h>

#include "onnx/operators.h"
#include "support/interrupt.h"

namespace autotune::graph {
namespace {

struct FailedAssertion : InputError {
  using InputError::InputError;
};

// Calculates whatever is stored at once.
class ConstantStore final : public FieldStore {
 public:
  explicit ConstantStore(double& operations) : operations_(operations) {}

  Elements elements_of(Field& field) {
    if (field.elements() == 0) return {field.dtype, std::string()};
    store(field);
    return arrays_[field.any_element()->tensor()];
  }

  void store(Field& field) override {
    if (field.elements() == 0) return;
    const std::vector<Axis> axes = axes_for(field.shape);
    const Expr element = field.any_element();
    const bool is_stored = element->op == Op::kLoad && is_true(element->guard()) &&
                           element->offset() == linearize(indices_of(axes), axes) &&
                           arrays_[element->tensor()].size() == field.elements().fixed() &&
                           arrays_[element->tensor()].dtype() == field.dtype;
    if (!is_stored) run_stage({.spatial = axes, .body = element}, field);
  }

  void leave_unwritten(Field& field) override {
    keep({field.dtype, std::string(field.elements().fixed() * size_of(field.dtype), '\0')}, field);
  }

  FieldPtr table(const std::string& name, const Shape& shape, Elements elements) override {
    auto field = std::make_shared<Field>(Field{.shape = shape, .name = name, .dtype = elements.dtype()});
    keep(std::move(elements), *field);
    return field;
  }

  void charge(const std::string& name, double operations) {
    require(operations <= operations_, "'{}' takes too long to fold", name);
    operations_ -= operations;
  }

  void concatenate(Field& result, const std::vector<FieldPtr>& parts, size_t axis) override {
    const size_t runs = element_count(part_of(result.shape, 0, static_cast<int64_t>(axis)));
    std::vector<Elements> sources;
    for (const FieldPtr& part : parts) sources.push_back(elements_of(*part));
    std::string bytes;
    for (size_t run = 0; run < runs; ++run) {
      for (const Elements& source : sources) {
        const size_t length = source.bytes()->size() / runs;
        bytes.append(*source.bytes(), run * length, length);
      }
    }
    keep({result.dtype, std::move(bytes)}, result);
  }

  void run(const Compute& compute, const std::vector<FieldPtr>& arguments, Field& result) override {
    TensorValues values;
    auto argument = arguments.begin();
    for (const Tensor& tensor : compute.tensors)
      values.push_back(tensor.is_argument() ? elements_of(**argument++) : Elements());
    keep(evaluate(compute, std::move(values), result.name), result);
  }

 private:
  Compute compute_on_arrays() const {
    Compute compute;
    for (const Elements& array : arrays_) compute.add({"", {array.size()}, Role::kInput, array.dtype()});
    return compute;
  }

  void run_stage(Stage stage, Field& result) override {
    Compute compute = compute_on_arrays();
    stage.indices = indices_of(stage.spatial);
    stage.output = compute.add({result.name, result.shape, Role::kOutput, result.dtype});
    compute.stages.push_back(std::move(stage));
    keep(evaluate(compute, arrays_, result.name), result);
  }

  void run_update(Stage stage, const Field& initial, const Field& result) override {
    const TensorId array = stage.output;
    if (Field copy = initial; copy.at) arrays_[array] = elements_of(copy);
    Compute compute = compute_on_arrays();
    compute.tensors[array].role = Role::kOutput;
    compute.stages.push_back(std::move(stage));
    arrays_[array] = evaluate(compute, arrays_, result.name);
  }

  void assert_zero(const Field& flag, const std::string& /*node*/, const std::string& problem) override {
    if (arrays_[flag.only_element()->tensor()].number(0) != 0) throw FailedAssertion(problem);
  }

  Elements evaluate(const Compute& compute, TensorValues arguments, const std::string& name) {
    for (const Stage& stage : compute.stages)
      charge(name, real(volume(stage.spatial).fixed()) * real(volume(stage.reduce + stage.serial).fixed()));
    return fold(compute, std::move(arguments), 1);
  }

  void keep(Elements elements, Field& field) {
    field.at = [array = static_cast<TensorId>(arrays_.size()), axes = axes_for(field.shape),
                fill = structural_zero(elements.dtype())](const Indices& indices) {
      return load(array, {linearize(indices, axes)}, Expr::boolean(true), fill);
    };
    arrays_.push_back(std::move(elements));
  }

  double& operations_;
  std::vector<Elements> arrays_;
};

// All that decides a node's results.
std::string key_of(const Graph& graph, const Operation& node, const std::vector<LiteralPtr>& inputs) {
  std::string key = node.qualified_op();
  const auto end = std::back_inserter(key);
  for (const auto& entry : node.attributes)
    std::visit([&](const auto& value) { fmt::format_to(end, " {}={}", entry.first, value); }, entry.second);
  for (const ValueId id : node.inputs + node.outputs) {
    key += '/';
    if (id != kAbsent) fmt::format_to(end, "{}{}", graph[id].type.number(), graph[id].shape.value());
  }
  for (const LiteralPtr& input : inputs) key += input ? input->bytes() : "";
  return key;
}

FoldedOutputs run_definition(const Graph& graph, const Operation& node, const std::vector<LiteralPtr>& inputs,
                             double& operations) {
  ConstantStore store(operations);
  Definition op{graph, node, store};
  for (const LiteralPtr& data : inputs)
    op.inputs.push_back(data ? store.table(node.name, data->shape(), data->elements()) : nullptr);
  op.results = blank_results(graph, node);
  try {
    define(op);
    std::vector<LiteralPtr> results;
    for (const FieldPtr& field : op.results)
      results.push_back(field ? std::make_shared<const Literal>(field->shape, store.elements_of(*field))
                              : nullptr);
    return results;
  } catch (const FailedAssertion&) {
    throw;
  } catch (const InputError&) {
    // Tuning needs no value. Whoever compiles the model meets the node again.
    return std::nullopt;
  }
}

}  // namespace

Elements fold(const Compute& compute, TensorValues arguments, int threads) {
  arguments.resize(compute.tensors.size());
  return evaluate_reference(compute, std::move(arguments), threads, throw_if_interrupted, {.rounds = true})
      .at(compute.stages.back().output);
}

FoldedOutputs Folder::fold(const Graph& graph, const Operation& node, double& operations) {
  constexpr size_t kMostRememberedBytes = 1024;
  std::vector<LiteralPtr> inputs;
  size_t bytes = 0;
  for (const ValueId id : node.inputs) {
    inputs.push_back(id != kAbsent ? graph[id].data() : nullptr);
    bytes += inputs.back() ? inputs.back()->bytes().size() : 0;
  }
  if (bytes > kMostRememberedBytes) return run_definition(graph, node, inputs, operations);
  FoldedOutputs& outputs = remembered_[key_of(graph, node, inputs)];
  if (!outputs) outputs = run_definition(graph, node, inputs, operations);
  return outputs;
}

}  // namespace autotune::graph
