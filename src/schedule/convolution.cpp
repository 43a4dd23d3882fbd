#include "schedule/convolution.h"

#include <algorithm>
#include <iterator>

#include "ir/contraction.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

constexpr size_t kMaxWindows = 2;
constexpr int64_t kFewestTaps = 3;
// The guard looks at a tile's pixels as one vector.
constexpr int64_t kMostTaps = 11;
constexpr int64_t kMostStride = 2;
// With more, a transform would round too much.
constexpr int64_t kMostPoints = 8;

std::vector<Convolution::Window> find_windows(const Stage& stage, const Convolution& found,
                                              const Tensor& image) {
  const std::vector<Expr> indices = found.image->indices();
  const auto used_once = [&](const Axis& axis) {
    return std::ranges::count_if(indices, [&](const Expr& index) { return depends_on(index, axis.name); }) ==
           1;
  };
  std::vector<Convolution::Window> windows;
  for (size_t d = 0; d < indices.size(); ++d) {
    for (const Axis& position : found.positions) {
      for (const Axis& tap : stage.reduce) {
        const int64_t stride = slope(indices[d], position.name).value_or(0);
        const int64_t dilation = slope(indices[d], tap.name).value_or(0);
        if (!tap.extent.is_fixed() || tap.extent < kFewestTaps || tap.extent > kMostTaps ||
            std::min(stride, dilation) != 1 || stride > kMostStride || !used_once(position) ||
            !used_once(tap))
          continue;
        if (const auto shift =
                constant_index(indices[d] - position.index() * stride - tap.index() * dilation))
          windows.push_back(
              {position, tap, *shift, {position.name + ":pixel", image.shape[d]}, stride, dilation});
      }
    }
  }
  using Window = Convolution::Window;
  if (std::ranges::any_of(windows, &Window::is_of_three_neighbours))
    std::erase_if(windows, [](const Window& window) { return !window.is_of_three_neighbours(); });
  if (windows.size() > kMaxWindows) windows.erase(windows.begin(), windows.end() - kMaxWindows);
  if (windows.size() > 1 &&
      (windows[0].tap.extent != windows[1].tap.extent || windows[0].stride != windows[1].stride))
    windows.erase(windows.begin());
  return windows;
}

// That which needs the fewest products.
int64_t taps_of_piece(const Convolution::Window& window, int64_t outputs) {
  const int64_t of_phase = ceil_div(window.tap.extent.fixed(), window.stride);
  const auto products = [&](int64_t taps) { return ceil_div(of_phase, taps) * (outputs + taps - 1); };
  int64_t best = 2;
  for (int64_t taps = best + 1; outputs + taps - 1 <= kMostPoints; ++taps) {
    if (products(taps) < products(best)) best = taps;
  }
  return best;
}

const Convolution::Window* window_along(const Convolution& convolution, const Axis& position) {
  const auto found =
      std::ranges::find(convolution.windows, position.name,
                        [](const Convolution::Window& window) { return window.position.name; });
  return found == convolution.windows.end() ? nullptr : &*found;
}

}  // namespace

std::optional<Convolution> find_convolution(const Compute& compute, const Stage& stage,
                                            int64_t fewest_channels) {
  Convolution found;
  if (const auto factors = integer_factors(stage)) {
    found = {(*factors)[0].load, (*factors)[1].load, (*factors)[0].zero, (*factors)[1].zero};
  } else if (stage.is_contraction() && stage.dtype() == DType::kFloat32) {
    found = {stage.body->args[0], stage.body->args[1]};
  } else {
    return std::nullopt;
  }
  const auto is_constant = [&](const Expr& load) { return compute.tensors[load->tensor()].is_constant(); };
  if (is_constant(found.image)) {
    std::swap(found.image, found.weights);
    std::swap(found.image_zero, found.weights_zero);
  }
  if (is_constant(found.image) || !is_constant(found.weights) || !is_number(found.image->fill(), 0))
    return std::nullopt;
  ContractionAxes axes = contraction_axes(stage.spatial, found.image, found.weights);
  found.positions = std::move(axes.own[0]);
  found.filters = std::move(axes.own[1]);
  found.groups = std::move(axes.shared);
  found.windows = find_windows(stage, found, compute.tensors[found.image->tensor()]);
  for (const Axis& axis : stage.reduce) {
    const auto is_tap = [&](const Convolution::Window& window) { return window.tap.name == axis.name; };
    if (std::ranges::none_of(found.windows, is_tap)) found.channels.push_back(axis);
  }
  if (found.weights->is_open || !are_fixed(extents_of(chain({found.groups, found.filters, found.channels}))))
    return std::nullopt;
  // Vectors run along the last.
  const auto extent_of = [](const Axis& axis) { return axis.extent.fixed(); };
  std::ranges::stable_sort(found.channels, {}, extent_of);
  std::ranges::stable_sort(found.filters, {}, extent_of);
  if (found.windows.empty() || volume(found.channels) < fewest_channels ||
      volume(found.filters) < fewest_channels)
    return std::nullopt;
  return found;
}

