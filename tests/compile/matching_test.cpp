#include "compile/matching.h"

#include <doctest/doctest.h>

#include "log/sample_records.h"
#include "schedule/schedule.h"

namespace autotune {
namespace {

TEST_CASE("a task is a hit only if this program can honour the log's winner") {
  const Task task = make_task(Json::parse(R"({"name": "dense", "op": "matmul", "m": 8, "n": 8, "k": 8})"));
  const RunRecord run = run_line();
  const auto space = make_schedule_space(task.compute, run.device, run.cache);
  TrialRecord record = trial(0, 1, task.key);
  record.name = task.name;
  record.config = space->config_of(space->default_point());
  record.space_version = kSpaceVersion;

  Match::Status expected = Match::Status::kStale;
  SUBCASE("as tuned") { expected = Match::Status::kHit; }
  SUBCASE("another space version") { record.space_version = kSpaceVersion + 1; }
  SUBCASE("a config outside the space") { record.config.set("no_such_knob", 1); }
  SUBCASE("its name on another definition") { record.task = "another key"; }
  SUBCASE("only failures") {
    record.outcome = Failure{};
    expected = Match::Status::kMissing;
  }
  SUBCASE("only on another target") {
    record.target = "board";
    expected = Match::Status::kMissing;
  }

  Standings standings;
  standings.add(record);
  const Match match = match_task(task, run.target, standings, &run);
  CHECK(match.status == expected);
  CHECK(match.reason.empty() == (expected == Match::Status::kHit));
}

}  // namespace
}  // namespace autotune
