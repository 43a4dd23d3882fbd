// Operators that pick the greatest elements along an axis.
//
// No step depends on the order in which threads run, so the same few serve CPUs and GPUs.

#include <algorithm>
#include <bit>
#include <cmath>

#include "onnx/open_extents.h"
#include "onnx/operators.h"

namespace autotune::graph {
namespace {

// An integer that is greater for the element that comes first. A NaN is larger than any number, as in NumPy,
// and the two zeros are equal.
Expr sort_key(Expr element, bool largest_first) {
  const DType type = element->dtype();
  if (is_float(type)) {
    const DType whole = type == DType::kFloat64 ? DType::kInt64 : DType::kInt32;
    const Expr bits = bit_cast(element, whole);
    element = select(equal(element, element),
                     select(less(bits, 0), identity_of(Reduction::kMax, whole) - bits, bits),
                     identity_of(Reduction::kMin, whole));
  } else if (size_of(type) < 4) {
    element = cast(element, DType::kInt32);
  }
  return largest_first ? element : integer_constant(-1, element->dtype()) - element;
}

// Works on all the lines of a batch at once. Its fields have the batch's axes, and then one or two more.
// The upper ends of open extents decide which steps there are, and a call's own how long they run.
class Ranking {
 public:
  Ranking(const Definition& op, Shape batch) : op_(op), batch_(std::move(batch)) {}

  // The positions of the `k` greatest keys, in order. Of equal keys the earlier comes first.
  FieldPtr top(const FieldPtr& keys, const Dim& k) const {
    constexpr int64_t kShortLine = 128;
    constexpr int64_t kLeastSaving = 8;
    const int64_t count = keys->shape.back().most();
    op_.store.store_unless_view(*keys);
    if (k == 1) return position_of_extreme(op_, ReduceKind::kMax, keys, std::ssize(batch_), false);
    return count <= kShortLine || count < kLeastSaving * k.most() ? merge_sorted(keys, k)
                                                                  : top_by_blocks(keys, k);
  }

 private:
  // The axes that follow the batch's.
  Indices own(const Indices& i) const { return part_of(i, std::ssize(batch_)); }
  // Another place on the line of `i`.
  Indices beside(const Indices& i, const Indices& place) const {
    return part_of(i, 0, std::ssize(batch_)) + place;
  }
  // With the least key beyond the ends. As that comes last, it never displaces a real one.
  Expr key_at(const FieldPtr& keys, const Indices& i, const Indices& place) const {
    return at_or(*keys, beside(i, place), identity_of(Reduction::kMax, keys->dtype));
  }
  Field positions(const Shape& shape) const {
    return {.shape = batch_ + shape, .name = op_.node.name, .dtype = DType::kInt32};
  }
  FieldPtr stored(const Shape& shape, DType dtype, Field::Element at) const {
    auto field = std::make_shared<Field>(Field{batch_ + shape, std::move(at), op_.node.name, dtype});
    op_.store.store(*field);
    return field;
  }

  // The greatest keys all lie in the `k` blocks that have the greatest maxima.
  FieldPtr top_by_blocks(const FieldPtr& keys, const Dim& k) const {
    const auto size = static_cast<int64_t>(std::sqrt(real(keys->shape.back().most()) / real(k.most())));
    const Dim blocks = max(ceil_div(keys->shape.back(), size), k);
    const FieldPtr maxima = op_.store.reduce(
        op_.node.name, batch_ + Shape{blocks}, {size}, Reduction::kMax,
        [&](const Indices& i, const Indices& step) { return key_at(keys, i, {i.back() * size + step[0]}); });
    const FieldPtr best = top(maxima, k);
    // Back in their first order, which decides ties.
    const FieldPtr order =
        merge_sorted(stored({k}, best->dtype, [&](const Indices& i) { return -best->at(i); }), k);
    const FieldPtr chosen = stored({k}, best->dtype, [&](const Indices& i) {
      return best->at(beside(i, {index_below(order->at(i), k)}));
    });
    const auto position = [&](const Indices& i, const Expr& candidate) {
      return index_below(chosen->at(beside(i, {candidate / size})), blocks) * size + candidate % size;
    };
    const FieldPtr winners =
        top(stored({k * size}, keys->dtype,
                   [&](const Indices& i) { return key_at(keys, i, {position(i, i.back())}); }),
            k);
    return stored({k}, DType::kInt32, [&](const Indices& i) {
      return cast(position(i, index_below(winners->at(i), k * size)), DType::kInt32);
    });
  }

  FieldPtr merge_sorted(const FieldPtr& keys, const Dim& k) const {
    constexpr int64_t kLongestCountedRun = 512;
    const int64_t runs = power_of_two_from(ceil_div(keys->shape.back().most(), kLongestCountedRun));
    const Dim length = ceil_div(keys->shape.back(), runs);
    FieldPtr order = sorted_runs(keys, runs, length);
    Dim kept = min(k, length);
    for (int64_t left = runs; left > 1; left /= 2) {
      const FieldPtr sorted = stored({left, kept}, keys->dtype, [&](const Indices& i) {
        return key_at(keys, i, {index_below(order->at(i), runs * length)});
      });
      kept = min(k, 2 * kept);
      order = merged_pairs(sorted, order, {left / 2, kept});
    }
    return derive({order}, batch_ + Shape{k}, [order, line = std::ssize(batch_)](const Indices& i) {
      return order->at(part_of(i, 0, line) + Indices{0, i.back()});
    });
  }

