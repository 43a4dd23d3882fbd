#include <doctest/doctest.h>

#include "common/compiled_models.h"
#include "model/builder.h"
#include "model/merging.h"

namespace autotune::small_models {
namespace {

TEST_CASE("what was read before an update in place stays as it was, and a write out of range is dropped") {
  using graph::Indices;
  model::Model model;
  model::ConstantBudget budget{graph::Graph()};
  model::Builder builder(model, budget);
  const graph::FieldPtr x = builder.input({"x", {3}});
  const graph::FieldPtr state = graph::derive({x}, {3}, nullptr);
  builder.leave_unwritten(*state);
  const auto write = [&](int64_t shift, double factor) {
    builder.update_in_place(*state, {3}, {}, [&](const graph::Field&, const Indices& i, const Indices&) {
      return graph::FieldStore::Write{{i[0] + shift}, x->at(i) * factor};
    });
  };
  write(0, 1);
  const graph::FieldPtr copy = graph::derive({state}, {3}, state->at);
  builder.store(*copy);
  const graph::FieldPtr total = builder.reduce(
      "total", {}, {3}, Reduction::kSum, [&](const Indices&, const Indices& i) { return state->at(i); });
  write(1, 10);
  builder.output({"copy", {3}}, *copy);
  builder.output({"negated"}, *graph::uniform("negated", {}, DType::kFloat32, -total->only_element()));
  builder.output({"state", {3}}, *state);
  model::merge_steps(model);

  const std::vector<Data> outputs =
      compiled_and_run(model, {{"x", data_of(DType::kFloat32, {3}, {1, 2, 3})}});
  CHECK(outputs[0].elements.floats() == std::vector<float>{1, 2, 3});
  CHECK(outputs[1].elements.floats() == std::vector<float>{-6});
  CHECK(outputs[2].elements.floats() == std::vector<float>{1, 10, 20});
}

}  // namespace
}  // namespace autotune::small_models
