#include "compile/step_code.h"

#include <algorithm>

#include "compile/planner.h"
#include "ir/sizes.h"
#include "schedule/schedule.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace autotune::model {
namespace {

// In a model a task's tensors may lie apart, or it may have a longer tail, and its space may then be a little
// other than that in which the config won.
Point nearest_member(const Space& space, const Config& config) {
  Point point = space.default_point();
  for (size_t k = 0; k < point.size(); ++k) {
    const std::vector<Json>& values = space.knobs()[k].values;
    const Json* wanted = config.find(space.knobs()[k].name);
    if (wanted == nullptr) continue;
    const auto found = std::ranges::find_if(values, [&](const Json& value) {
      if (!value.is_number() || !wanted->is_number()) return value == *wanted;
      return value.as_number() >= wanted->as_number() || &value == &values.back();
    });
    if (found != values.end()) point[k] = static_cast<int32_t>(found - values.begin());
  }
  return space.normalize(point).value_or(space.default_point());
}

// Where a step rules out the winner's algorithm, a tile that won for it is no better than the default.
bool loses_algorithm(const Space& space, const Step& step, const Config& winner, const Point& member) {
  const Config kept = space.config_of(member);
  const Json *wanted = winner.find("algorithm"), *left = kept.find("algorithm");
  return step.needs_plain_sums && wanted != nullptr && (left == nullptr || *left != *wanted);
}

// A config that was changed to fit has never been measured, and may be one that the logs hold as wrong.
Point member_for(const Space& space, const Step& step, const Choice& choice) {
  if (choice.config) {
    if (const std::optional<Point> same = space.point_of(*choice.config)) return *same;
    if (Point nearest = nearest_member(space, *choice.config);
        !loses_algorithm(space, step, *choice.config, nearest) && !choice.is_wrong(space, nearest))
      return nearest;
  }
  if (!choice.is_wrong(space, space.default_point())) return space.default_point();
  throw NoValidKernel(
      printable("'" + step.name + "' fits no config but one that the log holds as wrong"),
      "\"autotune analyze\" shows the wrong answers; \"autotune resume\" may find another winner");
}

// Configs number their own buffers differently, so those count by the order in which they are first met.
void note_packing(CompiledStep& variant) {
  const Program& program = *variant.program;
  std::vector<TensorId>& packed = variant.packed;
  for (const Kernel& kernel : program.kernels) {
    if (!kernel.setup) continue;
    variant.packing = hash_combine(variant.packing, fingerprint(program, kernel));
    for (const TensorId id : buffers_used(kernel).all()) {
      const Tensor& buffer = program.buffers[id];
      if (buffer.role == Role::kDerived && std::ranges::count(packed, id) == 0) packed.push_back(id);
      const int64_t place = buffer.is_argument() ? ~id : std::ranges::find(packed, id) - packed.begin();
      variant.packing = hash_combine(variant.packing, static_cast<uint64_t>(place));
    }
  }
}

CompiledStep variant_with(const Step& step, const ScheduleSpace& space, const Point& member,
                          const OpenSizes& sizes) {
  CompiledStep variant{.example = &step,
                       .program = std::make_shared<const Program>(bind_sizes(space.lower(member), sizes)),
                       .config = space.config_of(member)};
  note_packing(variant);
  return variant;
}

// The usual one, unless the interval's winner fits the step and needs no second copy of the weights.
CompiledStep variant_for(const Config& winner, const CompiledStep& usual, const ScheduleSpace& space,
                         const Choice& choice, const OpenSizes& sizes) {
  const Step& step = *usual.example;
  const std::optional<Point> same = space.point_of(winner);
  const Point member = same ? *same : nearest_member(space, winner);
  if (space.config_of(member) == usual.config) return usual;
  if (!same && (loses_algorithm(space, step, winner, member) || choice.is_wrong(space, member))) return usual;
  CompiledStep variant = variant_with(step, space, member, sizes);
  variant.is_adapted = !same;
  return variant.packing == usual.packing ? variant : usual;
}

}  // namespace

std::vector<CompiledStep> variants_of(const Step& step, const OpenSizes& sizes, const Tuning& tuning) {
  throw_if_interrupted();
  const auto space = make_schedule_space(step.compute, tuning.device, tuning.cache,
                                         step.needs_plain_sums ? Rounding::kExact : tuning.rounding);
  const Choice choice = step.task ? tuning.choices.at(step.task->key) : Choice();
  const Point member = member_for(*space, step, choice);
  CompiledStep usual = variant_with(step, *space, member, sizes);
  usual.is_adapted = choice.config && space->point_of(*choice.config) != member;
  if (choice.intervals.empty()) return {usual};

  const Dim work = work_of(step.task->compute);
  std::vector<CompiledStep> variants;
  for (const auto& [least_work, winner] : choice.intervals) {
    CompiledStep variant = variant_for(winner, usual, *space, choice, sizes);
    if (!variants.empty()) {
      if (variant.config == variants.back().config) continue;
      variant.serves = at_least(work, least_work);
      variants.back().serves = all_of({variants.back().serves, less(work, least_work)});
    }
    variants.push_back(std::move(variant));
  }
  std::erase_if(variants, [](const CompiledStep& variant) { return is_false(variant.serves); });
  return variants;
}

void compile_variant(CompiledStep& variant, const Target& device) {
  throw_if_interrupted();
  try {
    for (const Kernel& kernel : variant.program->kernels) {
      CompiledKernel made = compile_kernel(*variant.program, kernel, device, /*keep_ptx=*/true);
      variant.launches.push_back(std::move(made.launch));
      variant.ptx.push_back(std::move(made.ptx));
    }
  } catch (const SourceRefused& refusal) {
    throw EnvironmentError("the compiler refused the kernel of '" + variant.example->name +
                           "': " + refusal.what());
  }
}

}  // namespace autotune::model
