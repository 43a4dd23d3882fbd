#include "recorded/recording.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <numeric>

#include "search/tuners.h"
#include "support/lines.h"

namespace autotune::bench {
namespace {

Seconds best_of(const Trials& trials, size_t budget) {
  Seconds best = INFINITY;
  for (size_t i = 0; i < std::min(budget, trials.size()); ++i)
    best = std::min(best, trials[i].seconds.value_or(INFINITY));
  return best;
}

}  // namespace

MakeTuner tuner_named(const std::string& name) {
  return [name](const Space& space, uint64_t seed) { return TunerFactory(name).make(space, seed); };
}

Recording::Recording(const std::filesystem::path& path)
    : name_(path.stem()), space_(read_text(path, SIZE_MAX)), optimum_(best_of(whole_table(), SIZE_MAX)) {
  is_easy_ = mean_of(fractions(tuner_named("random"), {.count = 200}, {50})[0]) > 0.98;
}

Observation Recording::observe(const Point& point) const {
  const RecordedSpace::Result& result = space_.look_up(point);
  return {point,
          result.status == RecordedSpace::Result::Status::kOk ? std::optional(result.seconds) : std::nullopt};
}

Trials Recording::whole_table() const {
  Trials trials;
  for (const Point& point : space_.members()) trials.push_back(observe(point));
  return trials;
}

Trials Recording::search(const MakeTuner& make, uint64_t seed, size_t budget, Seconds enough) const {
  const std::unique_ptr<Tuner> tuner = make(space_, seed);
  Trials trials;
  while (trials.size() < budget && best_of(trials, budget) > enough) {
    const std::vector<Point> batch =
        tuner->propose(trials.empty() ? 1 : std::min(tuner->preferred_batch(), budget - trials.size()));
    if (batch.empty()) break;
    for (const Point& point : batch) tuner->tell(trials.emplace_back(observe(point)));
  }
  return trials;
}

std::vector<std::vector<double>> Recording::fractions(const MakeTuner& make, Seeds seeds,
                                                      const std::vector<size_t>& budgets) const {
  std::vector<std::vector<double>> found(budgets.size(), std::vector<double>(seeds.count));
  const auto every_other = [&](int first) {
    for (int i = first; i < seeds.count; i += 2) {
      const Trials trials = search(make, seeds.first + i, budgets.back(), optimum_);
      for (size_t b = 0; b < budgets.size(); ++b) found[b][i] = optimum_ / best_of(trials, budgets[b]);
    }
  };
  std::future<void> odd = std::async(std::launch::async, every_other, 1);
  every_other(0);
  odd.get();
  return found;
}

double mean_of(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

}  // namespace autotune::bench
