// Kernels whose sizes vary against the naive loops, over seeded random tasks, configs and sizes.
#include <doctest/doctest.h>

#include "common/ranged_properties.h"
#include "common/rounds.h"
#include "common/run_program.h"
#include "space/named_config.h"

namespace autotune {
namespace {

TEST_CASE(
    "random configs of ranged tasks agree with the naive loops at each size, on every instruction set") {
  CpuDevice device(detect_host());
  const std::vector<Isa> isas = runnable_isas();
  for (int seed = 0; seed < cases(60); ++seed) {
    INFO("seed ", seed);
    Random random(seed);
    const ranged_properties::RangedCase ranged(random_ranged_task(random), random);
    const Target target = host_with(isas[seed % isas.size()]);
    const auto space = make_schedule_space(ranged.task().compute, target, CacheMode::kWarm);
    for (const Point& member : {space->default_point(), *space->draw(random)})
      ranged.check(device, target, *space, member);
  }
}

TEST_CASE("padding is right in the last tile where a tile is one row of the image") {
  CpuDevice device(detect_host());
  Random random(1);
  const ranged_properties::RangedCase ranged(Json::parse(R"({
      "op": "conv", "batch": 2, "in_channels": 24, "out_channels": 64, "size": ["h", 7], "kernel": [3, 3],
      "stride": [1, 2], "dilation": [1, 1], "pad": [1, 1, 1, 1], "groups": 2, "layout": "NHWC", "constant_weights": true,
      "dtype": "float32", "epilogue": [], "dims": {"h": {"from": 1, "to": 12}}})"),
                                             random);
  const auto space = make_schedule_space(ranged.task().compute, device.target(), CacheMode::kWarm);
  for (const char* algorithm : {"direct", "pairs"}) {
    ranged.check(device, device.target(), *space,
                 requested_member(*space, Json::object({{"algorithm", algorithm}}), "conv"));
  }
}

TEST_CASE("ranged indices are multiplied and divided as integers are") {
  CpuDevice device(detect_host());
  ranged_properties::check_index_arithmetic(device, device.target());
}

TEST_CASE("the error of a ranged sum does not grow with its length, whatever the config") {
  CpuDevice device(detect_host());
  ranged_properties::check_long_sums(device, device.target(), cases(2));
}

}  // namespace
}  // namespace autotune
