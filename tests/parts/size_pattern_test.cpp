#include "parts/size_pattern.h"

#include <doctest/doctest.h>

#include "support/seeded.h"

namespace autotune::parts {
namespace {

Sample numbered(Ints numbers) { return {{}, std::move(numbers)}; }

TEST_CASE("extents that change together are one size, until they part") {
  const SizePattern tied =
      SizePattern::only(numbered({1, 5, 5, -5})).widened(numbered({1, 7, 7, -7}), 2).value();
  CHECK(tied.sizes_in(numbered({1, 16, 16, -16})) == Ints{16});
  CHECK(!tied.sizes_in(numbered({1, 17, 17, -17})));
  CHECK(!tied.sizes_in(numbered({1, 0, 0, 0})));
  CHECK(!tied.sizes_in(numbered({2, 7, 7, -7})));
  CHECK(!tied.sizes_in(numbered({1, 7, 8, -7})));
  CHECK(tied.widened(numbered({1, 7, 8, -7}), 2).value().sizes_in(numbered({1, 2, 3, -2})) == Ints{2, 3});
}

TEST_CASE("no size changes its sign, or passes 32 bits") {
  CHECK(!SizePattern::only(numbered({-1})).widened(numbered({1}), 2));
  CHECK(!SizePattern::only(numbered({INT64_MAX})).widened(numbered({1}), 2));
  CHECK(!SizePattern::only(numbered({-1})).widened(numbered({INT64_MIN}), 2));
}

TEST_CASE("a widened pattern admits every call so far") {
  Random random(2);
  for (int round = 0; round < 500; ++round) {
    const auto any = [&] {
      Sample sample;
      while (sample.numbers.size() < 4) sample.numbers.push_back(static_cast<int64_t>(random.below(5)) - 1);
      return sample;
    };
    std::vector<Sample> met{any()};
    SizePattern pattern = SizePattern::only(met.front());
    for (int call = 0; call < 20; ++call) {
      const Sample sample = any();
      const std::optional<SizePattern> wider = pattern.widened(sample, 1);
      if (!wider) continue;
      pattern = *wider;
      met.push_back(sample);
      for (const Sample& each : met) REQUIRE(pattern.sizes_in(each));
    }
  }
}

TEST_CASE("a deciding input's whole numbers may vary, and its fractions may not") {
  const Ints shape{2};
  const auto sample_with = [&](std::vector<float> values) {
    return sample_of(std::vector<ArrayView>{{values.data(), shape}}, {DType::kFloat32}).value();
  };
  const SizePattern pattern = SizePattern::only(sample_with({3, 0.5}));
  CHECK(pattern.widened(sample_with({4, 0.5}), 2));
  CHECK(!pattern.widened(sample_with({3, 0.25}), 2));
}

}  // namespace
}  // namespace autotune::parts
