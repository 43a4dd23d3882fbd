#include "onnx/definition.h"

#include "onnx/open_extents.h"
#include "ops/limits.h"

namespace autotune::graph {

FieldPtr Definition::input(size_t position) const {
  require(optional_input(position) != nullptr, "input {} is missing", position);
  return inputs[position];
}

bool Definition::wants(size_t position) const {
  return position < results.size() && results[position] != nullptr && results[position]->elements() != 0;
}

void Definition::require_one_type(size_t first) const {
  const DType type = input(first)->dtype;
  for (const FieldPtr& other : part_of(inputs, static_cast<int64_t>(first))) {
    if (other == nullptr) continue;
    require(other->dtype == type, "its inputs are of two types, {} and {}", name_of(type),
            name_of(other->dtype));
  }
}

void Definition::forbid(const FieldPtr& field, const std::function<Expr(const Expr&)>& is_fault,
                        const std::string& problem) const {
  const Field faults{field->shape, [&](const Indices& i) { return is_fault(field->at(i)); }, node.name,
                     DType::kBool};
  store.add_assertion(faults, fmt::format("node '{}' ({})", node.name, node.written_op()), problem);
}

FieldPtr Definition::checked(FieldPtr integers, const Bounds& valid, std::string_view what) const {
  require(is_integer(integers->dtype), "its indices are of {}", name_of(integers->dtype));
  store.limit_indices(*integers, valid.least, valid.most);
  store.store_unless_view(*integers);
  if (integers->dtype != DType::kInt32 || valid.most.most() >= INT32_MAX)
    integers = converted(integers, DType::kInt64);
  forbid(
      integers,
      [valid](const Expr& n) {
        return any_of({less(n, Expr(valid.least)), at_least(n, Expr(valid.most + 1))});
      },
      fmt::format("{} is out of range: it must be from {} to {}", what, valid.least, valid.most));
  return integers;
}

Field::Element Definition::checked_rows(const FieldPtr& rows, const Dim& extent,
                                        std::string_view what) const {
  require(extent != 0, "it picks among no rows");
  return [valid = checked(rows, {-extent, extent - 1}, what), extent](const Indices& indices) {
    const Expr row = valid->at(indices);
    return index_below(select(less(row, 0), row + Expr(extent), row), extent);
  };
}

std::function<Indices(const Indices&)> Definition::checked_tuples(const FieldPtr& tuples,
                                                                  const Shape& extents) const {
  store.store_unless_view(*tuples);
  std::vector<Field::Element> rows;
  for (int64_t d = 0; d < tuples->shape.back().fixed(); ++d) {
    const FieldPtr part = derive({tuples}, part_of(tuples->shape, 0, std::ssize(tuples->shape) - 1),
                                 [tuples, d](const Indices& i) { return tuples->at(i + Indices{d}); });
    rows.push_back(checked_rows(part, extents.at(d)));
  }
  return [rows](const Indices& i) {
    Indices tuple;
    for (const Field::Element& row : rows) tuple.push_back(row(i));
    return tuple;
  };
}

FieldPtr Definition::run(const Compute& compute, std::vector<FieldPtr> arguments, Shape shape) const {
  for (const Stage& stage : compute.stages) {
    double iterations = 1;
    for (const Axis& axis : stage.spatial + stage.reduce) iterations *= real(axis.extent.most());
    require(iterations <= kMaxIterations, "it takes {:.2g} operations, which is too many", iterations);
  }
  auto argument = arguments.begin();
  for (const Tensor& tensor : compute.tensors) {
    if (!tensor.is_argument()) continue;
    *argument = converted(*argument, tensor.dtype);
    ++argument;
  }
  const DType type = compute.tensors[compute.stages.back().output].dtype;
  auto result = std::make_shared<Field>(Field{.shape = std::move(shape), .name = node.name, .dtype = type});
  store.run(compute, arguments, *result);
  return result;
}

void Definition::yield(Field::Element at, size_t position) const {
  if (!wants(position)) return;
  results[position]->at = [at = std::move(at), type = results[position]->dtype](const Indices& indices) {
    return cast(at(indices), type);
  };
}

void Definition::yield(const FieldPtr& field, size_t position) const {
  if (!wants(position)) return;
  yield_moved([same = converted(field, results[position]->dtype)](const Indices& i) { return same->at(i); },
              position);
}

void Definition::yield_moved(Field::Element at, size_t position) const {
  if (wants(position)) results[position]->at = std::move(at);
}

std::vector<FieldPtr> blank_results(const Graph& graph, const Operation& node) {
  std::vector<FieldPtr> results;
  for (const ValueId id : node.outputs) {
    results.push_back(id == kAbsent ? nullptr
                                    : std::make_shared<Field>(Field{.shape = graph[id].shape.value(),
                                                                    .name = node.name,
                                                                    .dtype = graph[id].type.dtype()}));
  }
  return results;
}

}  // namespace autotune::graph
