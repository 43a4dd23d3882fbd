// Makes a Model's steps from fields: values that say how to work out each of their elements.
//
// A field costs nothing until something needs it in memory. So a chain of element-wise and data-movement
// operators becomes one kernel or none, and what depends on constants alone is worked out here and now.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/constant_budget.h"
#include "model/steps.h"
#include "ops/window.h"

namespace autotune::model {

using Indices = std::vector<Expr>;
// A value's dimensions as they lie in memory, the outermost first.
using Order = std::vector<size_t>;

Order natural_order(size_t rank);
Order order_in(Layout layout, size_t rank);

struct Field {
  // Its loads name arrays, and have one index.
  using Element = std::function<Expr(const Indices&)>;

  Shape shape;
  Element at;
  std::string name;
  DType dtype = DType::kFloat32;  // in which it would be stored
  int64_t effort = 0;             // the operators that one element still passes through
  std::optional<Order> wanted_order;
  std::vector<Element> other_forms;  // where else it lies, in another order or type

  int64_t elements() const { return Tensor{.shape = shape}.elements(); }
  Expr any_element() const;
};
using FieldPtr = std::shared_ptr<Field>;

// `inputs` are those that `at` reads. The first gives the name and the type.
FieldPtr derive(const std::vector<FieldPtr>& inputs, Shape shape, Field::Element at);
FieldPtr reshaped(const FieldPtr& field, const Shape& shape);
// As in NumPy: the indices are those of a larger shape.
Expr broadcast_at(const Field& field, const Indices& indices);
// `fill` where an index is out of range.
Expr at_or(const Field& field, const Indices& indices, const Expr& fill);

class Builder {
 public:
  Builder(Model& model, ConstantBudget& budget) : model_(model), budget_(budget) {}

  ConstantBudget& budget() { return budget_; }

  FieldPtr input(Port port);
  void output(Port port, const Field& field);
  FieldPtr constant(const std::string& name, const Shape& shape, DType dtype,
                    std::shared_ptr<const std::string> data);
  FieldPtr constant(const std::string& name, const Shape& shape, std::span<const float> values);

  // From now on it is read from memory.
  void store(Field& field);
  // The same, unless it is only a view of what is in memory.
  void store_unless_view(Field& field);
  // It is read from an array that no step writes.
  void leave_unwritten(Field& field);
  // Tells the model's caller how large these indices may be.
  void limit_indices(const Field& indices, int64_t extent);

  // `result` lacks only its elements.
  void concatenate(Field& result, const std::vector<FieldPtr>& parts, size_t axis);
  using Term = std::function<Expr(const Indices& place, const Indices& step)>;
  FieldPtr reduce(const std::string& name, const Shape& shape, const Shape& steps, Reduction reduction,
                  const Term& term);

  // An argument of a task. Its elements, in this order, are those of the task's tensor.
  struct Argument {
    FieldPtr field;
    Order order;
  };
  // `task` is the one whose records tune it, if any.
  void run_task(Compute compute, std::shared_ptr<const Task> task, const std::vector<Argument>& arguments,
                Field& result, const Order& order);

 private:
  struct Destination {
    ArrayId array = kNoArray;
    Placement placement;  // of the field's dimensions
  };

  Destination new_array(const Field& field, const Order& order, DType dtype);
  static Field::Element reader_of(const Destination& source);
  void store_as(Field& field, const Order& order, DType dtype);
  Order best_order(const Field& field) const;
  std::optional<Destination> view_of(const Argument& argument, const Tensor& tensor) const;
  bool reads_only_constants(const Expr& expr) const;
  Step glue(const std::string& name, Stage stage, const Destination& destination) const;
  Step copy_of(const Field& field, const Destination& destination) const;
  void add(Step step, bool is_constant);
  void evaluate(const Step& step);

  Model& model_;
  ConstantBudget& budget_;
  std::shared_ptr<std::string> being_filled_;  // the constant that was evaluated last
};

}  // namespace autotune::model
