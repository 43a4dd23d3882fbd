// Makes a Model's steps from fields (onnx/field.h). What depends on constants alone is folded, and is no
// step.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/constant_budget.h"
#include "model/pending_constants.h"
#include "model/steps.h"
#include "onnx/field.h"
#include "ops/window.h"

namespace autotune::model {

using graph::Field;
using graph::FieldPtr;
using graph::Indices;
using graph::natural_order;
using graph::Order;

Order order_in(Layout layout, size_t rank);

class Builder final : public graph::FieldStore {
 public:
  Builder(Model& model, ConstantBudget& budget) : model_(model), budget_(budget) {}

  // That of the steps made from now on.
  void set_condition(Expr condition) { condition_ = std::move(condition); }

  FieldPtr input(Port port);
  void output(Port port, Field field);
  FieldPtr constant(const std::string& name, const Shape& shape, DType dtype, std::function<Elements()> read);
  // Until then a constant's array has its data only if an assertion needed it.
  void fill_constants() { pending_.fill_all(); }
  // In row-major order, and by each call even if it is constant.
  ArrayId store_as_variable(Field& field);
  // From now on it is that array, in row-major order.
  void read_from(ArrayId array, Field& field) const;
  // As `update`, but always in each call, and in the array that `leave_unwritten` gave the field. A field
  // that reads that array sees it as it is when the reader is stored.
  void update_in_place(const Field& array, const Shape& places, const Shape& steps, const Writer& writer);

  void store(Field& field) override;
  void leave_unwritten(Field& field) override;
  FieldPtr table(const std::string& name, const Shape& shape, Elements elements) override;
  void concatenate(Field& result, const std::vector<FieldPtr>& parts, size_t axis) override;
  void run(const Compute& compute, const std::vector<FieldPtr>& arguments, Field& result) override;
  void limit_indices(const Field& indices, const Dim& least, const Dim& most) override;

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

  void run_stage(Stage stage, Field& result) override;
  void run_update(Stage stage, const Field& initial, const Field& result) override;
  void assert_zero(const Field& flag, const std::string& node, const std::string& problem) override;

  Destination new_array(const Field& field, const Order& order, DType dtype);
  Field::Element reader_of(const Destination& source) const;
  ArrayId store_as(Field& field, const Order& order, DType dtype);
  Order best_order(const Field& field) const;
  std::optional<Destination> view_of(const Argument& argument, const Tensor& tensor) const;
  Destination whole_array(ArrayId array, const Shape& shape) const;
  // It reads only constants, and mentions no size.
  bool is_known_ahead(const Expr& expr) const;
  bool is_known_ahead(const Field& field) const;
  Step glue(const std::string& name, Stage stage, const Destination& destination) const;
  Step copy_of(const Field& field, const Destination& destination) const;
  void add_copy(const Field& field, const Destination& destination, bool is_constant);
  Step update_step(const std::string& name, Stage stage) const;
  void add(Step step, bool is_constant);
  void fold_later(Step step);
  void evaluate(const Step& step);

  Model& model_;
  ConstantBudget& budget_;
  Expr condition_ = Expr::boolean(true);
  PendingConstants pending_;
  std::shared_ptr<std::string> being_filled_;  // the constant that was evaluated last
};

}  // namespace autotune::model
