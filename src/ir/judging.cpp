#include "ir/judging.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "ir/expectation.h"
#include "support/interrupt.h"

namespace autotune {
namespace {

// Near a pole a large nudge leaps over the values that a right kernel gives, hence the small ones.
constexpr std::array kNudges = {1e-4, 1e-7, 1e-5, 1e-6};
constexpr double kFunctionError = 0x1p-21;
constexpr double kLeapInTolerances = 100;
// A round may fail to clear a right element, when its nudges happen to cancel.
constexpr int kMostRounds = 20;
constexpr size_t kTooManyForChance = 8;

// The values that the reference has given an element so far.
struct Suspect {
  int64_t position = 0;
  double expected = 0;
  double least = 0;
  double most = 0;
};

class Judge {
 public:
  Judge(const Compute& compute, TensorId output, const Elements& found, int threads)
      : compute_(compute), output_(output), dtype_(found.dtype()), found_(found), threads_(threads) {}

  void hear_truth(const TensorValues& arguments, Arithmetic arithmetic) {
    const Elements truth = evaluate(compute_, arguments, arithmetic);
    tolerance_ = tolerance_for(compute_, output_, truth.floats(), arguments, threads_, throw_if_interrupted);
    for (int64_t i = 0; i < truth.size(); ++i) {
      const double value = truth.number(i);
      if (Suspect suspect{i, value, value, value}; !is_cleared_by(truth, suspect))
        suspects_.push_back(suspect);
    }
  }

  void hear(const Compute& variant, TensorValues arguments, Arithmetic arithmetic) {
    if (suspects_.empty()) return;
    const Elements values = evaluate(variant, std::move(arguments), arithmetic);
    size_t kept = 0;
    for (Suspect& suspect : suspects_) {
      if (!is_cleared_by(values, suspect)) suspects_[kept++] = suspect;
    }
    suspects_.resize(kept);
  }

  const std::vector<Suspect>& suspects() const { return suspects_; }
  std::optional<Misfit> verdict() const {
    if (suspects_.empty()) return std::nullopt;
    return Misfit{static_cast<size_t>(suspects_.front().position), suspects_.front().expected};
  }

 private:
  Elements evaluate(const Compute& variant, TensorValues arguments, Arithmetic arithmetic) const {
    return evaluate_reference(variant, std::move(arguments), threads_, throw_if_interrupted,
                              arithmetic)[output_];
  }

  // As on a pole, where the truth has not one digit to compare.
  bool is_unstable(const Suspect& suspect) const {
    const double swing = suspect.most - suspect.least;
    return swing > std::max(std::abs(suspect.expected) / 2, kLeapInTolerances * tolerance_.absolute);
  }

  bool is_cleared_by(const Elements& values, Suspect& suspect) const {
    const int64_t at = suspect.position;
    if (std::memcmp(values.element(at), found_.element(at), size_of(dtype_)) == 0) return true;
    const double value = values.number(at);
    const double found = found_.number(at);
    suspect.least = std::min(suspect.least, value);
    suspect.most = std::max(suspect.most, value);
    if (!is_float(dtype_)) return suspect.least < found && found < suspect.most;
    // Made-up inputs can leave an operator's domain, and any answer will do there.
    if (found == value || std::isnan(value) || is_unstable(suspect)) return true;
    const double nearest = std::clamp(found, suspect.least, suspect.most);
    return std::isfinite(nearest) &&
           std::abs(found - nearest) <= tolerance_.absolute + tolerance_.relative * std::abs(nearest);
  }

  const Compute& compute_;
  TensorId output_;
  DType dtype_;
  const Elements& found_;
  int threads_;
  Tolerance tolerance_;
  std::vector<Suspect> suspects_;
};

// Each element goes up or down, as the round has it. `sign` turns them all round.
TensorValues nudged(TensorValues arguments, std::span<const TensorId> inexact, int round, int sign) {
  Random random(round);
  const double nudge = kNudges[round % kNudges.size()];
  for (const TensorId id : inexact) {
    std::vector<float> values = arguments[id].floats();
    for (float& value : values)
      value = static_cast<float>(value * (1 + (random.chance(0.5) ? sign : -sign) * nudge));
    arguments[id] = values;
  }
  return arguments;
}

}  // namespace

std::optional<Misfit> find_misfit(const Compute& compute, TensorId output, const TensorValues& arguments,
                                  std::span<const TensorId> inexact, const Elements& found, int threads) {
  Judge judge(compute, output, found, threads);
  const bool is_exact = quantizes_exactly(compute);
  judge.hear_truth(arguments, {.rounds = is_exact});
  if (is_exact) return judge.verdict();
  judge.hear(compute, arguments, {.rounds = true});
  for (const int direction : {1, -1}) {
    if (judge.suspects().empty()) break;
    if (const std::optional<Compute> broken = with_ties_broken(compute, direction))
      judge.hear(*broken, arguments, {.rounds = true});
  }
  size_t before = judge.suspects().size();
  for (int round = 0; round < kMostRounds && !judge.suspects().empty(); ++round) {
    for (const int sign : {1, -1})
      judge.hear(compute, nudged(arguments, inexact, round, sign),
                 {true, sign * kFunctionError, (1U << round % 5) / 2});
    if (round % 2 == 0) continue;
    if (judge.suspects().size() > std::max(before * 3 / 4, kTooManyForChance)) break;
    before = judge.suspects().size();
  }
  return judge.verdict();
}

}  // namespace autotune
