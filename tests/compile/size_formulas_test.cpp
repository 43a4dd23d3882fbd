#include "compile/size_formulas.h"

#include <doctest/doctest.h>

#include "runtime/plan_tables.h"
#include "support/seeded.h"

namespace autotune {
namespace {

const OpenSizes kRowsAndColumns = {{"rows", {0, 9}}, {"columns", {1, 12}}};

Dim random_size_formula(Random& random, int depth) {
  if (depth == 0)
    return random.chance(0.7) ? Dim(kRowsAndColumns[random.below(2)]) : Dim(random.between(-5, 5));
  const Dim a = random_size_formula(random, depth - 1);
  const Dim b = random_size_formula(random, depth - 1);
  switch (random.below(8)) {
    case 0: return a + b;
    case 1: return a - b;
    case 2: return a * b;
    case 3: return a / max(b, 1);
    case 4: return a % max(b, 1);
    case 5: return min(a, b);
    case 6: return Dim(select(equal(a, b), a, b * 3));
    default: return Dim(select(any_of({less(a, b), at_least(a, 4)}), b, a));
  }
}

TEST_CASE("the runtime's table gives each formula's value at every size") {
  Plan plan;
  SizeFormulas table(kRowsAndColumns, plan);
  Random random(1);
  Dims formulas;
  std::vector<int> rows;
  for (int i = 0; i < 200; ++i)
    rows.push_back(table.row_of(formulas.emplace_back(random_size_formula(random, 3))));
  validate(plan);

  CodeSection code("sse2");
  const PlanTables tables(BufferLayout(plan), {}, plan.call, {}, code);
  const at_plan view = tables.plan();
  for (int64_t point = 0; point < 10 * 12; ++point) {
    const int64_t sizes[] = {point / 12, point % 12 + 1};
    const at_call call{.sizes = sizes};
    std::vector<int64_t> found(rows.size());
    REQUIRE(at_look_up(&view, &call, rows.data(), static_cast<int>(rows.size()), found.data(), nullptr) ==
            AUTOTUNE_OK);
    CHECK(found == values_at(formulas, {{"rows", sizes[0]}, {"columns", sizes[1]}}));
  }
}

TEST_CASE("a formula that reads a later row is refused, not run") {
  Plan plan;
  SizeFormulas(kRowsAndColumns, plan).row_of(Dim(kRowsAndColumns[0]) + 1);
  plan.sizing.formulas.back().b = 99;
  CHECK_THROWS_AS(validate(plan), InputError);
}

}  // namespace
}  // namespace autotune
