// The stages that Winograd's algorithms serve: a contraction of an image with constant weights,
// in float32 or in integers, along one or two windows of three taps that slide by one.
#pragma once

#include <optional>
#include <vector>

#include "ir/compute.h"
#include "ir/traverse.h"

namespace autotune {

struct Convolution {
  static constexpr int kTaps = 3;

  // The image's index in this dimension is position + tap + shift.
  struct Window {
    Axis position;
    Axis tap;
    int64_t shift = 0;
    Axis pixel;  // over the whole of that dimension
  };

  Expr image;
  Expr weights;
  Expr image_zero;  // these two of integers only, as in IntegerFactor
  Expr weights_zero;
  std::vector<Window> windows;
  std::vector<Axis> positions;  // the image's alone, with the windows'
  std::vector<Axis> groups;
  std::vector<Axis> filters;   // the weights' alone; the longest last
  std::vector<Axis> channels;  // reduced, without the windows' taps; the longest last

  // The positions, with its pixels in place of each window's.
  std::vector<Axis> pixels() const;
  // Makes `image` the element at those pixels.
  Bindings at_pixels() const;
  // The indices into a tensor over `pixels()`, at the stage's position and taps.
  std::vector<Expr> pixel_indices() const;
};

std::optional<Convolution> find_convolution(const Compute& compute, const Stage& stage);

// A convolution's positions, cut into tiles of so many outputs along each window.
class WinogradTiles {
 public:
  WinogradTiles(const Convolution& convolution, int outputs);

  // The stage's positions, at this place within the tile that `tile` numbers.
  Bindings positions_at(const std::vector<Expr>& within) const;
  // The position and taps that read this pixel of the tile.
  Bindings pixel_at(const std::vector<Expr>& point) const;

  Axis tile;
  std::vector<Axis> points;   // of a tile of the image, before and after its transform
  std::vector<Axis> outputs;  // of a tile of the result

 private:
  std::vector<Convolution::Window> windows_;
  Bindings origin_;
};

std::vector<Axis> chain(std::initializer_list<std::vector<Axis>> groups);
// Those of the axes that the expression depends on.
std::vector<Axis> axes_within(const Expr& expr, std::vector<Axis> axes);

// Adds a tensor with a dimension for each axis, and returns the start of the stage that writes it.
Stage stage_over(Compute& compute, const std::string& name, Role role, const std::vector<Axis>& axes);

}  // namespace autotune
