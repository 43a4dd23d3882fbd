#include "tune/drift.h"

#include <doctest/doctest.h>

namespace autotune {
namespace {

TEST_CASE("a slow spell is warned of once, and only if it lasts") {
  Drift drift(0);
  int warnings = 0;
  for (const Seconds fresh : {2.0, 2.0, 1.0, 2.0, 2.0}) warnings += drift.add_default(0, 1, fresh) ? 1 : 0;
  CHECK(warnings == 0);
  for (const Seconds fresh : {2.0, 2.0, 1.0, 2.0, 2.0, 2.0})
    warnings += drift.add_default(0, 1, fresh) ? 1 : 0;
  CHECK(warnings == 1);
}

TEST_CASE("a config that lost only to a slow spell is called to the final") {
  const auto config = [](int rows) { return Json::object({{"rows", rows}}); };
  Drift drift(0);
  drift.add_default(0, 10, 10);
  drift.add_trial(1, config(1), 5);
  drift.add_default(0, 10, 20);
  drift.add_trial(1, config(2), 12);
  drift.add_trial(1, config(3), 8);
  CHECK(drift.slowed_by_drift(1, 5) == std::vector<Config>(1, config(3)));
  CHECK(drift.slowed_by_drift(0, 5).empty());
}

TEST_CASE("a dear check is made less often") {
  Drift drift(0);
  drift.note_check(1, 2);
  CHECK_FALSE(drift.is_check_due(30));
  CHECK(drift.is_check_due(60));
}

}  // namespace
}  // namespace autotune
