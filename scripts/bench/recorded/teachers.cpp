#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "recorded/comparisons.h"
#include "search/tuners.h"
#include "support/table.h"

namespace autotune::bench {
namespace {

constexpr size_t kTaughtTrials = 50;
constexpr size_t kLogTrials = 200;
constexpr Seeds kLogSeeds = {.first = 1'000'000, .count = 20};

std::vector<Trials> logs_of(const Recording& teacher) {
  std::vector<Trials> logs(kLogSeeds.count);
  for (size_t i = 0; i < logs.size(); ++i)
    logs[i] = teacher.search(tuner_named(tuner_names()[0]), kLogSeeds.first + i, kLogTrials);
  return logs;
}

std::vector<Trials> reversed(std::vector<Trials> logs) {
  for (Trials& log : logs) {
    for (Observation& trial : log) {
      if (trial.seconds) trial.seconds = 1 / *trial.seconds;
    }
  }
  return logs;
}

std::vector<Trials> shuffled(std::vector<Trials> logs) {
  Random random(0);
  for (Trials& log : logs) {
    for (size_t i = 1; i < log.size(); ++i) std::swap(log[i].seconds, log[random.below(i + 1)].seconds);
  }
  return logs;
}

// The logs teach in turn. The mean gain over the same seeds alone, and its standard error.
std::string gain_from(const std::vector<Trials>& logs, const Recording& pupil,
                      const std::vector<double>& alone) {
  const auto taught = [&](const Space& space, uint64_t seed) {
    std::unique_ptr<Tuner> tuner = tuner_named(tuner_names()[0])(space, seed);
    tuner->hint(logs[seed % logs.size()]);
    return tuner;
  };
  const int seeds = static_cast<int>(alone.size());
  std::vector<double> gains = pupil.fractions(taught, {.count = seeds}, {kTaughtTrials})[0];
  std::ranges::transform(gains, alone, gains.begin(), std::minus());
  const double gain = mean_of(gains);
  double squares = 0;
  for (const double one : gains) squares += (one - gain) * (one - gain);
  return fmt::format("{:+.3f} ({:.3f})", gain, std::sqrt(squares) / seeds);
}

}  // namespace

void compare_teachers(const Recordings& recordings, int seeds) {
  Table table({{"space", Table::Align::kLeft},
               {"teacher", Table::Align::kLeft},
               {"alone"},
               {fmt::format("log of {}", kLogTrials)},
               {"whole table"},
               {"log reversed"},
               {"log shuffled"}});
  std::vector<std::vector<Trials>> logs(recordings.size());
  for (const Recording& pupil : recordings) {
    std::vector<double> alone;
    for (size_t t = 0; t < recordings.size(); ++t) {
      const Recording& teacher = recordings[t];
      if (&teacher == &pupil || !teacher.has_configs_of(pupil)) continue;
      if (logs[t].empty()) logs[t] = logs_of(teacher);
      if (alone.empty())
        alone = pupil.fractions(tuner_named(tuner_names()[0]), {.count = seeds}, {kTaughtTrials})[0];
      const auto gain = [&](const std::vector<Trials>& from) { return gain_from(from, pupil, alone); };
      table.add({pupil.name(), teacher.name(), fmt::format("{:.3f}", mean_of(alone)), gain(logs[t]),
                 gain({teacher.whole_table()}), gain(reversed(logs[t])), gain(shuffled(logs[t]))});
    }
  }
  fmt::print(
      "What a teacher adds to the fraction after {} trials (and the standard error), over {} seeds\n\n{}\n",
      kTaughtTrials, seeds, table.text());
}

}  // namespace autotune::bench
