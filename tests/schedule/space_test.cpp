#include <doctest/doctest.h>

#include <cmath>

#include "codegen/cpu.h"
#include "common/random_tasks.h"
#include "ir/printer.h"
#include "schedule/schedule.h"
#include "task/task.h"

namespace autotune {
namespace {

const Target kServer{.model = "a server", .isa = Isa::kAvx512, .threads = 4};

std::unique_ptr<ScheduleSpace> space_of(const Json& spelling, const Target& target = kServer,
                                        CacheMode cache = CacheMode::kWarm) {
  return make_schedule_space(make_task(spelling).compute, target, cache);
}

Json layer(int channels, int size, int kernel) {
  return Json::object({{"op", "conv"},
                       {"in_channels", channels},
                       {"out_channels", channels},
                       {"size", std::vector{size, size}},
                       {"kernel", kernel},
                       {"pad", kernel / 2}});
}

size_t occurrences(const std::string& text, const std::string& word) {
  size_t count = 0;
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

TEST_CASE("a member stands for itself, survives the log, and is a member in either cache mode") {
  for (int seed = 0; seed < 150; ++seed) {
    Random random(seed);
    const Json task = random_task(random);
    Target target = kServer;
    target.isa = static_cast<Isa>(seed % 4);
    target.threads = 1 + seed % 7;
    const auto warm = space_of(task, target);
    const auto cold = space_of(task, target, CacheMode::kCold);
    for (int draw = 0; draw < 40; ++draw) {
      const Point member = draw == 0 ? warm->default_point() : *warm->draw(random);
      const Config config = warm->config_of(member);
      INFO(task.dump(), " with ", config.dump());
      REQUIRE(warm->normalize(member) == member);
      REQUIRE(cold->point_of(Json::parse(config.dump())) == member);
      REQUIRE(*cold->estimate(member) > 0);
      REQUIRE(std::isfinite(*cold->estimate(member)));
    }
  }
}

TEST_CASE("the default suits the layer") {
  const auto default_of = [](const Json& task, CacheMode cache) {
    const auto space = space_of(task, kServer, cache);
    return space->config_of(space->default_point());
  };
  CHECK(default_of(layer(64, 56, 3), CacheMode::kWarm).at("algorithm") == Json("winograd4"));
  CHECK(default_of(layer(64, 56, 3), CacheMode::kWarm).at("fused_block").as_int() > 0);
  // Transformed weights are four times as large, which a small map cannot repay.
  CHECK(default_of(layer(512, 7, 3), CacheMode::kCold).at("algorithm") != Json("winograd4"));
  const auto has_tiles = [&](const Json& task) {
    return default_of(task, CacheMode::kWarm).at("algorithm").as_string().starts_with("winograd");
  };
  CHECK(has_tiles(layer(64, 56, 7)));
  CHECK(has_tiles(layer(64, 56, 3).set("dilation", 2)));
  CHECK_FALSE(has_tiles(layer(8, 128, 3).set("dilation", 6)));
  CHECK_FALSE(has_tiles(layer(64, 56, 3).set("stride", 2)));
  CHECK(default_of(layer(1024, 7, 1), CacheMode::kCold).at("prefetch") == Json(1));
}

TEST_CASE("fused Winograd is one launch between the two of its guard, and its temporaries are scratch") {
  const auto space = space_of(layer(64, 56, 3));
  const Program program = space->lower(space->default_point());
  CHECK(std::ranges::count(program.kernels, false, &Kernel::setup) == 3);
  CHECK(std::ranges::count(program.buffers, Role::kTemporary, &Tensor::role) == 1);  // the energies
  CHECK(std::ranges::count(program.buffers, Role::kScratch, &Tensor::role) >= 2);
}

TEST_CASE("statements are merged, fused or done ahead, so that a call is one launch") {
  for (const char* expression : {"C[i,j] += A[i,k] * B[k,j]; D[i,j] = relu(C[i,j] + A[i,j])",
                                 "S[k,j] = 2 * B[k,j]; C[i,j] += A[i,k] * S[k,j]",
                                 "E[i,k] = exp(A[i,k]); t[i] += E[i,k]; C[i,j] = E[i,j] / t[i] + B[0,j]"}) {
    Json task =
        Json::parse(R"({"op": "compute", "extents": {"i": 512, "j": 512, "k": 512}, "constants": ["B"]})");
    const auto space = space_of(task.set("expression", expression));
    const Program program = space->lower(space->default_point());
    INFO(std::string(expression));
    CHECK(std::ranges::count(program.kernels, false, &Kernel::setup) == 1);
  }
}

TEST_CASE("padding and phases leave no guard on any load") {
  Json transposed = layer(4, 30, 3).set("op", "conv_transpose").set("stride", 2).set("out_channels", 64);
  for (const Json& task : {layer(4, 30, 3).set("out_channels", 64), transposed}) {
    const auto space = space_of(task);
    Program program = space->lower(space->default_point());
    std::erase_if(program.kernels, [](const Kernel& kernel) { return kernel.setup; });
    CHECK(occurrences(to_string(program), " else 0.0") == 0);
  }
}

TEST_CASE("the default uses the target's full vectors and its multiply-add") {
  for (const auto& [isa, registers, instruction] :
       {std::tuple(Isa::kAvx512, "%zmm", "vfmadd"), std::tuple(Isa::kAvx2, "%ymm", "vfmadd"),
        std::tuple(Isa::kNeon, ".4s", "fmla")}) {
    Target target = kServer;
    target.isa = isa;
    const auto space = space_of(layer(256, 14, 1), target);
    const Program program = space->lower(space->default_point());
    const std::string assembly = cpu_assembly(program, program.kernels.back(), target);
    CHECK(occurrences(assembly, instruction) >= 8);
    CHECK(occurrences(assembly, registers) >= 24);
  }
}

TEST_CASE("a tile that fills the registers is not spilled when its loop is unrolled") {
  for (const auto& [isa, rows, vectors] : {std::tuple(Isa::kAvx512, 14, 2),
                                           {Isa::kAvx512, 6, 4},
                                           {Isa::kAvx512, 9, 3},
                                           {Isa::kAvx2, 4, 3},
                                           {Isa::kAvx2, 3, 4}}) {
    Target target = kServer;
    target.isa = isa;
    const auto space = space_of(layer(512, 28, 1), target);
    Config config = space->config_of(space->default_point());
    config.set("rows", rows)
        .set("vectors", vectors)
        .set("unroll", 2)
        .set("prefetch", 1)
        .set("reduce_block", 0);
    const Program program = space->lower(space->point_of(config).value());
    const std::string assembly = cpu_assembly(program, program.kernels.back(), target);
    const size_t loop = assembly.rfind(".LBB", assembly.find("vfmadd"));
    const std::string body = assembly.substr(loop, assembly.find("\tj", loop) - loop);
    INFO(body);
    CHECK(occurrences(body, "vfmadd") == 2 * rows * vectors);
    CHECK(occurrences(body, "(%rsp)") == 0);
  }
}

// Returns how many there are.
int check_prefetches(const Program& program, const Block& block) {
  int count = 0;
  for (const Statement& statement : block) {
    if (const auto* loop = std::get_if<Loop>(&statement)) {
      count += check_prefetches(program, loop->body);
    } else if (const auto* branch = std::get_if<Branch>(&statement)) {
      count += check_prefetches(program, branch->if_true) + check_prefetches(program, branch->if_false);
    } else if (const auto* prefetch = std::get_if<Prefetch>(&statement)) {
      CHECK(prefetch->offset->range.least >= 0);
      CHECK(prefetch->offset->range.most < program.buffers[prefetch->buffer].shape.front());
      ++count;
    }
  }
  return count;
}

TEST_CASE("prefetches stay inside the weights") {
  for (const int channels : {96, 136, 200}) {
    const auto space = space_of(layer(channels, 14, 1), kServer, CacheMode::kCold);
    Random random(channels);
    int count = 0;
    for (int draw = 0; draw < 30; ++draw) {
      const Program program = space->lower(*space->draw(random));
      count += check_prefetches(program, program.kernels.back().body);
    }
    CHECK(count > 0);
  }
}

TEST_CASE("a product or a softmax asks ahead for its result only if no cache holds it") {
  const auto asks_for = [](const char* tensor, const char* spelling) {
    const auto space = space_of(Json::parse(spelling));
    return occurrences(to_string(space->lower(space->default_point())), std::string("prefetch ") + tensor) >
           0;
  };
  CHECK(asks_for("C[", R"({"op": "matmul", "m": 4000, "n": 4000, "k": 64})"));
  CHECK(!asks_for("C[", R"({"op": "matmul", "m": 400, "n": 400, "k": 64})"));
  CHECK(asks_for("Y[", R"({"op": "softmax", "shape": [9000, 1500]})"));
  CHECK(!asks_for("Y[", R"({"op": "softmax", "shape": [90, 1500]})"));
}

TEST_CASE("rows a page apart are not more than the cache has ways") {
  const auto space =
      space_of(Json::object({{"op", "matmul"}, {"m", 130}, {"n", 768}, {"k", 2048}, {"constant_b", true}}));
  CHECK(space->config_of(space->default_point()).at("rows").as_int() <= 8);
}

}  // namespace
}  // namespace autotune
