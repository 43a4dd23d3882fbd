// What compiled code makes of chosen values, in every type and on every instruction set that runs here.
#include <doctest/doctest.h>

#include <functional>

#include "codegen/cpu.h"
#include "common/rounds.h"
#include "common/run_program.h"
#include "common/value_properties.h"

namespace autotune::value_properties {
namespace {

Expr element(TensorId id, DType dtype, const Expr& at) {
  return load(id, {at}, Expr::boolean(true), structural_zero(dtype));
}

Elements compiled(Isa isa, const TwoOperands& formula, const Elements& a, const Elements& b) {
  const Expr at = variable(kWorkItem, {0, a.size() / kLanes - 1}) * kLanes + lane(kLanes);
  const Expr value = formula(element(0, a.dtype(), at), element(1, b.dtype(), at));
  const Program program{.buffers = {{"a", {a.size()}, Role::kInput, a.dtype()},
                                    {"b", {a.size()}, Role::kInput, b.dtype()},
                                    {"out", {a.size()}, Role::kOutput, value->dtype()}}};
  const CpuCode code =
      compile_for_cpu(program, {"map", a.size() / kLanes, {Store{2, at, value}}}, host_with(isa));
  std::string buffers[] = {*a.bytes(), *b.bytes(), std::string(program.buffers[2].bytes().fixed(), '\0')};
  std::vector<void*> arguments;
  for (const TensorId id : code.arguments) arguments.push_back(buffers[id].data());
  const CodeMapping mapping(code.image);
  reinterpret_cast<KernelEntry>(mapping.start() + code.entry_offset)(arguments.data(), 0, a.size() / kLanes,
                                                                     nullptr);
  return {value->dtype(), buffers[2]};
}

void on_every_isa(const std::function<void(const BackEnd&)>& check) {
  for (const Isa isa : runnable_isas()) {
    INFO(std::string(name_of(isa)));
    check(std::bind_front(compiled, isa));
  }
}

TEST_CASE("every function is right to a few units in the last place, over its whole range") {
  on_every_isa(check_functions);
  on_every_isa(check_rounding_to_float16);
}

TEST_CASE("a remainder of floats is exact, however large the quotient") { on_every_isa(check_remainders); }

TEST_CASE("functions with branches and loops compile at any width, for ARM too, and call nothing") {
  for (const Isa isa : {Isa::kNeon, Isa::kSse2, Isa::kAvx2, Isa::kAvx512}) {
    for (const auto& [dtype, lanes] :
         {std::pair(DType::kFloat32, 1), std::pair(DType::kFloat32, 16), std::pair(DType::kFloat64, 4)}) {
      const Program program{
          .buffers = {{"a", {lanes}, Role::kInput, dtype}, {"out", {lanes}, Role::kOutput, dtype}}};
      const Expr x = element(0, dtype, lane(lanes));
      const Store store{1, lane(lanes), fmod(call(Function::kTan, x), x)};
      CHECK_NOTHROW(compile_for_cpu(program, {"map", 1, {store}}, {.isa = isa}));
    }
  }
}

TEST_CASE("a power is as accurate, whether or not its exponent is known") {
  on_every_isa([](const BackEnd& back_end) {
    check_powers(back_end, {0, 0.5, -0.5, -0.75, 1.5, 2, 3, -1, -2, 2.25, 40});
  });
}

TEST_CASE("integers wrap round, divide towards zero and never trap, and floats become them safely") {
  const auto results = [](const TwoOperands& formula, DType dtype, const std::vector<double>& a,
                          const std::vector<double>& b) {
    const Elements found =
        compiled(runnable_isas()[0], formula, elements_of(dtype, a), elements_of(dtype, b));
    std::vector<int64_t> integers;
    for (int64_t i = 0; i < std::ssize(a); ++i)
      integers.push_back(decode_integer(found.dtype(), found.element(i)));
    return integers;
  };
  using Integers = std::vector<int64_t>;
  CHECK(results(std::multiplies(), DType::kInt64, {4097, 3037000499}, {4097, 3037000499}) ==
        Integers{16785409, 9223372030926249001});
  CHECK(results(std::plus(), DType::kUInt8, {180, 3}, {120, 4}) == Integers{44, 7});
  CHECK(results(std::divides(), DType::kInt32, {-7, 7, 5, -0x1p31}, {2, -2, 0, -1}) ==
        Integers{-3, -3, 0, -2147483648});
  CHECK(results(power, DType::kInt64, {3, -1, 2, 0, 0, -1, 0}, {39, -3, -1, 0, 64, 101, 3}) ==
        Integers{4052555153018976267, -1, 0, 1, 0, -1, 0});
  CHECK(results(power, DType::kInt32, {2, -7}, {64, 64}) == Integers{0, -1061456383});
  const TwoOperands to_int32 = [](const Expr& a, const Expr&) { return cast(a, DType::kInt32); };
  CHECK(results(to_int32, DType::kFloat32, {-2.9, 2.9, NAN, 1e30, -1e30}, {0}) ==
        Integers{-2, 2, 0, 2147483647, -2147483648});
}

TEST_CASE("compiled code agrees with the reference on random formulas in every type") {
  on_every_isa([](const BackEnd& back_end) { check_random_formulas(back_end, cases(150)); });
}

TEST_CASE("so does the folding of constants") {
  const BackEnd folded = [](const TwoOperands& formula, const Elements& a, const Elements& b) {
    Elements one;
    std::string bytes;
    for (int64_t i = 0; i < a.size(); ++i) {
      Expr value = formula(constant_at(a.dtype(), a.element(i)), constant_at(b.dtype(), b.element(i)));
      REQUIRE(value->op == Op::kConstant);
      one = interpreted([&](const Expr&, const Expr&) { return value; }, {0.0F}, {0.0F});
      bytes += *one.bytes();
    }
    return Elements(one.dtype(), bytes);
  };
  check_random_formulas(folded, cases(150));
}

}  // namespace
}  // namespace autotune::value_properties
