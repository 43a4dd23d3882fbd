#include "compile/step_code.h"

#include <algorithm>

#include "compile/band_program.h"
#include "compile/gpu_attention.h"
#include "compile/planner.h"
#include "ir/sizes.h"
#include "schedule/schedule.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace autotune::model {
namespace {

// Where a step rules out the winner's algorithm, a tile that won for it is no better than the default.
bool loses_algorithm(const Space& space, const Step& step, const Config& winner, const Point& member) {
  const Config kept = space.config_of(member);
  const Json *wanted = winner.find("algorithm"), *left = kept.find("algorithm");
  return !step.admits_fast_algorithms() && wanted != nullptr && (left == nullptr || *left != *wanted);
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

CompiledStep compiled_step(const Step& example, Program program, Config config, const OpenSizes& sizes) {
  const auto bound = std::make_shared<const Program>(bind_sizes(std::move(program), sizes));
  auto [packed, packing] = packing_of(*bound);
  return {.example = &example,
          .program = bound,
          .packed = std::move(packed),
          .packing = packing,
          .config = std::move(config)};
}

CompiledStep variant_with(const Step& step, const ScheduleSpace& space, const Point& member,
                          const OpenSizes& sizes) {
  return compiled_step(step, space.lower(member), space.config_of(member), sizes);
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

Choice choice_for(const Step& step, const Tuning& tuning) {
  return step.task ? tuning.choices.at(step.task->key) : Choice();
}

Rounding rounding_for(const Step& step, const Tuning& tuning) {
  return step.admits_fast_algorithms() ? tuning.rounding : Rounding::kExact;
}

CompiledStep fused_code(const Model& model, const ArrayLives& lives, const Unit& unit, const Tuning& tuning) {
  Fusion fusion = unit.fusion.value();
  const std::vector<Config> wanted = fusion.configs;
  fusion.configs.resize(unit.run.size());
  Target core = tuning.device;
  core.threads = 1;
  const auto lower_part = [&](size_t s, const Compute& part) {
    throw_if_interrupted();
    const Step& step = model.steps[unit.run.first + s];
    // A thread goes through the same weights for band after band.
    const auto space = make_schedule_space(part, core, CacheMode::kWarm, rounding_for(step, tuning));
    Choice choice = choice_for(step, tuning);
    if (s < wanted.size() && wanted[s].is_object()) choice.config = wanted[s];
    const Point member = member_for(*space, step, choice);
    fusion.configs[s] = space->config_of(member);
    return space->lower(member);
  };
  const BandCut cut = cut_into_bands(model, lives, unit.run, fusion.outer_axes).value();
  Program program = tuning.device.kind == TargetKind::kCpu
                        ? band_program(model, lives, cut, fusion.rows, tuning.device, lower_part)
                        : attention_program(model, lives, cut, fusion.rows);
  CompiledStep fused =
      compiled_step(model.steps[unit.run.first], std::move(program), to_config(fusion), model.sizes);
  fused.steps = unit.run.size();
  return fused;
}

}  // namespace

// Configs number their own buffers differently, so those count by the order in which they are first met.
Packing packing_of(const Program& program) {
  Packing packing;
  std::vector<TensorId>& packed = packing.buffers;
  for (const Kernel& kernel : program.kernels) {
    if (!kernel.setup) continue;
    packing.hash = hash_combine(packing.hash, fingerprint(program, kernel));
    for (const TensorId id : buffers_used(kernel).all()) {
      const Tensor& buffer = program.buffers[id];
      if (buffer.role == Role::kDerived && std::ranges::count(packed, id) == 0) packed.push_back(id);
      const int64_t place = buffer.is_argument() ? ~id : std::ranges::find(packed, id) - packed.begin();
      packing.hash = hash_combine(packing.hash, static_cast<uint64_t>(place));
    }
  }
  return packing;
}

std::unique_ptr<ScheduleSpace> space_of(const Step& step, const Tuning& tuning) {
  return make_schedule_space(step.compute, tuning.device, tuning.cache, rounding_for(step, tuning));
}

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

std::vector<CompiledStep> variants_of(const Model& model, const ArrayLives& lives, const Unit& unit,
                                      const Tuning& tuning) {
  throw_if_interrupted();
  if (unit.fusion) return {fused_code(model, lives, unit, tuning)};
  const Step& step = model.steps[unit.run.first];
  const OpenSizes& sizes = model.sizes;
  const auto space = space_of(step, tuning);
  const Choice choice = choice_for(step, tuning);
  if (const auto timed = tuning.in_place.find(unit.key); timed != tuning.in_place.end()) {
    if (const auto member = space->point_of(timed->second); member && !choice.is_wrong(*space, *member))
      return {variant_with(step, *space, *member, sizes)};
  }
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
