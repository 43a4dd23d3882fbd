#include "onnx/field.h"

#include <numeric>

#include "ir/traverse.h"

namespace autotune::graph {

Order natural_order(size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

std::vector<Axis> axes_for(const Shape& shape, const std::string& prefix) {
  std::vector<Axis> axes;
  for (const Dim& extent : shape) axes.push_back({prefix + std::to_string(axes.size()), extent});
  return axes;
}

FieldPtr derive(const std::vector<FieldPtr>& inputs, Shape shape, Field::Element at) {
  auto field = std::make_shared<Field>(
      Field{std::move(shape), std::move(at), inputs.at(0)->name, inputs[0]->dtype, 1});
  for (const FieldPtr& input : inputs) field->effort += input != nullptr ? input->effort : 0;
  return field;
}

FieldPtr uniform(const std::string& name, Shape shape, DType dtype, const Expr& element) {
  return std::make_shared<Field>(
      Field{std::move(shape), [element](const Indices&) { return element; }, name, dtype});
}

FieldPtr reshaped(const FieldPtr& field, const Shape& shape) {
  return derive({field}, shape, [field, axes = axes_for(shape)](const Indices& indices) {
    return field->at(delinearize(linearize(indices, axes), axes_for(field->shape)));
  });
}

FieldPtr converted(const FieldPtr& field, DType dtype) {
  if (field->dtype == dtype) return field;
  FieldPtr result =
      derive({field}, field->shape, [field, dtype](const Indices& i) { return cast(field->at(i), dtype); });
  result->dtype = dtype;
  return result;
}

Expr broadcast_at(const Field& field, const Indices& indices) {
  Indices own(field.shape.size(), 0);
  for (size_t back = 1; back <= own.size(); ++back) {
    if (field.shape[own.size() - back] != 1) own[own.size() - back] = indices.at(indices.size() - back);
  }
  return field.at(own);
}

Expr at_or(const Field& field, const Indices& indices, const Expr& fill, const Expr& when) {
  if (field.elements() == 0) return fill;
  const Expr inside = all_of({when, Tensor{.shape = field.shape}.contains(indices)});
  if (is_false(inside)) return fill;
  const Expr element =
      rewrite(field.at(indices), Op::kLoad, [&](const Expr& old) { return guarded(old, inside); });
  return select(inside, element, fill);
}

bool is_plain_read(const Expr& element) {
  return element->op == Op::kConstant ||
         (element->op == Op::kLoad && parts_of(element, Op::kLoad).size() == 1);
}

void FieldStore::store_unless_view(Field& field) {
  if (field.elements() != 0 && !is_plain_read(field.any_element())) store(field);
}

FieldPtr FieldStore::reduce(const std::string& name, const Shape& shape, const Shape& steps,
                            Reduction reduction, const Term& term) {
  Stage stage{.spatial = axes_for(shape), .reduce = axes_for(steps, "r"), .reduction = reduction};
  stage.body = term(indices_of(stage.spatial), indices_of(stage.reduce));
  auto result = std::make_shared<Field>(Field{.shape = shape, .name = name, .dtype = stage.dtype()});
  run_stage(std::move(stage), *result);
  return result;
}

FieldPtr FieldStore::update(const Field& initial, const Shape& places, const Shape& steps,
                            const Writer& writer) {
  auto result =
      std::make_shared<Field>(Field{.shape = initial.shape, .name = initial.name, .dtype = initial.dtype});
  leave_unwritten(*result);
  run_update(update_stage(*result, places, steps, writer), initial, *result);
  return result;
}

Stage FieldStore::update_stage(const Field& array, const Shape& places, const Shape& steps,
                               const Writer& writer) {
  Stage stage{.spatial = axes_for(places), .serial = axes_for(steps, "u")};
  const auto [at, value] = writer(array, indices_of(stage.spatial), indices_of(stage.serial));
  const Expr element = array.at(at);
  stage.output = element->tensor();
  stage.indices = {select(Tensor{.shape = array.shape}.contains(at), element->offset(), -1)};
  stage.body = value;
  if (steps.empty()) stage.serial = axes_for({1}, "u");
  return stage;
}

void FieldStore::add_assertion(const Field& faults, const std::string& node, const std::string& problem) {
  if (faults.elements() == 0 || is_false(faults.any_element())) return;
  const FieldPtr flag =
      reduce(faults.name, {}, faults.shape, Reduction::kMax,
             [&](const Indices&, const Indices& i) { return cast(faults.at(i), DType::kInt32); });
  assert_zero(*flag, node, problem);
}

}  // namespace autotune::graph
