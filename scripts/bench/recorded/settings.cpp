#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "recorded/comparisons.h"
#include "search/bayesian_tuner.h"
#include "support/table.h"

namespace autotune::bench {
namespace {

constexpr size_t kJudgedTrials = 100;
// Apart from those that are reported.
constexpr Seeds kChoosingSeeds = {.first = 2'000'000, .count = 60};

// Each idea is also here switched off, so that the other spaces have to speak for it.
std::vector<BayesianSettings> candidate_settings() {
  std::vector<BayesianSettings> all;
  for (const auto& [penalty, count] :
       {std::pair<double, double>{0, INFINITY}, {0.1, 2}, {0.1, 32}, {0.2, 2}, {0.2, 32}}) {
    for (const double narrow_share : {0.0, 0.1}) {
      for (const double power : {1.0, 2.0}) {
        for (const auto& [first, last] : {std::pair{3.25, 3.25}, {2.6, 4.2}, {3.4, 5.0}})
          all.push_back({penalty, count, narrow_share, power, first, last});
      }
    }
  }
  return all;
}

std::string text_of(const BayesianSettings& s) {
  return fmt::format("{} {} {} {} {} {}", s.odd_size_penalty, s.largest_count, s.narrow_share, s.rank_power,
                     s.first_optimism, s.last_optimism);
}

double fraction_with(const BayesianSettings& settings, const Recording& recording, Seeds seeds) {
  const auto make = [&](const Space& space, uint64_t seed) {
    return std::make_unique<BayesianTuner>(space, seed, settings);
  };
  return mean_of(recording.fractions(make, seeds, {kJudgedTrials})[0]);
}

// Files are named KERNEL-DEVICE.
std::string kernel_of(const Recording& recording) {
  return recording.name().substr(0, recording.name().find('-'));
}

// Every candidate's result on every space that is not easy.
class SettingScores {
 public:
  explicit SettingScores(const Recordings& recordings) {
    for (const Recording& recording : recordings) {
      if (recording.is_easy()) continue;
      auto& [scored, row] = rows_.emplace_back(&recording, std::vector<double>());
      for (const BayesianSettings& settings : candidates_)
        row.push_back(fraction_with(settings, *scored, kChoosingSeeds));
    }
  }

  size_t count() const { return candidates_.size(); }

  const BayesianSettings& best_without(const std::function<bool(const Recording&)>& is_left_out) const {
    std::vector<double> sums(candidates_.size());
    for (const auto& [recording, row] : rows_) {
      if (!is_left_out(*recording)) std::ranges::transform(sums, row, sums.begin(), std::plus());
    }
    return candidates_[std::ranges::max_element(sums) - sums.begin()];
  }

 private:
  std::vector<BayesianSettings> candidates_ = candidate_settings();
  std::vector<std::pair<const Recording*, std::vector<double>>> rows_;
};

}  // namespace

void compare_settings(const Recordings& recordings, int seeds) {
  const SettingScores scores(recordings);
  Table table({{"space", Table::Align::kLeft},
               {"without the space"},
               {"settings", Table::Align::kLeft},
               {"without its kernel"},
               {"settings", Table::Align::kLeft}});
  struct Figures {
    std::vector<double> without_space, without_kernel;
  };
  Figures hard;
  Figures all;
  for (const Recording& recording : recordings) {
    const BayesianSettings& first = scores.best_without([&](const Recording& r) { return &r == &recording; });
    const BayesianSettings& second =
        scores.best_without([&](const Recording& r) { return kernel_of(r) == kernel_of(recording); });
    const double without_space = fraction_with(first, recording, {.count = seeds});
    const double without_kernel =
        &first == &second ? without_space : fraction_with(second, recording, {.count = seeds});
    table.add({recording.name() + (recording.is_easy() ? " (easy)" : ""),
               fmt::format("{:.3f}", without_space), text_of(first), fmt::format("{:.3f}", without_kernel),
               text_of(second)});
    for (Figures* figures : {&hard, &all}) {
      if (figures == &hard && recording.is_easy()) continue;
      figures->without_space.push_back(without_space);
      figures->without_kernel.push_back(without_kernel);
    }
  }
  const auto add_mean = [&](const std::string& title, const Figures& figures) {
    table.add({title, fmt::format("{:.4f}", mean_of(figures.without_space)), "",
               fmt::format("{:.4f}", mean_of(figures.without_kernel)), ""});
  };
  if (!hard.without_space.empty())
    add_mean(fmt::format("mean of {}, not easy", hard.without_space.size()), hard);
  add_mean("mean of all", all);
  fmt::print(
      "The mean fraction after {} trials, over {} seeds, with the best of {} settings on the other "
      "spaces\n\n{}\n"
      "Settings are in the order of BayesianSettings.\nBest on all spaces: {}\nIn use:             {}\n",
      kJudgedTrials, seeds, scores.count(), table.text(),
      text_of(scores.best_without([](const Recording&) { return false; })), text_of({}));
}

}  // namespace autotune::bench
