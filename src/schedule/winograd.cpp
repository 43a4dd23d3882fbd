#include "schedule/winograd.h"

#include <algorithm>
#include <cmath>

#include "ir/contraction.h"
#include "schedule/algorithms.h"

namespace autotune {
namespace {

// With less, the transforms cost more than the products save.
constexpr double kLeastSaving = 1.3;

enum class Order : uint8_t { kRising, kFalling };

// Multiplies by the matrix along each of `rows`, one after another. Once those axes are unrolled the
// zeros vanish and equal sums are shared. `order` puts a coefficient of one first, saving a multiply.
Expr transform(const WinogradTransforms::Matrix& matrix, const std::vector<Axis>& rows, Order order,
               const std::function<Expr(const std::vector<Expr>&)>& element, std::vector<Expr> chosen = {}) {
  if (chosen.size() == rows.size()) return element(chosen);
  const Axis& row = rows[rows.size() - 1 - chosen.size()];
  chosen.insert(chosen.begin(), Expr());
  Expr sum = structural_zero();
  for (int i = 0; i < matrix.columns; ++i) {
    const int column = order == Order::kRising ? i : matrix.columns - 1 - i;
    chosen.front() = column;
    const Expr term = transform(matrix, rows, order, element, chosen);
    sum = sum + cast(table(matrix.entries, row.index() * matrix.columns + column), term->dtype()) * term;
  }
  return sum;
}

class WinogradWriter {
 public:
  WinogradWriter(Compute& compute, const Stage& original, const Convolution& convolution,
                 const WinogradTransforms& transforms)
      : compute_(compute),
        original_(original),
        conv_(convolution),
        tiles_(conv_, transforms.output.rows),
        channels_(chain({tiles_.pieces, conv_.channels})),
        transforms_(transforms) {}

  std::vector<Stage> stages(const Expr& finish) {
    const Stage weights = transformed_weights();
    const Stage image = transformed_image();
    Stage products = stage_over(compute_, "winograd:products", Role::kTemporary,
                                chain({tiles_.points, {tiles_.tile}, conv_.groups, conv_.filters}));
    const auto factor = [&](const Stage& stage) {
      return cast(compute_.at(stage.output, stage.indices), original_.dtype());
    };
    products.reduce = channels_;
    set_body(products, factor(image) * factor(weights));
    return {weights, image, products, result_from(products, finish)};
  }

 private:
  bool is_of_integers() const { return !is_float(original_.dtype()); }

  void set_body(Stage& stage, const Expr& body) {
    stage.body = body;
    stage.tail = reduced(body->dtype());
    compute_.tensors[stage.output].dtype = body->dtype();
  }

  Expr decoded(const Expr& element, const Expr& zero) const {
    if (!is_of_integers()) return element;
    Expr wide = cast(element, DType::kInt16);
    if (element->op != Op::kLoad || is_number(zero, 0)) return wide;
    return select(element->guard(), wide - cast(zero, DType::kInt16), structural_zero(DType::kInt16));
  }

  // A dot instruction takes neighbouring channels.
  Stage transformed_weights() {
    Stage stage = stage_over(
        compute_, "winograd:weights", Role::kDerived,
        chain({tiles_.points, conv_.groups,
               is_of_integers() ? chain({conv_.filters, channels_}) : chain({channels_, conv_.filters})}));
    set_body(
        stage,
        transform(transforms_.weights, tiles_.points, Order::kRising, [&](const std::vector<Expr>& taps) {
          return decoded(reindex(compute_, conv_.weights, tiles_.taps_at(taps)), conv_.weights_zero);
        }));
    return stage;
  }

  Stage transformed_image() {
    Stage stage = stage_over(compute_, "winograd:image", Role::kTemporary,
                             chain({tiles_.points, {tiles_.tile}, conv_.groups, channels_}));
    set_body(
        stage,
        transform(transforms_.input, tiles_.points, Order::kFalling, [&](const std::vector<Expr>& point) {
          return decoded(reindex(compute_, conv_.image, tiles_.pixel_at(point)), conv_.image_zero);
        }));
    return stage;
  }

