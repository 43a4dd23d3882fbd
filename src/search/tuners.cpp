#include "search/tuners.h"

#include "search/bayesian_tuner.h"
#include "search/genetic_tuner.h"
#include "search/grid_tuner.h"
#include "search/model_tuner.h"
#include "support/error.h"

namespace autotune {

const std::vector<std::string>& tuner_names() {
  static const std::vector<std::string> names = {"xgb", "ga", "random", "grid"};
  return names;
}

std::unique_ptr<Tuner> TunerFactory::make(const Space& space, uint64_t seed) {
  if (name_ == "xgb") {
    if (!space.estimate(space.default_point())) return std::make_unique<BayesianTuner>(space, seed);
    return std::make_unique<ModelTuner>(space, seed, model_for(space.family()));
  }
  if (name_ == "ga") return std::make_unique<GeneticTuner>(space, seed);
  if (name_ == "grid") return std::make_unique<GridTuner>(space, seed);
  expect(name_ == "random", "an unknown tuner");
  return std::make_unique<Tuner>(space, seed);
}

std::shared_ptr<CostModel> TunerFactory::model_for(const std::string& family) {
  if (family.empty()) return std::make_shared<CostModel>();
  std::shared_ptr<CostModel>& model = models_[family];
  if (!model) model = std::make_shared<CostModel>();
  return model;
}

}  // namespace autotune
