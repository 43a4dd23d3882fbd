#include "search/model_tuner.h"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace autotune {
namespace {

enum class Move : uint8_t {
  kBest,        // the best that the survey found
  kKind,        // the best of a kind that has had few trials for its promise
  kDescend,     // the best neighbour of the leader
  kSidestep,    // the best neighbour of the runners-up
  kWander,      // the best of a few random points
  kSpecialise,  // a good neighbour of a specialist
};
using enum Move;

constexpr size_t kOpeningTrials = 12;
constexpr Move kOpening[] = {kKind, kBest, kKind, kBest, kKind, kDescend, kBest, kKind};
constexpr Move kMiddleGame[] = {kDescend, kBest, kDescend, kKind, kDescend, kBest, kSidestep, kWander};
constexpr Move kWithSpecialists[] = {kDescend, kSpecialise, kBest,     kKind,
                                     kDescend, kSpecialise, kSidestep, kWander};

constexpr size_t kRunnersUp = 3;
constexpr size_t kWanderDraws = 30;
constexpr size_t kFirstSurveyDraws = 1000;
constexpr size_t kSurveyDraws = 100;
constexpr int kFirstSurveyClimbs = 4;
constexpr size_t kShortlistEach = 12;
constexpr double kHintTrust = 0.3;

// These four are added to the logarithm of a predicted time.
constexpr double kJitter = 0.02;    // breaks the ties of knobs that the model is blind to
constexpr double kCrowding = 0.08;  // for being one knob away from another point of the batch
constexpr double kFatigue = 0.25;   // for a kind, times the logarithm of its proposals
constexpr double kDoubt = 0.15;     // at most, beside a specialist: the model knows only the whole task

double crowding(const Point& point, const std::vector<Point>& batch) {
  double sum = 0;
  for (const Point& other : batch) {
    const int distance = knobs_apart(point, other);
    sum += kCrowding / (distance * distance);
  }
  return sum;
}

void append(std::vector<Point>& to, std::vector<Point> more) {
  std::ranges::move(more, std::back_inserter(to));
}

}  // namespace

ModelTuner::ModelTuner(const Space& space, uint64_t seed, std::shared_ptr<CostModel> model)
    : Tuner(space, seed), model_(std::move(model)), series_(model_->open_series(1)) {
  for (size_t knob = 0; knob < space.knobs().size(); ++knob) {
    const std::vector<Json>& values = space.knobs()[knob].values;
    if (values.size() < 2 || !values.front().is_string()) continue;
    for (int32_t value = 0; value < std::ssize(values); ++value) kinds_.push_back({knob, value});
  }
}

void ModelTuner::learn(const Observation& observation) { model_->add(series_, space(), observation); }

void ModelTuner::hint(const std::vector<Observation>& observations) {
  Tuner::hint(observations);
  const size_t series = model_->open_series(kHintTrust);
  for (const Observation& observation : observations) model_->add(series, space(), observation);
}

std::vector<Point> ModelTuner::choose(size_t count) {
  const bool opening = trials() < kOpeningTrials;
  std::vector<Point> runners_up = leaders(1 + kRunnersUp);
  if (!runners_up.empty()) runners_up.erase(runners_up.begin());
  const Candidates beside_leader = ranked(around(leaders(1)));
  const Candidates beside_runners_up = ranked(around(runners_up));
  const Candidates surveyed = survey();

  std::vector<Point> batch;
  const auto play = [&](Move move) -> std::optional<Point> {
    switch (move) {
      case kBest: return take_best(surveyed, batch);
      case kKind: return take_best(of_neglected_kind(surveyed), batch);
      case kDescend: return take_best(beside_leader, batch);
      case kSidestep: return take_best(beside_runners_up, batch);
      case kWander: return take_best(ranked(drawn(kWanderDraws)), batch);
      case kSpecialise: return take_best(beside_next_specialist(), batch);
    }
    return std::nullopt;
  };
  const auto& moves = opening ? kOpening : specialists().empty() ? kMiddleGame : kWithSpecialists;
  while (batch.size() < count) {
    std::optional<Point> point = play(moves[turn_++ % std::size(kOpening)]);
    if (!point) point = play(kBest);
    if (!point) break;
    for (Kind& kind : kinds_) kind.proposals += kind.includes(*point) ? 1 : 0;
    batch.push_back(std::move(*point));
  }
  return batch;
}