  Stage result_from(const Stage& products, const Expr& finish) const {
    const Bindings positions = tiles_.positions_at(indices_of(tiles_.outputs));
    Stage stage{.output = original_.output,
                .spatial = chain({tiles_.outputs, {tiles_.tile}, conv_.groups, conv_.filters})};
    for (const Expr& index : original_.indices) stage.indices.push_back(substitute(index, positions));
    stage.body =
        transform(transforms_.output, tiles_.outputs, Order::kRising, [&](const std::vector<Expr>& point) {
          std::vector<Expr> indices = products.indices;
          std::ranges::copy(point, indices.begin());
          return compute_.at(products.output, indices);
        });
    stage.tail = reindex(compute_, apply_tail(original_.tail, finish), positions);
    return stage;
  }

  Compute& compute_;
  const Stage& original_;
  const Convolution& conv_;
  WinogradTiles tiles_;
  std::vector<Axis> channels_;  // with the pieces of the windows
  const WinogradTransforms& transforms_;
};

}  // namespace

WinogradTransforms::WinogradTransforms(int outputs, int taps)
    : input(outputs + taps - 1, outputs + taps - 1),
      weights(input.columns, taps),
      output(outputs, input.columns) {
  constexpr double kPoints[] = {0, 1, -1, 2, -2, 0.5, -0.5};
  const int finite = input.columns - 1;
  for (int row = 0; row <= finite; ++row) {
    // Row j of Bt holds the polynomial whose roots are the finite points other than j.
    input(row, 0) = 1;
    double at_own_point = 1;
    for (int other = 0; other < finite; ++other) {
      if (other == row) continue;
      for (int power = finite; power >= 0; --power) {
        input(row, power) = (power > 0 ? input(row, power - 1) : 0) - kPoints[other] * input(row, power);
      }
      if (row < finite) at_own_point *= kPoints[row] - kPoints[other];
    }
    if (row == finite) break;
    for (int tap = 0; tap < taps; ++tap) weights(row, tap) = std::pow(kPoints[row], tap) / at_own_point;
    for (int power = 0; power < outputs; ++power) output(power, row) = std::pow(kPoints[row], power);
  }
  weights(finite, taps - 1) = 1;
  output(outputs - 1, finite) = 1;
}

Compute with_winograd_stages(Compute compute, const MakeWinogradStages& make) {
  const Convolution conv = find_convolution(compute, compute.stages[0]).value();
  size_t stage = 0;
  if (const auto dimension = misplaced(conv.image->indices(), conv.channels.back())) {
    stage = read_with_dimension_last(compute, stage, conv.image->tensor(), *dimension);
  }
  if (const auto dimension = misplaced(compute.stages[stage].indices, conv.filters.back())) {
    write_with_dimension_last(compute, stage, *dimension);
  }
  const Stage original = compute.stages[stage];
  const std::vector<Stage> stages = make(compute, original, find_convolution(compute, original).value());
  const auto place = compute.stages.erase(compute.stages.begin() + static_cast<ptrdiff_t>(stage));
  compute.stages.insert(place, stages.begin(), stages.end());
  return compute;
}

std::vector<Stage> winograd_stages(Compute& compute, const Stage& original, const Convolution& convolution,
                                   const WinogradTransforms& transforms, const Expr& finish) {
  return WinogradWriter(compute, original, convolution, transforms).stages(finish);
}

std::optional<Compute> winograd(const Compute& compute, int outputs) {
  if (compute.stages.size() != 1 || !is_float(compute.stages[0].dtype())) return std::nullopt;
  const std::optional<Convolution> found = find_convolution(compute, compute.stages[0]);
  if (!found) return std::nullopt;
  const WinogradTiles tiles(*found, outputs);
  // Summed over the pieces of two windows, the largest tiles round too much.
  const bool is_rough = outputs > 4 && found->windows.size() > 1 && !tiles.pieces.empty();
  if (tiles.saving() < kLeastSaving || is_rough) return std::nullopt;
  return with_winograd_stages(compute, [&](Compute& result, const Stage& stage, const Convolution& conv) {
    return winograd_stages(result, stage, conv, WinogradTransforms(outputs, tiles.taps));
  });
}

}  // namespace autotune
