// y = At [(G w) * (Bt x)], as four stages: the weights' transform (derived from constants), the input's
// transform, one matrix product for each point of a transformed tile, and the way back. The last three share
// the axis ":tile", so they can be fused over blocks of tiles. In floats, winograd_guard.h mends the tiles
// that this gets wrong.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "schedule/convolution.h"

namespace autotune {

// Toom-Cook interpolation at 0, 1, -1, 2, -2, 1/2, -1/2, as far as they are needed, and at infinity.
struct WinogradTransforms {
  struct Matrix {
    int rows = 0;
    int columns = 0;
    std::shared_ptr<std::vector<double>> entries;

    Matrix(int rows, int columns)
        : rows(rows), columns(columns), entries(std::make_shared<std::vector<double>>(rows * columns)) {}
    double& operator()(int row, int column) const { return (*entries)[row * columns + column]; }
  };

  Matrix input, weights, output;

  WinogradTransforms(int outputs, int taps);
};

// The Compute, whose one stage is a convolution, with the channels last in its image and its result. Its
// stages are what `make` gives for the convolution there.
using MakeWinogradStages = std::function<std::vector<Stage>(Compute&, const Stage&, const Convolution&)>;
Compute with_winograd_stages(Compute compute, const MakeWinogradStages& make);

// In float32, or if the convolution is of integers, in int16 with sums in int32. The matrices then hold whole
// numbers. `finish` makes the original's sum from what the way back gives.
std::vector<Stage> winograd_stages(Compute& compute, const Stage& original, const Convolution& convolution,
                                   const WinogradTransforms& transforms, const Expr& finish = reduced());

}  // namespace autotune
