// The kernels of products with weights in blocks.
#include <doctest/doctest.h>

#include "common/block_properties.h"
#include "common/rounds.h"
#include "common/run_program.h"

namespace autotune {
namespace {

TEST_CASE("every algorithm of a product with weights in blocks gives the naive loops' bits") {
  CpuDevice device(detect_host());
  const std::vector<Isa> isas = runnable_isas();
  for (int seed = 0; seed < cases(15); ++seed)
    block_properties::check(device, host_with(isas[seed % 2 == 0 ? 0 : seed / 2 % isas.size()]), seed);
}

// Of the constants that a call reads.
int64_t bytes_read_in_calls(const char* spelling) {
  const auto space = make_schedule_space(make_task(Json::parse(spelling)).compute,
                                         host_with(runnable_isas()[0]), CacheMode::kCold);
  const Program program = space->lower(space->default_point());
  int64_t bytes = 0;
  for (const Kernel& kernel : program.kernels) {
    for (const TensorId id : buffers_used(kernel).read)
      bytes += !kernel.setup && program.buffers[id].is_constant() ? program.buffers[id].bytes().fixed() : 0;
  }
  return bytes;
}

TEST_CASE("packed weights are as small as the task's own") {
  constexpr int64_t kWeights = int64_t{256} * 128;
  CHECK(
      bytes_read_in_calls(R"({"op": "matmul", "m": {"from": 1, "to": 64}, "n": 256, "k": 128, "dtype": "int8",
                                "block_size": 32, "scale_dtype": "bfloat16"})") == kWeights / 32 * 18);
  CHECK(bytes_read_in_calls(R"({"op": "matmul", "m": {"from": 1, "to": 64}, "n": 256, "k": 128,
                                "block_size": 32})") == kWeights / 32 * 20);
  CHECK(bytes_read_in_calls(R"({"op": "matmul", "m": {"from": 1, "to": 64}, "n": 256, "k": 128,
                                "dtype": "float16", "constant_b": true})") == kWeights * 2);
}

}  // namespace
}  // namespace autotune
