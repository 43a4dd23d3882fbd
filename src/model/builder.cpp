#include "model/builder.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ir/sizes.h"
#include "model/affine.h"
#include "model/boxes.h"
#include "model/splitting.h"
#include "onnx/folding.h"
#include "onnx/narrow_types.h"
#include "support/error.h"
#include "support/text.h"
#include "target/host.h"

namespace autotune::model {
namespace {

// An element of a constant that is calculated.
constexpr int kOperationsToStore = 16;

template <typename T>
std::vector<T> permuted(const std::vector<T>& items, const Order& order) {
  std::vector<T> result;
  for (const size_t dimension : order) result.push_back(items[dimension]);
  return result;
}

template <typename T>
std::vector<T> unpermuted(const std::vector<T>& items, const Order& order) {
  std::vector<T> result(items.size());
  for (size_t i = 0; i < order.size(); ++i) result[order[i]] = items[i];
  return result;
}

// From dense values to where the placement says.
void scatter(const Elements& values, const Tensor& tensor, std::string& data) {
  const int size = size_of(tensor.dtype);
  if (const Placement placement = placement_in_array(tensor); placement.strides == tensor.strides()) {
    std::memcpy(&data[placement.offset.fixed() * size], values.data(), tensor.bytes().fixed());
    return;
  }
  int64_t next = 0;
  for_each_offset(tensor,
                  [&](int64_t offset) { std::memcpy(&data[offset * size], values.element(next++), size); });
}

bool has_fixed_axes(const Stage& stage) {
  return are_fixed(extents_of(stage.spatial)) && are_fixed(extents_of(stage.reduce)) &&
         are_fixed(extents_of(stage.serial));
}

}  // namespace

Order order_in(Layout layout, size_t rank) {
  Order order = natural_order(rank);
  if (layout == Layout::kChannelsLast && rank > 2)
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

FieldPtr Builder::input(Port port) {
  auto field =
      std::make_shared<Field>(Field{.shape = port.array_shape(), .name = port.name, .dtype = port.dtype});
  const Destination place = new_array(*field, natural_order(field->shape.size()), port.dtype);
  model_.arrays[place.array].role = Role::kInput;
  field->at = reader_of(place);
  port.array = place.array;
  if (port.narrow_type) field = unpacked(field, port.shape, *port.narrow_type);
  model_.inputs.push_back(std::move(port));
  return field;
}

void Builder::output(Port port, Field field) {
  if (port.narrow_type) {
    // Packing reads each value several times.
    store_unless_view(field);
    field = *packed(std::make_shared<Field>(field), *port.narrow_type);
  }
  const Destination place = new_array(field, natural_order(field.shape.size()), port.dtype);
  model_.arrays[place.array].role = Role::kOutput;
  if (field.elements() != 0) add_copy(field, place, false);
  port.array = place.array;
  model_.outputs.push_back(std::move(port));
}

FieldPtr Builder::constant(const std::string& name, const Shape& shape, DType dtype,
                           std::function<Elements()> read) {
  if (graph::element_count(shape) == 1)
    return graph::uniform(name, shape, dtype, constant_at(dtype, read().data()));
  auto field = std::make_shared<Field>(Field{.shape = shape, .name = name, .dtype = dtype});
  const Destination place = new_array(*field, natural_order(shape.size()), dtype);
  model_.arrays[place.array].role = Role::kConstant;
  pending_.add(place.array, {},
               [this, id = place.array, read = std::move(read)] { model_.arrays[id].data = read().bytes(); });
  field->at = reader_of(place);
  return field;
}

FieldPtr Builder::table(const std::string& name, const Shape& shape, Elements elements) {
  budget_.calculate(name, elements.size() * size_of(elements.dtype()));
  return constant(name, shape, elements.dtype(), [elements] { return elements; });
}

void Builder::store(Field& field) {
  if (field.elements() != 0) store_as(field, best_order(field), field.dtype);
}

ArrayId Builder::store_as_variable(Field& field) {
  const Destination place = new_array(field, natural_order(field.shape.size()), field.dtype);
  add(copy_of(field, place), false);
  read_from(place.array, field);
  return place.array;
}

void Builder::read_from(ArrayId array, Field& field) const {
  field.at = reader_of({array, dense_placement(field.shape)});
  field.effort = 0;
}

void Builder::leave_unwritten(Field& field) {
  read_from(new_array(field, natural_order(field.shape.size()), field.dtype).array, field);
}

void Builder::limit_indices(const Field& indices, const Dim& least, const Dim& most) {
  const int64_t fewest_rows = std::max<int64_t>(most.least(), 0) + 1;
  const int64_t most_rows = most.most() + 1;
  const std::vector<Axis> axes = axes_for(indices.shape);
  Expr element = indices.any_element();
  while (element->op == Op::kCast) element = Expr(element->args[0]);
  for (Port& port : model_.inputs) {
    if (element->op != Op::kLoad || element->tensor() != port.array) continue;
    port.safe_index_limit = std::min(port.safe_index_limit.value_or(fewest_rows), fewest_rows);
    if (element->offset() == linearize(indices_of(axes), axes) && indices.elements() == port.elements()) {
      port.index_limit = std::min(port.index_limit.value_or(most_rows), most_rows);
      port.least_index = std::max(port.least_index, least.least());
    }
  }
}

void Builder::concatenate(Field& result, const std::vector<FieldPtr>& parts, size_t axis) {
  const Field& largest =
      **std::ranges::max_element(parts, {}, [](const FieldPtr& part) { return part->elements().most(); });
  const Destination whole =
      new_array(result, result.wanted_order.value_or(best_order(largest)), result.dtype);
  const bool is_constant = are_fixed(result.shape) && std::ranges::all_of(parts, [&](const FieldPtr& part) {
                             return is_known_ahead(*part);
                           });
  Destination next = whole;
  for (const FieldPtr& part : parts) {
    if (part->elements() != 0) add_copy(*part, next, is_constant);
    next.placement.offset += part->shape[axis] * whole.placement.strides[axis];
  }
  result.at = reader_of(whole);
  result.effort = 0;
}

void Builder::run_stage(Stage stage, Field& result) {
  const bool is_constant = has_fixed_axes(stage) && is_known_ahead(stage.body);
  const Destination place = new_array(result, natural_order(result.shape.size()), result.dtype);
  add(glue(result.name, std::move(stage), place), is_constant);
  result.at = reader_of(place);
}

void Builder::run_update(Stage stage, const Field& initial, const Field& result) {
  const ArrayId array = stage.output;
  const bool is_constant =
      are_fixed(result.shape) && has_fixed_axes(stage) && !stage.body->is_open &&
      !stage.indices[0]->is_open && (!initial.at || is_known_ahead(initial)) &&
      std::ranges::all_of(stage.loads(), [&](const Expr& load) {
        return load->tensor() == array || model_.arrays[load->tensor()].role == Role::kConstant;
      });
  if (initial.at) add_copy(initial, {array, dense_placement(result.shape)}, is_constant);
  add(update_step(result.name, std::move(stage)), is_constant);
}

void Builder::update_in_place(const Field& array, const Shape& places, const Shape& steps,
                              const Writer& writer) {
  add(update_step(array.name, update_stage(array, places, steps, writer)), false);
}

void Builder::assert_zero(const Field& flag, const std::string& node, const std::string& problem) {
  const ArrayId id = flag.only_element()->tensor();
  Array& array = model_.arrays[id];
  if (array.role == Role::kConstant) {
    pending_.fill({id});
    if (Elements(array.dtype, array.data).number(0) == 0) return;
    if (is_true(condition_)) throw InputError(problem);
    model_.rules.push_back({logical_not(condition_), printable(node + ": " + problem)});
    return;
  }
  // The largest of no faults at all would not be 0.
  Step& step = model_.steps.back();
  step.condition = all_of({step.condition, at_least(volume(step.compute.stages.back().reduce), 1)});
  array.role = Role::kOutput;
  model_.assertions.push_back({id, printable(node + ": " + problem)});
}

void Builder::run(const Compute& compute, const std::vector<FieldPtr>& arguments, Field& result) {
  std::vector<Argument> dense;
  for (const FieldPtr& field : arguments) dense.push_back({field, natural_order(field->shape.size())});
  run_task(compute, nullptr, dense, result, natural_order(result.shape.size()));
}

void Builder::run_task(Compute compute, std::shared_ptr<const Task> task,
                       const std::vector<Argument>& arguments, Field& result, const Order& order) {
  const size_t tensors = compute.tensors.size();
  Step step{result.name, std::move(compute), std::vector(tensors, kNoArray), std::move(task)};
  auto argument = arguments.begin();
  bool is_constant = are_fixed(result.shape) && (model_.sizes.empty() || sizes_of(step.compute).empty());
  for (TensorId id = 0; id < std::ssize(step.arrays); ++id) {
    Tensor& tensor = step.compute.tensors[id];
    if (!tensor.is_argument()) continue;
    expect(argument != arguments.end() && !is_false(equal(argument->field->elements(), tensor.elements())),
           "an operand does not fit its task");
    const std::optional<Destination> view = view_of(*argument, tensor);
    const Destination source =
        view ? *view : whole_array(store_as(*argument->field, argument->order, tensor.dtype), tensor.shape);
    ++argument;
    step.arrays[id] = source.array;
    tensor.placement = source.placement;
    if (model_.arrays[source.array].role == Role::kConstant) continue;
    tensor.role = Role::kInput;  // so that it is not packed ahead
    is_constant = false;
  }
  Tensor& output = step.compute.tensors[step.output()];
  const Destination place = new_array(result, order, output.dtype);
  output.placement = whole_array(place.array, output.shape).placement;
  step.arrays[step.output()] = place.array;
  add(std::move(step), is_constant);
  result.at = reader_of(place);
  result.effort = 0;
}

Builder::Destination Builder::new_array(const Field& field, const Order& order, DType dtype) {
  model_.arrays.push_back({field.name, field.elements(), dtype});
  Placement placement = dense_placement(permuted(field.shape, order));
  placement.strides = unpermuted(placement.strides, order);
  return {static_cast<ArrayId>(model_.arrays.size() - 1), std::move(placement)};
}

Field::Element Builder::reader_of(const Destination& source) const {
  return [source, fill = structural_zero(model_.arrays[source.array].dtype)](const Indices& indices) {
    return load(source.array, {source.placement.offset_of(indices)}, Expr::boolean(true), fill);
  };
}

ArrayId Builder::store_as(Field& field, const Order& order, DType dtype) {
  const Destination place = new_array(field, order, dtype);
  const Expr element = field.any_element();
  add_copy(field, place, are_fixed(field.shape) && is_known_ahead(element));
  if (graph::is_plain_read(element)) field.other_forms.push_back(field.at);
  field.at = reader_of(place);
  field.effort = 0;
  return place.array;
}

// That of the largest array that it reads, so that no kernel has to transpose.
Order Builder::best_order(const Field& field) const {
  if (field.wanted_order) return *field.wanted_order;
  const std::vector<Axis> axes = axes_for(field.shape);
  const std::vector<Expr> loads = parts_of(field.any_element(), Op::kLoad);
  Order order = natural_order(axes.size());
  if (loads.empty()) return order;
  const Expr largest = *std::ranges::max_element(
      loads, {}, [&](const Expr& load) { return model_.arrays[load->tensor()].elements.most(); });
  if (!parts_of(largest, Op::kToIndex).empty()) return order;
  std::vector<double> strides;
  for (const Axis& axis : axes) {
    Bindings others;
    for (const Axis& other : axes) {
      if (other.name != axis.name) others.emplace_back(other.name, 0);
    }
    const Expr along = substitute(largest->offset(), others);
    const Range reach = (along - substitute(along, {{axis.name, 0}}))->range;
    const auto span = static_cast<double>(reach.most - reach.least);
    strides.push_back(span > 0 ? span / real(axis.extent.most() - 1) : INFINITY);
  }
  std::ranges::stable_sort(order, std::greater(), [&](size_t d) { return strides[d]; });
  return order;
}

std::optional<Builder::Destination> Builder::view_of(const Argument& argument, const Tensor& tensor) const {
  const Field& field = *argument.field;
  const std::vector<Axis> own = axes_for(permuted(field.shape, argument.order));
  const std::vector<Axis> axes = axes_for(tensor.shape);
  const Indices indices = unpermuted(delinearize(linearize(indices_of(axes), axes), own), argument.order);
  const auto is_in_memory = [&](const Expr& element) {
    return element->op == Op::kLoad && is_true(element->guard()) &&
           model_.arrays[element->tensor()].dtype == tensor.dtype;
  };
  std::vector<Field::Element> forms = field.other_forms;
  forms.insert(forms.begin(), field.at);
  for (const Field::Element& form : forms) {
    // By the field's own axes, since the task may spell the same extents differently.
    if (const Expr whole = form(unpermuted(indices_of(own), argument.order));
        is_in_memory(whole) && model_.arrays[whole->tensor()].elements == field.elements() &&
        whole->offset() == linearize(indices_of(own), own))
      return whole_array(whole->tensor(), tensor.shape);
    const Expr element = form(indices);
    if (!is_in_memory(element)) continue;
    const Array& array = model_.arrays[element->tensor()];
    std::optional<Placement> placement = placement_of(element->offset(), axes, array.elements);
    if (!placement || !keeps_rows_whole(*placement, tensor.shape)) continue;
    if (array.elements == tensor.elements() && element->offset() == tensor.offset(indices_of(axes)))
      return whole_array(element->tensor(), tensor.shape);
    if (array.role != Role::kConstant) return Destination{element->tensor(), std::move(*placement)};
  }
  return std::nullopt;
}

Builder::Destination Builder::whole_array(ArrayId array, const Shape& shape) const {
  return {array, {0, Tensor{.shape = shape}.strides(), model_.arrays[array].elements}};
}

bool Builder::is_known_ahead(const Expr& expr) const {
  return !expr->is_open && std::ranges::all_of(parts_of(expr, Op::kLoad), [&](const Expr& load) {
    return model_.arrays[load->tensor()].role == Role::kConstant;
  });
}

bool Builder::is_known_ahead(const Field& field) const {
  return field.elements() == 0 || (are_fixed(field.shape) && is_known_ahead(field.any_element()));
}

Step Builder::glue(const std::string& name, Stage stage, const Destination& destination) const {
  Step step{name};
  Placement placement = destination.placement;
  split_axes(stage, placement, model_.rules);
  stage.body = adopt_arrays(step, model_.arrays, stage.body);
  stage.indices = indices_of(stage.spatial);
  stage.output = step.compute.add({"out", extents_of(stage.spatial), Role::kOutput,
                                   model_.arrays[destination.array].dtype, std::move(placement)});
  step.arrays.push_back(destination.array);
  step.compute.stages.push_back(std::move(stage));
  return step;
}

Step Builder::copy_of(const Field& field, const Destination& destination) const {
  Order order = natural_order(field.shape.size());
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t d) { return destination.placement.strides[d].most(); });
  Stage stage{.spatial = axes_for(permuted(field.shape, order))};
  stage.body = field.at(unpermuted(indices_of(stage.spatial), order));
  Destination ordered = destination;
  ordered.placement.strides = permuted(destination.placement.strides, order);
  return glue(field.name, std::move(stage), ordered);
}

