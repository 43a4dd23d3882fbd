#include "schedule/orientation.h"

#include <algorithm>
#include <string>
#include <tuple>
#include <unordered_set>

#include "ir/contraction.h"
#include "ir/traverse.h"
#include "schedule/fusion.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

constexpr size_t kMaxOrientations = 3;
constexpr double kWorstKept = 3;  // times the cost of the best
constexpr int64_t kEnoughRows = 4;
constexpr int64_t kMinBlockedExtent = 32;

bool is_shared_by_rows(const Access& operand, size_t vector_axis, size_t row_axis) {
  return operand.varies(vector_axis) && !operand.varies(row_axis);
}

bool can_tile(const Nest& nest, size_t axis) {
  return !nest.unrolled[axis] && nest.axes[axis].extent.most() > 1;
}

std::optional<size_t> choose_row_axis(const Nest& nest, size_t vector_axis) {
  const auto merit = [&](size_t axis) {
    const bool shares =
        !nest.reduce.empty() && std::ranges::any_of(nest.operands, [&](const Access& operand) {
          return is_shared_by_rows(operand, vector_axis, axis);
        });
    return std::tuple(shares, std::min(nest.axes[axis].extent.most(), kEnoughRows),
                      -nest.result.strides[axis]);
  };
  std::optional<size_t> best;
  for (size_t axis = 0; axis < nest.spatial.size(); ++axis) {
    if (axis != vector_axis && can_tile(nest, axis) && (!best || merit(axis) > merit(*best))) best = axis;
  }
  return best;
}

double points_reached(const Nest& nest, const Access& operand) {
  double points = 1;
  for (size_t axis = 0; axis < nest.axes.size(); ++axis) {
    if (operand.varies(axis)) points *= static_cast<double>(nest.axes[axis].extent.most());
  }
  return points;
}

double reuse_of(const Nest& nest, const Access& operand) {
  return static_cast<double>(volume(nest.spatial).most()) * static_cast<double>(volume(nest.reduce).most()) /
         points_reached(nest, operand);
}

int decoding_of(const Nest& nest, const Access& panel) {
  const bool is_narrow = nest.has_inner_sums || (panel.element_bytes < 4 && nest.dtype() == DType::kFloat32);
  if (nest.body->op != Op::kMul || !is_narrow || std::ranges::count(nest.unrolled, true) > 0) return 0;
  // A load that only widens keeps no multiplier busy.
  if (is_contraction(nest.reduce, nest.reduction, nest.body)) return 0;
  size_t operations = nest.has_inner_sums ? 0 : 1;
  for (const Expr& factor : factors_reading(nest.body, panel.load->tensor())) {
    for (size_t axis = 0; axis < nest.spatial.size(); ++axis) {
      if (!panel.varies(axis) && depends_on(factor, nest.axes[axis].name)) return 0;
    }
    for (const Op op : {Op::kShiftRight, Op::kBitAnd, Op::kSub, Op::kMul})
      operations += parts_of(factor, op).size();
  }
  return static_cast<int>(operations);
}

void choose_packing(const Nest& nest, Orientation& o) {
  constexpr double kMaxGrowth = 8;  // overlapping windows repeat their elements when packed
  if (nest.reduce.empty() || o.reduces_across_lanes(nest)) return;
  for (size_t i = 0; i < nest.operands.size(); ++i) {
    const Access& operand = nest.operands[i];
    if (depends_on(operand.load, kBlockStart)) continue;  // each fused block reads another part
    // What runs only once gains nothing from a copy made ahead of it.
    o.prepacked[i] = operand.is_constant() && !nest.result.is_constant() && !operand.load->is_open &&
                     points_reached(nest, operand) <= kMaxGrowth * static_cast<double>(operand.elements);
  }
  if (o.panel && !o.prepacked[*o.panel]) {
    const Access& panel = nest.operands[*o.panel];
    o.can_pack_panel = true;
    o.must_pack_panel =
        vector_access_cycles(panel.strides[*o.vector_axis], 16) > 4 && reuse_of(nest, panel) >= 8;
    constexpr int64_t kConflictingBytes = 512;
    const int64_t step = panel.strides.back();
    o.has_scattered_panel = panel.is_placed && step != kIrregular &&
                            step > nest.axes[*o.vector_axis].extent.most() &&
                            step * panel.element_bytes % kConflictingBytes == 0;
  } else if (o.panel && o.row_axis) {
    o.decoding = decoding_of(nest, nest.operands[*o.panel]);
    o.can_pack_panel = o.decoding > 0;
  }
  for (size_t axis = nest.spatial.size(); axis < nest.axes.size(); ++axis) {
    const int64_t longest = o.blocked_axis ? nest.axes[*o.blocked_axis].extent.most() : kMinBlockedExtent - 1;
    if (o.panel && !nest.keeps_order() && !nest.is_guarded(axis) && nest.axes[axis].extent.is_fixed() &&
        nest.axes[axis].extent.most() > longest)
      o.blocked_axis = axis;
  }
}

