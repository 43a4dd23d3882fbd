// What `run` says of how far --math has moved an output.
#include "run/drift.h"

#include <doctest/doctest.h>

#include <cmath>

namespace autotune::model {
namespace {

TEST_CASE("an overflow is counted apart, so that it hides no other drift") {
  const Drift drift = drift_of({3, 4.5, INFINITY, NAN}, {3, 4, 0, NAN});
  CHECK(to_text(drift) ==
        "differs from float32 by 0.1 of its norm: in 2 of 4 elements, by up to 0.5, but for 1 that became or "
        "ceased to be finite");
}

TEST_CASE("zeros have no relative drift") {
  CHECK(to_text(drift_of({0, 0}, {0, 0})) == "is as in float32");
  CHECK(to_json(drift_of({0, 1}, {0, 0})).at("relative").is_null());
}

}  // namespace
}  // namespace autotune::model
