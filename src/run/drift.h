// How far --math has moved an output from that of the float32 model.
#pragma once

#include <cstdint>
#include <string>

#include "ir/elements.h"
#include "support/json.h"

namespace autotune::model {

struct Drift {
  int64_t elements = 0;
  int64_t changed = 0;
  // Changed elements that are NaN or infinite on either side. The two figures below leave them out.
  int64_t not_finite = 0;
  double relative =
      0;  // the norm of the difference over that of the float32 output; infinite if only that is 0
  double largest = 0;  // of the elements' differences
};

Drift drift_of(const Elements& found, const Elements& in_float32);

// Follows the output's name in a sentence.
std::string to_text(const Drift& drift);
Json to_json(const Drift& drift);

}  // namespace autotune::model
