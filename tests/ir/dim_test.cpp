#include "ir/dim.h"

#include <doctest/doctest.h>

#include "common/rounds.h"
#include "ir/printer.h"
#include "ir/sizes.h"
#include "ir/traverse.h"
#include "support/arithmetic.h"
#include "support/seeded.h"

namespace autotune {
namespace {

const Dim kRows(OpenSize{"rows", {1, 4}});
const Dim kPast(OpenSize{"past", {0, 5}});
const Expr kRow = counter("i", kRows);
const Expr kPlace = counter("j", kPast + kRows);

struct SizedPoint {
  int64_t rows = 0;
  int64_t past = 0;
  int64_t i = 0;
  int64_t j = 0;
};

// An index, beside the same arithmetic with no simplifier.
struct SizedTwin {
  Expr expr;
  std::function<int64_t(const SizedPoint&)> plain;
};

SizedTwin random_divisor(Random& random) {
  const int64_t c = random.between(1, 3);
  switch (random.below(5)) {
    case 0: return {c + 1, [c](const SizedPoint&) { return c + 1; }};
    case 1: return {kRows * c, [c](const SizedPoint& p) { return p.rows * c; }};
    case 2: return {kPast + kRows, [](const SizedPoint& p) { return p.past + p.rows; }};
    case 3: return {kRows * (kPast + c), [c](const SizedPoint& p) { return p.rows * (p.past + c); }};
    default: return {ceil_div(kRows, c), [c](const SizedPoint& p) { return ceil_div(p.rows, c); }};
  }
}

SizedTwin random_sized_index(Random& random, int depth) {
  if (depth == 0) {
    if (random.chance(0.3)) return random_divisor(random);
    if (random.chance(0.5)) return {kRow, [](const SizedPoint& p) { return p.i; }};
    return {kPlace, [](const SizedPoint& p) { return p.j; }};
  }
  const SizedTwin a = random_sized_index(random, depth - 1);
  const SizedTwin b = random_sized_index(random, static_cast<int>(random.below(depth)));
  const SizedTwin d = random_divisor(random);
  const auto twin = [&](const Expr& expr, auto op) {
    return SizedTwin{expr,
                     [=](const SizedPoint& p) -> int64_t { return op(a.plain(p), b.plain(p), d.plain(p)); }};
  };
  switch (random.below(9)) {
    case 0: return twin(a.expr - b.expr, [](auto x, auto y, auto) { return x - y; });
    case 1:
    case 2: return twin(a.expr * d.expr + b.expr, [](auto x, auto y, auto z) { return x * z + y; });
    case 3: return twin(a.expr / d.expr, [](auto x, auto, auto z) { return floor_div(x, z); });
    case 4: return twin(a.expr % d.expr, [](auto x, auto, auto z) { return floor_mod(x, z); });
    case 5: return twin(min(a.expr, b.expr), [](auto x, auto y, auto) { return std::min(x, y); });
    case 6: return twin(max(a.expr, b.expr), [](auto x, auto y, auto) { return std::max(x, y); });
    case 7:
      return twin((a.expr / d.expr * d.expr + a.expr % d.expr) * b.expr,
                  [](auto x, auto y, auto) { return x * y; });
    default:
      return twin(select(less(a.expr, d.expr), a.expr, b.expr),
                  [](auto x, auto y, auto z) { return x < z ? x : y; });
  }
}

int wrong_points(const SizedTwin& index, int64_t rows, int64_t past) {
  const Expr sized = with_sizes(index.expr, {{"rows", rows}, {"past", past}});
  int wrong = 0;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < past + rows; ++j) {
      const int64_t value = index.plain({rows, past, i, j});
      const bool is_right = constant_index(substitute(sized, {{"i", i}, {"j", j}})) == value;
      wrong += is_right && value >= index.expr->range.least && value <= index.expr->range.most ? 0 : 1;
    }
  }
  return wrong;
}

TEST_CASE("simplifying an index with sizes changes no value at any of them") {
  Random random(1);
  for (int round = 0; round < cases(300); ++round) {
    const SizedTwin index = random_sized_index(random, 3);
    INFO(to_string(index.expr));
    for (int64_t rows = 1; rows <= kRows.most(); ++rows) {
      for (int64_t past = 0; past <= kPast.most(); ++past) REQUIRE(wrong_points(index, rows, past) == 0);
    }
  }
}

TEST_CASE("a dense layout can be regrouped for nothing, whatever the sizes") {
  const Dim total = kPast + kRows;
  const std::vector<Axis> axes = {{"i", kRows}, {"h", 3}, {"j", total}, {"c", 8}};
  CHECK(delinearize(linearize(indices_of(axes), axes), axes) == indices_of(axes));
  const Expr flat = counter("f", volume(axes));
  CHECK(linearize(delinearize(flat, axes), axes) == flat);
  CHECK(is_true(Tensor{.shape = extents_of(axes)}.contains(delinearize(flat, axes))));
  CHECK(volume(axes) / (total * 12) == kRows * 2);
  CHECK(stride_along(linearize(indices_of(axes), axes), "h") == total * 8);
}

TEST_CASE("the size after two strides is spelled as that after one") {
  const Dim height(OpenSize{"height", {32, 960}});
  const auto halved = [](const Dim& size) { return (size + 2 - 3) / 2 + 1; };
  CHECK(halved(halved(height)) == ceil_div(height, 4));
  CHECK(fmt::format("{}", 3 * halved(halved(height)) * kRows - 1) == "3*((height + 3)//4)*rows - 1");
  CHECK(is_true(less(counter("y", halved(height)) * 2, height)));
  CHECK(ceil_div(height, 4).at({{"height", 33}}) == 9);
}

TEST_CASE("a comparison that goes both ways within the ranges names the size") {
  CHECK(kRows <= kPast + kRows);
  CHECK_THROWS_WITH_AS(static_cast<void>(kPast < kRows), "it needs to know whether past is less than rows",
                       NeedsFixedSize);
  CHECK_THROWS_AS(kPast.fixed(), NeedsFixedSize);
}

}  // namespace
}  // namespace autotune
