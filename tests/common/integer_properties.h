// What must hold of an integer task's kernels, on a CPU and on a GPU alike: every algorithm is exact.
#pragma once

#include <functional>
#include <vector>

#include "common/integer_agreement.h"
#include "common/ranged_properties.h"

namespace autotune::integer_properties {

// The default, and a random member for each algorithm.
inline std::vector<Point> members_of(const Space& space, Random& random) {
  std::vector<Point> members = {space.default_point()};
  const auto algorithm = std::ranges::find(space.knobs(), "algorithm", &Knob::name);
  if (algorithm == space.knobs().end()) return {members[0], *space.draw(random)};
  for (const Json& name : algorithm->values)
    members.push_back(schedule_properties::draw_with(space, random, Json::object({{"algorithm", name}})));
  return members;
}

// Gives the last output, as run_on_values does.
using Runner =
    std::function<Elements(const Compute&, const Program&, const TensorValues&, const SizeValues&)>;

// The kernels are lowered for the target. `spelling` has every field, if its sizes vary.
inline void check(const Runner& run, const Target& target, const Json& spelling, Random& random) {
  const Task task = make_task(spelling);
  const OpenSizes open = sizes_of(task.compute);
  const std::vector<SizeValues> calls = ranged_properties::sizes_to_try(open, random);
  std::vector<IntegerCase> expected;
  for (const SizeValues& sizes : calls) {
    expected.emplace_back(spelling.find("dims") == nullptr
                              ? task.definition
                              : definition_at(spelling, all_declared(spelling, sizes)),
                          at_sizes(task.compute, sizes), random.next());
  }
  const auto space = make_schedule_space(task.compute, target, CacheMode::kWarm);
  for (const Point& member : members_of(*space, random)) {
    const Program program = space->lower(member);
    for (size_t call = 0; call < calls.size(); ++call) {
      const std::string kernel =
          fmt::format("{} on {} with {} at {}", spelling.dump(),
                      target.kind == TargetKind::kCpu ? name_of(target.isa) : target.model,
                      space->config_of(member).dump(), calls[call]);
      INFO(kernel);
      const CrashNote note(kernel);
      const Elements found = run(task.compute, program, expected[call].arguments(), calls[call]);
      CHECK(expected[call].first_difference(found) == std::string());
    }
  }
}

inline void check(Device& device, const Target& target, const Json& spelling, Random& random) {
  Planner planner(target);
  check(std::bind_front(run_on_values, std::ref(device), std::ref(planner)), target, spelling, random);
}

}  // namespace autotune::integer_properties
