#include <doctest/doctest.h>

#include <csignal>
#include <set>

#include "fixture.h"
#include "log/writer.h"
#include "support/interrupt.h"

namespace autotune {
namespace {

const Failure kCrash{ErrorNo::kDeviceRun, Blame::kConfig, "SIGSEGV"};
const Failure kOutage{ErrorNo::kUnknown, Blame::kEnvironment, "the worker was killed"};

size_t distinct_configs(const std::vector<TrialRecord>& trials) {
  std::set<std::string> seen;
  for (const TrialRecord& trial : trials) seen.insert(trial.task + trial.target + trial.config.dump());
  return seen.size();
}

template <typename Exception>
void throw_after(Fixture& fixture, int trials, const Exception& exception) {
  fixture.sabotage = [=](const Task&, const Config&) mutable -> std::optional<Failure> {
    if (trials-- == 0) throw Exception(exception);
    return std::nullopt;
  };
}

template <typename Call>
std::string complaint_of(Call call) {
  try {
    call();
  } catch (const Error& error) {
    return fmt::format("{}: {}; {}", static_cast<int>(error.status()), error.what(), error.hint());
  }
  return {};
}

bool contains(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

TEST_CASE("--trials is exact, the defaults come first, and the finalists decide") {
  for (const std::string& tuner : tuner_names()) {
    Fixture fixture;
    fixture.request.options.tuner = tuner;
    CHECK(fixture.tune({.trials = 61}) == kExitDone);
    const auto trials = fixture.records<TrialRecord>();
    REQUIRE(trials.size() == 61);
    CHECK(distinct_configs(trials) == 61);
    for (size_t i = 0; i < trials.size(); ++i) CHECK(trials[i].is_default == (i < 3));

    const auto finals = fixture.records<FinalRecord>();
    REQUIRE(finals.size() == 3);
    for (const FinalRecord& final : finals) {
      const auto task = std::ranges::find(fixture.reported->tasks, final.task, &TaskSummary::key);
      for (const auto& finalist : final.finalists) CHECK(task->seconds <= finalist.timing.seconds());
      CHECK(std::ranges::count(final.finalists, true, &FinalRecord::Finalist::is_default) == 1);
    }
    CHECK(fixture.records<EndRecord>().size() == 1);
  }
}

TEST_CASE("an earlier winner that crashes in a final wins no more, also when the log is read again") {
  Fixture fixture(1);
  fixture.tune({.trials = 200});
  const Config winner = fixture.reported->tasks[0].config;
  fixture.sabotage_final = [&](const Config& config) {
    return config == winner ? std::optional(kCrash) : std::nullopt;
  };
  CHECK(fixture.resume({.trials = 2}) == kExitDone);
  CHECK(fixture.records<FinalRecord>().back().failed == std::vector{winner});
  CHECK(fixture.reported->tasks[0].config != winner);
  fixture.resume();
  CHECK(fixture.reported->tasks[0].config != winner);
}

TEST_CASE("a task whose every result crashes in the final has none") {
  Fixture fixture(1);
  fixture.sabotage_final = [](const Config&) { return kCrash; };
  CHECK(fixture.tune({.trials = 2}) == kExitIncomplete);
  fixture.sabotage_final = nullptr;
  CHECK(fixture.resume({.trials = 1}) == kExitDone);
}

TEST_CASE("--time is used in full and holds the finals too") {
  for (const auto& [tasks, time] : {std::pair{1, 2.0}, {3, 10.0}, {25, 60.0}}) {
    Fixture fixture(tasks);
    CHECK(fixture.tune({.time = time}) == kExitDone);
    CHECK(fixture.clock <= time);
    CHECK(fixture.clock >= 0.97 * time);
    CHECK(std::ssize(fixture.records<FinalRecord>()) == tasks);
    CHECK(static_cast<double>(fixture.reported->new_trials) * Fixture::kTrialCost > 0.8 * time);
  }
}

TEST_CASE("a budget too small for every default leaves the run incomplete") {
  Fixture fixture;
  CHECK(fixture.tune({.time = 2.5 * Fixture::kTrialCost}) == kExitIncomplete);
  CHECK(fixture.reported->missing() == std::vector<std::string>{"t3"});
}

TEST_CASE("with no budget a run ends by itself") {
  Fixture fixture;
  CHECK(fixture.tune({}) == kExitDone);
  CHECK(fixture.reported->new_trials > 100);
  CHECK(fixture.reported->new_trials < 1000);
}

TEST_CASE("a binary has one trial, also across invocations, and exhaustion ends a run early") {
  Fixture fixture(1);
  fixture.shape.sizes = 1;
  fixture.prefetch_changes_binary = false;
  fixture.tune({.trials = 10});
  fixture.resume({.time = 3600});
  CHECK(fixture.records<TrialRecord>().size() == 3 * 8);
  CHECK(fixture.clock < 10);
}

TEST_CASE("resuming after a cut at any point completes the trials, none twice") {
  Fixture fixture;
  fixture.tune({.trials = 30});
  const std::string whole = read_file(fixture.request.log);
  for (size_t cut = whole.find('\n') + 1; cut < whole.size(); cut += 397) {
    CAPTURE(cut);
    replace_file(fixture.request.log, whole.substr(0, cut));
    CHECK(fixture.resume() == kExitDone);
    CHECK(read_file(fixture.request.log).starts_with(whole.substr(0, whole.rfind('\n', cut - 1) + 1)));
    CHECK(fixture.records<TrialRecord>().size() == 30);
    CHECK(distinct_configs(fixture.records<TrialRecord>()) == 30);
    CHECK(fixture.records<FinalRecord>().size() == 3);
  }
}

TEST_CASE("interrupted invocations report what they have, and share one budget") {
  Fixture fixture;
  throw_after(fixture, 50, Interrupted(SIGINT));
  CHECK_THROWS_AS(fixture.tune({.time = 10}), Interrupted);
  CHECK(fixture.reported->new_trials == 50);
  CHECK(contains(fixture.progress_text(), "autotune resume " + fixture.request.log));

  throw_after(fixture, 70, EnvironmentError("the device is gone"));
  const std::string complaint = complaint_of([&] { fixture.resume(); });
  CHECK(complaint.starts_with("3: the device is gone"));
  CHECK(contains(complaint, "autotune resume " + fixture.request.log));
  CHECK(fixture.reported->new_trials == 70);

  fixture.sabotage = nullptr;
  CHECK(fixture.resume() == kExitDone);
  CHECK(fixture.clock == doctest::Approx(10).epsilon(0.03));
  CHECK(distinct_configs(fixture.records<TrialRecord>()) == fixture.records<TrialRecord>().size());
}

TEST_CASE("resuming a finished run only prints its results") {
  Fixture fixture;
  fixture.tune({.trials = 20});
  const Json tasks = to_json(*fixture.reported).at("tasks");
  const std::string before = read_file(fixture.request.log);
  CHECK(fixture.resume() == kExitDone);
  CHECK(to_json(*fixture.reported).at("tasks") == tasks);
  CHECK(read_file(fixture.request.log) == before);
  CHECK(fixture.measurers_started == 1);
}

TEST_CASE("a config's failure counts as its trial; the environment's is measured again") {
  Fixture fixture(2);
  fixture.shape.sizes = 0;
  fixture.sabotage = [](const Task& task, const Config&) { return task.name == "t1" ? kCrash : kOutage; };
  CHECK(fixture.tune({}) == kExitIncomplete);
  CHECK(fixture.reported->tasks[0].trials == 11);
  CHECK(contains(fixture.progress_text(), "t2: set aside"));

  fixture.sabotage = nullptr;
  CHECK(fixture.resume({.trials = 100}) == kExitIncomplete);
  CHECK(fixture.reported->new_trials == 11);
  CHECK(fixture.reported->missing() == std::vector<std::string>{"t1"});
  CHECK(fixture.reported->tasks[1].default_seconds.has_value());
}

TEST_CASE("stale trials, other targets' and other logs' guide the search but are measured afresh") {
  Fixture fixture(1);
  fixture.tune({.trials = 40});
  const auto old_trials = fixture.records<TrialRecord>();
  const Config old_best = std::ranges::min(old_trials, {}, [](const TrialRecord& trial) {
                            return std::get<Timing>(trial.outcome).seconds();
                          }).config;
  SUBCASE("stale") { fixture.space_version = 2; }
  SUBCASE("from a later space") {
    fixture.space_version = 3;
    fixture.tune({.trials = 1});
    fixture.space_version = 2;
  }
  SUBCASE("another target") { fixture.device.threads = 8; }
  SUBCASE("another log") {
    fixture.request.options.learn_from = {std::exchange(fixture.request.log, fixture.dir.file("new.log"))};
  }
  fixture.tune({.trials = 2});
  const auto trials = fixture.records<TrialRecord>();
  CHECK(fixture.reported->tasks[0].trials == 2);
  CHECK(trials[trials.size() - 2].is_default);
  CHECK(trials.back().config == old_best);
}

TEST_CASE("a log of other tasks teaches the model what the estimate gets wrong") {
  Fixture fixture(6);
  fixture.request.options.tuner = "xgb";
  fixture.request.options.tasks = {"t1", "t2", "t3", "t4", "t5"};
  fixture.tune({.trials = 200});
  const std::string teacher = std::exchange(fixture.request.log, fixture.dir.file("alone.log"));
  fixture.request.options.tasks = {"t6"};
  fixture.tune({.trials = 5});
  REQUIRE(fixture.reported->tasks.size() == 1);
  const Seconds alone = *fixture.reported->tasks[0].seconds;

  fixture.request.log = fixture.dir.file("taught.log");
  fixture.request.options.learn_from = {teacher};
  fixture.tune({.trials = 5});
  CHECK(*fixture.reported->tasks[0].seconds < 0.95 * alone);

  std::filesystem::remove(teacher);
  CHECK(fixture.resume({.trials = 1}) == kExitDone);
}

TEST_CASE("weights are cold when those of the whole workload overflow the last-level cache") {
  Fixture fixture;
  fixture.request.options.tasks = {"t1"};
  const auto mode_with = [&](int64_t cache_bytes) {
    fixture.device.last_level_bytes = cache_bytes;
    fixture.tune({.trials = 1});
    return fixture.records<TrialRecord>().back().cache;
  };
  CHECK(mode_with(3 * 4096) == CacheMode::kWarm);
  CHECK(mode_with(3 * 4096 - 1) == CacheMode::kCold);
  fixture.request.cache = CacheMode::kWarm;
  CHECK(mode_with(1) == CacheMode::kWarm);
}

TEST_CASE("bad input is refused before there is a log") {
  Fixture fixture;
  std::string_view expected;
  SUBCASE("task") {
    fixture.request.options.tasks = {"T2"};
    expected = "did you mean \"t2\"?";
  }
  SUBCASE("log to learn from") {
    fixture.request.options.learn_from = {fixture.dir.file("absent.log")};
    expected = "absent.log: cannot open";
  }
  SUBCASE("size") {
    fixture.device.memory_bytes = 100;
    expected = "t1";
  }
  const std::string complaint = complaint_of([&] { fixture.tune({}); });
  CHECK(complaint.starts_with("2: "));
  CHECK(contains(complaint, expected));
  CHECK_FALSE(std::filesystem::exists(fixture.request.log));
}

TEST_CASE("resume explains a log that is absent, empty or in use") {
  Fixture fixture;
  CHECK(contains(complaint_of([&] { fixture.resume(); }), "no such log"));
  CHECK_FALSE(std::filesystem::exists(fixture.request.log));
  replace_file(fixture.request.log, "");
  CHECK(contains(complaint_of([&] { fixture.resume(); }), "no \"run\" line"));

  fixture.tune({.trials = 3});
  const LogWriter rival(fixture.request.log);
  CHECK(contains(complaint_of([&] { fixture.resume({.trials = 1}); }), "another autotune process"));
  CHECK(fixture.measurers_started == 1);
}

TEST_CASE("options survive the run line") {
  const TuneOptions options{{1.5, 7}, {"a"}, "ga", 9, 2, 3.0, 4.0, {"/other.log"}};
  CHECK(to_json(options_from_json(Json::parse(to_json(options).dump()))) == to_json(options));
  CHECK_THROWS_AS(options_from_json(Json::object({{"tuner", "psychic"}})), InputError);
}

}  // namespace
}  // namespace autotune