std::vector<Axis> Convolution::pixels() const {
  std::vector<Axis> axes = positions;
  for (Axis& axis : axes) {
    if (const Window* window = window_along(*this, axis)) axis = window->pixel;
  }
  return axes;
}

Bindings Convolution::at_pixels() const {
  Bindings bindings;
  for (const Window& window : windows) {
    const Expr place = window.pixel.index() - window.shift;
    bindings.emplace_back(window.position.name, window.stride == 1 ? place : 0);
    bindings.emplace_back(window.tap.name, window.stride == 1 ? 0 : place);
  }
  return bindings;
}

std::vector<Expr> Convolution::pixel_indices() const {
  std::vector<Expr> indices;
  for (const Axis& axis : positions) {
    const Window* window = window_along(*this, axis);
    indices.push_back(window != nullptr ? window->pixel_at(axis.index(), window->tap.index()) : axis.index());
  }
  return indices;
}

WinogradTiles::WinogradTiles(const Convolution& convolution, int outputs)
    : taps(static_cast<int>(taps_of_piece(convolution.windows.back(), outputs))),
      windows_(convolution.windows) {
  for (const Convolution::Window& window : windows_) {
    const Axis piece{window.tap.name + ":piece", ceil_div(window.tap.extent, window.stride * taps)};
    const Axis phase{window.tap.name + ":phase", window.stride};
    for (const Axis& axis : {piece, phase}) {
      if (axis.extent != 1) pieces.push_back(axis);
    }
    first_taps_.push_back(piece.index() * (window.stride * taps) + phase.index());
    points.push_back({window.position.name + ":point", outputs + taps - 1});
    span.push_back({points.back().name, (piece.extent * taps + outputs - 1) * window.stride});
    this->outputs.push_back({window.position.name + ":within", outputs});
  }
  std::vector<Axis> tiled = convolution.positions;
  for (Axis& axis : tiled) {
    if (const Convolution::Window* window = window_along(convolution, axis))
      axis.extent = ceil_div(axis.extent, outputs * window->dilation) * window->dilation;
  }
  tile = {":tile", volume(tiled)};
  const std::vector<Expr> coordinates = delinearize(tile.index(), tiled);
  for (size_t i = 0; i < tiled.size(); ++i) {
    const Convolution::Window* window = window_along(convolution, tiled[i]);
    const Expr& place = coordinates[i];
    const int64_t gap = window != nullptr ? window->dilation : 1;
    origin_.emplace_back(tiled[i].name,
                         window == nullptr ? place : place / gap * (outputs * gap) + place % gap);
  }
}

Bindings WinogradTiles::positions_at(const std::vector<Expr>& within) const {
  Bindings bindings = origin_;
  for (size_t w = 0; w < within.size(); ++w) {
    Expr& position =
        std::ranges::find(bindings, windows_[w].position.name, &Bindings::value_type::first)->second;
    position = position + within[w] * windows_[w].dilation;
  }
  return bindings;
}

Bindings WinogradTiles::taps_at(const std::vector<Expr>& within) const {
  Bindings bindings;
  for (size_t w = 0; w < within.size(); ++w)
    bindings.emplace_back(windows_[w].tap.name, first_taps_[w] + within[w] * windows_[w].stride);
  return bindings;
}

Bindings WinogradTiles::pixel_at(const std::vector<Expr>& point) const {
  Bindings bindings = origin_;
  std::ranges::copy(taps_at(point), std::back_inserter(bindings));
  return bindings;
}

Bindings WinogradTiles::pixel_in_span(const std::vector<Expr>& place) const {
  Bindings bindings = origin_;
  for (size_t w = 0; w < place.size(); ++w) bindings.emplace_back(windows_[w].tap.name, place[w]);
  return bindings;
}

double WinogradTiles::saving() const {
  double plain = real(volume(outputs).fixed());
  for (const Convolution::Window& window : windows_) plain *= real(window.tap.extent.fixed());
  return plain / real((volume(points) * volume(pieces)).fixed());
}

std::vector<Axis> chain(std::initializer_list<std::vector<Axis>> groups) {
  std::vector<Axis> axes;
  for (const std::vector<Axis>& group : groups) axes.insert(axes.end(), group.begin(), group.end());
  return axes;
}

std::vector<Axis> axes_within(const Expr& expr, std::vector<Axis> axes) {
  std::erase_if(axes, [&](const Axis& axis) { return !depends_on(expr, axis.name); });
  return axes;
}

Stage stage_over(Compute& compute, const std::string& name, Role role, const std::vector<Axis>& axes) {
  return {
      .output = compute.add({name, extents_of(axes), role}), .spatial = axes, .indices = indices_of(axes)};
}

}  // namespace autotune
