#include "search/boosted_trees.h"

#include <xgboost/c_api.h>

#include <cmath>
#include <utility>

namespace autotune {
namespace {

constexpr int kTrees = 40;
constexpr std::pair<const char*, const char*> kParameters[] = {
    {"nthread", "1"},    {"verbosity", "0"},      {"objective", "reg:squarederror"},
    {"base_score", "0"}, {"tree_method", "hist"}, {"max_bin", "32"},
    {"max_depth", "5"},  {"eta", "0.2"},          {"min_child_weight", "0.5"},
};

}  // namespace

BoostedTrees::Handle BoostedTrees::matrix_of(const FeatureMatrix& features) {
  DMatrixHandle matrix = nullptr;
  const bool made = !features.values.empty() &&
                    XGDMatrixCreateFromMat_omp(features.values.data(), features.rows,
                                               features.values.size() / features.rows, NAN, &matrix, 1) == 0;
  return {made ? matrix : nullptr, XGDMatrixFree};
}

std::optional<BoostedTrees> BoostedTrees::fit(const TrainingSet& examples) {
  const Handle owner = matrix_of(examples.features);
  DMatrixHandle matrix = owner.get();
  BoosterHandle booster = nullptr;
  if (matrix == nullptr ||
      XGDMatrixSetFloatInfo(matrix, "label", examples.labels.data(), examples.labels.size()) != 0 ||
      XGDMatrixSetFloatInfo(matrix, "weight", examples.weights.data(), examples.weights.size()) != 0 ||
      XGBoosterCreate(&matrix, 1, &booster) != 0) {
    return std::nullopt;
  }
  BoostedTrees trees({booster, XGBoosterFree});
  for (const auto& [name, value] : kParameters) {
    if (XGBoosterSetParam(booster, name, value) != 0) return std::nullopt;
  }
  for (int tree = 0; tree < kTrees; ++tree) {
    if (XGBoosterUpdateOneIter(booster, tree, matrix) != 0) return std::nullopt;
  }
  return trees;
}

std::optional<std::vector<float>> BoostedTrees::predict(const FeatureMatrix& features) const {
  constexpr const char* kPlainValues =
      R"({"type": 0, "training": false, "iteration_begin": 0, "iteration_end": 0, "strict_shape": false})";
  const Handle matrix = matrix_of(features);
  const bst_ulong* shape = nullptr;
  bst_ulong rank = 0;
  const float* values = nullptr;
  if (!matrix ||
      XGBoosterPredictFromDMatrix(booster_.get(), matrix.get(), kPlainValues, &shape, &rank, &values) != 0) {
    return std::nullopt;
  }
  return std::vector<float>(values, values + features.rows);
}

std::string xgboost_version() {
  int major = 0;
  int minor = 0;
  int patch = 0;
  XGBoostVersion(&major, &minor, &patch);
  return std::to_string(major) + "." + std::to_string(minor) + "." + std::to_string(patch);
}

}  // namespace autotune
