#include "ir/judging.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "support/interrupt.h"

namespace autotune {
namespace {

// Near a pole a large nudge leaps over the values that a right kernel gives, hence the small ones.
constexpr std::array kNudges = {1e-4, 1e-7, 1e-5, 1e-6};
constexpr double kFunctionError = 0x1p-21;
constexpr float kLeapInTolerances = 100;
// A round may fail to clear a right element, when its nudges happen to cancel.
constexpr int kMostRounds = 20;
constexpr size_t kTooManyForChance = 8;

// The values that the reference has given an element so far.
struct Suspect {
  size_t position = 0;
  float expected = 0;
  float least = 0;
  float most = 0;
};

class Judge {
 public:
  Judge(Compute compute, TensorId output, std::span<const float> found, int threads)
      : compute_(std::move(compute)),
        output_(output),
        dtype_(compute_.tensors[output].dtype),
        found_(found),
        threads_(threads) {
    // A kernel truncates and wraps, where the reference would round down and saturate.
    if (is_integer(dtype_)) compute_.tensors[output].dtype = DType::kFloat32;
  }

  void hear_truth(const TensorValues& arguments) {
    const std::vector<float> truth = evaluate(arguments, {});
    if (!is_integer(dtype_)) tolerance_ = tolerance_for(compute_, output_, truth);
    for (size_t i = 0; i < truth.size(); ++i) {
      if (Suspect suspect{i, truth[i], truth[i], truth[i]}; !is_cleared_by(truth[i], suspect))
        suspects_.push_back(suspect);
    }
  }

  void hear(TensorValues arguments, Arithmetic arithmetic) {
    if (suspects_.empty()) return;
    const std::vector<float> values = evaluate(std::move(arguments), arithmetic);
    size_t kept = 0;
    for (Suspect& suspect : suspects_) {
      if (!is_cleared_by(values[suspect.position], suspect)) suspects_[kept++] = suspect;
    }
    suspects_.resize(kept);
  }

  const std::vector<Suspect>& suspects() const { return suspects_; }

 private:
  std::vector<float> evaluate(TensorValues arguments, Arithmetic arithmetic) const {
    std::vector<float> values = std::move(evaluate_reference(compute_, std::move(arguments), threads_,
                                                             throw_if_interrupted, arithmetic)[output_]);
    if (is_integer(dtype_))
      std::ranges::transform(values, values.begin(), [](float x) { return std::trunc(x); });
    return values;
  }

  // Made-up inputs can leave an operator's domain, and any answer will do there.
  bool is_undefined(float value) const {
    if (!is_integer(dtype_)) return std::isnan(value);
    float stored = value;
    round_to(dtype_, {&stored, 1});
    return stored != value;
  }

  // As on a pole, where the truth has not one digit to compare.
  bool is_unstable(const Suspect& suspect) const {
    const float swing = suspect.most - suspect.least;
    return !is_integer(dtype_) &&
           swing > std::max(std::abs(suspect.expected) / 2, kLeapInTolerances * tolerance_.absolute);
  }

  bool is_cleared_by(float value, Suspect& suspect) const {
    const float found = found_[suspect.position];
    if (found == value || is_undefined(value)) return true;
    suspect.least = std::min(suspect.least, value);
    suspect.most = std::max(suspect.most, value);
    if (is_unstable(suspect)) return true;
    const float nearest = std::clamp(found, suspect.least, suspect.most);
    return std::isfinite(nearest) &&
           std::abs(found - nearest) <= tolerance_.absolute + tolerance_.relative * std::abs(nearest);
  }

  Compute compute_;
  TensorId output_;
  DType dtype_;
  std::span<const float> found_;
  int threads_;
  Tolerance tolerance_;
  std::vector<Suspect> suspects_;
};

// Each element goes up or down, as the round has it. `sign` turns them all round.
TensorValues nudged(TensorValues arguments, std::span<const TensorId> inexact, int round, int sign) {
  Random random(round);
  const double nudge = kNudges[round % kNudges.size()];
  for (const TensorId id : inexact) {
    for (float& value : arguments[id])
      value = static_cast<float>(value * (1 + (random.chance(0.5) ? sign : -sign) * nudge));
  }
  return arguments;
}

}  // namespace

std::optional<Misfit> find_misfit(const Compute& compute, TensorId output, const TensorValues& arguments,
                                  std::span<const TensorId> inexact, std::span<const float> found,
                                  int threads) {
  Judge judge(compute, output, found, threads);
  judge.hear_truth(arguments);
  if (!judge.suspects().empty()) judge.hear(arguments, {.is_float32 = true});
  size_t before = judge.suspects().size();
  for (int round = 0; round < kMostRounds && !judge.suspects().empty(); ++round) {
    for (const int sign : {1, -1})
      judge.hear(nudged(arguments, inexact, round, sign),
                 {true, sign * kFunctionError, (1U << round % 5) / 2});
    if (round % 2 == 0) continue;
    if (judge.suspects().size() > std::max(before * 3 / 4, kTooManyForChance)) break;
    before = judge.suspects().size();
  }
  if (judge.suspects().empty()) return std::nullopt;
  return Misfit{judge.suspects().front().position, judge.suspects().front().expected};
}

}  // namespace autotune