  // The positions of each run's keys, in order. A key's rank is the count of those that come before it.
  FieldPtr sorted_runs(const FieldPtr& keys, int64_t runs, const Dim& length) const {
    const auto position = [&](const Indices& i, const Expr& within) { return own(i)[0] * length + within; };
    const FieldPtr ranks = op_.store.reduce(
        op_.node.name, batch_ + Shape{runs, length}, {length}, Reduction::kSum,
        [&](const Indices& i, const Indices& step) {
          const Expr key = key_at(keys, i, {position(i, i.back())});
          const Expr other = key_at(keys, i, {position(i, step[0])});
          return cast(any_of({less(key, other), all_of({equal(key, other), less(step[0], i.back())})}),
                      DType::kInt32);
        });
    return op_.store.update(positions({runs, length}), batch_ + Shape{runs}, {length},
                            [&](const Field&, const Indices& run, const Indices& step) {
                              return FieldStore::Write{
                                  run + Indices{index_below(ranks->at(run + step), length)},
                                  cast(position(run, step[0]), DType::kInt32)};
                            });
  }

  // Merge path: each place finds by bisection how many of those before it come from the first of its two
  // runs.
  FieldPtr merged_pairs(const FieldPtr& sorted, const FieldPtr& order, const Shape& shape) const {
    const Dim length = sorted->shape.back();
    const auto first_wins = [&](const Indices& i, const Expr& first, const Expr& second) {
      const Expr run = own(i)[0] * 2;
      return all_of({less(first, length),
                     at_least(key_at(sorted, i, {run, first}), key_at(sorted, i, {run + 1, second}))});
    };
    Ints leaps;
    for (int64_t leap = power_of_two_within(length.most()); leap > 0; leap /= 2) leaps.push_back(leap);
    const Shape rounds{std::ssize(leaps)};
    const FieldPtr leap =
        op_.store.table(op_.node.name, rounds, Literal::of_ints(leaps, rounds, DType::kInt32).elements());
    const FieldPtr splits = op_.store.update(
        positions(shape), batch_ + shape, rounds,
        [&](const Field& found, const Indices& i, const Indices& round) {
          const Expr before = select(less(round[0], 1), 0, found.at(i));
          const Expr tried = before + leap->at(round);
          const Expr split = to_index(tried, {1, 2 * length.most()});
          const Expr holds = all_of({at_least(i.back(), split), first_wins(i, split - 1, i.back() - split)});
          return FieldStore::Write{i, select(holds, tried, before)};
        });
    return stored(shape, DType::kInt32, [&](const Indices& i) {
      const Expr first = index_within(splits->at(i), {0, length}), second = i.back() - first;
      const auto from = [&](int run, const Expr& place) {
        return order->at(beside(i, {own(i)[0] * 2 + run, index_below(place, length)}));
      };
      return select(first_wins(i, first, second), from(0, first), from(1, second));
    });
  }

  const Definition& op_;
  Shape batch_;
};

void infer_top_k(Inference& op) {
  Dims shape = op.shape(0);
  const int64_t axis = op.settle_axis(-1, op.rank(0));
  const Dim k = op.has_dims(1) ? op.dim(1) : op.data_size("top", shape[axis], "the elements kept by");
  op.require_sizes(all_of({at_least(k, 0), at_least(shape[axis], k)}),
                   fmt::format("it takes {} of {} elements", k, shape[axis]));
  if (op.has_dims(1)) op.keep_inputs(1);
  shape[axis] = max(k, 0);
  op.yield(shape);
  op.yield(shape, DType::kInt64);
}

// The results are sorted whether or not they have to be.
void define_top_k(const Definition& op) {
  constexpr int64_t kLongestLine = 1 << 29;
  const FieldPtr x = op.input(0);
  const int64_t axis = op.node.integer("axis");
  const Dim count = x->shape[axis];
  require(count.most() <= kLongestLine, "its axis has {} elements, and the most is {}", count.most(),
          kLongestLine);
  op.store.store_unless_view(*x);
  const Shape batch = part_of(x->shape, 0, axis) + part_of(x->shape, axis + 1);
  const bool largest = op.node.integer("largest", 1) != 0;
  const FieldPtr keys = derive({x}, batch + Shape{count}, [&](const Indices& i) {
    return sort_key(x->at(part_of(i, 0, axis) + Indices{i.back()} + part_of(i, axis, std::ssize(batch))),
                    largest);
  });
  keys->dtype = keys->any_element()->dtype();
  const auto position = [axis, top = Ranking(op, batch).top(keys, op.shape()[axis])](const Indices& i) {
    return top->at(part_of(i, 0, axis) + part_of(i, axis + 1) + Indices{i[axis]});
  };
  op.yield_moved([=](Indices i) {
    i[axis] = index_below(position(i), count);
    return x->at(i);
  });
  op.yield(position, 1);
}

void infer_hardmax(Inference& op) {
  op.settle_axis(-1, op.rank(0));
  same_shape(op);
}

void define_hardmax(const Definition& op) {
  const FieldPtr first =
      position_of_extreme(op, ReduceKind::kMax, op.input(0), op.node.integer("axis"), false);
  op.yield([first, axis = op.axis()](const Indices& i) { return equal(broadcast_at(*first, i), i[axis]); });
}

}  // namespace

OperatorRows sorting_operators() {
  return {
      {"TopK", "axis largest sorted", infer_top_k, define_top_k, Takes::kNumbers},
      {"Hardmax", "axis", infer_hardmax, define_hardmax, Takes::kFloats},
  };
}

}  // namespace autotune::graph
