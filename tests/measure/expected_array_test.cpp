#include "measure/expected_array.h"

#include <doctest/doctest.h>

#include <cfloat>
#include <cmath>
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

Floats random_integers(size_t count, int low, int high, uint64_t seed) {
  Floats values(count);
  fill_seeded(values, {.seed = seed, .low = static_cast<float>(low), .high = static_cast<float>(high + 1)});
  for (float& value : values) value = std::floor(value);
  return values;
}

Floats random_floats(size_t count, uint64_t seed) {
  Floats values(count);
  fill_seeded(values, {.seed = seed});
  return values;
}

// As a trial does it.
bool passes(const Function& truth, const Function& config, const Floats& x, bool is_summed = false,
            DType given_as = DType::kFloat32) {
  std::string given(x.size() * size_of(given_as), '\0');
  encode(given_as, x, reinterpret_cast<std::byte*>(given.data()));
  const Floats expected = truth(x);
  const KernelInputs inputs{{{.name = "y",
                              .role = KernelArgument::Role::kOutput,
                              .shape = {std::ssize(expected)},
                              .is_summed = is_summed},
                             {.name = "x", .dtype = given_as, .shape = {std::ssize(x)}}},
                            {std::nullopt, HostArray(given, 1)}};
  std::map<size_t, std::string> rounds;
  const auto perturbed_result = [&](size_t round) -> std::string_view {
    const HostArray bytes = *perturbed(inputs, round)->fills[1];
    Floats moved(x.size());
    decode(given_as, reinterpret_cast<const std::byte*>(bytes.bytes->data()), moved);
    return rounds[round] = as_string(config(moved));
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

TEST_CASE("the small end of a smooth, wide range may be rounded otherwise, but not dropped") {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    for (const float least : {1.F, 1e-9F, 1e-18F, 1e-25F}) {
      for (const size_t dropped : {10, 280, 700}) {
        CAPTURE(seed);
        CAPTURE(least);
        CAPTURE(dropped);
        const auto rising = [=](size_t i, float x) {
          return least * std::exp(0.04F * static_cast<float>(i)) * (1.5F + x);
        };
        const auto in_double = [=](size_t i, float x) {
          return static_cast<float>(std::exp(0.04 * static_cast<double>(i) + std::log(least * (1.5 + x))));
        };
        const auto dropping = [=](size_t i, float x) { return i < dropped ? 0 : in_double(i, x); };
        const Floats x = random_floats(1024, seed);
        CHECK(passes(each_of(rising), each_of(in_double), x));
        CHECK(!passes(each_of(rising), each_of(dropping), x));
      }
    }
  }
}

TEST_CASE("a tail may underflow") {
  const auto tail = [](size_t, float x) { return std::exp(55 * (x - 1)); };
  const auto flushed = [&](size_t i, float x) { return tail(i, x) < FLT_MIN ? 0 : tail(i, x); };
  CHECK(passes(each_of(tail), each_of(flushed), random_floats(1000, 1)));
}

TEST_CASE("terms that cancel may come from integers") {
  const auto edges = [](bool is_reversed) {
    return [=](const Floats& x) {
      Floats y(x.size() - 2);
      for (size_t i = 0; i < y.size(); ++i)
        y[i] = 0.1F * x[is_reversed ? i + 2 : i] - 0.2F * x[i + 1] + 0.1F * x[is_reversed ? i : i + 2];
      return y;
    };
  };
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    for (const DType dtype : {DType::kInt16, DType::kInt32}) {
      CAPTURE(seed);
      // Ramps, with a few edges between them.
      Floats x = random_integers(4000, 4, 20000, seed);
      for (size_t i = 0; i < x.size(); ++i) x[i] = i % 500 == 0 ? x[i] : x[i - 1] + 3;
      const auto as_product = [&](const Floats& values) {
        Floats y(values.size() - 2);
        for (size_t i = 0; i < y.size(); ++i)
          y[i] = 0.1F * (values[i] + values[i + 2]) - 0.2F * values[i + 1];
        return y;
      };
      CHECK(passes(edges(false), edges(true), x, false, dtype));
      CHECK(passes(edges(false), as_product, x, false, dtype));
      CHECK(!passes(edges(false), off_by(edges(true), 700, 0.1F), x, false, dtype));
    }
  }
}

TEST_CASE("an integer that chooses a sentinel excuses nothing, and an index stays in range") {
  const Function labelled = each_of([](size_t i, float label) {
    REQUIRE((label >= 1 && label <= 3));
    return label == 1 ? 1e9F : std::sin(static_cast<float>(i));
  });
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Floats x = random_integers(200, 1, 3, seed);
    x[7] = 3;
    CHECK(!passes(labelled, off_by(labelled, 7, 0.01F), x, false, DType::kInt32));
  }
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
  for (const float level : {1.F, 2.F, 7.F, 255.F}) {
    CAPTURE(level);
    const Floats image(kLength, level);
    CHECK(passes(transform(1), transform(4), image, false, DType::kUInt8));
    CHECK(!passes(transform(1), off_by(transform(4), 9, 0.1F * level), image, false, DType::kUInt8));
  }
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
