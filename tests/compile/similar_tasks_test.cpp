#include "compile/similar_tasks.h"

#include <doctest/doctest.h>

#include "log/sample_records.h"

namespace autotune::model {
namespace {

Json dense_spelling(const std::string& fields) {
  return to_json(make_task(Json::parse(R"({"op": "matmul", "k": 64, "constant_b": true, )" + fields + "}")));
}

// The time in the log of the task whose records it takes: 1 for the first, 2 for the second, and 0 for none.
Seconds donor_of(const std::string& wanted, const SizeValues& usual = {}) {
  const std::vector logged{dense_spelling(R"("m": 16, "n": 32)"),
                           dense_spelling(R"("m": {"from": 200, "to": 900}, "n": 32, "epilogue": ["relu"])")};
  const RunRecord run = run_line();
  Standings standings;
  Seconds seconds = 0;
  for (const Json& spelling : logged) {
    const Task task = make_task(spelling);
    const auto space = make_schedule_space(task.compute, run.device, run.cache);
    TrialRecord record = trial(0, ++seconds, task.key);
    record.target = identity_of(run.device, run.cache);
    record.config = space->config_of(space->default_point());
    record.space_version = kSpaceVersion;
    standings.add(record);
  }
  const Task task = make_task(dense_spelling(wanted));
  const Tuning tuning = tuning_by_similar_tasks({.tasks = {task}}, usual, logged, run.device, {standings, {}},
                                                Rounding::kChecked);
  return tuning.choices.at(task.key).seconds.value_or(0);
}

TEST_CASE("a task takes the records of the nearest that has its weights' shape") {
  CHECK(donor_of(R"("m": 16, "n": 32)") == 1);
  CHECK(donor_of(R"("m": 20, "n": 32, "epilogue": ["bias"])") == 1);
  CHECK(donor_of(R"("m": 16, "n": 32, "dtype": "float16")") == 1);
  CHECK(donor_of(R"("m": 300, "n": 32)") == 2);
  CHECK(donor_of(R"("m": {"from": 1, "to": 65536}, "n": 32)", {{"m", 10}}) == 1);
  CHECK(donor_of(R"("m": {"from": 1, "to": 65536}, "n": 32)", {{"m", 1000}}) == 2);
}

TEST_CASE("it takes none from other weights, another math or a size far away") {
  CHECK(donor_of(R"("m": 16, "n": 48)") == 0);
  CHECK(donor_of(R"("m": 16, "n": 32, "math": "bfloat16")") == 0);
  CHECK(donor_of(R"("m": 50000, "n": 32)") == 0);
}

}  // namespace
}  // namespace autotune::model