std::optional<Orientation::Window> find_window(const Nest& nest, size_t row_axis) {
  for (size_t i = 0; i < nest.operands.size(); ++i) {
    const std::vector<int64_t>& strides = nest.operands[i].strides;
    for (size_t axis = nest.axes.size(); axis-- > nest.spatial.size();) {
      if (strides[axis] == 0 || strides[row_axis] == 0 || strides[row_axis] % strides[axis] != 0) continue;
      const int64_t step = std::abs(strides[row_axis] / strides[axis]);
      if (step < nest.axes[axis].extent.most()) return Orientation::Window{i, axis, step};
    }
  }
  return std::nullopt;
}

bool has_narrow_result(const Nest& nest) {
  return is_integer(nest.destination->dtype()) && nest.result.element_bytes < size_of(DType::kWord);
}

// Such as the three channels of a pixel, where the vectors run along the pixels.
std::optional<size_t> find_interleaved_axis(const Nest& nest, size_t vector_axis) {
  constexpr int64_t kMostRows = 4;
  const int64_t stride = nest.result.strides[vector_axis];
  const bool can_weave =
      has_narrow_result(nest) || (nest.destination->dtype() == DType::kFloat32 && stride > 1);
  if (!nest.reduce.empty() || !can_weave || stride > kMostRows || std::ranges::count(nest.unrolled, true) > 0)
    return std::nullopt;
  for (size_t axis = 0; axis < nest.spatial.size(); ++axis) {
    if (nest.result.strides[axis] == 1 && nest.axes[axis].extent == stride) return axis;
  }
  return std::nullopt;
}

// In bytes, of the values that are vectors.
int widest_along(const Expr& expr, const std::string& axis, std::unordered_set<uint64_t>& seen) {
  if (expr->is_index() || !seen.insert(expr->hash).second ||
      (!depends_on(expr, axis) && !depends_on(expr, reduced()->name)))
    return 1;
  int widest = size_of(expr->dtype());
  for (const Expr& arg : expr->args) widest = std::max(widest, widest_along(arg, axis, seen));
  return widest;
}

// Lanes that are moved one by one gain nothing from a wider vector.
int lanes_per_word(const Nest& nest, const Orientation& o) {
  const size_t axis = *o.vector_axis;
  const auto is_close = [&](const Access& access) {
    return vector_access_cycles(access.strides[axis], 16) <= 4;
  };
  if (!has_narrow_result(nest) || o.transposed || (nest.result.strides[axis] > 1 && !o.interleaved) ||
      !is_close(nest.result) || !std::ranges::all_of(nest.operands, is_close) ||
      !std::ranges::all_of(nest.tail_operands, is_close))
    return 1;
  std::unordered_set<uint64_t> seen;
  int widest = std::max(nest.result.element_bytes, size_of(nest.dtype()));
  widest = std::max(widest, widest_along(nest.body, nest.axes[axis].name, seen));
  if (nest.tail != reduced()) widest = std::max(widest, widest_along(nest.tail, nest.axes[axis].name, seen));
  return std::max(size_of(DType::kWord) / widest, 1);
}

