// y = At [(G w) * (Bt x)], as four stages: the weights' transform (derived from constants), the
// input's transform, one matrix product for each point of a transformed tile, and the way back.
// The last three share the axis ":tile", so they can be fused over blocks of tiles. winograd_guard.h
// mends the tiles that this gets wrong.
#include <algorithm>
#include <cmath>

#include "schedule/algorithms.h"
#include "schedule/convolution.h"

namespace autotune {
namespace {

constexpr int kTaps = Convolution::kTaps;

struct Matrix {
  int columns = 0;
  std::shared_ptr<std::vector<double>> entries;

  Matrix(int rows, int columns)
      : columns(columns), entries(std::make_shared<std::vector<double>>(rows * columns)) {}
  double& operator()(int row, int column) const { return (*entries)[row * columns + column]; }
  Expr at(const Expr& row, int column) const { return table(entries, row * columns + column); }
};

// Toom-Cook interpolation at these points and at infinity.
struct Transforms {
  Matrix input, weights, output;

  explicit Transforms(int outputs)
      : input(outputs + kTaps - 1, outputs + kTaps - 1),
        weights(input.columns, kTaps),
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
      for (int tap = 0; tap < kTaps; ++tap) weights(row, tap) = std::pow(kPoints[row], tap) / at_own_point;
      for (int power = 0; power < outputs; ++power) output(power, row) = std::pow(kPoints[row], power);
    }
    weights(finite, kTaps - 1) = 1;
    output(outputs - 1, finite) = 1;
  }
};

enum class Order : uint8_t { kRising, kFalling };

// Multiplies by the matrix along each of `rows`, one after another. Once those axes are unrolled the
// zeros vanish and equal sums are shared. `order` puts a coefficient of one first, saving a multiply.
Expr transform(const Matrix& matrix, const std::vector<Axis>& rows, Order order,
               const std::function<Expr(const std::vector<Expr>&)>& element, std::vector<Expr> chosen = {}) {
  if (chosen.size() == rows.size()) return element(chosen);
  const Axis& row = rows[rows.size() - 1 - chosen.size()];
  chosen.insert(chosen.begin(), Expr());
  Expr sum = structural_zero();
  for (int i = 0; i < matrix.columns; ++i) {
    const int column = order == Order::kRising ? i : matrix.columns - 1 - i;
    chosen.front() = column;
    sum = sum + matrix.at(row.index(), column) * transform(matrix, rows, order, element, chosen);
  }
  return sum;
}

class Rewriter {
 public:
  Rewriter(Compute& compute, Stage original, int outputs)
      : compute_(compute),
        original_(std::move(original)),
        conv_(find_convolution(compute, original_).value()),
        tiles_(conv_, outputs),
        transforms_(outputs) {}

  std::vector<Stage> stages() {
    const Stage weights = transformed_weights();
    const Stage image = transformed_image();
    Stage products = stage_over(compute_, "winograd:products", Role::kTemporary,
                                chain({tiles_.points, {tiles_.tile}, conv_.groups, conv_.filters}));
    products.reduce = conv_.channels;
    products.body = compute_.at(image.output, image.indices) * compute_.at(weights.output, weights.indices);
    return {weights, image, products, result_from(products)};
  }

 private:
  Stage transformed_weights() {
    Stage stage = stage_over(compute_, "winograd:weights", Role::kDerived,
                             chain({tiles_.points, conv_.groups, conv_.channels, conv_.filters}));
    stage.body =
        transform(transforms_.weights, tiles_.points, Order::kRising, [&](const std::vector<Expr>& taps) {
          Bindings bindings;
          for (size_t w = 0; w < taps.size(); ++w) bindings.emplace_back(conv_.windows[w].tap.name, taps[w]);
          return substitute(conv_.weights, bindings);
        });
    return stage;
  }

  Stage transformed_image() {
    Stage stage = stage_over(compute_, "winograd:image", Role::kTemporary,
                             chain({tiles_.points, {tiles_.tile}, conv_.groups, conv_.channels}));
    stage.body =
        transform(transforms_.input, tiles_.points, Order::kFalling, [&](const std::vector<Expr>& point) {
          return reindex(compute_, conv_.image, tiles_.pixel_at(point));
        });
    return stage;
  }

  Stage result_from(const Stage& products) const {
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
    stage.tail = reindex(compute_, original_.tail, positions);
    return stage;
  }

  Compute& compute_;
  Stage original_;
  Convolution conv_;
  WinogradTiles tiles_;
  Transforms transforms_;
};

}  // namespace

std::optional<Compute> winograd(const Compute& compute, int outputs) {
  if (compute.stages.size() != 1) return std::nullopt;
  const std::optional<Convolution> conv = find_convolution(compute, compute.stages[0]);
  if (!conv) return std::nullopt;

  Compute result = compute;
  size_t stage = 0;
  if (const auto dimension = misplaced(conv->image->indices(), conv->channels.back())) {
    stage = read_with_dimension_last(result, stage, conv->image->tensor(), *dimension);
  }
  if (const auto dimension = misplaced(result.stages[stage].indices, conv->filters.back())) {
    write_with_dimension_last(result, stage, *dimension);
  }
  const std::vector<Stage> stages = Rewriter(result, result.stages[stage], outputs).stages();
  const auto place = result.stages.erase(result.stages.begin() + static_cast<ptrdiff_t>(stage));
  result.stages.insert(place, stages.begin(), stages.end());
  return result;
}

}  // namespace autotune
