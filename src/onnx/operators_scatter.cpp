// Operators that write into a copy of a tensor at given indices.

#include <algorithm>

#include "ir/traverse.h"
#include "onnx/open_extents.h"
#include "onnx/operators.h"

namespace autotune::graph {
namespace {

// What an element becomes when an update meets it.
Expr met_by(const std::string& reduction, const Expr& old, const Expr& update) {
  if (reduction == "none") return update;
  if (old->dtype() == DType::kBool)
    return reduction == "add" || reduction == "max" ? any_of({old, update}) : all_of({old, update});
  if (reduction == "add") return old + update;
  if (reduction == "mul") return old * update;
  return reduction == "max" ? max(old, update) : min(old, update);
}

// Where the elements of a tensor of updates go.
struct Targets {
  Shape updates;
  // Updates that differ only on the axes from `first` up to `end` may meet, and so are made in order.
  int64_t first = 0;
  int64_t end = 0;
  std::function<Indices(const Indices& update)> of;

  FieldPtr apply(FieldStore& store, const Field& data, const std::string& reduction,
                 const Field::Element& update) const {
    return store.update(
        data, part_of(updates, 0, first) + part_of(updates, end), part_of(updates, first, end),
        [&](const Field& result, const Indices& place, const Indices& step) {
          const Indices source = part_of(place, 0, first) + step + part_of(place, first);
          const Indices target = of(source);
          return FieldStore::Write{target, met_by(reduction, result.at(target), update(source))};
        });
  }
};

Expr quotient_rounded_down(const Expr& a, const Expr& positive) {
  return a / positive - cast(less(a - a / positive * positive, 0), a->dtype());
}

Expr remainder_from_zero(const Expr& a, const Expr& positive) {
  return a - quotient_rounded_down(a, positive) * positive;
}

// A sum of integers could overflow, so their quotients and their remainders are added up apart.
void yield_scattered_mean(const Definition& op, const Targets& targets) {
  require(op.dtype() != DType::kBool, "a mean is not defined for bool");
  const DType wide = is_float(op.dtype())      ? DType::kFloat64
                     : is_unsigned(op.dtype()) ? DType::kUInt64
                                               : DType::kInt64;
  const FieldPtr x = converted(op.input(0), wide), updates = converted(op.input(2), wide);
  const FieldPtr ones = uniform(op.node.name, x->shape, wide, constant(1, wide));
  const FieldPtr counts = targets.apply(op.store, *ones, "add", ones->at);
  const auto sum_of = [&](const auto& term) {
    const Field own{x->shape, [&](const Indices& i) { return term(x->at(i), counts->at(i)); }, op.node.name,
                    wide};
    return targets.apply(op.store, own, "add",
                         [&](const Indices& u) { return term(updates->at(u), counts->at(targets.of(u))); });
  };
  if (is_float(wide)) {
    return op.yield([counts, sums = sum_of([](const Expr& a, const Expr&) { return a; })](const Indices& i) {
      return sums->at(i) / counts->at(i);
    });
  }
  const FieldPtr quotients = sum_of(quotient_rounded_down), remainders = sum_of(remainder_from_zero);
  op.yield([=](const Indices& i) { return quotients->at(i) + remainders->at(i) / counts->at(i); });
}

void yield_scattered(const Definition& op, const Targets& targets) {
  const std::string reduction = op.node.text("reduction", "none");
  if (reduction == "mean") return yield_scattered_mean(op, targets);
  op.yield(targets.apply(op.store, *op.input(0), reduction, op.input(2)->at));
}

// Evenly spaced positions on every axis, which is what an assignment to a slice becomes.
struct Box {
  Ints starts;
  Ints steps;
  Ints shape;
};

// If the positions count through one in row-major order. They may leave out the data's last axes.
std::optional<Box> box_of(const Ints& data, int64_t count, const std::function<Ints(int64_t)>& written) {
  const auto position = [&](int64_t which) {
    Ints indices = written(which);
    indices.resize(data.size());
    for (size_t d = 0; d < data.size(); ++d)
      indices[d] = std::clamp(indices[d] < 0 ? indices[d] + data[d] : indices[d], int64_t{-1}, data[d]);
    return indices;
  };
  const auto depth = std::ssize(written(0));
  Box box{position(0), Ints(data.size(), 1), Ints(depth, 1) + part_of(data, depth)};
  int64_t period = 1;
  for (int64_t d = depth - 1; d >= 0 && period < count; period *= box.shape[d--]) {
    box.steps[d] = std::max<int64_t>(position(period)[d] - box.starts[d], 1);
    for (Ints next = box.starts; box.shape[d] * period < count; ++box.shape[d]) {
      next[d] += box.steps[d];
      if (position(box.shape[d] * period) != next) break;
    }
  }
  if (period != count) return std::nullopt;
  const Shape counts = dims_of(part_of(box.shape, 0, depth));
  for (int64_t which = 0; which < count; ++which) {
    const Ints found = position(which), within = position_of(which, counts);
    for (int64_t d = 0; d < depth; ++d) {
      if (found[d] != box.starts[d] + within[d] * box.steps[d] || found[d] < 0 || found[d] == data[d])
        return std::nullopt;
    }
  }
  return box;
}

// The result only chooses by position, so nothing is copied: a reader of a part reads one of the inputs.
bool yield_if_box(const Definition& op, const Dim& count,
                  const std::function<Ints(const Literal&, int64_t)>& written) {
  constexpr size_t kMostLoadsBeneath = 8;
  const std::string reduction = op.node.text("reduction", "none");
  if (!op.has_data(1) || !is_integer(op.input(1)->dtype) || reduction == "mean") return false;
  if (!are_fixed(op.shape() + op.input(2)->shape)) return false;
  const std::optional<Box> found =
      box_of(fixed(op.shape()), count.fixed(),
             [&, indices = op.data(1)](int64_t which) { return written(*indices, which); });
  if (!found) return false;
  const FieldPtr x = op.input(0);
  op.store.store_unless_view(*op.input(2));
  if (parts_of(x->any_element(), Op::kLoad).size() > kMostLoadsBeneath) op.store.store(*x);
  const Shape shape = dims_of(found->shape);
  const FieldPtr updates = op.input(2)->shape == shape ? op.input(2) : reshaped(op.input(2), shape);
  op.yield_moved([x, updates, reduction, box = *found, type = op.dtype()](const Indices& i) {
    Indices source;
    std::vector<Expr> on_grid;
    for (size_t d = 0; d < i.size(); ++d) {
      source.push_back((i[d] - box.starts[d]) / box.steps[d]);
      on_grid.push_back(less((i[d] - box.starts[d]) % box.steps[d], 1));
    }
    const Expr old = x->at(i);
    if (reduction == "none") return select(all_of(on_grid), at_or(*updates, source, old), old);
    on_grid.push_back(Tensor{.shape = updates->shape}.contains(source));
    return select(all_of(on_grid),
                  cast(met_by(reduction, old, at_or(*updates, source, constant(0, type))), type), old);
  });
  // A chain of these is as good as stored, however many read its links.
  if (x->effort == 0 || is_plain_read(x->any_element())) op.results[0]->effort = 0;
  return true;
}

// False if there are none, and the result is the data.
bool has_updates(const Definition& op, size_t position) {
  require(op.input(0)->dtype == op.input(position)->dtype, "its data and its updates differ in type");
  if (op.input(position)->elements() == 0) op.yield(op.input(0));
  return op.input(position)->elements() != 0;
}

void infer_scatter_elements(Inference& op) {
  infer_element_indices(op);
  op.require_same_shape(op.shape(1), op.shape(2), "its indices and updates differ in shape");
  same_shape(op);
  require_targets(op, op.shape(2));
}

void define_scatter_elements(const Definition& op) {
  const int64_t axis = op.node.integer("axis");
  const auto written = [axis](const Literal& indices, int64_t update) {
    Ints position = position_of(update, indices.shape());
    position[axis] = indices.integer(update);
    return position;
  };
  if (!has_updates(op, 2) || yield_if_box(op, op.input(2)->elements(), written)) return;
  const Field::Element row = op.checked_rows(op.input(1), op.shape()[axis]);
  yield_scattered(op, {op.input(2)->shape, axis, axis + 1, [&](Indices i) {
                         i[axis] = row(i);
                         return i;
                       }});
}

void infer_scatter_nd(Inference& op) {
  same_shape(op);
  if (!op.value(1).shape || !op.value(2).shape) return;
  const Shape tuples = op.shape(1);
  require(!tuples.empty() && tuples.back().fixed() <= op.rank(0), "its indices do not fit its data");
  op.require_same_shape(part_of(tuples, 0, op.rank(1) - 1) + part_of(op.shape(0), tuples.back().fixed()),
                        op.shape(2), "its updates do not fit its indices");
  require_targets(op, op.shape(2));
}

void define_scatter_nd(const Definition& op) {
  const Shape& tuples = op.input(1)->shape;
  const int64_t depth = tuples.back().fixed(), outer = std::ssize(tuples) - 1;
  const auto written = [depth](const Literal& indices, int64_t tuple) {
    Ints position;
    for (int64_t d = 0; d < depth; ++d) position.push_back(indices.integer(tuple * depth + d));
    return position;
  };
  if (!has_updates(op, 2) || yield_if_box(op, count_of(part_of(tuples, 0, outer)), written)) return;
  const auto tuple_at = op.checked_tuples(op.input(1), op.shape());
  yield_scattered(op, {op.input(2)->shape, 0, outer,
                       [&](const Indices& i) { return tuple_at(part_of(i, 0, outer)) + part_of(i, outer); }});
}

// For each of the batch, where on an axis of this extent its updates start.
Field::Element cache_starts(const Definition& op, const Dim& extent, const Dim& length) {
  const FieldPtr given = op.optional_input(2);
  if (given == nullptr) return [](const Indices&) { return Expr(0); };

  if (op.node.text("mode", "linear") == "circular") {
    return [starts = converted(given, DType::kInt64), extent](const Indices& i) {
      return index_below(remainder_from_zero(starts->at(i), cast(extent, DType::kInt64)), extent);
    };
  }
  const Bounds valid{0, extent - length};
  return [starts = op.checked(given, valid, "a write index"), valid](const Indices& i) {
    return index_within(starts->at(i), valid);
  };
}

void infer_tensor_scatter(Inference& op) {
  same_shape(op);
  const int64_t axis = op.settle_axis(-2, op.rank(0));
  require(axis > 0, "its axis is that of the batch");
  const Shape cache = op.shape(0);
  Shape updates = op.shape(1);
  const std::string complaint =
      fmt::format("its update of {} does not fit its cache of {}", list_text(updates), list_text(cache));
  require(updates.size() == cache.size(), "{}", complaint);
  op.require_sizes(at_least(cache[axis], std::exchange(updates[axis], cache[axis])), complaint);
  op.require_same_shape(cache, updates, complaint);
  if (!op.has(2)) return;
  const std::string needs = fmt::format("it needs one integer index for each of its batch of {}", cache[0]);
  require(op.type(2).is_readable() && is_integer(op.type(2).dtype()), "{}", needs);
  op.require_same_shape({cache[0]}, op.shape(2), needs);
}

void define_tensor_scatter(const Definition& op) {
  const size_t axis = op.axis();
  const FieldPtr updates = op.input(1);
  const Dim extent = op.shape()[axis];
  if (!has_updates(op, 1)) return;
  const Field::Element start = cache_starts(op, extent, updates->shape[axis]);
  const Targets targets{updates->shape, 0, 0, [&](Indices i) {
                          i[axis] = (start({i[0]}) + i[axis]) % extent;
                          return i;
                        }};
  op.yield(targets.apply(op.store, *op.input(0), "none", updates->at));
}

}  // namespace

void define_max_unpool(const Definition& op) {
  const FieldPtr x = op.input(0);

  FieldPtr flat = uniform(op.node.name, {op.results[0]->elements()}, x->dtype, constant(0, x->dtype));
  if (x->elements() != 0) {
    const Bounds valid{0, flat->elements() - 1};
    const FieldPtr offsets = op.checked(op.input(1), valid, "an index");
    const Targets targets{x->shape, 0, std::ssize(x->shape),
                          [&](const Indices& i) { return Indices{index_within(offsets->at(i), valid)}; }};
    flat = targets.apply(op.store, *flat, "none", x->at);
  }
  op.yield(reshaped(flat, op.shape()));
}

OperatorRows scatter_operators() {
  const std::string reduction = "reduction=none|add|mul|max|min|mean";
  return {
      {"ScatterElements", "axis " + reduction, infer_scatter_elements, define_scatter_elements},
      {"ScatterND", reduction, infer_scatter_nd, define_scatter_nd},
      {"TensorScatter", "axis mode=linear|circular", infer_tensor_scatter, define_tensor_scatter},
  };
}

}  // namespace autotune::graph
