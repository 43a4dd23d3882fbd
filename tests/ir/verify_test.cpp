#include "ir/verify.h"

#include <doctest/doctest.h>

namespace autotune {
namespace {

const std::vector<Tensor> kVerifiedBuffers = {{"x", {64}, Role::kInput}, {"y", {64}, Role::kOutput}};

// Empty if it finds no fault.
std::string fault_in(const Block& body, bool setup = false) {
  try {
    verify(Kernel{"k", 1, body, setup}, kVerifiedBuffers, "unroll");
  } catch (const std::logic_error& error) {
    const std::string message = error.what();
    return message.substr(message.find("the pass"));
  }
  return {};
}

TEST_CASE("the verifier names the pass, the fault and the kernel") {
  const Expr i = variable("i", {0, 7});
  const Expr x = load(0, {i}, Expr::boolean(true), 0.0);
  const Expr sum = value_variable("sum", DType::kFloat32);
  const auto looped = [](Statement statement) { return Loop{"i", 0, 8, {std::move(statement)}}; };

  CHECK(fault_in({Assign{sum, 0.0}, looped(Assign{sum, sum + x}), Store{1, 0, sum}}).empty());
  CHECK(fault_in({looped(Store{1, i, x}), Store{1, 0, x}}) ==
        "the pass unroll left the unbound variable i in k");
  CHECK(fault_in({looped(Assign{sum, sum + x})}) == "the pass unroll left the unbound variable sum in k");
  CHECK(fault_in({looped(Assign{sum, cast(x, DType::kInt32)})}) ==
        "the pass unroll left a value of another type for sum in k");
  CHECK(fault_in({Store{1, lane(4), cast(lane(8), DType::kFloat32)}}) ==
        "the pass unroll left a vector of another width for y in k");
  CHECK(fault_in({looped(Store{0, i, x})}) == "the pass unroll left a store that the role forbids to x in k");
  CHECK(fault_in({looped(Store{1, i, x})}, true) ==
        "the pass unroll left a constant that is derived from x in k");
  CHECK(fault_in({Store{2, 0, 1.0}}) ==
        "the pass unroll left an access to a buffer that does not exist in k");
}

TEST_CASE("the verifier refuses a stage that reads too early, or whose tail uses a reduce axis") {
  const Axis i{"i", 64};
  Compute compute{.tensors = kVerifiedBuffers};
  compute.stages = {{.output = 1,
                     .spatial = {i},
                     .indices = {i.index()},
                     .reduce = {{"k", 4}},
                     .body = compute.at(0, {i.index()})}};
  CHECK_NOTHROW(verify(compute, "inline"));
  SUBCASE("the read") { compute.stages[0].body = compute.at(1, {i.index()}); }
  SUBCASE("the tail") { compute.stages[0].tail = compute.at(0, {compute.stages[0].reduce[0].index()}); }
  CHECK_THROWS_AS(verify(compute, "inline"), std::logic_error);
}

}  // namespace
}  // namespace autotune