Orientation orient(const Nest& nest, std::optional<size_t> vector_axis) {
  Orientation o{.vector_axis = vector_axis,
                .is_column = std::vector<bool>(nest.spatial.size()),
                .prepacked = std::vector<bool>(nest.operands.size())};
  if (!vector_axis) return o;
  o.row_axis = find_interleaved_axis(nest, *vector_axis);
  o.interleaved = o.row_axis.has_value();
  if (!o.interleaved) o.row_axis = choose_row_axis(nest, *vector_axis);
  for (size_t i = 0; i < nest.operands.size() && !nest.reduce.empty(); ++i) {
    const Access& operand = nest.operands[i];
    const bool shared = o.row_axis ? is_shared_by_rows(operand, *vector_axis, *o.row_axis)
                                   : operand.varies(*vector_axis) && operand.is_constant();
    if (shared && (!o.panel || operand.elements > nest.operands[*o.panel].elements)) o.panel = i;
  }
  for (size_t axis = 0; axis < nest.spatial.size(); ++axis) {
    o.is_column[axis] = axis == vector_axis || (o.panel && nest.operands[*o.panel].varies(axis));
  }
  o.transposed = o.row_axis && !o.interleaved && !o.reduces_across_lanes(nest) &&
                 nest.result.strides[*vector_axis] != 1 &&
                 vector_access_cycles(nest.result.strides[*o.row_axis], 16) <
                     vector_access_cycles(nest.result.strides[*vector_axis], 16);
  o.lanes_per_word = lanes_per_word(nest, o);
  choose_packing(nest, o);
  if (o.row_axis && !nest.keeps_order()) o.window = find_window(nest, *o.row_axis);
  return o;
}

// Cycles for one point of the reduction, were the tile as large as one could wish.
double rough_cost(const Nest& nest, const Orientation& o, int lanes) {
  const size_t axis = *o.vector_axis;
  const int64_t extent = nest.axes[axis].extent.most();
  const auto steps = static_cast<double>(volume(nest.reduce).most());
  double per_vector = 0.5 * nest.body_operations;
  for (size_t i = 0; i < nest.operands.size(); ++i) {
    const Access& operand = nest.operands[i];
    const double cycles = o.prepacked[i] ? 0.5 : vector_access_cycles(operand.strides[axis], lanes);
    if (i == o.panel) {
      per_vector +=
          cycles / std::min(reuse_of(nest, operand), o.can_pack_panel || o.prepacked[i] ? 1e9 : 8.0);
    } else if (operand.varies(axis)) {
      per_vector += cycles;
    }
  }
  double per_point = per_vector * static_cast<double>(ceil_div(extent, lanes)) / static_cast<double>(extent);
  if (o.reduces_across_lanes(nest)) return per_point + (6 + 0.5 * nest.tail_operations) / steps;
  const size_t stored_along = o.transposed ? *o.row_axis : axis;
  const double stored_lanes =
      static_cast<double>(std::min<int64_t>(nest.axes[stored_along].extent.most(), lanes));
  const double per_store =
      vector_access_cycles(nest.result.strides[stored_along], lanes) + (o.transposed ? 3 : 0);
  return per_point + (per_store + 0.5 * nest.tail_operations) / stored_lanes / steps;
}

bool can_vectorize(const Nest& nest, size_t axis) {
  if (nest.shortcut && (nest.is_reduce_axis(axis) || depends_on(nest.shortcut->supply, nest.axes[axis].name)))
    return false;
  if (!nest.is_reduce_axis(axis)) return can_tile(nest, axis);
  return std::ranges::any_of(nest.operands,
                             [&](const Access& operand) { return operand.strides[axis] == 1; }) &&
         !nest.is_guarded(axis) && !nest.keeps_order();
}

}  // namespace

double vector_access_cycles(int64_t stride, int lanes) {
  if (stride == 0 || stride == 1) return 0.5;
  return stride > 1 && stride <= 4 ? static_cast<double>(stride) : 1.5 * lanes;
}

std::vector<Expr> factors_reading(const Expr& body, TensorId tensor) {
  const std::vector<Expr> products = parts_of(body, Op::kDot);
  std::vector<Expr> factors = (products.empty() ? body : products[0])->args;
  std::erase_if(factors, [&](const Expr& factor) {
    return std::ranges::none_of(parts_of(factor, Op::kLoad),
                                [&](const Expr& load) { return load->tensor() == tensor; });
  });
  return factors;
}

std::vector<Orientation> orientations_of(const Nest& nest, int lanes) {
  std::vector<std::pair<double, Orientation>> ranked;
  for (size_t axis = 0; axis < nest.axes.size(); ++axis) {
    if (!can_vectorize(nest, axis)) continue;
    Orientation o = orient(nest, axis);
    const double cost = rough_cost(nest.is_open() ? nest.samples[1] : nest, o, lanes * o.lanes_per_word);
    ranked.emplace_back(cost, std::move(o));
  }
  if (ranked.empty()) return {orient(nest, std::nullopt)};
  std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return entry.first; });
  std::vector<Orientation> kept;
  for (auto& [cost, o] : ranked) {
    if (kept.size() < kMaxOrientations && cost <= kWorstKept * ranked.front().first)
      kept.push_back(std::move(o));
  }
  return kept;
}

}  // namespace autotune
