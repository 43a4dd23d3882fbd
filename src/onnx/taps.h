// Reading an image between its pixels, at places that come from data.
//
// Along each axis a place has a few taps: rows of the image, with weights. They are worked out once and
// stored, as all channels share them. No coordinate, however wild, leads outside the image.
#pragma once

#include <functional>
#include <vector>

#include "onnx/definition.h"

namespace autotune::graph {

struct Tap {
  Expr row;     // a whole number; unless it is in the image, the tap reads a zero
  Expr weight;  // a float
};

// Along one axis.
class AxisTaps {
 public:
  using Formula = std::function<Tap(const Indices& place, const Expr& tap)>;

  AxisTaps(const Definition& op, const Shape& places, const Dim& count, const Dim& extent,
           const Formula& formula);

  // Its row is an integer, which is negative outside the image.
  Tap at(const Indices& place, const Expr& tap) const;
  Dim count() const { return rows_->shape[0]; }

 private:
  FieldPtr rows_;
  FieldPtr weights_;
};

// The first or the second of those that interpolate linearly.
Tap linear_tap(const Expr& coordinate, const Expr& tap);

// A pixel of one channel of an image, times the weights of its taps, in their type.
Expr weighted_pixel(const Field& image, const Expr& batch, const Expr& channel, const std::vector<Tap>& taps);

// A copy of an image in which the channels of a pixel are neighbours, so that one tap reads whole vectors.
FieldPtr with_channels_last(const Definition& op, const FieldPtr& image);
// A reduction for each element of the node's result, an image, which is laid out in that way too.
Field::Element reduce_by_pixels(const Definition& op, const Shape& steps, Reduction reduction,
                                const FieldStore::Term& term);

}  // namespace autotune::graph
