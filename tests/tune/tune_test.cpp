#include <doctest/doctest.h>

#include <csignal>
#include <set>

#include "log/writer.h"
#include "rig.h"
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
void throw_after(Rig& rig, int trials, const Exception& exception) {
  rig.sabotage = [=](const Task&, const Config&) mutable -> std::optional<Failure> {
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
    Rig rig;
    rig.request.options.tuner = tuner;
    CHECK(rig.tune({.trials = 61}) == kExitDone);
    const auto trials = rig.records<TrialRecord>();
    REQUIRE(trials.size() == 61);
    CHECK(distinct_configs(trials) == 61);
    for (size_t i = 0; i < trials.size(); ++i) CHECK(trials[i].is_default == (i < 3));

    const auto finals = rig.records<FinalRecord>();
    REQUIRE(finals.size() == 3);
    for (const FinalRecord& final : finals) {
      const auto task = std::ranges::find(rig.reported->tasks, final.task, &TaskSummary::key);
      for (const auto& finalist : final.finalists) CHECK(task->seconds <= finalist.timing.seconds());
      CHECK(std::ranges::count(final.finalists, true, &FinalRecord::Finalist::is_default) == 1);
    }
    CHECK(rig.records<EndRecord>().size() == 1);
  }
}

TEST_CASE("an earlier winner that crashes in a final wins no more, also when the log is read again") {
  Rig rig(1);
  rig.tune({.trials = 200});
  const Config winner = rig.reported->tasks[0].config;
  rig.sabotage_final = [&](const Config& config) {
    return config == winner ? std::optional(kCrash) : std::nullopt;
  };
  CHECK(rig.resume({.trials = 2}) == kExitDone);
  CHECK(rig.records<FinalRecord>().back().failed == std::vector{winner});
  CHECK(rig.reported->tasks[0].config != winner);
  rig.resume();
  CHECK(rig.reported->tasks[0].config != winner);
}

TEST_CASE("a task whose every result crashes in the final has none") {
  Rig rig(1);
  rig.sabotage_final = [](const Config&) { return kCrash; };
  CHECK(rig.tune({.trials = 2}) == kExitIncomplete);
  rig.sabotage_final = nullptr;
  CHECK(rig.resume({.trials = 1}) == kExitDone);
}

TEST_CASE("--time is used in full and holds the finals too") {
  for (const auto& [tasks, time] : {std::pair{1, 2.0}, {3, 10.0}, {25, 60.0}}) {
    Rig rig(tasks);
    CHECK(rig.tune({.time = time}) == kExitDone);
    CHECK(rig.clock <= time);
    CHECK(rig.clock >= 0.97 * time);
    CHECK(std::ssize(rig.records<FinalRecord>()) == tasks);
    CHECK(static_cast<double>(rig.reported->new_trials) * Rig::kTrialCost > 0.8 * time);
  }
}

TEST_CASE("a budget too small for every default leaves the run incomplete") {
  Rig rig;
  CHECK(rig.tune({.time = 2.5 * Rig::kTrialCost}) == kExitIncomplete);
  CHECK(rig.reported->missing() == std::vector<std::string>{"t3"});
}

TEST_CASE("with no budget a run ends by itself") {
  Rig rig;
  CHECK(rig.tune({}) == kExitDone);
  CHECK(rig.reported->new_trials > 100);
  CHECK(rig.reported->new_trials < 1000);
}

TEST_CASE("a binary has one trial, also across invocations, and exhaustion ends a run early") {
  Rig rig(1);
  rig.shape.sizes = 1;
  rig.prefetch_changes_binary = false;
  rig.tune({.trials = 10});
  rig.resume({.time = 3600});
  CHECK(rig.records<TrialRecord>().size() == 3 * 8);
  CHECK(rig.clock < 10);
}

TEST_CASE("resuming after a cut at any point completes the trials, none twice") {
  Rig rig;
  rig.tune({.trials = 30});
  const std::string whole = read_file(rig.request.log);
  for (size_t cut = whole.find('\n') + 1; cut < whole.size(); cut += 397) {
    CAPTURE(cut);
    replace_file(rig.request.log, whole.substr(0, cut));
    CHECK(rig.resume() == kExitDone);
    CHECK(read_file(rig.request.log).starts_with(whole.substr(0, whole.rfind('\n', cut - 1) + 1)));
    CHECK(rig.records<TrialRecord>().size() == 30);
    CHECK(distinct_configs(rig.records<TrialRecord>()) == 30);
    CHECK(rig.records<FinalRecord>().size() == 3);
  }
}

TEST_CASE("interrupted invocations report what they have, and share one budget") {
  Rig rig;
  throw_after(rig, 50, Interrupted(SIGINT));
  CHECK_THROWS_AS(rig.tune({.time = 10}), Interrupted);
  CHECK(rig.reported->new_trials == 50);
  CHECK(contains(rig.progress_text(), "autotune resume " + rig.request.log));

  throw_after(rig, 70, EnvironmentError("the device is gone"));
  const std::string complaint = complaint_of([&] { rig.resume(); });
  CHECK(complaint.starts_with("3: the device is gone"));
  CHECK(contains(complaint, "autotune resume " + rig.request.log));
  CHECK(rig.reported->new_trials == 70);

  rig.sabotage = nullptr;
  CHECK(rig.resume() == kExitDone);
  CHECK(rig.clock == doctest::Approx(10).epsilon(0.03));
  CHECK(distinct_configs(rig.records<TrialRecord>()) == rig.records<TrialRecord>().size());
}

