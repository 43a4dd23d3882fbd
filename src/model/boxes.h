// A field may be made of boxes that read different things, such as a cache and the rows that replace some of
// it. Each is then copied by a step of its own, with no choice left for each element, and merging can have
// its producer write it in place.
#pragma once

#include <vector>

#include "onnx/field.h"

namespace autotune::model {

struct PlacedBox {
  graph::Field field;
  Placement placement;
};

// The whole field, unless a cut is worth a kernel more.
std::vector<PlacedBox> cut_into_boxes(const graph::Field& field, const Placement& placement);

}  // namespace autotune::model
