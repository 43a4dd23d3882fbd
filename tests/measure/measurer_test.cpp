#include "measure/measurer.h"

#include <doctest/doctest.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <set>

#include "measure/bench.h"
#include "measure/blame.h"
#include "measure/limits.h"
#include "measure/trial_sizes.h"
#include "support/files.h"
#include "target/host.h"

namespace autotune {
namespace {

using doctest::Contains;

constexpr const char* kLargeTask =
    R"({"op": "conv", "in_channels": 64, "out_channels": 96, "size": [112, 112],
    "kernel": [3, 3], "pad": 1, "layout": "NHWC", "epilogue": ["bias", "relu"]})";

std::vector<pid_t> children_of(pid_t parent) {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::string status;
    std::getline(std::ifstream(entry.path() / "stat"), status);
    const size_t name_end = status.rfind(") ");
    if (name_end == std::string::npos || std::stoi(status.substr(name_end + 4)) != parent) continue;
    children.push_back(std::stoi(status));
  }
  return children;
}

void expect_no_report(const Measurement&) { FAIL("a right config was reported as wrong"); }

TEST_CASE_FIXTURE(Bench, "good configs are timed, a binary only once, and no process is left") {
  std::set<std::string> timed;
  batch.already_timed = [&](size_t, const std::string& binary) { return !timed.insert(binary).second; };
  std::vector<Config> configs = some_configs(6);
  configs.push_back(configs.front());
  const std::vector<Measurement> results = measure(configs);
  REQUIRE(results.size() == configs.size());
  CHECK(std::ranges::count_if(results, is_timed) == std::ssize(timed));
  CHECK(results.back().binary == results.front().binary);
  CHECK_FALSE(results.back().outcome);

  const std::vector<Outcome> finals = measurer->compare(batch, 0.05, expect_no_report);
  REQUIRE(finals.size() == configs.size());
  for (const Outcome& outcome : finals) CHECK_FALSE(std::get<Timing>(outcome).costs.empty());
  measurer.reset();
  CHECK(children_of(getpid()).empty());
}

TEST_CASE_FIXTURE(Bench, "each kind of bad config gets its own code, and the next config is unharmed") {
  Program idle = default_program();
  std::erase_if(idle.kernels, [](const Kernel& kernel) { return !kernel.setup; });
  const int64_t elements = task.compute.tensors[output()].elements().fixed();
  const std::vector<Measurement> results =
      measure({default_config(), staged("idle", idle), staged("overrun", spoiled(elements + 64)),
               act("crash"), Json::object({{"no_such_knob", 1}}), default_config()});
  REQUIRE(results.size() == 6);
  check_blamed(results[1], ErrorNo::kWrongAnswer, "0, 0] is unwritten");
  check_blamed(results[2], ErrorNo::kDeviceRun, "SIGSEGV");
  check_blamed(results[3], ErrorNo::kHostCompile, "SIGABRT (Aborted): LLVM ERROR: staged");
  check_blamed(results[4], ErrorNo::kInstantiation, "not in the task's space");
  CHECK(is_timed(results[5]));
}

TEST_CASE_FIXTURE(Bench, "a hang is a time-out of its own stage") {
  options.run_timeout = 0.05;
  check_blamed(measure({staged("endless", spoiled(0, int64_t{1} << 40))}).at(0), ErrorNo::kRunTimeout,
               "running");
  measurer.reset();
  options.build_timeout = 0.05;
  check_blamed(measure({act("hang")}).at(0), ErrorNo::kBuildTimeout, "compiling");
}

TEST_CASE("one wrong element is caught anywhere in the default kernel's output for a large task") {
  Bench bench(kLargeTask);
  const int64_t elements = bench.task.compute.tensors[bench.output()].elements().fixed();
  CHECK(is_timed(bench.measure({bench.default_config()}).at(0)));
  Random random(1);
  for (const int64_t offset : {int64_t{0}, elements - 1, random.between(0, elements - 1)}) {
    const std::string place = "[0, " + std::to_string(offset / 96 / 112) + ", " +
                              std::to_string(offset / 96 % 112) + ", " + std::to_string(offset % 96) +
                              "] is ";
    const Config config = bench.staged("spoiled", bench.spoiled(offset));
    check_blamed(bench.measure({config}).at(0), ErrorNo::kWrongAnswer, place);
  }
}

TEST_CASE("a kernel that is wrong at only some sizes of a range is caught, and they are named") {
  Bench bench(R"({"op": "matmul", "m": {"from": 0, "to": 9000}, "n": 200, "k": 8, "constant_b": true})");
  const Dim rows(OpenSize{"m", {0, 9000}});
  const Dim elements = rows * 200;
  const auto only_at = [&](int64_t size) { return Dim(select(equal(rows, size), 1, 0)); };
  Program with_hole = bench.default_program();
  const Expr poison = bit_cast(integer_constant(-1, DType::kInt32), DType::kFloat32);
  with_hole.kernels.push_back({"hole", only_at(9000), {Store{bench.output(), elements / 2, poison}}});
  const std::vector<Measurement> results =
      bench.measure({bench.default_config(), bench.staged("last", bench.spoiled(elements - 1, only_at(9000))),
                     bench.staged("hole", with_hole), bench.staged("one", bench.spoiled(77, only_at(1))),
                     bench.staged("empty", bench.spoiled(0, only_at(0)))});
  REQUIRE(results.size() == 5);
  REQUIRE(is_timed(results[0]));
  CHECK(are_timed_alike(std::get<Timing>(*results[0].outcome).by_size, timed_sizes(bench.task)));
  check_blamed(results[1], ErrorNo::kWrongAnswer, "at m=9000: C[0, 8999, 199] is ");
  check_blamed(results[2], ErrorNo::kWrongAnswer, "at m=9000: C[0, 4500, 0] is unwritten");
  check_blamed(results[3], ErrorNo::kWrongAnswer, "at m=1: C[0, 0, 77] is ");
  check_blamed(results[4], ErrorNo::kDeviceRun, "at m=0: ");
}

