// y = At [(G w) * (Bt x)], as four stages: the weights' transform (derived from constants), the
// input's transform, one matrix product for each point of a transformed tile, and the way back.
// The last three share the axis ":tile", so they can be fused over blocks of tiles.
#include <algorithm>
#include <cmath>

#include "schedule/algorithms.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

constexpr int kTaps = 3;
constexpr size_t kMaxWindows = 2;
// With fewer channels on either side the transforms cost more than the products save.
constexpr int64_t kMinChannels = 8;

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
  Expr sum = 0.0;
  for (int i = 0; i < matrix.columns; ++i) {
    const int column = order == Order::kRising ? i : matrix.columns - 1 - i;
    chosen.front() = column;
    sum = sum + matrix.at(row.index(), column) * transform(matrix, rows, order, element, chosen);
  }
  return sum;
}

std::vector<Axis> chain(std::initializer_list<std::vector<Axis>> groups) {
  std::vector<Axis> axes;
  for (const std::vector<Axis>& group : groups) axes.insert(axes.end(), group.begin(), group.end());
  return axes;
}

struct Window {
  Axis position;
  Axis tap;
};

// A contraction's axes, by the operands that use them.
struct Pattern {
  Expr image;
  Expr weights;
  std::vector<Window> windows;
  std::vector<Axis> positions;  // the image's alone, with the windows'
  std::vector<Axis> groups;
  std::vector<Axis> filters;   // the weights' alone
  std::vector<Axis> channels;  // reduced, without the windows' taps
};

std::vector<Window> find_windows(const Stage& stage, const Pattern& pattern) {
  const std::vector<Expr> indices = pattern.image->indices();
  const auto used_once = [&](const Axis& axis) {
    return std::ranges::count_if(indices, [&](const Expr& index) { return depends_on(index, axis.name); }) ==
           1;
  };
  std::vector<Window> windows;
  for (const Expr& index : indices) {
    for (const Axis& position : pattern.positions) {
      for (const Axis& tap : stage.reduce) {
        if (tap.extent == kTaps && position.extent > 1 && used_once(position) && used_once(tap) &&
            constant_index(index - position.index() - tap.index())) {
          windows.push_back({position, tap});
        }
      }
    }
  }
  if (windows.size() > kMaxWindows) windows.erase(windows.begin(), windows.end() - kMaxWindows);
  return windows;
}

std::optional<Pattern> find_pattern(const Compute& compute, const Stage& stage) {
  if (!stage.is_contraction()) return std::nullopt;
  Pattern pattern{stage.body->args[0], stage.body->args[1]};
  if (compute.tensors[pattern.image->tensor()].is_constant()) std::swap(pattern.image, pattern.weights);
  if (!compute.tensors[pattern.weights->tensor()].is_constant() || !is_number(pattern.image->fill(), 0) ||
      compute.tensors[pattern.image->tensor()].is_constant()) {
    return std::nullopt;
  }
  for (const Axis& axis : stage.spatial) {
    const bool in_image = depends_on(pattern.image, axis.name);
    (!in_image                                ? pattern.filters
     : depends_on(pattern.weights, axis.name) ? pattern.groups
                                              : pattern.positions)
        .push_back(axis);
  }
  pattern.windows = find_windows(stage, pattern);
  for (const Axis& axis : stage.reduce) {
    const auto is_tap = [&](const Window& window) { return window.tap.name == axis.name; };
    if (std::ranges::none_of(pattern.windows, is_tap)) pattern.channels.push_back(axis);
  }
  // The longest goes last, where vectors run along it.
  std::ranges::stable_sort(pattern.channels, {}, &Axis::extent);
  std::ranges::stable_sort(pattern.filters, {}, &Axis::extent);
  if (pattern.windows.empty() || volume(pattern.channels) < kMinChannels ||
      volume(pattern.filters) < kMinChannels) {
    return std::nullopt;
  }
  return pattern;
}

class Rewriter {
 public:
  Rewriter(Compute& compute, Stage original, Pattern pattern, int outputs)
      : compute_(compute),
        original_(std::move(original)),
        pattern_(std::move(pattern)),
        transforms_(outputs) {
    std::vector<Axis> tiled = pattern_.positions;
    for (const Window& window : pattern_.windows) {
      points_.push_back({window.position.name + ":point", transforms_.input.columns});
      outputs_.push_back({window.position.name + ":within", outputs});
      std::ranges::find(tiled, window.position.name, &Axis::name)->extent =
          ceil_div(window.position.extent, outputs);
    }
    tile_ = {":tile", volume(tiled)};
    const std::vector<Expr> coordinates = delinearize(tile_.index(), tiled);
    for (size_t i = 0; i < tiled.size(); ++i) {
      const auto is_window = [&](const Window& window) { return window.position.name == tiled[i].name; };
      origin_.emplace_back(tiled[i].name,
                           coordinates[i] * (std::ranges::any_of(pattern_.windows, is_window) ? outputs : 1));
    }
  }

