// `build` judges kernels whose conditioning nobody has looked at.
#include "ir/judging.h"

#include <doctest/doctest.h>

#include <cmath>

#include "task/task.h"

namespace autotune {
namespace {

// The first wrong position in `found`, as the output of a formula of x.
std::optional<size_t> misfit_of(const std::string& formula, const std::vector<float>& x,
                                const std::vector<float>& found) {
  const Task task = make_task(Json::object({{"op", "compute"},
                                            {"expression", "y[i] = " + formula},
                                            {"extents", Json::object({{"i", x.size()}})}}));
  TensorValues arguments(task.compute.tensors.size());
  arguments.front() = x;
  const auto output = static_cast<TensorId>(arguments.size() - 1);
  const std::optional<Misfit> misfit =
      find_misfit(task.compute, output, arguments, std::vector<TensorId>{0}, found, 1);
  return misfit ? std::optional(misfit->position) : std::nullopt;
}

TEST_CASE("an element that is off, unwritten or infinite is a misfit") {
  CHECK(misfit_of("2 * x[i]", {1, 2, 3}, {2, 4, 6}) == std::nullopt);
  for (const float wrong : {4.01F, NAN, INFINITY})
    CHECK(misfit_of("2 * x[i]", {1, 2, 3}, {2, wrong, 6}) == 1);
}

TEST_CASE("what float32 makes of a cancellation is no misfit, though other values are") {
  const std::string formula = "(x[i] + 100000) - 100000";
  CHECK(misfit_of(formula, {0.3F, 1}, {(0.3F + 100000) - 100000, 1}) == std::nullopt);
  CHECK(misfit_of(formula, {0.3F, 1}, {0.35F, 1}) == 0);
}

TEST_CASE("outside an operator's domain any answer will do") {
  CHECK(misfit_of("sqrt(x[i])", {-1, 4}, {7, 2}) == std::nullopt);
  CHECK(misfit_of("sqrt(x[i])", {-1, 4}, {7, 3}) == 1);
}

}  // namespace
}  // namespace autotune