TEST_CASE_FIXTURE(Bench, "processes that are killed from outside cost no config its time") {
  CHECK(is_timed(measure({staged("once", default_program())}).at(0)));
  // Between building and running, so the binaries count on packed constants that are then lost.
  batch.already_timed = [](size_t, const std::string&) {
    for (const pid_t child : children_of(getpid())) kill(child, SIGKILL);
    return false;
  };
  CHECK(std::ranges::count_if(measure(some_configs(3)), is_timed) == 3);
}

TEST_CASE_FIXTURE(Bench, "a broken environment stops the run with its cause, and blames no config") {
  SUBCASE("from the start") {}
  SUBCASE("in mid-run") {
    measure({default_config()});
    for (const pid_t child : children_of(getpid())) kill(child, SIGKILL);
  }
  replace_file(folder.file("broken"), "");
  CHECK_THROWS_WITH_AS(measure({default_config()}), Contains("libbroken.so"), EnvironmentError);
}

TEST_CASE_FIXTURE(Bench, "the deadline cuts a build or a run short, with no result and no harm") {
  measure({});
  for (const Config& config : {act("hang"), staged("endless", spoiled(0, int64_t{1} << 40))}) {
    batch.deadline = monotonic_now() + 0.3;
    CHECK(measure({config}).empty());
    CHECK(measurer->compare(batch, 1, expect_no_report).empty());
    batch.deadline.reset();
    CHECK(is_timed(measure({default_config()}).at(0)));
  }
}

TEST_CASE_FIXTURE(Bench,
                  "a device with cores of its own runs one config while another is still being built") {
  options.target = {.kind = TargetKind::kOpenCl, .opencl_library = "/usr/lib/oclgrind/liboclgrind-rt.so"};
  if (!std::filesystem::exists(options.target.opencl_library)) {
    MESSAGE("skipped: there is no Oclgrind");
    return;
  }
  batch.cache = CacheMode::kWarm;
  measure({});
  space = make_schedule_space(task.compute, measurer->target(), batch.cache);
  batch.configs = {default_config(), act("hang")};
  const auto stop_at_first = [](const Measurement& measurement) {
    CHECK(is_timed(measurement));
    throw std::runtime_error("enough");
  };
  batch.deadline =
      monotonic_now() + 60;  // before the hang's own limit, so waiting for it would yield nothing
  CHECK_THROWS_WITH(measurer->measure(batch, stop_at_first), "enough");
  CHECK(is_timed(measure({default_config()}).at(0)));
}

TEST_CASE_FIXTURE(Bench, "more threads than can run is the user's mistake") {
  options.threads = 100000;
  CHECK_THROWS_AS(start_measurer(options), InputError);
}

TEST_CASE_FIXTURE(Bench, "packing is not compiled for a device that holds its result") {
  const Binary first = planner.plan(task.compute, default_program());
  REQUIRE_FALSE(first.plan.setup.empty());
  BufferKeys held;
  for (const Buffer& buffer : first.plan.buffers) held.insert(buffer.key);
  const Binary second = planner.plan(task.compute, default_program(), held);
  CHECK(second.plan.setup.front().image.empty());
  CHECK(second.hash == first.hash);
}

TEST_CASE("a config is blamed only for doing the same harm twice") {
  const Failure crash = suspicion_from({FaultKind::kCrashed});
  const Failure lost = suspicion_from({FaultKind::kLost});
  Evidence repeated;
  CHECK_FALSE(repeated.add(crash));
  CHECK_FALSE(repeated.add(lost));
  CHECK(repeated.add(crash).value().blame == Blame::kConfig);
  Evidence mixed;
  for (const Failure& failure : {lost, lost, suspicion_from({FaultKind::kTimedOut})})
    CHECK_FALSE(mixed.add(failure));
  CHECK(mixed.add(crash).value().blame == Blame::kEnvironment);
}

TEST_CASE("only a speed that no algorithm explains draws a warning") {
  const Target chip{.isa = Isa::kAvx512, .threads = 2};
  CHECK(implausibility(1, 5 * 300e9, chip).empty());
  CHECK_FALSE(implausibility(1e-3, 300e9, chip).empty());
  const Target card = preset_named("h100").value();
  CHECK(implausibility(1, 5 * card.gpu.flops, card).empty());
  CHECK_FALSE(implausibility(1e-3, card.gpu.flops, card).empty());
}

}  // namespace
}  // namespace autotune
