// What the reports say of a task whose sizes vary.
#include <doctest/doctest.h>

#include <fstream>

#include "common/temp_dir.h"
#include "log/sample_records.h"
#include "report/comparison.h"
#include "report/page.h"
#include "report/pruner.h"
#include "report/winners.h"
#include "support/text.h"

namespace autotune {
namespace {

TrialRecord trial_by_size(int64_t tile_size, Seconds small, Seconds large, int64_t most = 100,
                          const std::string& size = "m") {
  const std::vector<SizeTime> times = {{{{size, 1}}, 1, 2e9, 0.5, small},
                                       {{{size, most}}, most, 2e11, 0.5, large}};
  TrialRecord record = trial(tile_size, 1);
  record.outcome = Timing{.costs = {mean_seconds(times)}, .by_size = times, .packing = "same"};
  return record;
}

struct RangedLog {
  explicit RangedLog(const std::string& text) {
    const TempDir folder;
    std::ofstream(folder.file("log")) << text;
    analysis = analyze({folder.file("log")}, [&](const TrialRecord& each) { history.add(each); });
    read_logs({folder.file("log")}, [&](Place place, const LogLine& line) { pruner.add(place, line); });
  }

  Json best() const { return to_json(winners_of(analysis.logs), analysis.logs).at("tasks").as_array().at(0); }

  History history;
  Pruner pruner;
  Analysis analysis;
};

// Tile 1 wins, and tile 2 is the fastest at the small size, though it ranks only third.
std::string log_with_two_winners() {
  return as_lines({run_line(), trial_by_size(0, 4, 400), trial_by_size(1, 2, 10), trial_by_size(3, 2, 11),
                   trial_by_size(2, 1, 100)});
}

TEST_CASE("each timed size is reported with the config that serves it") {
  const RangedLog log(log_with_two_winners());
  const Json best = log.best();
  CHECK(best.at("config") == tile(1));
  const Json::Array& sizes = best.at("by_size").as_array();
  REQUIRE(sizes.size() == 2);
  CHECK(sizes[0].at("config") == tile(2));
  CHECK(sizes[0].at("gflops") == Json(2));
  CHECK(sizes[0].at("default_seconds") == Json(4));
  CHECK(sizes[1].at("config") == tile(1));
  CHECK(sizes[1].at("seconds") == Json(10));
  CHECK(best.at("intervals").as_array().size() == 2);
  CHECK(to_json(log.analysis).at("tasks").as_array().at(0).at("by_size") == best.at("by_size"));
  CHECK(has(to_text(log.analysis), "m=100"));
  CHECK(RangedLog(as_lines({run_line(), trial(1, 1)})).best().find("by_size") == nullptr);
}

TEST_CASE("pruning keeps the winner of every interval") {
  const RangedLog log(log_with_two_winners());
  const Excerpt excerpt = log.pruner.prune(log.analysis.logs.standings, 1);
  CHECK(excerpt.trials == 3);
  CHECK(RangedLog(excerpt.text).best().at("by_size").as_array().at(0).at("config") == tile(2));
}

TEST_CASE("means over different sizes are not compared") {
  const RangedLog old_log(as_lines({run_line(), trial_by_size(1, 1, 10)}));
  const auto status = [&](const Record& record) {
    const RangedLog new_log(as_lines({run_line(), record}));
    const Comparison comparison = compare(old_log.analysis, new_log.analysis, {.limit = 0.05});
    return to_json(comparison).at("tasks").as_array().at(0).at("status").as_string() +
           (comparison.has_regression() ? ", fails" : "");
  };
  CHECK(status(trial_by_size(1, 1, 40)) == "slower, fails");
  CHECK(status(trial_by_size(1, 1, 40, 400)) == "incomparable");
  CHECK(status(trial(1, 40)) == "incomparable");
}

TEST_CASE("the page draws speed against size, and a size's name stays text") {
  const RangedLog log(as_lines({run_line(), trial_by_size(0, 1, 10, 100, "<i>")}));
  const std::string page = to_html(log.analysis, log.history);
  CHECK(has(page, "<h2>Speed by size</h2>"));
  CHECK(has(page, "&lt;i&gt;=100: 10.0 s, 20.0 GFLOP/s"));
  CHECK_FALSE(has(page, "<i>="));
}

}  // namespace
}  // namespace autotune
