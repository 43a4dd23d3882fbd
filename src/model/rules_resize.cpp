// Resize, one axis at a time. Which elements each result takes, and with what weights, is tabulated ahead.
#include <algorithm>
#include <cmath>

#include "model/rule.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace autotune::model {
namespace {

// With more taps than this at one result, the axes so far are stored first.
constexpr int64_t kMostFusedTaps = 16;
constexpr int64_t kMostTaps = 1024;
// Of an axis: its places, which a float must count exactly, and the taps of all its results.
constexpr int64_t kLongestTable = 1 << 24;
constexpr double kOperationsPerTap = 200;

struct Stretch {
  int64_t from = 1;
  int64_t to = 1;
  double scale = 1;
  double roi_begin = 0;
  double roi_end = 1;
};

double source_of(const std::string& mode, const Stretch& s, double place) {
  const auto last = static_cast<double>(s.from - 1);
  const double exact_size = s.scale * static_cast<double>(s.from);
  // Where that is not whole, ONNX's test cases shrink by it, and runtimes enlarge by the whole size.
  const double corners_apart = (s.scale < 1 ? exact_size : static_cast<double>(s.to)) - 1;
  const double centred = (place + 0.5) / s.scale - 0.5;
  if (mode == "half_pixel") return centred;
  if (mode == "pytorch_half_pixel") return s.to > 1 ? centred : 0;
  if (mode == "half_pixel_symmetric")
    return centred + static_cast<double>(s.from) / 2 * (1 - static_cast<double>(s.to) / exact_size);
  if (mode == "asymmetric") return place / s.scale;
  if (mode == "tf_half_pixel_for_nn") return (place + 0.5) / s.scale;
  if (mode == "align_corners") return s.to > 1 ? place * last / corners_apart : 0;
  if (mode != "tf_crop_and_resize") throw InputError("it has the unknown coordinate mode " + mode);
  return last *
         (s.roi_begin + (s.roi_end - s.roi_begin) * (s.to > 1 ? place / static_cast<double>(s.to - 1) : 0.5));
}

// In single precision, so that a place meant to be whole is so.
double nearest(const std::string& mode, float place) {
  if (mode == "floor") return std::floor(place);
  if (mode == "ceil") return std::ceil(place);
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
  std::vector<float> rows;
  std::vector<float> weights;
  std::vector<float> is_inside;  // by result
};

void add_weighted_taps(Taps& taps, const graph::Node& node, const Stretch& s, double place) {
  const bool is_cubic = node.text("mode") == "cubic";
  const double narrowing = node.integer("antialias", 0) != 0 ? std::min(s.scale, 1.0) : 1;
  const double reach = std::ceil((is_cubic ? 2 : 1) / narrowing);
  if (!(2 * reach <= kMostTaps)) throw InputError("it shrinks too far for its antialiasing");
  taps.count = 2 * static_cast<int64_t>(reach);
  std::vector<double> weights;
  double total = 0;
  for (int64_t tap = 0; tap < taps.count; ++tap) {
    const double row = std::floor(place) - reach + 1 + static_cast<double>(tap);
    const double nearest_row = std::clamp<double>(row, 0, static_cast<double>(s.from - 1));
    const double distance = std::abs(row - place) * narrowing;
    const bool is_left_out = row != nearest_row && node.integer("exclude_outside", 0) != 0;
    weights.push_back(is_left_out ? 0
                      : is_cubic  ? cubic(distance, node.real("cubic_coeff_a", -0.75))
                                  : std::max(1 - distance, 0.0));
    total += weights.back();
    taps.rows.push_back(static_cast<float>(nearest_row));
  }
  for (const double weight : weights)
    taps.weights.push_back(static_cast<float>(total != 0 ? weight / total : 0));
}

Taps taps_for(const graph::Node& node, const Stretch& s, ConstantBudget& budget) {
  Taps taps;
  const std::string mode = node.text("coordinate_transformation_mode");
  const auto last = static_cast<double>(s.from - 1);
  for (int64_t result = 0; result < s.to; ++result) {
    const double place = source_of(mode, s, static_cast<double>(result));
    const auto single = static_cast<float>(place);
    taps.is_inside.push_back(mode != "tf_crop_and_resize" || (single >= 0 && single <= last) ? 1 : 0);
    if (node.text("mode") == "nearest") {
      taps.rows.push_back(
          static_cast<float>(std::clamp<double>(nearest(node.text("nearest_mode"), single), 0, last)));
    } else {
      add_weighted_taps(taps, node, s, place);
    }
    if (s.from > kLongestTable || s.to > kLongestTable / taps.count)
      throw InputError("along one axis it has more than 16,777,216 places or taps");
    if (result == 0) budget.work(node.name, kOperationsPerTap * static_cast<double>(s.to * taps.count));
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

FieldPtr stretched(Builder& builder, const FieldPtr& x, size_t axis, const Stretch& s, const Taps& taps) {
  Shape shape = x->shape;
  shape[axis] = s.to;
  if (const int64_t repeats = repeats_in(taps, s)) {
    return derive({x}, shape, [=](Indices indices) {
      indices[axis] = indices[axis] / repeats;
      return x->at(indices);
    });
  }
  const FieldPtr rows = builder.constant(x->name + " rows", {s.to, taps.count}, taps.rows);
  const FieldPtr weights =
      taps.weights.empty() ? nullptr : builder.constant(x->name + " weights", rows->shape, taps.weights);
  return derive({x}, shape, [=](const Indices& indices) {
    Expr sum = 0.0;
    Indices source = indices;
    for (int64_t tap = 0; tap < rows->shape[1]; ++tap) {
      source[axis] = to_index(rows->at({indices[axis], tap}), {0, s.from - 1});
      sum = sum + x->at(source) * (weights != nullptr ? weights->at({indices[axis], tap}) : 1.0);
    }
    return sum;
  });
}

}  // namespace

void lower_resize(const Call& call) {
  FieldPtr x = call.input(0);
  if (x->elements() == 0) throw InputError("its input is empty");
  call.builder.store_unless_view(*x);
  const graph::Reals scales = call.node.reals("scales");
  const graph::Reals roi = call.node.reals("roi");
  std::vector<std::pair<size_t, FieldPtr>> insides;
  int64_t fused_taps = 1;
  for (size_t axis = 0; axis < scales.size(); ++axis) {
    const Stretch s{x->shape[axis], call.shape()[axis], scales[axis], roi[axis], roi[scales.size() + axis]};
    if (s.from == s.to && s.scale == 1 && s.roi_begin == 0 && s.roi_end == 1) continue;
    const Taps taps = taps_for(call.node, s, call.builder.budget());
    if (fused_taps > 1 && fused_taps * taps.count > kMostFusedTaps) {
      x->wanted_order = call.results[0]->wanted_order;
      call.builder.store(*x);
      fused_taps = 1;
    }
    fused_taps *= taps.count;
    x = stretched(call.builder, x, axis, s, taps);
    if (std::ranges::count(taps.is_inside, 0) > 0)
      insides.emplace_back(axis, call.builder.constant(x->name + " inside", {s.to}, taps.is_inside));
  }
  call.yield([x, insides, beyond = call.node.real("extrapolation_value", 0)](const Indices& indices) {
    Expr value = x->at(indices);
    for (const auto& [axis, inside] : insides)
      value = select(less(0.5, inside->at({indices[axis]})), value, beyond);
    return value;
  });
  if (fused_taps > 1) call.builder.store(*call.results[0]);
}

}  // namespace autotune::model
