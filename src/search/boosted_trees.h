// Regression by gradient-boosted trees: the only file that speaks to XGBoost.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace autotune {

// Rows of equal length, one after another.
struct FeatureMatrix {
  std::vector<float> values;
  size_t rows = 0;

  void add(const std::vector<float>& row) {
    values.insert(values.end(), row.begin(), row.end());
    ++rows;
  }
};

struct TrainingSet {
  FeatureMatrix features;
  std::vector<float> labels;
  std::vector<float> weights;
};

// Deterministic, and on one thread. Whatever XGBoost refuses yields nothing; nothing throws.
class BoostedTrees {
 public:
  static std::optional<BoostedTrees> fit(const TrainingSet& examples);

  std::optional<std::vector<float>> predict(const FeatureMatrix& features) const;

 private:
  using Handle = std::unique_ptr<void, int (*)(void*)>;

  explicit BoostedTrees(Handle booster) : booster_(std::move(booster)) {}
  static Handle matrix_of(const FeatureMatrix& features);

  Handle booster_;
};

std::string xgboost_version();

}  // namespace autotune
