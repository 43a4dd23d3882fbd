#include "onnx/taps.h"

#include "ir/traverse.h"
#include "onnx/open_extents.h"

namespace autotune::graph {
namespace {

template <typename T>
std::vector<T> second_moved_last(std::vector<T> items) {
  std::rotate(items.begin() + 1, items.begin() + 2, items.end());
  return items;
}

}  // namespace

AxisTaps::AxisTaps(const Definition& op, const Shape& places, const Dim& count, const Dim& extent,
                   const Formula& formula) {
  const Shape shape = Shape{count} + places;
  count_of(shape);
  const std::vector<Axis> axes = axes_for(shape, "tap");
  const auto stored = [&](const Expr& element) {
    FieldPtr field = uniform(op.node.name, shape, element->dtype(), element);
    if (element->op == Op::kConstant) return field;
    field->at = [axes, element](const Indices& indices) {
      Bindings point;
      for (size_t d = 0; d < axes.size(); ++d) point.emplace_back(axes[d].name, indices[d]);
      return substitute(element, point);
    };
    field->wanted_order = natural_order(shape.size());
    op.store.store(*field);
    return field;
  };
  const Tap tap = formula(part_of(indices_of(axes), 1), axes[0].index());
  const Expr is_inside = all_of({at_least(tap.row, 0.0), less(tap.row, extent)});
  rows_ = stored(
      cast(select(is_inside, tap.row, -1.0), extent.most() <= INT32_MAX ? DType::kInt32 : DType::kInt64));
  weights_ = stored(tap.weight);
}

Tap AxisTaps::at(const Indices& place, const Expr& tap) const {
  return {rows_->at(Indices{tap} + place), weights_->at(Indices{tap} + place)};
}

Tap linear_tap(const Expr& coordinate, const Expr& tap) {
  const Expr below = call(Function::kFloor, coordinate);
  const Expr fraction = coordinate - below;
  return {below + cast(tap, coordinate->dtype()), select(less(tap, 1), 1.0 - fraction, fraction)};
}

Expr weighted_pixel(const Field& image, const Expr& batch, const Expr& channel,
                    const std::vector<Tap>& taps) {
  Indices place{batch, channel};
  std::vector<Expr> is_inside;
  Expr weight;
  for (const Tap& tap : taps) {
    place.push_back(index_below(tap.row, image.shape[place.size()]));
    is_inside.push_back(at_least(tap.row, 0));
    weight = weight ? weight * tap.weight : tap.weight;
  }
  return select(all_of(is_inside), cast(image.at(place), weight->dtype()), 0.0) * weight;
}

FieldPtr with_channels_last(const Definition& op, const FieldPtr& image) {
  FieldPtr copy = derive({image}, image->shape, image->at);
  copy->wanted_order = second_moved_last(natural_order(image->shape.size()));
  op.store.store(*copy);
  return copy;
}

Field::Element reduce_by_pixels(const Definition& op, const Shape& steps, Reduction reduction,
                                const FieldStore::Term& term) {
  count_of(op.shape() + steps);
  const FieldPtr pixels = op.store.reduce(op.node.name, second_moved_last(op.shape()), steps, reduction,
                                          [&](Indices place, const Indices& step) {
                                            std::rotate(place.begin() + 1, place.end() - 1, place.end());
                                            return term(place, step);
                                          });
  return [pixels](const Indices& i) { return pixels->at(second_moved_last(i)); };
}

}  // namespace autotune::graph
