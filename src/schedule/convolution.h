// The stages that Winograd's algorithms serve: a contraction of an image with constant weights,
// in float32 or in integers, along one or two windows.
#pragma once

#include <optional>
#include <vector>

#include "ir/compute.h"
#include "ir/traverse.h"

namespace autotune {

struct Convolution {
  // The image's index in this dimension is position * stride + tap * dilation + shift. One of the two factors
  // is 1.
  struct Window {
    Axis position;
    Axis tap;
    int64_t shift = 0;
    Axis pixel;  // over the whole of that dimension
    int64_t stride = 1;
    int64_t dilation = 1;

    Expr pixel_at(const Expr& at, const Expr& of_tap) const {
      return at * stride + of_tap * dilation + shift;
    }
    // From its first pixel to its last.
    int64_t reach() const { return (tap.extent.fixed() - 1) * dilation; }
    bool is_of_three_neighbours() const { return tap.extent == 3 && stride == 1 && dilation == 1; }
  };

  Expr image;
  Expr weights;
  Expr image_zero;  // these two of integers only, as in IntegerFactor
  Expr weights_zero;
  std::vector<Window> windows;  // with the same taps and stride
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

// With fewer channels on either side, Winograd's transforms cost more than the products save.
inline constexpr int64_t kFewestWinogradChannels = 8;

std::optional<Convolution> find_convolution(const Compute& compute, const Stage& stage,
                                            int64_t fewest_channels = kFewestWinogradChannels);

// A convolution's positions, cut into tiles of so many outputs along each window.
//
// A transform takes only a few neighbouring taps. A longer window is cut into pieces, and one with a stride
// into phases, and those are summed like channels. A dilated one has its outputs as far apart as its taps.
class WinogradTiles {
 public:
  WinogradTiles(const Convolution& convolution, int outputs);

  // The stage's positions, at this place within the tile that `tile` numbers.
  Bindings positions_at(const std::vector<Expr>& within) const;
  // The taps of the window that are these of the piece that `pieces` name. They may lie beyond its end.
  Bindings taps_at(const std::vector<Expr>& within) const;
  // The position and taps that read this pixel of that piece's tile.
  Bindings pixel_at(const std::vector<Expr>& point) const;
  // The same for a place within `span`.
  Bindings pixel_in_span(const std::vector<Expr>& place) const;
  // The plain sum's products for each of the algorithm's.
  double saving() const;

  int taps = 0;  // of a piece
  Axis tile;
  std::vector<Axis> pieces;
  std::vector<Axis> points;   // of a tile of the image, before and after its transform
  std::vector<Axis> span;     // the pixels that all the pieces of a tile read
  std::vector<Axis> outputs;  // of a tile of the result

 private:
  std::vector<Convolution::Window> windows_;
  std::vector<Expr> first_taps_;  // by window: of the piece
  Bindings origin_;
};

std::vector<Axis> chain(std::initializer_list<std::vector<Axis>> groups);
// Those of the axes that the expression depends on.
std::vector<Axis> axes_within(const Expr& expr, std::vector<Axis> axes);

// Adds a tensor with a dimension for each axis, and returns the start of the stage that writes it.
Stage stage_over(Compute& compute, const std::string& name, Role role, const std::vector<Axis>& axes);

}  // namespace autotune