void Builder::add_copy(const Field& field, const Destination& destination, bool is_constant) {
  if (is_constant) return fold_later(copy_of(field, destination));
  for (const PlacedBox& box : cut_into_boxes(field, destination.placement))
    add(copy_of(box.field, {destination.array, box.placement}), false);
}

// Its output is the whole array, flat, so that the loads of that array name the same tensor.
Step Builder::update_step(const std::string& name, Stage stage) const {
  const Array& array = model_.arrays[stage.output];
  Step step{.name = name, .arrays = {stage.output}};
  stage.output = step.compute.add({"out", {array.elements}, Role::kOutput, array.dtype});
  stage.body = adopt_arrays(step, model_.arrays, stage.body);
  stage.indices[0] = adopt_arrays(step, model_.arrays, stage.indices[0]);
  step.compute.stages.push_back(std::move(stage));
  return step;
}

void Builder::add(Step step, bool is_constant) {
  if (is_constant) {
    fold_later(std::move(step));
  } else {
    step.condition = condition_;
    model_.steps.push_back(std::move(step));
  }
}

void Builder::fold_later(Step step) {
  const ArrayId id = step.arrays[step.output()];
  Array& array = model_.arrays[id];
  // The evaluator holds a stage's results in 64 bits as well.
  double working_bytes = 0;
  for (const Tensor& tensor : step.compute.tensors)
    working_bytes += tensor.is_argument() ? 0 : real(tensor.elements().fixed()) * (8 + size_of(tensor.dtype));
  budget_.calculate(array.name, array.role == Role::kConstant ? 0 : array.bytes().fixed(), working_bytes);
  for (const Stage& stage : step.compute.stages) {
    budget_.work(array.name, real(volume(stage.spatial).fixed()) *
                                 (real(volume(stage.reduce).fixed()) * real(volume(stage.serial).fixed()) *
                                      length_of(stage.body) +
                                  length_of(stage.tail) + kOperationsToStore));
  }
  array.role = Role::kConstant;
  std::vector<ArrayId> sources = step.arrays;
  pending_.add(id, std::move(sources), [this, step = std::move(step)] { evaluate(step); });
}

void Builder::evaluate(const Step& step) {
  Array& array = model_.arrays[step.arrays[step.output()]];
  TensorValues arguments(step.arrays.size());
  for (size_t id = 0; id < arguments.size(); ++id) {
    if (!step.compute.tensors[id].is_argument() && !step.is_update()) continue;
    const Array& source = model_.arrays[step.arrays[id]];
    arguments[id] = {source.dtype, source.data};
  }
  const Elements result = graph::fold(step.compute, std::move(arguments), usable_threads());
  // The parts of a Concat fill one array in turn.
  if (!array.data) array.data = being_filled_ = std::make_shared<std::string>(array.bytes().fixed(), '\0');
  expect(array.data == being_filled_, "a constant is written after it was finished");
  scatter(result, step.compute.tensors[step.output()], *being_filled_);
}

}  // namespace autotune::model