ModelTuner::Candidates ModelTuner::ranked(std::vector<Point> points) {
  PointSet seen;
  std::erase_if(points,
                [&](const Point& point) { return !untried().contains(point) || !seen.insert(point).second; });
  const std::vector<double> costs = model_->log_times(space(), points);
  Candidates candidates;
  for (size_t i = 0; i < points.size(); ++i) {
    candidates.push_back({std::move(points[i]), costs[i] + kJitter * random().uniform()});
  }
  std::ranges::sort(candidates, {}, &Candidate::cost);
  return candidates;
}

std::vector<Point> ModelTuner::drawn(size_t count) {
  std::vector<Point> points;
  for (size_t i = 0; i < count; ++i) {
    if (std::optional<Point> point = space().draw(random())) points.push_back(std::move(*point));
  }
  return points;
}

std::vector<Point> ModelTuner::around(const std::vector<Point>& points) const {
  std::vector<Point> found;
  for (const Point& point : points) append(found, space().neighbours(point));
  return found;
}

std::vector<Point> ModelTuner::champions(const Candidates& candidates, size_t each) const {
  std::vector<size_t> found(kinds_.size());
  std::vector<Point> chosen;
  for (size_t i = 0; i < candidates.size(); ++i) {
    bool wanted = i < each;
    for (size_t k = 0; k < kinds_.size(); ++k) {
      if (kinds_[k].includes(candidates[i].point) && found[k]++ < each) wanted = true;
    }
    if (wanted) chosen.push_back(candidates[i].point);
  }
  return chosen;
}

// Climbs the model's landscape from random points. The climb goes on from batch to batch, a step at
// a time, which keeps each batch cheap.
ModelTuner::Candidates ModelTuner::survey() {
  const bool first = shortlist_.empty();
  append(shortlist_, drawn(first ? kFirstSurveyDraws : kSurveyDraws));
  Candidates candidates = ranked(std::move(shortlist_));
  for (int climb = 0; climb < (first ? kFirstSurveyClimbs : 1); ++climb) {
    std::vector<Point> points = around(champions(candidates, 1));
    append(points, champions(candidates, kShortlistEach));
    candidates = ranked(std::move(points));
  }
  shortlist_ = champions(candidates, kShortlistEach);
  return candidates;
}

ModelTuner::Candidates ModelTuner::beside_next_specialist() {
  Candidates candidates = ranked(around({specialists()[specialists_turn_++ % specialists().size()]}));
  for (Candidate& candidate : candidates) candidate.cost += kDoubt * random().uniform();
  std::ranges::sort(candidates, {}, &Candidate::cost);
  return candidates;
}

ModelTuner::Candidates ModelTuner::of_neglected_kind(const Candidates& candidates) {
  Candidates best_of_each;
  for (const Kind& kind : kinds_) {
    const auto best = std::ranges::find_if(candidates, [&](const Candidate& candidate) {
      return kind.includes(candidate.point) && untried().contains(candidate.point);
    });
    if (best == candidates.end()) continue;
    best_of_each.push_back({best->point, best->cost + kFatigue * std::log(kind.proposals + 0.1)});
  }
  std::ranges::sort(best_of_each, {}, &Candidate::cost);
  return best_of_each;
}

std::optional<Point> ModelTuner::take_best(const Candidates& candidates, const std::vector<Point>& batch) {
  const Candidate* best = nullptr;
  double least = INFINITY;
  for (const Candidate& candidate : candidates) {
    if (candidate.cost >= least) break;
    if (!untried().contains(candidate.point)) continue;
    const double cost = candidate.cost + crowding(candidate.point, batch);
    if (cost < least) {
      least = cost;
      best = &candidate;
    }
  }
  if (best == nullptr) return std::nullopt;
  untried().take(best->point);
  return best->point;
}

}  // namespace autotune
