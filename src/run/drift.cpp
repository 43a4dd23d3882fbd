#include "run/drift.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace autotune::model {

Drift drift_of(const Elements& found, const Elements& in_float32) {
  Drift drift{.elements = found.size()};
  double squared_difference = 0;
  double squared_norm = 0;
  for (int64_t i = 0; i < found.size(); ++i) {
    const double value = found.number(i);
    const double exact = in_float32.number(i);
    if (std::isfinite(exact)) squared_norm += exact * exact;
    if (value == exact || (std::isnan(value) && std::isnan(exact))) continue;
    ++drift.changed;
    const double difference = std::abs(value - exact);
    if (std::isfinite(difference)) {
      squared_difference += difference * difference;
      drift.largest = std::max(drift.largest, difference);
    } else {
      ++drift.not_finite;
    }
  }
  if (squared_difference > 0) drift.relative = std::sqrt(squared_difference / squared_norm);
  return drift;
}

std::string to_text(const Drift& drift) {
  if (drift.changed == 0) return "is as in float32";
  const std::string overflow =
      drift.not_finite > 0 ? fmt::format(", but for {} that became or ceased to be finite", drift.not_finite)
                           : "";
  return fmt::format("differs from float32 by {:.2g} of its norm: in {} of {}, by up to {:.2g}{}",
                     drift.relative, drift.changed, counted(drift.elements, "element"), drift.largest,
                     overflow);
}

Json to_json(const Drift& drift) {
  return Json::object({{"relative", std::isfinite(drift.relative) ? Json(drift.relative) : Json()},
                       {"largest", drift.largest},
                       {"changed", drift.changed},
                       {"not_finite", drift.not_finite}});
}

}  // namespace autotune::model
