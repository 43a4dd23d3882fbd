// A field is a tensor that says how to work out each of its elements.
//
// It costs nothing until something needs it in memory. So a chain of element-wise and data-movement operators
// becomes one loop or none. Memory is a FieldStore's business: that of a model makes steps, and that of
// folding.h calculates at once.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/compute.h"
#include "ir/elements.h"
#include "onnx/shapes.h"

namespace autotune::graph {

using Indices = std::vector<Expr>;
// A value's dimensions as they lie in memory, the outermost first.
using Order = std::vector<size_t>;
Order natural_order(size_t rank);

std::vector<Axis> axes_for(const Shape& shape, const std::string& prefix = "d");

struct Field {
  // Its loads name the store's arrays, and have one index. It is never called if the field is empty
  // at all sizes.
  using Element = std::function<Expr(const Indices&)>;

  Shape shape;
  Element at;
  std::string name;
  DType dtype = DType::kFloat32;
  int64_t effort = 0;  // the operators that one element still passes through
  std::optional<Order> wanted_order;
  std::vector<Element> other_forms;  // where else it lies, in another order or type

  Dim elements() const { return product_of(shape); }
  Expr any_element() const { return at(indices_of(axes_for(shape))); }
  // Of a field that has no other.
  Expr only_element() const { return at(Indices(shape.size(), 0)); }
};
using FieldPtr = std::shared_ptr<Field>;

// `inputs` are those that `at` reads. The first gives the name and the type.
FieldPtr derive(const std::vector<FieldPtr>& inputs, Shape shape, Field::Element at);
FieldPtr uniform(const std::string& name, Shape shape, DType dtype, const Expr& element);
FieldPtr reshaped(const FieldPtr& field, const Shape& shape);
FieldPtr converted(const FieldPtr& field, DType dtype);
// As in NumPy: the indices are those of a larger shape.
Expr broadcast_at(const Field& field, const Indices& indices);
// `fill` where an index is out of range, or `when` is false.
Expr at_or(const Field& field, const Indices& indices, const Expr& fill,
           const Expr& when = Expr::boolean(true));
// Whether an element is a constant or one load, and so costs no more than a stored copy would.
bool is_plain_read(const Expr& element);

// All that an operator's definition may ask of memory. Its calls throw InputError for what is too large.
class FieldStore {
 public:
  using Term = std::function<Expr(const Indices& place, const Indices& step)>;
  struct Write {
    Indices at;  // nothing is stored if one is out of range
    Expr value;
  };
  // `array` reads what the earlier steps have left.
  using Writer = std::function<Write(const Field& array, const Indices& place, const Indices& step)>;

  virtual ~FieldStore() = default;

  // From now on it is read from memory.
  virtual void store(Field& field) = 0;
  // The same, unless it is only a view of what is in memory.
  void store_unless_view(Field& field);
  // It is read from an array of its own, which nothing has written.
  virtual void leave_unwritten(Field& field) = 0;
  // A constant that a definition has calculated.
  virtual FieldPtr table(const std::string& name, const Shape& shape, Elements elements) = 0;

  // `result` lacks only its elements.
  virtual void concatenate(Field& result, const std::vector<FieldPtr>& parts, size_t axis) = 0;
  // At each place of `shape`, over all the `steps`; neither is empty. The result has the type of the term.
  FieldPtr reduce(const std::string& name, const Shape& shape, const Shape& steps, Reduction reduction,
                  const Term& term);
  // `initial`, after one write for each of the `steps`, in row-major order, at each of the `places`. Places
  // run at once, so whatever the data, none may touch an element that another writes. Nothing is empty.
  // `initial` may lack its elements, if each is written before it is read.
  FieldPtr update(const Field& initial, const Shape& places, const Shape& steps, const Writer& writer);
  // The fields have the elements of the Compute's arguments and of its output, in row-major order.
  virtual void run(const Compute& compute, const std::vector<FieldPtr>& arguments, Field& result) = 0;

  // It is an error, of which `problem` tells, if any of these bools is true. For constants that is found out
  // now, and otherwise in each call.
  void add_assertion(const Field& faults, const std::string& node, const std::string& problem);
  // Tells the model's caller how large these indices may be.
  virtual void limit_indices(const Field& /*indices*/, const Dim& /*least*/, const Dim& /*most*/) {}

 protected:
  // The stage lacks its output and its indices.
  virtual void run_stage(Stage stage, Field& result) = 0;
  // The stage's output is the array that `array` reads, and its one index is an offset.
  static Stage update_stage(const Field& array, const Shape& places, const Shape& steps,
                            const Writer& writer);
  virtual void run_update(Stage stage, const Field& initial, const Field& result) = 0;
  // `flag` is one int32 that `reduce` has just made.
  virtual void assert_zero(const Field& flag, const std::string& node, const std::string& problem) = 0;
};

}  // namespace autotune::graph