  std::vector<Stage> stages() {
    const Stage weights = transformed_weights();
    const Stage image = transformed_image();
    Stage products = new_stage("winograd:products", Role::kTemporary,
                               chain({points_, {tile_}, pattern_.groups, pattern_.filters}));
    products.reduce = pattern_.channels;
    products.body = compute_.at(image.output, image.indices) * compute_.at(weights.output, weights.indices);
    return {weights, image, products, result_from(products)};
  }

 private:
  Stage new_stage(const std::string& name, Role role, const std::vector<Axis>& axes) {
    return {
        .output = compute_.add({name, extents_of(axes), role}), .spatial = axes, .indices = indices_of(axes)};
  }

  // The original's positions, at this place within the tile.
  Bindings positions_at(const std::vector<Expr>& within) const {
    Bindings bindings = origin_;
    for (size_t w = 0; w < within.size(); ++w) {
      Expr& position =
          std::ranges::find(bindings, pattern_.windows[w].position.name, &Bindings::value_type::first)
              ->second;
      position = position + within[w];
    }
    return bindings;
  }

  Bindings taps_at(const std::vector<Expr>& taps, Bindings bindings = {}) const {
    for (size_t w = 0; w < taps.size(); ++w) bindings.emplace_back(pattern_.windows[w].tap.name, taps[w]);
    return bindings;
  }

  Stage transformed_weights() {
    Stage stage = new_stage("winograd:weights", Role::kDerived,
                            chain({points_, pattern_.groups, pattern_.channels, pattern_.filters}));
    stage.body = transform(transforms_.weights, points_, Order::kRising, [&](const std::vector<Expr>& taps) {
      return substitute(pattern_.weights, taps_at(taps));
    });
    return stage;
  }

  Stage transformed_image() {
    Stage stage = new_stage("winograd:image", Role::kTemporary,
                            chain({points_, {tile_}, pattern_.groups, pattern_.channels}));
    stage.body = transform(transforms_.input, points_, Order::kFalling, [&](const std::vector<Expr>& within) {
      return reindex(compute_, pattern_.image,
                     taps_at(std::vector<Expr>(within.size(), 0), positions_at(within)));
    });
    return stage;
  }

  Stage result_from(const Stage& products) const {
    const Bindings positions = positions_at(indices_of(outputs_));
    Stage stage{.output = original_.output,
                .spatial = chain({outputs_, {tile_}, pattern_.groups, pattern_.filters})};
    for (const Expr& index : original_.indices) stage.indices.push_back(substitute(index, positions));
    stage.body = transform(transforms_.output, outputs_, Order::kRising, [&](const std::vector<Expr>& point) {
      std::vector<Expr> indices = products.indices;
      std::ranges::copy(point, indices.begin());
      return compute_.at(products.output, indices);
    });
    stage.tail = reindex(compute_, original_.tail, positions);
    return stage;
  }

  Compute& compute_;
  Stage original_;
  Pattern pattern_;
  Transforms transforms_;
  std::vector<Axis> points_;   // of a transformed tile
  std::vector<Axis> outputs_;  // of a tile of the result
  Axis tile_;
  Bindings origin_;
};

}  // namespace

std::optional<Compute> winograd(const Compute& compute, int outputs) {
  if (compute.stages.size() != 1) return std::nullopt;
  const std::optional<Pattern> pattern = find_pattern(compute, compute.stages[0]);
  if (!pattern) return std::nullopt;

  Compute result = compute;
  size_t stage = 0;
  if (const auto dimension = misplaced(pattern->image->indices(), pattern->channels.back())) {
    stage = read_with_dimension_last(result, stage, pattern->image->tensor(), *dimension);
  }
  if (const auto dimension = misplaced(result.stages[stage].indices, pattern->filters.back())) {
    write_with_dimension_last(result, stage, *dimension);
  }
  const Stage original = result.stages[stage];
  const std::vector<Stage> stages =
      Rewriter(result, original, *find_pattern(result, original), outputs).stages();
  const auto place = result.stages.erase(result.stages.begin() + static_cast<ptrdiff_t>(stage));
  result.stages.insert(place, stages.begin(), stages.end());
  return result;
}

}  // namespace autotune
