// Generated kernels against the naive loops, over seeded random shapes and configs.
#include <doctest/doctest.h>

#include "codegen/cpu.h"
#include "common/agreement.h"
#include "common/random_tasks.h"
#include "common/rounds.h"
#include "common/run_program.h"
#include "common/schedule_properties.h"
#include "schedule/schedule.h"
#include "task/task.h"

namespace autotune {
namespace {

using schedule_properties::draw_with;

void check_kernels(const Json& spelling, const Target& target, Random& random, int draws,
                   const Json& wanted = {}) {
  const Task task = make_task(spelling);
  const NaiveResult expected(task);
  const auto space = make_schedule_space(task.compute, target, CacheMode::kWarm);
  for (int draw = 0; draw <= draws; ++draw) {
    const Point member = draw == 0 ? space->default_point() : draw_with(*space, random, wanted);
    INFO(task.definition.dump(), " on ", std::string(name_of(target.isa)), " with ",
         space->config_of(member).dump());
    CHECK(expected.disagreements(run_program(task.compute, space->lower(member), target)) == 0);
  }
}

void check_kernels(const Json& spelling, Isa isa, Random& random, int draws, const Json& wanted = {}) {
  check_kernels(spelling, host_with(isa), random, draws, wanted);
}

TEST_CASE("kernels are right where the cache is so small that every tensor is streamed") {
  Target target = host_with(runnable_isas()[0]);
  target.l2_bytes = 1;
  for (int seed = 0; seed < cases(30); ++seed) {
    Random random(seed + 1000);
    check_kernels(random_task(random), target, random, 1);
  }
  Random random(0);
  check_kernels(Json::parse(R"({"op": "softmax", "shape": [37, 150]})"), target, random, 6);
}

TEST_CASE("random configs of random tasks agree with the naive loops, on every instruction set") {
  const std::vector<Isa> isas = runnable_isas();
  for (int seed = 0; seed < cases(120); ++seed) {
    Random random(seed);
    check_kernels(random_task(random), isas[seed % isas.size()], random, 2);
  }
}

TEST_CASE("random configs are exact in every element type") {
  CpuDevice device(detect_host());
  schedule_properties::check_every_type(device, device.target(), cases(52), 2);
}

TEST_CASE("the error of a long sum does not grow with its length, whatever the config") {
  CpuDevice device(detect_host());
  schedule_properties::check_long_sums(device, device.target(), cases(4));
}

TEST_CASE("a product of floats keeps its order") {
  CpuDevice device(detect_host());
  schedule_properties::check_product_keeps_its_order(device, device.target());
}

TEST_CASE("a NaN in a transposed convolution reaches only the outputs that its taps reach") {
  CpuDevice device(detect_host());
  schedule_properties::check_missing_taps_read_nothing(device, device.target(), cases(6));
}

TEST_CASE("Winograd is right when fused over blocks of any size, and when not") {
  Random random(1);
  for (const char* layout : {"NHWC", "NCHW"}) {
    Json conv =
        Json::parse(R"({"op": "conv", "batch": 2, "in_channels": 40, "out_channels": 35, "size": [19, 22],
                                "kernel": 3, "pad": [1, 0, 2, 1], "epilogue": ["bias", "add", "relu"]})");
    conv.set("layout", layout);
    for (const char* algorithm : {"winograd2", "winograd4", "winograd6"}) {
      check_kernels(conv, runnable_isas()[0], random, cases(3), Json::object({{"algorithm", algorithm}}));
    }
  }
}

TEST_CASE("a transposed convolution is right between changes of layout") {
  Random random(3);
  for (const char* shape :
       {R"("layout": "NCHW", "size": [7, 9], "kernel": 3, "stride": 2, "pad": 1, "output_pad": 1)",
        R"("layout": "NCHW", "size": [6, 5], "kernel": 4, "stride": [3, 2], "groups": 2)",
        R"("layout": "NCW", "size": 11, "kernel": 5, "stride": 4, "dilation": 2, "dtype": "float16")"}) {
    const Json conv = Json::parse(std::string(R"({"op": "conv_transpose", "batch": 2, "in_channels": 20,
        "out_channels": 18, "epilogue": ["bias", "add", "relu"], )") +
                                  shape + "}");
    check_kernels(conv, runnable_isas()[0], random, cases(4),
                  Json::object({{"algorithm", "phases_permuted"}}));
  }
}

TEST_CASE("Winograd also serves one and three dimensions, and groups") {
  Random random(2);
  for (
      const char* conv :
      {R"({"op": "conv", "in_channels": 16, "out_channels": 9, "size": [50], "kernel": 3, "pad": 1})",
       R"({"op": "conv", "in_channels": 8, "out_channels": 17, "size": [4, 6, 7], "kernel": 3, "pad": 1})",
       R"({"op": "conv", "in_channels": 24, "out_channels": 36, "groups": 3, "size": [9, 9], "kernel": 3})"}) {
    check_kernels(Json::parse(conv), runnable_isas()[0], random, 2,
                  Json::object({{"algorithm", "winograd4"}}));
  }
}

TEST_CASE("Winograd is right on an image of a single tile") {
  Random random(5);
  for (const char* conv :
       {R"({"op": "conv", "in_channels": 9, "out_channels": 16, "size": [4], "kernel": 3, "pad": 1})",
        R"({"op": "conv", "in_channels": 9, "out_channels": 16, "size": [3, 4], "kernel": 3, "pad": 1})"}) {
    check_kernels(Json::parse(conv), runnable_isas()[0], random, 4,
                  Json::object({{"algorithm", "winograd4"}}));
  }
}

TEST_CASE("a long reduction is right in blocks, packed within the call or ahead of it") {
  Random random(3);
  for (const bool constant : {false, true}) {
    Json matmul = Json::parse(
        R"({"op": "matmul", "m": 61, "n": 83, "k": 301, "transpose_b": true, "epilogue": ["bias"]})");
    matmul.set("constant_b", constant);
    check_kernels(matmul, runnable_isas()[0], random, cases(4),
                  Json::object({{"reduce_block", 64}, {"pack", 1}, {"prefetch", 1}, {"vector_axis", "n"}}));
  }
}

TEST_CASE("a constant that a fused block reads only a part of is right") {
  Random random(4);
  const Json task =
      Json::parse(R"({"op": "compute", "extents": {"i": 16, "j": 16, "r": 3}, "constants": ["Y"],
      "expression": "T[i,j] = X[i,j] + X[i+1,j]; O[i,j] += T[i,j+r-1] - Y[i,j]"})");
  check_kernels(task, runnable_isas()[0], random, 2, Json::object({{"fused_block", 4}}));
}

TEST_CASE("random configs compile for NEON to code that calls nothing") {
  const Target board{.model = "a board", .isa = Isa::kNeon, .threads = 4};
  for (int seed = 0; seed < cases(12); ++seed) {
    Random random(seed);
    const Task task = make_task(random_task(random));
    const auto space = make_schedule_space(task.compute, board, CacheMode::kWarm);
    const Program program = space->lower(*space->draw(random));
    for (const Kernel& kernel : program.kernels)
      CHECK(!compile_for_cpu(program, kernel, board).image.empty());
  }
}

}  // namespace
}  // namespace autotune
