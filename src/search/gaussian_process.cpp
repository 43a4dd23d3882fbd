#include "search/gaussian_process.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <cmath>

namespace autotune {
namespace {

using Matrix = Eigen::MatrixXf;
using Vector = Eigen::VectorXf;
using Array = Eigen::ArrayXf;

constexpr float kUsualNoise = 0.005F;
constexpr float kLeastNoise = 0.001F;    // keeps the factorisation stable in float32
constexpr float kNarrowness = 10;        // how much sooner the narrow part fades
constexpr float kPriorDeviation = 0.7F;  // of the logarithm of a weight
constexpr float kLearningRate = 0.25F;

Matrix matrix_of(const FeatureMatrix& features) {
  const auto rows = static_cast<Eigen::Index>(features.rows);
  return Eigen::Map<const Matrix>(features.values.data(), std::ssize(features.values) / rows, rows)
      .transpose();
}

// Few examples are cheap to learn from, and change the picture most.
int learning_steps(Eigen::Index examples) { return examples < 60 ? 2 : 1; }

auto distances(const Matrix& points, Eigen::Index feature, float to) {
  return (points.col(feature).array() - to).abs().min(1.0F);
}

}  // namespace

struct GaussianProcess::State {
  float narrow_share = 0;
  // Logarithms: the features' weights, then the noise.
  Array usual, parameters, momentum, mean_square;
  int steps = 0;

  Matrix examples;
  Matrix separation;  // how far apart they are
  Eigen::LLT<Matrix> factor;
  Vector influence;  // of each example on the mean
  float level = 0;
  float variance = 1;

  Matrix candidates;
  Matrix explained;  // a column for each candidate: its square is the variance that the examples explain
  Vector means;
  Vector variances;
  std::vector<Vector> expected;  // the same for each measurement to come

  float noise() const { return std::exp(parameters[parameters.size() - 1]) + kLeastNoise; }

  Matrix apart(const Matrix& a, const Matrix& b) const {
    const Array weights = parameters.exp();
    Matrix total = Matrix::Zero(a.rows(), b.rows());
    for (Eigen::Index j = 0; j < b.rows(); ++j) {
      for (Eigen::Index f = 0; f < a.cols(); ++f)
        total.col(j).array() += weights[f] * distances(a, f, b(j, f));
    }
    return total;
  }

  Matrix correlations(const Matrix& apart, float narrow_scale = 1) const {
    constexpr float kNegligible = 20;  // smaller numbers would multiply into denormals, which are slow
    return (1 - narrow_share) * (-apart.array().min(kNegligible)).exp() +
           narrow_scale * narrow_share * (-(kNarrowness * apart.array()).min(kNegligible)).exp();
  }

  // The level and the variance are those most likely for the present parameters.
  void solve(const Vector& values) {
    separation = apart(examples, examples);
    Matrix covariance = correlations(separation);
    covariance.diagonal().array() += noise();
    factor.compute(covariance);
    const Vector votes = factor.solve(Vector::Ones(values.size()));
    level = votes.dot(values) / votes.sum();
    const Vector centred = values.array() - level;
    influence = factor.solve(centred);
    variance = std::max(centred.dot(influence) / static_cast<float>(values.size()), 1e-12F);
  }

  // One step of Adam up the posterior of the parameters.
  void learn() {
    const Eigen::Index n = examples.rows();
    Matrix pull = influence * influence.transpose() / variance - factor.solve(Matrix::Identity(n, n));
    Array slope = Array::Zero(parameters.size());
    slope[examples.cols()] = pull.trace();
    pull.array() *= correlations(separation, kNarrowness).array();  // how fast the correlation falls
    for (Eigen::Index f = 0; f < examples.cols(); ++f) {
      for (Eigen::Index j = 0; j < n; ++j)
        slope[f] -= (pull.col(j).array() * distances(examples, f, examples(j, f))).sum();
    }
    slope = slope * parameters.exp() / 2 - (parameters - usual) / (kPriorDeviation * kPriorDeviation);
    if (!slope.allFinite()) return;
    momentum = (momentum + slope) / 2;
    mean_square = 0.9F * mean_square + 0.1F * slope.square();
    const float warm_up = 1 - std::pow(0.9F, static_cast<float>(++steps));
    parameters += kLearningRate * momentum / ((mean_square / warm_up).sqrt() + 0.1F);
  }
};

GaussianProcess::GaussianProcess(const std::vector<double>& usual_weights, double narrow_share)
    : state_(std::make_unique<State>()) {
  State& s = *state_;
  s.narrow_share = static_cast<float>(narrow_share);
  s.usual = Array::Constant(std::ssize(usual_weights) + 1, std::log(kUsualNoise));
  for (Eigen::Index f = 0; f < std::ssize(usual_weights); ++f)
    s.usual[f] = static_cast<float>(std::log(usual_weights[f]));
  s.parameters = s.usual;
  s.momentum = s.mean_square = Array::Zero(s.usual.size());
}

GaussianProcess::~GaussianProcess() = default;

void GaussianProcess::fit(const FeatureMatrix& examples, const std::vector<float>& values) {
  State& s = *state_;
  s.examples = matrix_of(examples);
  const Vector observed = Eigen::Map<const Vector>(values.data(), std::ssize(values));
  s.solve(observed);
  for (int step = learning_steps(s.examples.rows()); step > 0; --step) {
    s.learn();
    s.solve(observed);
  }
}

void GaussianProcess::consider(const FeatureMatrix& candidates) {
  State& s = *state_;
  s.candidates = matrix_of(candidates);
  const Matrix covariance = s.correlations(s.apart(s.candidates, s.examples));
  s.means = (covariance * s.influence).array() + s.level;
  s.explained = s.factor.matrixL().solve(covariance.transpose());
  s.variances = 1 - s.explained.colwise().squaredNorm().transpose().array();
  s.expected.clear();
}

double GaussianProcess::optimistic_value(size_t candidate, double deviations) const {
  const auto i = static_cast<Eigen::Index>(candidate);
  return state_->means[i] + deviations * std::sqrt(std::max(state_->variances[i], 0.0F) * state_->variance);
}

void GaussianProcess::expect_measurement(size_t candidate) {
  State& s = *state_;
  const auto i = static_cast<Eigen::Index>(candidate);
  Vector shared = s.correlations(s.apart(s.candidates, s.candidates.row(i))) -
                  s.explained.transpose() * s.explained.col(i);
  for (const Vector& earlier : s.expected) shared -= earlier * earlier[i];
  shared /= std::sqrt(std::max(shared[i], 0.0F) + s.noise());
  s.variances -= shared.cwiseAbs2();
  s.expected.push_back(std::move(shared));
}

}  // namespace autotune
