#include "search/sharing.h"

#include <doctest/doctest.h>

namespace autotune {
namespace {

SearchStats after(int trials, std::optional<Seconds> seconds, int64_t count = 1, Seconds trial_cost = 0.03) {
  SearchStats stats(count);
  for (int i = 0; i < trials; ++i) stats.record(seconds);
  stats.charge(trials * trial_cost);
  return stats;
}

std::optional<size_t> next(const SearchStats& a, const SearchStats& b,
                           StopRule stop_rule = StopRule::kSpendAll) {
  const SearchStats* tasks[] = {&a, &b};
  return next_task(tasks, stop_rule);
}

TEST_CASE("a task with no trial goes first, then one with no success") {
  CHECK(next(after(1, 1.0, 100), SearchStats(1)) == 1);
  CHECK(next(after(9, 1e-3), after(9, std::nullopt)) == 1);
}

TEST_CASE("the batch goes where count x time has most to gain for each second") {
  CHECK(next(after(9, 1e-3), after(9, 2e-3)) == 1);
  CHECK(next(after(9, 1e-3, 3), after(9, 2e-3)) == 0);
  CHECK(next(after(9, 1e-3), after(9, 2e-3, 1, 0.3)) == 0);
  CHECK(next(after(9, 1e-3), after(50, 2e-3)) == 0);

  SearchStats improving = after(39, 1.2e-3);
  improving.record(1e-3);
  CHECK(next(after(39, 1e-3), improving) == 1);
}

TEST_CASE("converged and closed tasks give their share back") {
  const SearchStats converged = after(70, 2e-3);
  SearchStats searching = after(20, 1.1e-3);
  for (int i = 0; i < 50; ++i) searching.record(1e-3);
  searching.charge(50 * 0.03);
  CHECK(converged.converged());
  CHECK(next(converged, searching) == 1);

  searching.close();
  CHECK(next(converged, searching) == 0);
  CHECK_FALSE(next(converged, searching, StopRule::kWhileTrialsPay));
  CHECK_FALSE(next(searching, searching));
}

TEST_CASE("with no budget, a network of 25 tasks is tuned for about a minute") {
  std::vector<SearchStats> all_stats;
  for (int i = 0; i < 25; ++i) all_stats.emplace_back(1 + i % 5);
  std::vector<const SearchStats*> tasks;
  for (const SearchStats& stats : all_stats) tasks.push_back(&stats);

  Seconds spent = 0;
  while (const std::optional<size_t> task = next_task(tasks, StopRule::kWhileTrialsPay)) {
    SearchStats& stats = all_stats[*task];
    stats.record(1e-3 * (1 + 2 / (static_cast<double>(stats.trials()) + 8)));
    stats.charge(0.03);
    spent += 0.03;
  }
  CHECK(spent > 40);
  CHECK(spent < 90);
}

TEST_CASE("even shares level the tasks, whatever their times") {
  const SearchStats small = after(2, 1e-6, 1, 0.5);
  const SearchStats large = after(5, 1.0, 1, 0.01);
  const SearchStats ahead = after(40, 1.0);
  const SearchStats* tasks[] = {&large, &small, &ahead};
  CHECK(next_task(tasks, StopRule::kSpendAll, Sharing::kEvenTrials) == 1);
  CHECK(next_task(tasks, StopRule::kSpendAll, Sharing::kEvenTime) == 0);
  CHECK(even_share(tasks, 1, 9) == 6);
  CHECK(even_share(tasks, 1, 2) == 2);
}

}  // namespace
}  // namespace autotune
