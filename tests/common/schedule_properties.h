// What must hold of every schedule, on a CPU and on a GPU alike.
#pragma once

#include <doctest/doctest.h>

#include <cmath>

#include "common/run_on_values.h"
#include "ir/printer.h"
#include "schedule/schedule.h"
#include "task/task.h"

namespace autotune::schedule_properties {

// With `wanted` in place of what was drawn.
inline Point draw_with(const Space& space, Random& random, const Json& wanted) {
  Point point = *space.draw(random);
  for (size_t k = 0; k < point.size(); ++k) {
    const std::vector<Json>& values = space.knobs()[k].values;
    if (const Json* value = wanted.find(space.knobs()[k].name)) {
      point[k] = static_cast<int32_t>(std::ranges::find(values, *value) - values.begin());
      REQUIRE(point[k] < std::ssize(values));
    }
  }
  return *space.normalize(point);
}

// `examine` gets the output of the default config, and of some random ones.
inline void for_configs(Device& device, const Target& target, const Compute& compute,
                        const TensorValues& arguments, Random& random, int draws,
                        const std::function<void(const Elements&)>& examine) {
  const auto space = make_schedule_space(compute, target, CacheMode::kWarm, Rounding::kExact);
  Planner planner(target);
  for (int draw = 0; draw <= draws; ++draw) {
    const Point point = draw == 0 ? space->default_point() : *space->draw(random);
    INFO(to_string(compute), " with ", space->config_of(point).dump());
    examine(run_on_values(device, planner, compute, space->lower(point), arguments));
  }
}

// Y[i, j] is reduced over k: of A[i, k] * B[k, j], of A[i, k], of B[k, j], or of a padded window of A[i].
enum class Form : uint8_t { kProducts, kRows, kColumns, kWindows };

inline Compute reduction(Form form, Reduction kind, DType dtype, const Dims& extents,
                         Role role_of_b = Role::kInput) {
  const Axis i{"i", form == Form::kColumns ? 1 : extents[0]};
  const Axis j{"j", form == Form::kRows ? 1 : extents[1]};
  const Axis k{"k", form == Form::kWindows ? 5 : extents[2]};
  Compute compute;
  const TensorId a = compute.add({"A", {i.extent, extents[2]}, Role::kInput, dtype});
  const TensorId b = compute.add({"B", {k.extent, j.extent}, role_of_b, dtype});
  const Expr left = compute.at(a, {i.index(), form == Form::kWindows ? j.index() + k.index() - 2 : k.index()},
                               identity_of(kind, arithmetic_type(dtype)));
  const Expr right = compute.at(b, {k.index(), j.index()});
  compute.stages = {{.output = compute.add({"Y", {i.extent, j.extent}, Role::kOutput, dtype}),
                     .spatial = {i, j},
                     .indices = {i.index(), j.index()},
                     .reduce = {k},
                     .reduction = kind,
                     .body = form == Form::kProducts  ? left * right
                             : form == Form::kColumns ? right
                                                      : left}};
  return compute;
}

inline Elements filled(const Tensor& tensor, const std::function<void(int64_t, std::byte*)>& set) {
  std::string bytes(tensor.bytes().fixed(), '\0');
  for (int64_t i = 0; i < tensor.elements().fixed(); ++i)
    set(i, reinterpret_cast<std::byte*>(&bytes[i * size_of(tensor.dtype)]));
  return {tensor.dtype, std::move(bytes)};
}

// They need the whole width of their type, and yet their sums are exact in any order.
inline Elements wide_values(const Tensor& tensor, Reduction kind, Random& random) {
  return filled(tensor, [&](int64_t, std::byte* element) {
    if (tensor.dtype == DType::kBool) {
      encode_integer(tensor.dtype, random.chance(kind == Reduction::kMax ? 0.03 : 0.97) ? 1 : 0, element);
    } else if (is_integer(tensor.dtype)) {
      encode_integer(tensor.dtype, static_cast<int64_t>(random.next() | 1), element);
    } else if (kind == Reduction::kProduct) {
      encode_one(tensor.dtype, random.chance(0.5) ? -2 : 0.5, element);
    } else {
      const int64_t most = tensor.dtype == DType::kFloat64 && tensor.name == "A" ? int64_t{1} << 36 : 8;
      encode_one(tensor.dtype, static_cast<double>(random.between(-most, most)), element);
    }
  });
}

inline void check_every_type(Device& device, const Target& target, int count, int draws) {
  constexpr int kTypes = static_cast<int>(DType::kBool) + 1;
  for (int seed = 0; seed < count; ++seed) {
    Random random(seed);
    const auto dtype = static_cast<DType>(seed % kTypes);
    const bool is_bool = dtype == DType::kBool;
    const Form form =
        seed / kTypes % 2 == 0 && !is_bool ? Form::kProducts : static_cast<Form>(random.between(1, 3));
    const Reduction kind = form == Form::kProducts ? Reduction::kSum
                                                   : static_cast<Reduction>(is_bool ? random.between(1, 2)
                                                                                    : random.between(0, 3));
    const Compute compute =
        reduction(form, kind, dtype, {random.between(2, 40), random.between(2, 40), random.between(40, 100)},
                  random.chance(0.5) ? Role::kConstant : Role::kInput);
    const TensorValues arguments = {
        wide_values(compute.tensors[0], kind, random), wide_values(compute.tensors[1], kind, random), {}};
    const Elements expected = evaluate_reference(compute, arguments, 1).back();
    for_configs(device, target, compute, arguments, random, draws,
                [&](const Elements& found) { CHECK(bool{*found.bytes() == *expected.bytes()}); });
  }
}

inline TensorValues all_alike(const Compute& compute, const std::function<float(int64_t)>& a, float b) {
  const auto of = [](const Tensor& tensor, const std::function<float(int64_t)>& value) {
    return filled(tensor,
                  [&](int64_t i, std::byte* element) { encode_one(tensor.dtype, value(i), element); });
  };
  return {of(compute.tensors[0], a), of(compute.tensors[1], [&](int64_t) { return b; }), {}};
}

inline void check_long_sums(Device& device, const Target& target, int draws) {
  struct Case {
    Form form;
    std::vector<int64_t> extents;
    double error;
  };
  Random random(1);
  for (const Case& each : {Case{Form::kRows, {1, 1, 3840 * 2160}, 2e-6},
                           {Form::kColumns, {1, 19, 100003}, 2e-6},
                           {Form::kColumns, {1, 35, 4001}, 2e-6},
                           {Form::kProducts, {17, 18, 70001}, 6e-6},
                           {Form::kProducts, {17, 18, 20000}, 6e-6}}) {
    const Compute compute = reduction(each.form, Reduction::kSum, DType::kFloat32, dims_of(each.extents));
    const bool has_products = each.form == Form::kProducts;
    const double sum = static_cast<double>(each.extents[2]) * 0.7F * (has_products ? 0.7F : 1);
    for_configs(device, target, compute,
                all_alike(
                    compute, [](int64_t) { return 0.7F; }, 0.7F),
                random, draws, [&](const Elements& found) {
                  const std::vector<float> values = found.floats();
                  for (const float value : {std::ranges::min(values), std::ranges::max(values)})
                    CHECK(std::abs(value / sum - 1) < each.error);
                });
  }
  const Compute compute = reduction(Form::kRows, Reduction::kSum, DType::kFloat32, {1, 1, 1 << 21});
  for_configs(device, target, compute,
              all_alike(
                  compute, [](int64_t i) { return i == 9 ? INFINITY : 1; }, 0),
              random, 1, [](const Elements& found) { CHECK(found.number(0) == INFINITY); });
}

// Its factors cancel only in the order in which they are written.
inline void check_product_keeps_its_order(Device& device, const Target& target) {
  Random random(2);
  const Compute compute = reduction(Form::kRows, Reduction::kProduct, DType::kFloat32, {3, 1, 512});
  const auto factor = [](int64_t i) { return i % 2 == 0 ? 0x1p100F : 0x1p-100F; };
  for_configs(device, target, compute, all_alike(compute, factor, 0), random, 2,
              [](const Elements& found) { CHECK(found.floats() == std::vector<float>(3, 1)); });
}

// Of three taps at a stride of two, one phase has two and the other only one.
inline void check_missing_taps_read_nothing(Device& device, const Target& target, int draws) {
  Random random(3);
  for (const auto& [filters, layout] : {std::pair(16, "NHWC"), {1, "NCHW"}}) {
    Json conv = Json::parse(
        R"({"op": "conv_transpose", "in_channels": 16, "size": [5, 6], "kernel": 3, "stride": 2})");
    const Compute compute = make_task(conv.set("out_channels", filters).set("layout", layout)).compute;
    TensorValues arguments = test_arguments(compute);
    std::vector<float> image = arguments[0].floats();
    image[image.size() / 2 + 14] = NAN;
    arguments[0] = Elements::of(DType::kFloat32, image);
    const int reached = 3 * 3 * filters;
    for_configs(device, target, compute, arguments, random, draws, [&](const Elements& found) {
      CHECK(std::ranges::count_if(found.floats(), [](float value) { return std::isnan(value); }) == reached);
    });
  }
}

}  // namespace autotune::schedule_properties
