#include <doctest/doctest.h>

#include "ir/printer.h"
#include "ir/traverse.h"
#include "support/arithmetic.h"
#include "support/seeded.h"

namespace autotune {
namespace {

const Expr kX = variable("x", {-3, 9});
const Expr kY = variable("y", {0, 5});

// An index expression, beside the same arithmetic with no simplifier.
struct Twin {
  Expr expr;
  std::function<int64_t(int64_t, int64_t)> plain;
};

Twin random_index(Random& random, int depth) {
  const int64_t c = random.between(1, 6);
  if (depth == 0) {
    if (random.chance(0.2)) return {c - 3, [c](int64_t, int64_t) { return c - 3; }};
    if (random.chance(0.5)) return {kX, [](int64_t x, int64_t) { return x; }};
    return {kY, [](int64_t, int64_t y) { return y; }};
  }
  const Twin a = random_index(random, depth - 1);
  const Twin b = random_index(random, static_cast<int>(random.below(depth)));
  const auto twin = [&](const Expr& expr, auto op) {
    return Twin{expr, [=](int64_t x, int64_t y) -> int64_t { return op(a.plain(x, y), b.plain(x, y)); }};
  };
  switch (random.below(8)) {
    case 0: return twin(a.expr + b.expr, std::plus());
    case 1: return twin(a.expr * c - b.expr, [c](int64_t p, int64_t q) { return p * c - q; });
    case 2: return twin(a.expr / c, [c](int64_t p, int64_t) { return floor_div(p, c); });
    case 3: return twin(a.expr % c, [c](int64_t p, int64_t) { return floor_mod(p, c); });
    case 4: return twin(min(a.expr, b.expr), [](int64_t p, int64_t q) { return std::min(p, q); });
    case 5: return twin(max(a.expr, b.expr), [](int64_t p, int64_t q) { return std::max(p, q); });
    case 6: return twin(a.expr / c * c + a.expr % c, [](int64_t p, int64_t) { return p; });
    default:
      return twin(select(less(a.expr, c), a.expr, b.expr),
                  [c](int64_t p, int64_t q) { return p < c ? p : q; });
  }
}

TEST_CASE("simplifying changes no value, and every value lies in the stated range") {
  Random random(1);
  for (int round = 0; round < 500; ++round) {
    const Twin index = random_index(random, 4);
    int wrong = 0;
    for (int64_t x = kX->range.least; x <= kX->range.most; ++x) {
      for (int64_t y = kY->range.least; y <= kY->range.most; ++y) {
        const int64_t value = index.plain(x, y);
        const bool right = constant_index(substitute(index.expr, {{"x", x}, {"y", y}})) == value;
        wrong += right && value >= index.expr->range.least && value <= index.expr->range.most ? 0 : 1;
      }
    }
    INFO(to_string(index.expr));
    REQUIRE(wrong == 0);
  }
}

TEST_CASE("equal sums are one expression, and a check that cannot fail is none") {
  CHECK(kX * 2 + kY - kX == kY + kX);
  CHECK((kX * 6 + kY) / 6 == kX);
  CHECK((kX * 6 + kY) % 6 == kY);
  CHECK(kX / 4 * 4 + kX % 4 == kX);
  CHECK(is_true(less(kY, 6)));
  CHECK(is_false(at_least(kY, 6)));
  CHECK(all_of({at_least(kX, 0), less(kY, 6), at_least(kX, 0)}) == at_least(kX, 0));
}

TEST_CASE("a slope is known only where an index is affine") {
  CHECK(slope(kX * 7 + kY / 2, "x") == 7);
  CHECK(slope(kX * 7 + kY / 2, "y") == std::nullopt);
  CHECK(slope(kX * 7, "y") == 0);
  CHECK(slope_across_lanes(substitute(kX * 7 + kY, {{"x", lane(8) + 1}})) == 7);
}

TEST_CASE("a load that is certainly out of range is its fill, and its product vanishes") {
  Compute compute;
  const TensorId row = compute.add({"row", {6}});
  CHECK(to_string(compute.at(row, {kY}), compute.tensors) == "row[y]");
  CHECK(is_number(compute.at(row, {kY + 6}, -1), -1));
  CHECK(is_number(compute.at(row, {kY - 6}) * compute.at(row, {kY}), 0));
}

TEST_CASE("an expression that reuses its parts is walked once, however deep") {
  Expr value = cast(kX, DType::kFloat32);
  for (int i = 0; i < 200; ++i) value = value * value + value;
  CHECK(parts_of(value, Op::kMul).size() == 200);
  CHECK(!depends_on(value, "y"));
  CHECK(is_number(substitute(value, {{"x", 0}}), 0));
}

}  // namespace
}  // namespace autotune
