// Whole kernels for the dot instructions of CPUs that need not be this one.
#include <doctest/doctest.h>

#include <functional>
#include <sstream>

#include "codegen/cpu.h"
#include "common/agreement.h"
#include "common/emulator.h"
#include "common/integer_properties.h"
#include "common/rounds.h"
#include "common/run_program.h"
#include "support/text.h"
#include "target/presets.h"
#include "task/task_math.h"

namespace autotune {
namespace {

Target cpu_preset(const char* name) { return preset_named(name, TargetKind::kCpu).value(); }

// Every row has an algorithm for the first two kinds, whose depths are whole pairs of words.
Json dot_task(int kind, Random& random) {
  if (kind == 0) {
    return Json::parse(R"({"op": "matmul", "dtype": "uint8", "constant_b": true, "zero_point": true,
                           "weight_range": [-64, 64]})")
        .set("m", random.between(1, 13))
        .set("n", random.between(1, 37))
        .set("k", 8 * random.between(1, 5));
  }
  if (kind == 1) {
    return Json::parse(R"({"op": "conv", "dtype": "int8", "kernel": 3, "pad": 1, "weight_range": [-64, 64],
                           "epilogue": ["bias", "requantize"]})")
        .set("in_channels", 8 * random.between(1, 2))
        .set("out_channels", random.between(1, 19))
        .set("size", random.between(2, 7));
  }
  return kind == 2 ? random_integer_task(random) : random_ranged_task(random, random_integer_task);
}

void check_dot_task(const integer_properties::Runner& run, const Target& target, int seed) {
  INFO("seed ", seed);
  Random random(seed);
  integer_properties::check(run, target, dot_task(seed % 4, random), random);
}

TEST_CASE("the kernels of NEON's dot and matrix instructions are exact") {
  const ArmEmulator* emulator = ArmEmulator::find();
  if (emulator == nullptr) {
    MESSAGE("skipped: qemu-aarch64 or aarch64-linux-gnu-gcc is not installed");
    return;
  }
  Planner planner(cpu_preset("neoverse-v1"));
  for (int seed = 0; seed < cases(3); ++seed)
    check_dot_task(std::bind_front(&ArmEmulator::run_on_values, emulator, std::ref(planner)),
                   planner.target(), seed);
}

TEST_CASE("the algorithms of AVX-512 and VNNI are exact, by their expansions where this CPU lacks them") {
  CpuDevice device(detect_host());
  Planner planner(device.target());
  const char* const chips[] = {"skylake-sp", "zen4", "alder-lake"};
  for (int seed = 0; seed < cases(3); ++seed)
    check_dot_task(std::bind_front(run_on_values, std::ref(device), std::ref(planner)),
                   cpu_preset(chips[seed % 3]), seed);
}

TEST_CASE("the algorithm of bfloat16 stays within the tolerance of that math") {
  const Json wanted = Json::object({{"algorithm", "vdpbf16ps"}});
  for (int seed = 0; seed < cases(1); ++seed) {
    Random random(seed);
    for (const char* spelling :
         {R"({"op": "matmul", "m": 13, "n": 37, "k": 27, "epilogue": ["bias"]})",
          R"({"op": "conv", "in_channels": 6, "out_channels": 19, "size": 7, "kernel": 3, "pad": 1})"}) {
      const Task task = with_math(make_task(Json::parse(spelling)), Math::kBFloat16);
      const auto space = make_schedule_space(task.compute, cpu_preset("zen4"), CacheMode::kWarm);
      const Point member = schedule_properties::draw_with(*space, random, wanted);
      INFO(spelling, " with ", space->config_of(member).dump());
      REQUIRE(space->config_of(member).at("algorithm") == wanted.at("algorithm"));
      CHECK(NaiveResult(task).disagreements(
                run_program(task.compute, space->lower(member), detect_host().target)) == 0);
    }
  }
}

// The lines of the stretch between two labels that has the most of the instruction.
std::vector<std::string> hottest_stretch(const std::string& assembly, const std::string& mnemonic) {
  std::vector<std::vector<std::string>> stretches(1);
  std::istringstream lines(assembly);
  for (std::string line; std::getline(lines, line);) {
    stretches.back().push_back(line);
    if (line.starts_with(".LBB") || line.starts_with("\tj") || line.starts_with("\tb."))
      stretches.emplace_back();
  }
  return std::ranges::max(stretches, {}, [&](const std::vector<std::string>& stretch) {
    return std::ranges::count_if(stretch,
                                 [&](const std::string& line) { return has(line, "\t" + mnemonic + "\t"); });
  });
}

TEST_CASE("the loop of a large tile has one instruction for each product, and keeps its sums in registers") {
  const Task task = make_task(Json::parse(R"({"op": "matmul", "dtype": "uint8", "m": 24, "n": 192, "k": 256,
                                              "constant_b": true, "weight_range": [-64, 64]})"));
  constexpr int kUnroll = 4;
  for (const auto& [chip, algorithm, rows, vectors] : {std::tuple("zen3", "vpmaddubsw", 4, 2),
                                                       {"zen3", "vpmaddwd", 4, 2},
                                                       {"alder-lake", "vpdpbusd", 4, 3},
                                                       {"skylake-sp", "vpmaddubsw", 6, 4},
                                                       {"zen4", "vpdpbusd", 6, 4},
                                                       {"zen4", "vpdpwssd", 6, 4},
                                                       {"neoverse-n1", "sdot", 6, 4},
                                                       {"neoverse-v1", "usdot", 6, 4},
                                                       {"neoverse-v1", "usmmla", 6, 4}}) {
    const Target target = cpu_preset(chip);
    // With its operands exchanged, it can take the unsigned word from one lane.
    const std::string mnemonic = std::string(algorithm) == "usdot" ? "sudot" : algorithm;
    const auto space = make_schedule_space(task.compute, target, CacheMode::kWarm);
    Random random(0);
    const Point member = schedule_properties::draw_with(*space, random,
                                                        Json::object({{"algorithm", algorithm},
                                                                      {"vector_axis", "n"},
                                                                      {"rows", rows},
                                                                      {"vectors", vectors},
                                                                      {"unroll", kUnroll},
                                                                      {"reduce_block", 0},
                                                                      {"fused_block", 0}}));
    const Program program = space->lower(member);
    const std::vector<std::string> loop =
        hottest_stretch(cpu_assembly(program, program.kernels.back(), target), mnemonic);
    INFO(std::string(chip), " with ", space->config_of(member).dump(), "\n", joined(loop, "\n"));
    const auto count = [&](const std::string& text) {
      return std::ranges::count_if(loop, [&](const std::string& line) { return has(line, text); });
    };
    CHECK(count(fmt::format("\t{}\t", mnemonic)) == rows * vectors * kUnroll);
    CHECK(count("Spill") + count("ld1r") + count("\tdup\t") == 0);
  }
}

}  // namespace
}  // namespace autotune
