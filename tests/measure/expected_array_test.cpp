#include "measure/expected_array.h"

#include <doctest/doctest.h>

#include <cfloat>
#include <cmath>
#include <cstring>
#include <map>
#include <numbers>

namespace autotune {
namespace {

using Floats = std::vector<float>;
using Function = std::function<Floats(const Floats&)>;

constexpr uint64_t kSeeds = 5;

std::string as_string(const Floats& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

Floats as_floats(const std::string& bytes) {
  Floats values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

Floats random_floats(size_t count, uint64_t seed) {
  Floats values(count);
  fill_seeded(values, {.seed = seed});
  return values;
}

// As a trial does it.
bool passes(const Function& truth, const Function& config, const Floats& x, bool is_summed = false) {
  const Floats expected = truth(x);
  const KernelInputs inputs{{{.name = "y",
                              .role = KernelArgument::Role::kOutput,
                              .shape = {std::ssize(expected)},
                              .is_summed = is_summed},
                             {.name = "x", .shape = {std::ssize(x)}}},
                            {std::nullopt, HostArray(as_string(x), 1)}};
  std::map<size_t, std::string> rounds;
  const auto perturbed_result = [&](size_t round) -> std::string_view {
    return rounds[round] = as_string(config(as_floats(*perturbed(inputs, round)->fills[1]->bytes)));
  };
  return !ExpectedArray(inputs.arguments, 0, as_string(expected), std::nullopt)
              .mistake_in(inputs.arguments[0], as_string(config(x)), perturbed_result);
}

// Of runs of `length` elements, each added up in so many lanes.
Function sums(size_t length, size_t lanes) {
  return [=](const Floats& x) {
    Floats y(x.size() / length);
    for (size_t row = 0; row < y.size(); ++row) {
      Floats parts(lanes);
      for (size_t i = 0; i < length; ++i) parts[i % lanes] += x[row * length + i];
      for (const float part : parts) y[row] += part;
    }
    return y;
  };
}

Function each_of(const std::function<float(size_t, float)>& element) {
  return [=](Floats x) {
    for (size_t i = 0; i < x.size(); ++i) x[i] = element(i, x[i]);
    return x;
  };
}

Function off_by(const Function& right, size_t position, float error) {
  return [=](const Floats& x) {
    Floats y = right(x);
    y[position] += error;
    return y;
  };
}

TEST_CASE("huge elements, however many, do not widen the tolerance of the others") {
  for (const float huge : {FLT_MAX, -1e30F, 1e9F, 99999.F, 500.F, INFINITY}) {
    for (const size_t first_ordinary : {1, 7, 500, 998}) {
      for (const float factor : {2.F, 0.F}) {
        CAPTURE(huge);
        CAPTURE(first_ordinary);
        CAPTURE(factor);
        const Function truth =
            each_of([=](size_t i, float x) { return i < first_ordinary ? huge : factor * x; });
        const Floats x = random_floats(1000, first_ordinary);
        CHECK(passes(truth, off_by(truth, 999, 1e-6F), x));
        CHECK(!passes(truth, off_by(truth, 999, 1e-3F), x));
      }
    }
  }
}

TEST_CASE("nor do huge elements that all differ, or that rise from the others with no gap") {
  const Floats x = random_floats(1000, 1);
  const Function most = each_of([](size_t i, float value) { return i < 900 ? 1e20F * value : value; });
  CHECK(!passes(most, off_by(most, 950, 1e-3F), x));
  const Function rising =
      each_of([](size_t i, float) { return std::exp(0.08F * (static_cast<float>(i) - 500)); });
  CHECK(!passes(rising, off_by(rising, 500, 1e-2F), x));
  const Function tiny = each_of([](size_t i, float value) { return i == 0 ? 1 : 1e-9F * value; });
  CHECK(!passes(tiny, off_by(tiny, 500, 1e-11F), x));
}

TEST_CASE("sums in another order pass, whatever the scales of the results") {
  constexpr size_t kLength = 64;
  constexpr size_t kRows = 1000;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Random random(seed);
    const std::map<std::string, std::function<double()>> scales = {
        {"even", [] { return 1e4; }},
        {"sparse", [&] { return random.chance(0.05) ? 1e6 : 0; }},
        {"two kinds", [&] { return random.chance(0.5) ? 1e9 : 1; }},
        {"many magnitudes", [&] { return std::pow(10, 30 * random.uniform() - 15); }}};
    for (const auto& named : scales) {
      CAPTURE(seed);
      CAPTURE(named.first);
      Floats x = random_floats(kRows * kLength, seed);
      for (size_t row = 0; row < kRows; ++row) {
        const auto scale = static_cast<float>(named.second());
        for (size_t i = 0; i < kLength; ++i) x[row * kLength + i] *= scale;
      }
      CHECK(passes(sums(kLength, 1), sums(kLength, 8), x));
    }
  }
}

TEST_CASE("a sum that cancels altogether passes in another order, but not without one of its terms") {
  constexpr size_t kLength = 4096;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Floats x = random_floats(kLength, seed);
    for (size_t i = 0; i < kLength / 2; ++i) x[kLength / 2 + i] = -x[i];
    for (const bool is_summed : {false, true}) {
      CAPTURE(seed);
      CHECK(passes(sums(kLength, 1), is_summed ? sums(kLength / 8, 1) : sums(kLength, 8), x, is_summed));
      CHECK(!passes(sums(kLength, 1), off_by(sums(kLength, 8), 0, 0.1F), x, is_summed));
    }
  }
}

TEST_CASE("the rounding noise beside the one peak of a spectrum may differ") {
  constexpr size_t kLength = 128;
  const auto wave = [](size_t turns) {
    return static_cast<float>(std::cos(2 * std::numbers::pi * static_cast<double>(turns) / kLength));
  };
  const auto transform = [&](size_t lanes) {
    return [&, lanes](const Floats& x) {
      Floats products(kLength * kLength);
      for (size_t i = 0; i < products.size(); ++i)
        products[i] = x[i % kLength] * wave(i / kLength * (i % kLength));
      return sums(kLength, lanes)(products);
    };
  };
  Floats x(kLength);
  for (size_t i = 0; i < kLength; ++i) x[i] = wave(5 * i);
  CHECK(passes(transform(1), transform(4), x));
  CHECK(!passes(transform(1), off_by(transform(4), 9, 0.01F), x));
}

TEST_CASE("a tail that is made from terms near 1 may have their errors") {
  const Function by_tanh = each_of([](size_t, float x) { return 0.5F * (1 + std::tanh(10 * x)); });
  const Function by_exp = each_of([](size_t, float x) { return 1 / (1 + std::exp(-20 * x)); });
  CHECK(passes(by_exp, by_tanh, random_floats(1000, 1)));
  CHECK(passes(by_tanh, by_exp, random_floats(1000, 1)));
}

TEST_CASE("an output is not excused by its own scatter") {
  const Function truth = each_of([](size_t i, float x) { return i == 0 ? FLT_MAX : x; });
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Random random(seed);
    const Function racy = [&](const Floats& x) {
      Floats y = truth(x);
      for (size_t i = 1; i < 9; ++i) y[i] += static_cast<float>(random.uniform());
      return y;
    };
    CHECK(!passes(truth, racy, random_floats(100, seed)));
  }
}

}  // namespace
}  // namespace autotune
