// The kernels of integer tasks against the naive loops, over seeded random tasks, data and configs.
#include <doctest/doctest.h>

#include "common/integer_properties.h"
#include "common/rounds.h"
#include "common/run_program.h"

namespace autotune {
namespace {

// Most of the algorithms are for the widest sets, so every other case has the machine's own.
Target integer_target(int seed) {
  const std::vector<Isa> isas = runnable_isas();
  return host_with(isas[seed % 2 == 0 ? 0 : seed / 2 % isas.size()]);
}

TEST_CASE("every algorithm of a random integer task gives the naive loops' bits") {
  CpuDevice device(detect_host());
  for (int seed = 0; seed < cases(24); ++seed) {
    INFO("seed ", seed);
    Random random(seed + 2000);
    integer_properties::check(device, integer_target(seed), random_integer_task(random), random);
  }
}

TEST_CASE("every algorithm of a ranged integer task gives the naive loops' bits at each size") {
  CpuDevice device(detect_host());
  for (int seed = 0; seed < cases(6); ++seed) {
    INFO("seed ", seed);
    Random random(seed + 3000);
    integer_properties::check(device, integer_target(seed), random_ranged_task(random, random_integer_task),
                              random);
  }
}

}  // namespace
}  // namespace autotune