TEST_CASE("resuming a finished run only prints its results") {
  Rig rig;
  rig.tune({.trials = 20});
  const Json tasks = to_json(*rig.reported).at("tasks");
  const std::string before = read_file(rig.request.log);
  CHECK(rig.resume() == kExitDone);
  CHECK(to_json(*rig.reported).at("tasks") == tasks);
  CHECK(read_file(rig.request.log) == before);
  CHECK(rig.measurers_started == 1);
}

TEST_CASE("a config's failure counts as its trial; the environment's is measured again") {
  Rig rig(2);
  rig.shape.sizes = 0;
  rig.sabotage = [](const Task& task, const Config&) { return task.name == "t1" ? kCrash : kOutage; };
  CHECK(rig.tune({}) == kExitIncomplete);
  CHECK(rig.reported->tasks[0].trials == 11);
  CHECK(contains(rig.progress_text(), "t2: set aside"));

  rig.sabotage = nullptr;
  CHECK(rig.resume({.trials = 100}) == kExitIncomplete);
  CHECK(rig.reported->new_trials == 11);
  CHECK(rig.reported->missing() == std::vector<std::string>{"t1"});
  CHECK(rig.reported->tasks[1].default_seconds.has_value());
}

TEST_CASE("stale trials, other targets' and other logs' guide the search but are measured afresh") {
  Rig rig(1);
  rig.tune({.trials = 40});
  const auto old_trials = rig.records<TrialRecord>();
  const Config old_best = std::ranges::min(old_trials, {}, [](const TrialRecord& trial) {
                            return std::get<Timing>(trial.outcome).seconds();
                          }).config;
  SUBCASE("stale") { rig.space_version = 2; }
  SUBCASE("from a later space") {
    rig.space_version = 3;
    rig.tune({.trials = 1});
    rig.space_version = 2;
  }
  SUBCASE("another target") { rig.device.threads = 8; }
  SUBCASE("another log") {
    rig.request.options.learn_from = {std::exchange(rig.request.log, rig.dir.file("new.log"))};
  }
  rig.tune({.trials = 2});
  const auto trials = rig.records<TrialRecord>();
  CHECK(rig.reported->tasks[0].trials == 2);
  CHECK(trials[trials.size() - 2].is_default);
  CHECK(trials.back().config == old_best);
}

TEST_CASE("a log of other tasks teaches the model what the estimate gets wrong") {
  Rig rig(6);
  rig.request.options.tuner = "xgb";
  rig.request.options.tasks = {"t1", "t2", "t3", "t4", "t5"};
  rig.tune({.trials = 200});
  const std::string teacher = std::exchange(rig.request.log, rig.dir.file("alone.log"));
  rig.request.options.tasks = {"t6"};
  rig.tune({.trials = 5});
  REQUIRE(rig.reported->tasks.size() == 1);
  const Seconds alone = *rig.reported->tasks[0].seconds;

  rig.request.log = rig.dir.file("taught.log");
  rig.request.options.learn_from = {teacher};
  rig.tune({.trials = 5});
  CHECK(*rig.reported->tasks[0].seconds < 0.95 * alone);

  std::filesystem::remove(teacher);
  CHECK(rig.resume({.trials = 1}) == kExitDone);
}

TEST_CASE("weights are cold when those of the whole workload overflow the last-level cache") {
  Rig rig;
  rig.request.options.tasks = {"t1"};
  const auto mode_with = [&](int64_t cache_bytes) {
    rig.device.last_level_bytes = cache_bytes;
    rig.tune({.trials = 1});
    return rig.records<TrialRecord>().back().cache;
  };
  CHECK(mode_with(3 * 4096) == CacheMode::kWarm);
  CHECK(mode_with(3 * 4096 - 1) == CacheMode::kCold);
  rig.request.cache = CacheMode::kWarm;
  CHECK(mode_with(1) == CacheMode::kWarm);
}

TEST_CASE("bad input is refused before there is a log") {
  Rig rig;
  std::string_view expected;
  SUBCASE("task") {
    rig.request.options.tasks = {"T2"};
    expected = "did you mean \"t2\"?";
  }
  SUBCASE("log to learn from") {
    rig.request.options.learn_from = {rig.dir.file("absent.log")};
    expected = "absent.log: cannot open";
  }
  SUBCASE("size") {
    rig.device.memory_bytes = 100;
    expected = "t1";
  }
  const std::string complaint = complaint_of([&] { rig.tune({}); });
  CHECK(complaint.starts_with("2: "));
  CHECK(contains(complaint, expected));
  CHECK_FALSE(std::filesystem::exists(rig.request.log));
}

TEST_CASE("resume explains a log that is absent, empty or in use") {
  Rig rig;
  CHECK(contains(complaint_of([&] { rig.resume(); }), "no such log"));
  CHECK_FALSE(std::filesystem::exists(rig.request.log));
  replace_file(rig.request.log, "");
  CHECK(contains(complaint_of([&] { rig.resume(); }), "no \"run\" line"));

  rig.tune({.trials = 3});
  const LogWriter rival(rig.request.log);
  CHECK(contains(complaint_of([&] { rig.resume({.trials = 1}); }), "another autotune process"));
  CHECK(rig.measurers_started == 1);
}

TEST_CASE("options survive the run line") {
  const TuneOptions options{{1.5, 7}, {"a"}, "ga", 9, 2, 3.0, 4.0, {"/other.log"}};
  CHECK(to_json(options_from_json(Json::parse(to_json(options).dump()))) == to_json(options));
  CHECK_THROWS_AS(options_from_json(Json::object({{"tuner", "psychic"}})), InputError);
}

}  // namespace
}  // namespace autotune
