#include "search/genetic_tuner.h"

#include <algorithm>

namespace autotune {
namespace {

constexpr size_t kPopulation = 16;
constexpr size_t kAttemptsPerChild = 50;
constexpr double kMutationsPerChild = 1.2;

}  // namespace

std::vector<Point> GeneticTuner::choose(size_t count) {
  const std::vector<Point> population = leaders(kPopulation);
  if (population.size() < kPopulation) return {};  // the first generation is random

  std::vector<Point> children;
  for (size_t attempt = 0; attempt < count * kAttemptsPerChild && children.size() < count; ++attempt) {
    const Point& mother = parent_from(population);
    std::optional<Point> child = child_of(mother, parent_from(population));
    if (child && untried().take(*child)) children.push_back(std::move(*child));
  }
  return children;
}

// A tournament of two.
const Point& GeneticTuner::parent_from(const std::vector<Point>& population) {
  return population[std::min(random().below(population.size()), random().below(population.size()))];
}

std::optional<Point> GeneticTuner::child_of(const Point& mother, const Point& father) {
  Point child = mother;
  for (size_t k = 0; k < child.size(); ++k) {
    if (random().chance(0.5)) child[k] = father[k];
    if (random().chance(kMutationsPerChild / static_cast<double>(child.size()))) {
      child[k] = static_cast<int32_t>(random().below(space().knobs()[k].values.size()));
    }
  }
  return space().normalize(std::move(child));
}

}  // namespace autotune
