#include <doctest/doctest.h>

#include <fstream>

#include "common/temp_dir.h"
#include "log/sample_records.h"
#include "report/analysis.h"
#include "report/pruner.h"
#include "report/winners.h"

namespace autotune {
namespace {

using Kind = Verdict::Kind;

struct ReadLog {
  explicit ReadLog(const std::string& text) {
    const TempDir folder;
    std::ofstream(folder.file("log")) << text;
    logs =
        read_logs({folder.file("log")}, [&](Place place, const LogLine& line) { pruner.add(place, line); });
  }

  Excerpt pruned(int64_t keep) const { return pruner.prune(logs.standings, keep); }

  Pruner pruner;
  Logs logs;
};

// A letter a trial: its task, in upper case if it failed.
Verdict verdict_of(const std::string& history) {
  Tally tally;
  int64_t line = 0;
  for (const char letter : history) {
    const std::string task(1, static_cast<char>(std::tolower(letter)));
    ++line;
    tally.add(task[0] == letter ? trial(line, 1, task) : failed_trial(line, task), {0, line});
  }
  return judge(tally);
}

TEST_CASE("the verdict follows which trials failed, and in what order") {
  CHECK(verdict_of("abab").kind == Kind::kHealthy);
  CHECK(verdict_of("aAbBaBAAbAB").kind == Kind::kHealthy);
  CHECK(verdict_of("ABABABAB").kind == Kind::kEnvironment);
  CHECK(verdict_of("aaaaaaBBBBBBBBBBBB").kind == Kind::kTask);
  CHECK(verdict_of("aaaaaaBBBBBBBBBBBB").message.starts_with("b never succeeded in 12 trials"));
  const Verdict stuck = verdict_of("abAbabABABABABAB");
  CHECK(stuck.kind == Kind::kStuck);
  CHECK(stuck.since->line == 7);
}

TEST_CASE("the verdict claims nothing on thin evidence") {
  CHECK(verdict_of("").kind == Kind::kUnknown);
  CHECK(verdict_of("AA").kind == Kind::kUnknown);
  CHECK(verdict_of("aAaAB").kind == Kind::kUnknown);
  CHECK(verdict_of("AAAAaAAAAaAAAAaAAAAAAAA").kind == Kind::kHealthy);
}

TEST_CASE("a run that stops at a fault of the environment is stuck, unless it goes on to its end") {
  Tally tally;
  TrialRecord lost = failed_trial(3);
  lost.outcome = Failure{ErrorNo::kDeviceRun, Blame::kEnvironment, "the device is gone"};
  int64_t line = 0;
  for (const TrialRecord& each : {trial(0, 1), trial(1, 1), failed_trial(2), lost})
    tally.add(each, {0, ++line});
  CHECK(judge(tally).kind == Kind::kStuck);
  CHECK(judge(tally).since->line == 4);
  tally.add(EndRecord{}, {0, ++line});
  CHECK(judge(tally).kind == Kind::kHealthy);
}

TrialRecord wrong_trial(int64_t size, const std::string& task) {
  TrialRecord wrong = failed_trial(size, task);
  wrong.outcome = Failure{ErrorNo::kWrongAnswer, Blame::kConfig, "y[0] is 1"};
  return wrong;
}

Verdict verdict_on(const std::vector<Record>& records) {
  const TempDir folder;
  std::ofstream(folder.file("log")) << as_lines(records);
  return analyze({folder.file("log")}).verdict;
}

TEST_CASE("wrong answers are never healthy, and are not taken for a broken device") {
  CHECK(verdict_on({trial(0, 1, "a"), wrong_trial(1, "a"), trial(2, 1, "a")}).kind == Kind::kWrong);
  std::vector<Record> all_wrong;
  std::vector<Record> ends_wrong;
  for (int64_t size = 0; size < 40; ++size) {
    all_wrong.emplace_back(wrong_trial(size, "a"));
    ends_wrong.emplace_back(size < 20 ? trial(size, 1, "a") : wrong_trial(size, "a"));
  }
  CHECK(verdict_on(all_wrong).kind == Kind::kWrong);
  CHECK(verdict_on(ends_wrong).kind == Kind::kWrong);

  FinalRecord final = final_of({{0, 1}});
  final.failed = {trial(1, 1).config};
  CHECK(verdict_on({trial(0, 1), trial(1, 1), final}).kind == Kind::kWrong);
}

TEST_CASE("only the present version of a kernel is judged") {
  std::vector<Record> records;
  const auto run = [&](const std::string& key, int64_t successes, int64_t failures) {
    RunRecord line = run_line();
    line.target = trial(0, 1).target;
    line.kernels = {{"k", key}};
    records.emplace_back(line);
    for (int64_t size = 0; size < successes + failures; ++size) {
      TrialRecord each = size < successes ? trial(size, 1, key)
                         : size % 4 == 0  ? wrong_trial(size, key)
                                          : failed_trial(size, key);
      each.name = "k";
      records.emplace_back(each);
    }
    return verdict_on(records).kind;
  };
  CHECK(run("broken", 0, 60) == Kind::kWrong);
  CHECK(run("mended", 0, 0) == Kind::kUnknown);
  CHECK(run("mended", 3, 0) == Kind::kHealthy);
  CHECK(run("dies", 40, 40) == Kind::kStuck);
  CHECK(run("mended", 0, 0) == Kind::kHealthy);
}

TEST_CASE("failures are grouped by cause, with the time that they cost, and an overcome streak is found") {
  Tally tally;
  for (int64_t line = 1; line <= 100; ++line) {
    TrialRecord each = trial(line, 1);
    each.all_cost = 2;
    const std::string at = std::to_string(line * 7);
    if (line > 40 && line <= 60)
      each.outcome = Failure{ErrorNo::kWrongAnswer, Blame::kConfig, "y[" + at + "] is -" + at + ".5e-3"};
    if (line % 30 == 1)
      each.outcome =
          Failure{ErrorNo::kHostCompile, Blame::kConfig, "In function f:\nk.c:" + at + ": error: no"};
    tally.add(each, {0, line});
  }
  const std::vector<Cause> causes = tally.ranked_causes();
  REQUIRE(causes.size() == 2);
  CHECK(causes[0].trials == 20);
  CHECK(causes[0].seconds == 40);
  CHECK(causes[1].example == "k.c:7: error: no");
  CHECK(tally.histogram.seconds_lost() == 48);
  CHECK(tally.targets[0].telling_streaks().at(0).start.line == 41);
}

// 300 trials of each task, over six knobs.
Verdict verdict_with(uint64_t seed, int tasks,
                     const std::function<ErrorNo(const Config&, Random&)>& outcome_of) {
  Random random(seed);
  Tally tally;
  for (int64_t line = 1; line <= 300 * tasks; ++line) {
    TrialRecord each = trial(0, 1, "task" + std::to_string(line % tasks));
    const int64_t unroll = int64_t{16} << random.below(8);
    each.config = Json::object({{"UNROLL", unroll},
                                {"follower", unroll > 128 && random.chance(0.9)},
                                {"x", random.between(1, 32)},
                                {"y", random.between(1, 4)},
                                {"mode", random.chance(0.3) ? "odd" : "plain"},
                                {"split", std::vector{random.between(1, 8), random.between(1, 8)}}});
    if (const ErrorNo error_no = outcome_of(each.config, random); error_no != ErrorNo::kNone)
      each.outcome = Failure{error_no, Blame::kConfig};
    tally.add(each, {0, line});
  }
  return judge(tally);
}

TEST_CASE("planted rules are found, amid noise, and a knob that only goes with the culprit is not blamed") {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    const Verdict verdict = verdict_with(seed, 1, [](const Config& config, Random& random) {
      if (config.at("UNROLL").as_int() >= 512) return ErrorNo::kBuildTimeout;
      if (config.at("mode") == Json("odd") && config.at("split").as_array()[1].as_int() <= 4)
        return ErrorNo::kWrongAnswer;
      return random.chance(0.05) ? ErrorNo::kDeviceRun : ErrorNo::kNone;
    });
    std::string text;
    for (const FailureRule& rule : verdict.rules) text += to_text(rule) + "\n";
    INFO(text);
    for (const char* expected : {"have UNROLL >= 512; all ", "mode == \"odd\"", "split[1] <= 4"})
      CHECK(text.find(expected) != std::string::npos);
    CHECK(text.find("have follower") == std::string::npos);
  }
  const auto mostly = [](const Config& config, Random&) {
    return config.at("x").as_int() > 6 ? ErrorNo::kDeviceRun : ErrorNo::kNone;
  };
  CHECK(verdict_with(0, 1, mostly).kind == Kind::kTask);
}

TEST_CASE("of 100 logs with failures at random, at most 5 get a rule") {
  int claimed = 0;
  for (int seed = 0; seed < 100; ++seed) {
    const auto at_random = [&](const Config&, Random& random) {
      return random.chance(0.02 + 0.006 * seed) ? static_cast<ErrorNo>(random.between(4, 4 + seed % 4))
                                                : ErrorNo::kNone;
    };
    claimed += verdict_with(seed, 1 + seed % 3, at_random).rules.empty() ? 0 : 1;
  }
  MESSAGE("logs with a false rule: ", claimed);
  CHECK(claimed <= 5);
}

TEST_CASE("totals weigh by count, and targets are compared on the tasks that they share") {
  TrialRecord thrice = trial(0, 2);
  thrice.count = 3;
  TrialRecord elsewhere = thrice;
  elsewhere.target = "board";
  elsewhere.outcome = Timing{{5}};
  const ReadLog log(as_lines({thrice, trial(1, 1, "dense"), failed_trial(0, "pool"), elsewhere}));
  const Json report = to_json(winners_of(log.logs), log.logs);
  const Json::Array& totals = report.at("totals").as_array();
  CHECK(totals[0].at("seconds").as_number() == 7);
  CHECK(totals[0].at("default_seconds").is_null());
  CHECK(totals[0].at("shared_seconds").as_number() == 6);
  CHECK(totals[1].at("shared_seconds").as_number() == 15);
  CHECK(report.at("missing").as_array()[0].at("name").as_string() == "pool");
}

TEST_CASE("pruning keeps K trials when a final speaks for the default") {
  const FinalRecord final = final_of({{1, 3}, {2, 2}, {0, 9}});
  const ReadLog log(as_lines(
      {run_line(), trial(0, 9), trial(1, 1), failed_trial(4), trial(2, 2), trial(3, 3), final, EndRecord{}}));
  CHECK(log.pruned(1).text == as_lines({run_line(), trial(2, 2), final, EndRecord{}}));
  CHECK(log.pruned(2).text == as_lines({run_line(), trial(1, 1), trial(2, 2), final, EndRecord{}}));
}

TEST_CASE("pruning keeps the default's trial where no final has it, and a failure where nothing ran") {
  const ReadLog log(
      as_lines({trial(0, 9), trial(1, 1), trial(2, 2), failed_trial(0, "pool"), failed_trial(1, "pool")}));
  CHECK(log.pruned(1).text == as_lines({trial(0, 9), trial(1, 1), failed_trial(1, "pool")}));
}

TEST_CASE("a task whose results have all left its space stays missing when it is pruned") {
  RunRecord narrowed = run_line();
  narrowed.versions["conv"] = {.default_config = tile(2), .outside = {tile(1)}};
  const ReadLog pruned(ReadLog(as_lines({trial(1, 1), narrowed})).pruned(1).text);
  CHECK(winners_of(pruned.logs).missing.at(0).reason ==
        "none of its measured configs is in the space any more");
}

TEST_CASE("pruning drops an idle run, but not the last one") {
  const ReadLog log(as_lines({run_line(), trial(0, 1), EndRecord{1}, run_line(), EndRecord{2}, run_line()}));
  CHECK(log.pruned(1).text == as_lines({run_line(), trial(0, 1), EndRecord{1}, run_line()}));
}

TEST_CASE("pruning copies what it cannot read, but for an unfinished last line") {
  const std::string text = to_line(trial(0, 1)) + "\r\ngarbage\n{\"v\":2}\n{\"v\":1,\"type\":\"note\"}\n";
  CHECK(ReadLog(text + "{\"v\":1,\"ty").pruned(1).text == text);
}

std::vector<Record> random_records(Random& random) {
  std::vector<Record> records = {trial(0, 1 + random.uniform())};
  const auto entry = [&] { return std::pair(random.between(0, 7), 1 + random.uniform()); };
  for (int64_t left = random.between(0, 25); left > 0; --left) {
    const auto [size, seconds] = entry();
    switch (random.below(8)) {
      case 0: records.emplace_back(run_line()); break;
      case 1: records.emplace_back(final_of({entry(), entry(), entry()})); break;
      case 2: records.emplace_back(failed_trial(size)); break;
      default: records.emplace_back(trial(size, seconds));
    }
  }
  return records;
}

TEST_CASE("pruning any log changes no winner and no time") {
  for (uint64_t seed = 0; seed < 400; ++seed) {
    Random random(seed);
    const ReadLog whole(as_lines(random_records(random)));
    const ReadLog pruned(whole.pruned(random.between(1, 3)).text);
    const Standing& before = whole.logs.standings.all().front();
    const Standing& after = pruned.logs.standings.all().front();
    CAPTURE(seed);
    CHECK(after.best()->config.dump() == before.best()->config.dump());
    CHECK(after.best_seconds() == before.best_seconds());
    CHECK(after.default_seconds() == before.default_seconds());
  }
}

}  // namespace
}  // namespace autotune
