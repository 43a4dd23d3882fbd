#include "schedule/convolution.h"

#include <algorithm>

#include "ir/contraction.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

constexpr size_t kMaxWindows = 2;
// With fewer channels on either side the transforms cost more than the products save.
constexpr int64_t kMinChannels = 8;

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
        if (tap.extent != Convolution::kTaps || position.extent == 1 || !used_once(position) ||
            !used_once(tap))
          continue;
        if (const std::optional<int64_t> shift = constant_index(indices[d] - position.index() - tap.index()))
          windows.push_back({position, tap, *shift, {position.name + ":pixel", image.shape[d]}});
      }
    }
  }
  if (windows.size() > kMaxWindows) windows.erase(windows.begin(), windows.end() - kMaxWindows);
  return windows;
}

const Convolution::Window* window_along(const Convolution& convolution, const Axis& position) {
  const auto found =
      std::ranges::find(convolution.windows, position.name,
                        [](const Convolution::Window& window) { return window.position.name; });
  return found == convolution.windows.end() ? nullptr : &*found;
}

}  // namespace

std::optional<Convolution> find_convolution(const Compute& compute, const Stage& stage) {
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
  if (found.windows.empty() || volume(found.channels) < kMinChannels || volume(found.filters) < kMinChannels)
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
    bindings.emplace_back(window.position.name, window.pixel.index() - window.shift);
    bindings.emplace_back(window.tap.name, 0);
  }
  return bindings;
}

std::vector<Expr> Convolution::pixel_indices() const {
  std::vector<Expr> indices;
  for (const Axis& axis : positions) {
    const Window* window = window_along(*this, axis);
    indices.push_back(window != nullptr ? axis.index() + window->tap.index() + window->shift : axis.index());
  }
  return indices;
}

WinogradTiles::WinogradTiles(const Convolution& convolution, int outputs) : windows_(convolution.windows) {
  for (const Convolution::Window& window : windows_) {
    points.push_back({window.position.name + ":point", outputs + Convolution::kTaps - 1});
    this->outputs.push_back({window.position.name + ":within", outputs});
  }
  const auto step_along = [&](const Axis& axis) {
    return window_along(convolution, axis) != nullptr ? outputs : 1;
  };
  std::vector<Axis> tiled = convolution.positions;
  for (Axis& axis : tiled) axis.extent = ceil_div(axis.extent, step_along(axis));
  tile = {":tile", volume(tiled)};
  const std::vector<Expr> coordinates = delinearize(tile.index(), tiled);
  for (size_t i = 0; i < tiled.size(); ++i)
    origin_.emplace_back(tiled[i].name, coordinates[i] * step_along(tiled[i]));
}

Bindings WinogradTiles::positions_at(const std::vector<Expr>& within) const {
  Bindings bindings = origin_;
  for (size_t w = 0; w < within.size(); ++w) {
    Expr& position =
        std::ranges::find(bindings, windows_[w].position.name, &Bindings::value_type::first)->second;
    position = position + within[w];
  }
  return bindings;
}

Bindings WinogradTiles::pixel_at(const std::vector<Expr>& point) const {
  Bindings bindings = positions_at(point);
  for (const Convolution::Window& window : windows_) bindings.emplace_back(window.tap.name, 0);
  return bindings;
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
