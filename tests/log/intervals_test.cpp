#include "log/intervals.h"

#include <doctest/doctest.h>

#include "log/reader.h"
#include "sample_records.h"

namespace autotune {
namespace {

using Borders = std::vector<std::pair<int64_t, int64_t>>;  // the least work, and the tile

// At 1, 100 and `largest` rows.
Timing over_rows(const std::vector<Seconds>& times, const std::string& packing = "a",
                 int64_t largest = 10000) {
  Timing timing{.packing = packing};
  for (const int64_t rows : {int64_t{1}, int64_t{100}, largest})
    timing.by_size.push_back({{{"rows", rows}}, rows, 2.0, 1.0 / 3, times[timing.by_size.size()]});
  timing.costs = {mean_seconds(timing.by_size)};
  return timing;
}

TrialRecord ranged_trial(int64_t size, const Timing& timing) {
  TrialRecord record = trial(size, 1);
  record.outcome = timing;
  return record;
}

// By way of their lines.
Standings standings_from(const std::vector<Record>& records) {
  Standings standings;
  for (const Record& record : records) standings.add(parse_line(to_line(record)).record.value());
  return standings;
}

Borders borders_after(const std::vector<Record>& records) {
  const Standings standings = standings_from(records);
  Borders borders;
  for (const auto& [least_work, result] : intervals_of(standings.all().front().ranking()))
    borders.emplace_back(least_work, result->config.at("tile").as_int());
  return borders;
}

Config winner_after(const std::vector<Record>& records) {
  return standings_from(records).all().front().best()->config;
}

TEST_CASE("a config gets an interval where it is clearly faster and packs as the winner does") {
  const TrialRecord winner = ranged_trial(0, over_rows({2, 10, 100}));
  CHECK(borders_after({winner, ranged_trial(1, over_rows({1, 20, 300}))}) == Borders{{0, 1}, {11, 0}});
  CHECK(borders_after({winner, ranged_trial(1, over_rows({9, 20, 50}))}) == Borders{{0, 0}, {1001, 1}});
  CHECK(borders_after({winner, ranged_trial(1, over_rows({1.9, 20, 300}))}).empty());
  CHECK(borders_after({winner, ranged_trial(1, over_rows({1, 20, 300}, "b"))}).empty());
}

TEST_CASE("after a final, only its times decide the intervals") {
  const FinalRecord final{
      "conv", "cpu", {{tile(0), over_rows({2, 10, 100})}, {tile(2), over_rows({9, 20, 90})}}};
  CHECK(borders_after({ranged_trial(1, over_rows({1, 20, 300})), final}) == Borders{{0, 0}, {1001, 2}});
}

TEST_CASE("only times at the latest sizes compete, and a wrong answer holds at all") {
  std::vector<Record> records = {ranged_trial(1, over_rows({1, 1, 1})), ranged_trial(2, over_rows({2, 2, 2})),
                                 ranged_trial(3, over_rows({9, 9, 9}, "a", 500))};
  CHECK(winner_after(records) == tile(3));
  TrialRecord wrong = trial(1, 1);
  wrong.outcome = Failure{ErrorNo::kWrongAnswer, Blame::kConfig};
  records.insert(records.end(), {wrong, ranged_trial(4, over_rows({5, 5, 5}))});
  CHECK(winner_after(records) == tile(2));
}

}  // namespace
}  // namespace autotune
