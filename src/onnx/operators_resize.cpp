// Resize, one axis at a time. Which elements each result takes, and with what weights, is tabulated first:
// ahead of all calls if the extents are fixed, and otherwise in each.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "onnx/open_extents.h"
#include "onnx/operators.h"

namespace autotune::graph {
namespace {

// With more taps than this at one result, the axes so far are stored first.
constexpr int64_t kMostFusedTaps = 16;
constexpr int64_t kMostTaps = 1024;
// Of an axis: its places, which a float must count exactly, and the taps of all its results.
constexpr int64_t kLongestTable = 1 << 24;
// Among the scales: the ratio of the two extents, which differs from call to call.
constexpr double kScaleOfExtents = 0;

void require_short_tables(bool are_short) {
  require(are_short, "along one axis it has more than 16,777,216 places or taps");
}

int64_t whole_extent(double extent) {
  require(extent >= 0 && extent < 0x1p56, "a scale gives the extent {}", extent);
  return static_cast<int64_t>(extent);
}

// In single precision, as runtimes do: 0.7f x 10 is then 7. For an open extent that must be the same as some
// fraction of it, rounded down. If any fraction is, then so is the least that is never too small.
Dim scaled_extent(const Dim& extent, double scale) {
  const auto scaled = [scale](int64_t n) { return whole_extent(static_cast<float>(scale * real(n))); };
  if (extent.is_fixed()) return scaled(extent.fixed());
  if (scale == 1) return extent;
  require_short_tables(std::max(extent.most(), scaled(extent.most())) <= kLongestTable);
  const int64_t first = std::max<int64_t>(extent.least(), 1);
  int64_t above = 0, below = 1;
  for (int64_t n = first; n <= extent.most(); ++n) {
    if (scaled(n) * below > above * n) std::tie(above, below) = std::pair(scaled(n), n);
  }
  for (int64_t n = first; n <= extent.most(); ++n) {
    if (n * above / below == scaled(n)) continue;
    throw NeedsFixedSize(
        fmt::format("its scale {} rounds the open extent {} unevenly", static_cast<float>(scale), extent),
        "fix that size, or export the model with sizes in place of scales");
  }
  const int64_t common = std::gcd(above, below);
  return extent * (above / common) / (below / common);
}

double scale_between(const Dim& from, const Dim& to) {
  const int64_t below = std::max<int64_t>(from.most(), 1), above = to.most();
  const int64_t common = std::gcd(above, below);
  const bool is_same_in_all_calls =
      are_fixed({from, to}) ||
      (std::max(above, below) <= kLongestTable && from * (above / common) == to * (below / common));
  return is_same_in_all_calls ? real(above) / real(below) : kScaleOfExtents;
}

// Returns the scales, and changes the sizes if the aspect ratio is to be kept.
Reals scales_for_sizes(const Inference& op, const Ints& axes, Dims& sizes) {
  require(sizes.size() == axes.size(), "it has {} sizes for {} axes", sizes.size(), axes.size());
  const Dims given = op.shape(0);
  Reals scales;
  for (size_t i = 0; i < axes.size(); ++i) scales.push_back(scale_between(given[axes[i]], sizes[i]));
  const std::string policy = op.node.text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch" || scales.empty()) return scales;
  scales.assign(axes.size(), policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
  fixed(sizes);
  for (size_t i = 0; i < axes.size(); ++i)
    sizes[i] = whole_extent(std::round(scales[i] * real(given[axes[i]].fixed())));
  return scales;
}

void infer_resize(Inference& op) {
  Dims shape = op.shape(0);
  const Ints axes = positive_axes(op.node.ints("axes", all_axes(op.rank(0))), op.rank(0));
  const bool by_size = op.has(3) && count_of(op.shape(3)) != 0;
  Dims sizes = by_size ? op.dims(3) : Dims{};
  const Reals given = by_size ? scales_for_sizes(op, axes, sizes) : op.data(2).reals();
  require(given.size() == axes.size(), "it has {} scales for {} axes", given.size(), axes.size());
  const bool crops = op.settle_text("coordinate_transformation_mode", "half_pixel") == "tf_crop_and_resize";
  const Reals given_roi = crops && op.has(1) ? op.data(1).reals() : Reals{};

  Reals scales(shape.size(), 1);
  Reals roi(shape.size(), 0);
  roi.resize(2 * shape.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    scales[axes[i]] = given[i];
    shape[axes[i]] = by_size ? sizes[i] : scaled_extent(shape[axes[i]], given[i]);
    if (given_roi.size() != 2 * axes.size()) continue;
    roi[axes[i]] = given_roi[i];
    roi[shape.size() + axes[i]] = given_roi[axes.size() + i];
  }
  op.node.attributes.erase("axes");
  op.node.attributes.erase("keep_aspect_ratio_policy");
  op.set("scales", scales);
  op.set("roi", roi);
  op.settle_text("mode", "nearest");
  op.settle_text("nearest_mode", "round_prefer_floor");
  op.keep_inputs(1);
  op.yield(shape);
  require_elements(op, op.shape(0));
}

Expr in_double(const Expr& number) { return cast(number, DType::kFloat64); }
Expr through_single(const Expr& number) { return in_double(cast(number, DType::kFloat32)); }

// What happens along one axis.
struct Stretch {
  const Operation& node;
  size_t axis = 0;
  Dim from = 1;
  Dim to = 1;
  double given_scale = 1;
  double roi_begin = 0;
  double roi_end = 1;
  Expr is_copy;  // whatever the scale

  std::string mode() const { return node.text("coordinate_transformation_mode"); }
  bool is_cubic() const { return node.text("mode") == "cubic"; }
  bool antialiases() const { return node.integer("antialias", 0) != 0; }
  Expr last() const { return in_double(from - 1); }
  // ONNX Runtime works places out in single precision, and so picks another row at some ties.
  Expr as_calculated(const Expr& number) const {
    return node.has(kAsOnnxRuntime) ? through_single(number) : number;
  }
  Expr scale() const {
    return as_calculated(given_scale == kScaleOfExtents ? in_double(to) / in_double(from)
                                                        : constant(given_scale, DType::kFloat64));
  }

  Expr scaled_place(const Expr& result) const;
  Expr source_of(const Expr& result) const {
    return select(is_copy, in_double(result), as_calculated(scaled_place(result)));
  }
  Expr nearest_row(const Expr& result) const;
  int64_t repeats() const;
  Dim reach() const;
};

Expr Stretch::scaled_place(const Expr& result) const {
  const Expr place = in_double(result), has_several = less(1, to);
  Expr centred = as_calculated((place + 0.5) / scale()) - 0.5;
  if (mode() == "half_pixel") return centred;
  if (mode() == "pytorch_half_pixel") return select(has_several, centred, 0.0);
  if (mode() == "half_pixel_symmetric")
    return centred + in_double(from) / 2.0 * (1.0 - in_double(to) / (scale() * in_double(from)));
  if (mode() == "asymmetric") return place / scale();
  if (mode() == "tf_half_pixel_for_nn") return (place + 0.5) / scale();
  if (mode() == "align_corners") return select(has_several, place * last() / in_double(to - 1), 0.0);
  return last() * (select(has_several, place / in_double(to - 1), 0.5) * (roi_end - roi_begin) + roi_begin);
}

// In single precision, so that a place meant to be whole is so.
Expr Stretch::nearest_row(const Expr& result) const {
  const std::string rounding = node.text("nearest_mode");
  const Expr place = through_single(source_of(result));
  if (rounding == "ceil") return call(Function::kCeil, place);
  if (rounding == "floor") return call(Function::kFloor, place);
  if (rounding == "ceil_if_shrinking")
    return select(less(scale(), 1.0), call(Function::kCeil, place), call(Function::kFloor, place));
  const double half = node.has(kAsOnnxRuntime) ? 0.5 + 1e-6 : 0.5;  // it takes a place so near for a tie
  return rounding == "round_prefer_ceil" ? call(Function::kFloor, place + half)
                                         : call(Function::kCeil, place - half);
}

// How often each row is repeated, if that is all that the nearest rows come to; otherwise 0.
int64_t Stretch::repeats() const {
  if (given_scale != std::floor(given_scale) || to != from * static_cast<int64_t>(given_scale)) return 0;
  const std::string rounding = node.text("nearest_mode");
  const bool rounds = rounding.starts_with("round"), floors = !rounds && rounding != "ceil";
  const bool doubles = given_scale == 2;
  const bool only_repeats = mode() == "asymmetric" ? floors || (doubles && rounding == "round_prefer_floor")
                            : mode() == "tf_half_pixel_for_nn" ? floors
                            : mode() == "align_corners"        ? rounds && doubles
                                                               : rounds && mode() != "tf_crop_and_resize";
  return only_repeats ? static_cast<int64_t>(given_scale) : 0;
}

// The taps on each side of a place.
Dim Stretch::reach() const {
  const int64_t unshrunk = is_cubic() ? 2 : 1;
  if (!antialiases()) return unshrunk;
  const Dim rows = given_scale == kScaleOfExtents
                       ? max(ceil_div(from * unshrunk, max(to, 1)), unshrunk)
                       : whole_extent(std::ceil(real(unshrunk) / std::min(given_scale, 1.0)));
  require(2 * rows.most() <= kMostTaps, "it shrinks too far for its antialiasing");
  return rows;
}

Expr cubic_weight(const Expr& distance, double a) {
  const Expr near = (distance * (a + 2) - (a + 3)) * distance * distance + 1.0;
  const Expr far = ((distance - 5.0) * distance + 8.0) * distance * a - 4 * a;
  return select(at_least(distance, 2.0), 0.0, select(less(1.0, distance), far, near));
}

FieldPtr tabulated(FieldStore& store, const std::string& name, const Shape& shape, DType dtype,
                   const Field::Element& at) {
  auto table = std::make_shared<Field>(
      Field{shape, [&](const Indices& i) { return cast(at(i), dtype); }, name, dtype});
  table->wanted_order = natural_order(shape.size());
  store.store(*table);
  return table;
}

// Both are by result, then by tap. The nearest row has no weight.
struct Taps {
  FieldPtr rows;
  FieldPtr weights;
};

Taps taps_for(FieldStore& store, const Field& x, const Stretch& s) {
  const bool is_nearest = s.node.text("mode") == "nearest";
  const Shape shape{s.to, is_nearest ? 1 : 2 * s.reach()};
  require_short_tables(s.from.most() <= kLongestTable && s.to.most() <= kLongestTable / shape[1].most());
  const auto row = [&](const Indices& i) {
    return is_nearest ? s.nearest_row(i[0])
                      : call(Function::kFloor, s.source_of(i[0])) + in_double(i[1] + (1 - s.reach()));
  };
  const auto kept_row = [&](const Indices& i) { return min(max(row(i), 0.0), s.last()); };
  const FieldPtr rows = tabulated(store, x.name + " rows", shape, DType::kInt32, kept_row);
  if (is_nearest) return {rows, nullptr};

  const bool excludes = s.node.integer("exclude_outside", 0) != 0;
  const auto weight = [&](const Indices& i) {
    Expr distance = call(Function::kAbs, row(i) - s.source_of(i[0]));
    if (s.antialiases()) distance = distance * min(s.scale(), 1.0);
    const Expr raw =
        s.is_cubic() ? cubic_weight(distance, s.node.real("cubic_coeff_a", -0.75)) : max(1.0 - distance, 0.0);
    return excludes ? select(equal(row(i), kept_row(i)), raw, 0.0) : raw;
  };
  // Otherwise they add up to 1 as they are.
  const FieldPtr totals =
      excludes || s.antialiases()
          ? store.reduce(x.name + " weights", {s.to}, {shape[1]}, Reduction::kSum,
                         [&](const Indices& result, const Indices& tap) { return weight(result + tap); })
          : nullptr;
  return {rows, tabulated(store, x.name + " weights", shape, x.dtype, [&](const Indices& i) {
            if (totals == nullptr) return weight(i);
            return select(equal(totals->at({i[0]}), 0.0), 0.0, weight(i) / totals->at({i[0]}));
          })};
}

FieldPtr stretched(FieldStore& store, const FieldPtr& x, const Stretch& s) {
  const size_t axis = s.axis;
  Shape shape = x->shape;
  shape[axis] = s.to;
  if (const int64_t repeats = s.node.text("mode") == "nearest" ? s.repeats() : 0) {
    return derive({x}, shape, [=](Indices indices) {
      indices[axis] = indices[axis] / repeats;
      return x->at(indices);
    });
  }
  const Taps taps = taps_for(store, *x, s);
  const auto term = [x, taps, axis](Indices indices, const Indices& tap) {
    const Indices entry{indices[axis], tap[0]};
    indices[axis] = index_below(taps.rows->at(entry), x->shape[axis]);
    return taps.weights != nullptr ? x->at(indices) * taps.weights->at(entry) : x->at(indices);
  };
  const Dim count = taps.rows->shape[1];
  if (!count.is_fixed()) return store.reduce(x->name, shape, {count}, Reduction::kSum, term);
  return derive({x}, shape, [term, count](const Indices& indices) {
    Expr sum = term(indices, {0});
    for (int64_t tap = 1; tap < count.fixed(); ++tap) sum = sum + term(indices, {tap});
    return sum;
  });
}

// An interpolated integer is the nearest that its type has.
FieldPtr saturated(const FieldPtr& x, DType dtype) {
  return derive({x}, x->shape, [x, dtype](const Indices& i) {
    const auto end = [&](Reduction other) { return cast(identity_of(other, dtype), DType::kFloat64); };
    return min(max(rounded(x->at(i)), end(Reduction::kMax)), end(Reduction::kMin));
  });
}

// It does if no extent changes, as with a scale of 1.1 on 8 pixels.
Expr copies_as_onnx_runtime(const Definition& op) {
  const Reals scales = op.node.reals("scales");
  const bool may_copy = op.node.has(kAsOnnxRuntime) &&
                        op.node.text("coordinate_transformation_mode") != "tf_crop_and_resize" &&
                        std::ranges::all_of(scales, [](double scale) { return scale >= 1 && scale < 2; });
  if (!may_copy) return any_of({});
  std::vector<Expr> stays;
  for (size_t axis = 0; axis < scales.size(); ++axis)
    stays.push_back(equal(op.input(0)->shape[axis], op.shape()[axis]));
  return all_of(stays);
}

void define_resize(const Definition& op) {
  FieldPtr x = op.input(0);
  op.store.store_unless_view(*x);
  const bool interpolates = op.node.text("mode") != "nearest";
  if (interpolates) x = converted(x, is_float(x->dtype) ? arithmetic_type(x->dtype) : DType::kFloat64);
  const Reals scales = op.node.reals("scales");
  const Reals roi = op.node.reals("roi");
  std::vector<std::pair<size_t, FieldPtr>> insides;
  int64_t fused_taps = 1;
  const Expr is_copy = copies_as_onnx_runtime(op);
  for (size_t axis = 0; axis < scales.size(); ++axis) {
    const Stretch s{
        op.node, axis, x->shape[axis], op.shape()[axis], scales[axis], roi[axis], roi[scales.size() + axis],
        is_copy};
    if (s.from == s.to && s.given_scale == 1 && s.roi_begin == 0 && s.roi_end == 1) continue;
    const int64_t taps = interpolates ? 2 * s.reach().most() : 1;
    if (fused_taps > 1 && fused_taps * taps > kMostFusedTaps) {
      x->wanted_order = op.results[0]->wanted_order;
      op.store.store_unless_view(*x);
      fused_taps = 1;
    }
    fused_taps *= taps;
    x = stretched(op.store, x, s);
    if (s.mode() != "tf_crop_and_resize") continue;
    insides.emplace_back(
        axis, tabulated(op.store, x->name + " inside", {s.to}, DType::kBool, [&](const Indices& i) {
          const Expr place = through_single(s.source_of(i[0]));
          return all_of({at_least(place, 0.0), at_least(s.last(), place)});
        }));
  }
  if (interpolates && !is_float(op.dtype())) x = saturated(x, op.dtype());
  const Expr beyond = constant(op.node.real("extrapolation_value", 0), op.dtype());
  op.yield_moved([x = converted(x, op.dtype()), insides, beyond](const Indices& indices) {
    Expr value = x->at(indices);
    for (const auto& [axis, inside] : insides) value = select(inside->at({indices[axis]}), value, beyond);
    return value;
  });
  if (fused_taps > 1) op.store.store(*op.results[0]);
}

}  // namespace

OperatorRows resize_operators() {
  return {{"Resize",
           "antialias axes coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|"
           "align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize cubic_coeff_a exclude_outside "
           "extrapolation_value keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
           "mode=nearest|linear|cubic "
           "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil",
           infer_resize, define_resize}};
}

}  // namespace autotune::graph
