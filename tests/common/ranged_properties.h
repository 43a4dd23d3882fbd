// What must hold of a kernel whose sizes vary, on a CPU and on a GPU alike: compiled once, it is right at
// each.
#pragma once

#include <fmt/ranges.h>

#include "common/agreement.h"
#include "common/crash_note.h"
#include "common/random_ranged_tasks.h"
#include "common/schedule_properties.h"
#include "ir/sizes.h"
#include "support/arithmetic.h"

namespace autotune::ranged_properties {

// All at their lower ends, at 1 and at their upper ends; each alone at its lower end; and some at random.
inline std::vector<SizeValues> sizes_to_try(const OpenSizes& sizes, Random& random) {
  constexpr int kAtRandom = 3;
  std::vector<SizeValues> calls;
  const auto add = [&](const auto& value_of) {
    SizeValues values;
    for (const OpenSize& size : sizes)
      values[size.name] = std::clamp<int64_t>(value_of(size), size.range.least, size.range.most);
    if (std::ranges::count(calls, values) == 0) calls.push_back(values);
  };
  const auto any = [&](const OpenSize& size) { return random.between(1, size.range.most); };
  for (const int64_t alike : {int64_t{0}, int64_t{1}, INT64_MAX}) add([&](const OpenSize&) { return alike; });
  for (const OpenSize& alone : sizes)
    add([&](const OpenSize& size) { return size == alone ? 0 : any(size); });
  for (int i = 0; i < kAtRandom; ++i) add(any);
  return calls;
}

// A task at some of its sizes, with what the naive loops give there.
class RangedCase {
 public:
  RangedCase(const Json& spelling, Random& random)
      : spelling_(spelling),
        task_(make_task(spelling)),
        calls_(sizes_to_try(sizes_of(task_.compute), random)) {
    for (const SizeValues& sizes : calls_) {
      const Compute compute = at_sizes(task_.compute, sizes);
      const SizeValues declared = all_declared(spelling, sizes);
      expected_.emplace_back(compute, naive_result_at(spelling, declared, compute, test_arguments(compute)));
    }
  }

  const Task& task() const { return task_; }

  // Each call has buffers of just its own size. `findings` gives what a checking device has seen meanwhile.
  void check(Device& device, const Target& target, const ScheduleSpace& space, const Point& member,
             const std::function<std::string()>& findings = {}) const {
    const std::string kernel = fmt::format(
        "{} on {} with {}", spelling_.dump(),
        target.kind == TargetKind::kCpu ? name_of(target.isa) : target.model, space.config_of(member).dump());
    INFO(kernel);
    REQUIRE(space.normalize(member) == member);
    const Binary binary = Planner(target).plan(task_.compute, space.lower(member), {}, calls_);
    for (size_t call = 0; call < calls_.size(); ++call) {
      const std::string sizes = fmt::format("sizes {}", calls_[call]);
      INFO(sizes);
      const CrashNote note(kernel + " at " + sizes);
      run_once(device, binary.plan_at(call));
      if (!expected_[call].is_empty())
        CHECK(expected_[call].disagreements(device.decoded(task_.compute.stages.back().output)) == 0);
      if (findings) REQUIRE(findings() == std::string());
    }
  }

 private:
  Json spelling_;
  Task task_;
  std::vector<SizeValues> calls_;
  std::vector<NaiveResult> expected_;
};

// Quotients round down, whatever the sign, and a product of sizes may need 64 bits.
inline void check_index_arithmetic(Device& device, const Target& target) {
  constexpr int64_t kPoints = 20;
  const Dim small(OpenSize{"small", {0, 9}});
  const Dim large(OpenSize{"large", {1, 1 << 20}});
  const auto formulas = [](const auto& i, const auto& a, const auto& b, const auto& over,
                           const auto& modulo) {
    return std::array{over(i - 7, a),   modulo(i - 7, a),           over(i + 1, a),
                      modulo(i + 1, a), over(i * b * b + 1, a + 2), modulo((7 - i) * b * b, b * a + 1)};
  };
  const Axis i{"i", kPoints};
  const Axis which{"which", 6};
  Expr body = 0;
  int64_t number = 0;
  for (const Expr& formula :
       formulas(i.index(), Expr(small), Expr(large), std::divides<Expr>(), std::modulus<Expr>()))
    body = select(equal(which.index(), number++), formula, body);
  Compute compute;
  compute.stages = {{.output = compute.add({"Y", {i.extent, which.extent}, Role::kOutput, DType::kInt64}),
                     .spatial = {i, which},
                     .indices = {i.index(), which.index()},
                     .body = cast(body, DType::kInt64)}};
  const auto space = make_schedule_space(compute, target, CacheMode::kWarm);
  const Program program = space->lower(space->default_point());
  Planner planner(target);
  // A divisor of 0 may give anything but a fault.
  run_on_values(device, planner, compute, program, {{}}, {{"small", 0}, {"large", 1}});
  for (const auto& [a, b] : {std::pair<int64_t, int64_t>(1, 1), {3, 70001}, {9, 1 << 20}}) {
    INFO("small=", a, ", large=", b);
    const Elements found =
        run_on_values(device, planner, compute, program, {{}}, {{"small", a}, {"large", b}});
    std::vector<double> expected;
    for (int64_t point = 0; point < kPoints; ++point)
      std::ranges::copy(formulas(point, a, b, floor_div, floor_mod), std::back_inserter(expected));
    std::vector<double> numbers;
    for (int64_t element = 0; element < found.size(); ++element) numbers.push_back(found.number(element));
    CHECK(numbers == expected);
  }
}

// The blocks of a sum are chosen for its longest call, and must serve the shorter ones too.
inline void check_long_sums(Device& device, const Target& target, int draws) {
  using schedule_properties::Form;
  struct Case {
    Form form;
    std::array<int64_t, 3> extents;
    double error;
  };
  Random random(1);
  Planner planner(target);
  for (const auto& [form, extents, error] : {Case{Form::kRows, {1, 1, 1 << 21}, 2e-6},
                                             {Form::kColumns, {1, 19, 100003}, 2e-6},
                                             {Form::kProducts, {17, 18, 30001}, 6e-6}}) {
    const Dim terms(OpenSize{"terms", {0, extents[2]}});
    const Compute compute = schedule_properties::reduction(form, Reduction::kSum, DType::kFloat32,
                                                           {extents[0], extents[1], terms});
    const auto space = make_schedule_space(compute, target, CacheMode::kWarm);
    for (int draw = 0; draw <= draws; ++draw) {
      const Point point = draw == 0 ? space->default_point() : *space->draw(random);
      const Program program = space->lower(point);
      for (const int64_t length :
           {int64_t{1}, random.between(2, 5000), extents[2] - random.between(0, 100)}) {
        INFO(to_string(compute), " with ", space->config_of(point).dump(), " and ", length, " terms");
        const SizeValues sizes = {{"terms", length}};
        const TensorValues arguments =
            schedule_properties::all_alike(at_sizes(compute, sizes), [](int64_t) { return 0.7F; }, 0.7F);
        const double sum = static_cast<double>(length) * 0.7F * (form == Form::kProducts ? 0.7F : 1);
        const std::vector<float> values =
            run_on_values(device, planner, compute, program, arguments, sizes).floats();
        for (const float value : {std::ranges::min(values), std::ranges::max(values)})
          CHECK(std::abs(value / sum - 1) < error);
      }
    }
  }
}

}  // namespace autotune::ranged_properties
