// Resize, one axis at a time. Which elements each result takes, and with what weights, is tabulated ahead.

#include <algorithm>
#include <cmath>

#include "onnx/operators.h"
#include "support/interrupt.h"

namespace autotune::graph {
namespace {

// With more taps than this at one result, the axes so far are stored first.
constexpr int64_t kMostFusedTaps = 16;
constexpr int64_t kMostTaps = 1024;
// Of an axis: its places, which a float must count exactly, and the taps of all its results.
constexpr int64_t kLongestTable = 1 << 24;
constexpr double kOperationsPerTap = 200;

int64_t scaled_extent(double extent) {
  require(extent >= 0 && extent < 0x1p56, "a scale gives the extent {}", extent);
  return static_cast<int64_t>(extent);
}

// Returns the scales, and changes the sizes if the aspect ratio is to be kept.
Reals scales_for_sizes(const Inference& op, const Ints& axes, Ints& sizes) {
  require(sizes.size() == axes.size(), "it has {} sizes for {} axes", sizes.size(), axes.size());
  Reals scales;
  for (size_t i = 0; i < axes.size(); ++i) {
    scales.push_back(static_cast<double>(sizes[i]) / std::max<int64_t>(op.shape(0)[axes[i]].fixed(), 1));
  }
  const std::string policy = op.node.text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch" || scales.empty()) return scales;
  scales.assign(axes.size(), policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
  for (size_t i = 0; i < axes.size(); ++i)
    sizes[i] = scaled_extent(std::round(scales[i] * op.shape(0)[axes[i]].fixed()));
  return scales;
}

void infer_resize(Inference& op) {
  Dims shape = op.shape(0);
  const Ints axes = positive_axes(op.node.ints("axes", all_axes(op.rank(0))), op.rank(0));
  const bool by_size = op.has(3) && count_of(op.shape(3)) > 0;
  Ints sizes = by_size ? op.ints(3) : Ints{};
  const Reals given = by_size ? scales_for_sizes(op, axes, sizes) : op.data(2).reals();
  require(given.size() == axes.size(), "it has {} scales for {} axes", given.size(), axes.size());
  const bool crops = op.settle_text("coordinate_transformation_mode", "half_pixel") == "tf_crop_and_resize";
  const Reals given_roi = crops && op.has(1) ? op.data(1).reals() : Reals{};

  Reals scales(shape.size(), 1);
  Reals roi(shape.size(), 0);
  roi.resize(2 * shape.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    scales[axes[i]] = given[i];
    // In single precision, as runtimes do: 0.7f x 10 is then 7.
    shape[axes[i]] =
        by_size ? sizes[i] : scaled_extent(static_cast<float>(given[i] * shape[axes[i]].fixed()));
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
}

struct Stretch {
  int64_t from = 1;
  int64_t to = 1;
  double scale = 1;
  double roi_begin = 0;
  double roi_end = 1;
};

double source_of(std::string_view mode, const Stretch& s, double place) {
  const auto last = static_cast<double>(s.from - 1);
  const double exact_size = s.scale * static_cast<double>(s.from);
  const double centred = (place + 0.5) / s.scale - 0.5;
  if (mode == "half_pixel") return centred;
  if (mode == "pytorch_half_pixel") return s.to > 1 ? centred : 0;
  if (mode == "half_pixel_symmetric")
    return centred + static_cast<double>(s.from) / 2 * (1 - static_cast<double>(s.to) / exact_size);
  if (mode == "asymmetric") return place / s.scale;
  if (mode == "tf_half_pixel_for_nn") return (place + 0.5) / s.scale;
  if (mode == "align_corners") return s.to > 1 ? place * last / static_cast<double>(s.to - 1) : 0;
  return last *
         (s.roi_begin + (s.roi_end - s.roi_begin) * (s.to > 1 ? place / static_cast<double>(s.to - 1) : 0.5));
}

// In single precision, so that a place meant to be whole is so.
double nearest_row(std::string_view mode, const Stretch& s, float place) {
  if (mode == "ceil" || (mode == "ceil_if_shrinking" && s.scale < 1)) return std::ceil(place);
  if (mode == "floor" || mode == "ceil_if_shrinking") return std::floor(place);
  return mode == "round_prefer_ceil" ? std::floor(place + 0.5) : std::ceil(place - 0.5);
}

double cubic(double distance, double a) {
  if (distance >= 2) return 0;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return ((distance - 5) * distance + 8) * distance * a - 4 * a;
}

// Each list is by result, then by tap.
struct Taps {
  int64_t count = 1;
  Reals rows;
  Reals weights;
  Ints is_inside;  // by result
};

void add_weighted_taps(Taps& taps, const Operation& node, const Stretch& s, double place) {
  const bool is_cubic = node.text("mode") == "cubic";
  const double narrowing = node.integer("antialias", 0) != 0 ? std::min(s.scale, 1.0) : 1;
  const double reach = std::ceil((is_cubic ? 2 : 1) / narrowing);
  if (!(2 * reach <= kMostTaps)) throw InputError("it shrinks too far for its antialiasing");
  taps.count = 2 * static_cast<int64_t>(reach);
  std::vector<double> weights;
  double total = 0;
  for (int64_t tap = 0; tap < taps.count; ++tap) {
    const double row = std::floor(place) - reach + 1 + static_cast<double>(tap);
    const double kept_row = std::clamp<double>(row, 0, static_cast<double>(s.from - 1));
    const double distance = std::abs(row - place) * narrowing;
    const bool is_left_out = row != kept_row && node.integer("exclude_outside", 0) != 0;
    weights.push_back(is_left_out ? 0
                      : is_cubic  ? cubic(distance, node.real("cubic_coeff_a", -0.75))
                                  : std::max(1 - distance, 0.0));
    total += weights.back();
    taps.rows.push_back(kept_row);
  }
  for (const double weight : weights) taps.weights.push_back(total != 0 ? weight / total : 0);
}

Taps taps_for(const Operation& node, const Stretch& s, FieldStore& store) {
  Taps taps;
  const std::string mode = node.text("coordinate_transformation_mode");
  const bool is_nearest = node.text("mode") == "nearest";
  const bool crops = mode == "tf_crop_and_resize";
  const std::string rounding = node.text("nearest_mode");
  const auto last = static_cast<double>(s.from - 1);
  for (int64_t result = 0; result < s.to; ++result) {
    const double place = source_of(mode, s, static_cast<double>(result));
    const auto single = static_cast<float>(place);
    taps.is_inside.push_back(!crops || (single >= 0 && single <= last) ? 1 : 0);
    if (is_nearest) {
      taps.rows.push_back(std::clamp<double>(nearest_row(rounding, s, single), 0, last));
    } else {
      add_weighted_taps(taps, node, s, place);
    }
    if (s.from > kLongestTable || s.to > kLongestTable / taps.count)
      throw InputError("along one axis it has more than 16,777,216 places or taps");
    if (result == 0) store.charge(node.name, kOperationsPerTap * static_cast<double>(s.to * taps.count));
    throw_if_interrupted();
  }
  return taps;
}

// How often each row is repeated, if that is all that happens; otherwise 0.
int64_t repeats_in(const Taps& taps, const Stretch& s) {
  if (!taps.weights.empty() || s.to % s.from != 0) return 0;
  const int64_t repeats = s.to / s.from;
  for (int64_t result = 0; result < s.to; ++result) {
    if (static_cast<int64_t>(taps.rows[result]) != result / repeats) return 0;
  }
  return repeats;
}

FieldPtr stretched(FieldStore& store, const FieldPtr& x, size_t axis, const Stretch& s, const Taps& taps) {
  Shape shape = x->shape;
  shape[axis] = s.to;
  if (const int64_t repeats = repeats_in(taps, s)) {
    return derive({x}, shape, [=](Indices indices) {
      indices[axis] = indices[axis] / repeats;
      return x->at(indices);
    });
  }
  const auto table_of = [&](const char* what, const Reals& values, DType dtype) {
    const Shape size{s.to, taps.count};
    return store.table(x->name + what, size, Literal::of_reals(values, size, dtype).elements());
  };
  const FieldPtr rows = table_of(" rows", taps.rows, DType::kInt32);
  const FieldPtr weights = taps.weights.empty() ? nullptr : table_of(" weights", taps.weights, x->dtype);
  return derive({x}, shape, [=](const Indices& indices) {
    Expr sum;
    Indices source = indices;
    for (int64_t tap = 0; tap < rows->shape[1]; ++tap) {
      source[axis] = to_index(rows->at({indices[axis], tap}), {0, s.from - 1});
      const Expr term =
          weights != nullptr ? x->at(source) * weights->at({indices[axis], tap}) : x->at(source);
      sum = sum ? sum + term : term;
    }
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

void define_resize(const Definition& op) {
  FieldPtr x = op.input(0);
  require(x->elements() > 0, "its input is empty");
  op.store.store_unless_view(*x);
  const bool interpolates = op.node.text("mode") != "nearest";
  if (interpolates) x = converted(x, is_float(x->dtype) ? arithmetic_type(x->dtype) : DType::kFloat64);
  const Reals scales = op.node.reals("scales");
  const Reals roi = op.node.reals("roi");
  std::vector<std::pair<size_t, FieldPtr>> insides;
  int64_t fused_taps = 1;
  for (size_t axis = 0; axis < scales.size(); ++axis) {
    const Stretch s{x->shape[axis], op.shape()[axis], scales[axis], roi[axis], roi[scales.size() + axis]};
    if (s.from == s.to && s.scale == 1 && s.roi_begin == 0 && s.roi_end == 1) continue;
    const Taps taps = taps_for(op.node, s, op.store);
    if (fused_taps > 1 && fused_taps * taps.count > kMostFusedTaps) {
      x->wanted_order = op.results[0]->wanted_order;
      op.store.store(*x);
      fused_taps = 1;
    }
    fused_taps *= taps.count;
    x = stretched(op.store, x, axis, s, taps);
    if (std::ranges::count(taps.is_inside, 0) == 0) continue;
    const Literal inside = Literal::of_ints(taps.is_inside, {s.to}, DType::kBool);
    insides.emplace_back(axis, op.store.table(x->name + " inside", inside.shape(), inside.elements()));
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
