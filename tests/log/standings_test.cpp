#include "log/standings.h"

#include <doctest/doctest.h>

#include "sample_records.h"

namespace autotune {
namespace {

using Tiles = std::vector<int64_t>;

Standing standing_after(const std::vector<Record>& records) {
  Standings standings;
  for (const Record& record : records) standings.add(record);
  return *standings.find("conv", "cpu");
}

Tiles ranking_after(const std::vector<Record>& records) {
  const Standing standing = standing_after(records);
  const std::vector<const Result*> ranking = standing.ranking();
  CHECK(standing.best() == (ranking.empty() ? nullptr : ranking.front()));
  Tiles tiles;
  for (const Result* result : ranking) tiles.push_back(result->config.at("tile").as_int());
  return tiles;
}

TrialRecord in_version(int version, TrialRecord record) {
  record.space_version = version;
  return record;
}

TEST_CASE("trials rank by time, each config once, and a failure not at all") {
  CHECK(ranking_after({trial(0, 3), failed_trial(1), trial(2, 1), trial(3, 2), trial(3, 4)}) ==
        Tiles{2, 3, 0});
  CHECK(ranking_after({failed_trial(0)}).empty());
}

TEST_CASE("a final outranks the trials before it, and gives the times") {
  const std::vector<Record> records = {trial(0, 9), trial(1, 1), trial(2, 2), trial(3, 3),
                                       final_of({{1, 6}, {2, 5}, {0, 8}})};
  CHECK(ranking_after(records) == Tiles{2, 1, 0, 3});
  CHECK(standing_after(records).best_seconds() == 5);
  CHECK(standing_after(records).default_seconds() == 8);
}

TEST_CASE("a later trial displaces the winner only by beating both of its times") {
  CHECK(ranking_after({trial(1, 2), final_of({{1, 4}}), trial(2, 3)}) == Tiles{1, 2});
  CHECK(ranking_after({trial(1, 4), final_of({{1, 2}}), trial(2, 3)}) == Tiles{1, 2});
  CHECK(ranking_after({trial(1, 2), final_of({{1, 4}}), trial(2, 3), trial(3, 1)}) == Tiles{3, 1, 2});
}

TEST_CASE("a later final that meets the old leader overrules the earlier one") {
  CHECK(ranking_after({trial(1, 1), trial(2, 2), final_of({{1, 1}, {2, 2}}), run_line(), trial(3, 3),
                       final_of({{1, 6}, {3, 5}})}) == Tiles{3, 1, 2});
}

TEST_CASE("a config that fails in a final loses its results, and the rest keep their order") {
  FinalRecord final = final_of({{3, 5}});
  final.failed = {tile(1)};
  const std::vector<Record> records = {trial(1, 1), trial(0, 9), trial(2, 2), final_of({{1, 1}, {2, 2}}),
                                       run_line(),  trial(3, 3), final};
  CHECK(ranking_after(records) == Tiles{2, 3, 0});
  CHECK(standing_after(records).default_seconds() == 9);
  final.finalists.clear();
  CHECK(ranking_after({trial(1, 1), final}).empty());
}

TrialRecord wrong_trial(int64_t size) {
  TrialRecord record = trial(size, 1);
  record.outcome = Failure{ErrorNo::kWrongAnswer, Blame::kConfig, "y[0] is 1"};
  return record;
}

TEST_CASE("a config that was wrong once never wins, whatever came before or after") {
  CHECK(ranking_after({trial(1, 1), trial(2, 2), wrong_trial(1)}) == Tiles{2});
  CHECK(ranking_after({wrong_trial(1), run_line(), trial(1, 1), trial(2, 2)}) == Tiles{2});
  CHECK(ranking_after({wrong_trial(1), trial(2, 2), final_of({{1, 1}, {2, 2}})}) == Tiles{2});
  CHECK(ranking_after({trial(1, 1), trial(2, 2), final_of({{1, 1}, {2, 2}}), wrong_trial(1)}) == Tiles{2});
  CHECK(standing_after({trial(0, 1), trial(2, 2), wrong_trial(0)}).default_seconds() == std::nullopt);
}

TEST_CASE("nor does its machine code, under another config") {
  TrialRecord wrong = wrong_trial(1);
  TrialRecord alias = trial(3, 1);
  wrong.binary = alias.binary = "00ff";
  CHECK(ranking_after({wrong, alias, trial(2, 2)}) == Tiles{2});
  CHECK(ranking_after({alias, trial(2, 2), wrong}) == Tiles{2});
}

TEST_CASE("a wrong answer counts on the whole chip, but not on another or in another space version") {
  const auto on = [](const std::string& target, TrialRecord record) {
    record.target = target;
    return record;
  };
  Standings standings;
  standings.add(on("cpu/a/avx2/2t/warm", wrong_trial(1)));
  for (const char* target : {"cpu/a/avx2/1t/cold", "cpu/b/avx2/2t/warm"})
    standings.add(on(target, trial(1, 1)));
  CHECK(standings.find("conv", "cpu/a/avx2/1t/cold")->best() == nullptr);
  CHECK(standings.find("conv", "cpu/b/avx2/2t/warm")->best() != nullptr);
  CHECK(ranking_after({wrong_trial(1), in_version(2, trial(1, 1))}) == Tiles{1});
}

TEST_CASE("joined logs give the better winner, in either order") {
  const std::vector<Record> good = {run_line(), trial(0, 9), trial(1, 2), final_of({{1, 3}, {0, 9}})};
  const std::vector<Record> lucky = {run_line(), trial(0, 9), trial(2, 1), final_of({{2, 5}, {0, 9}})};
  for (auto [joined, second] : {std::pair(good, lucky), std::pair(lucky, good)}) {
    joined.insert(joined.end(), second.begin(), second.end());
    CHECK(ranking_after(joined) == Tiles{1, 2, 0});
  }
}

TEST_CASE("a final means the same without the trials around it") {
  const FinalRecord final =
      standing_after({trial(0, 3), trial(1, 1)}).final_record({{tile(0), {{4}}}, {tile(1), {{2}}}}, 0);
  const Standing alone = standing_after({final});
  CHECK(alone.best_seconds() == 2);
  CHECK(alone.default_seconds() == 4);
  CHECK(alone.space_version() == 1);
}

TEST_CASE("only the newest space version counts, wherever it stands") {
  CHECK(ranking_after({trial(1, 1), in_version(2, trial(2, 5)), trial(3, 1)}) == Tiles{2});
  CHECK(ranking_after({trial(1, 1), in_version(2, failed_trial(2))}).empty());
  CHECK(ranking_after({trial(1, 2), in_version(0, trial(2, 1))}) == Tiles{2, 1});
}

TEST_CASE("targets are kept apart") {
  TrialRecord elsewhere = trial(2, 1);
  elsewhere.target = "board";
  CHECK(ranking_after({trial(1, 2), elsewhere}) == Tiles{1});
}

}  // namespace
}  // namespace autotune
