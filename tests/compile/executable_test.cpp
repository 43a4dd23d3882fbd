#include "compile/executable.h"

#include <doctest/doctest.h>

#include "common/compiled_models.h"
#include "support/seeded.h"

namespace autotune::small_models {
namespace {

// x, times the named weights in turn. Each layer doubles what it is given.
struct Layers {
  explicit Layers(const std::vector<std::string>& weights) {
    data["x"] = data_of(DType::kFloat32, {3, 40}, std::vector<double>(120, 1));
    std::vector<NodeText> nodes;
    std::string last = "x";
    for (const std::string& name : weights) {
      std::vector<double> doubling(1600);
      for (size_t i = 0; i < doubling.size(); i += 41) doubling[i] = 2;
      data[name] = data_of(DType::kFloat32, {40, 40}, doubling, true);
      nodes.push_back({"MatMul", {last, name}, last + name});
      last += name;
    }
    model = model_of(nodes, data, {last});
    tuning = untuned(model);
  }

  DataByName data;
  model::Model model;
  model::Tuning tuning;
};

TEST_CASE("equal steps share their code, and their packed weights if those are the same too") {
  const Layers layers({"a", "b", "c", "b", "d"});
  const model::Executable executable = compile_model(layers.model, layers.tuning);
  REQUIRE(executable.parts.size() == 5);
  CHECK(executable.parts[1].code == executable.parts[2].code);
  CHECK(executable.parts[1].code == executable.parts[3].code);
  CHECK(executable.plan.setup.size() == 4);
}

TEST_CASE("a chain of any length takes two temporary buffers, and is still right") {
  const Layers layers({"a", "b", "c", "d", "e", "f", "g"});
  const model::Executable executable = compile_model(layers.model, layers.tuning);
  CHECK(std::ranges::count_if(executable.plan.buffers, [](const Buffer& buffer) {
          return buffer.name.starts_with("temporary");
        }) == 2);
  CHECK(compiled_and_run(layers.model, layers.data).at(0).elements.floats() == std::vector<float>(120, 128));
}

TEST_CASE("a step runs its task's winner, and never a config that is known to be wrong") {
  Layers layers({"a"});
  const auto space =
      make_schedule_space(layers.model.steps.at(0).compute, layers.tuning.device, layers.tuning.cache);
  model::Choice& choice = layers.tuning.choices.begin()->second;
  const Config usual = space->config_of(space->default_point());
  CHECK(compile_model(layers.model, layers.tuning).untuned() == 1);

  choice.wrong = {usual};
  CHECK_THROWS_AS(compile_model(layers.model, layers.tuning), model::NoValidKernel);

  Random random(1);
  std::optional<Point> other;
  while (!other || other == space->default_point()) other = space->draw(random);
  choice.config = space->config_of(*other);
  const model::Executable executable = compile_model(layers.model, layers.tuning);
  CHECK(executable.tuned() == 1);
  CHECK(executable.distinct_steps.at(0).config == *choice.config);
}

TEST_CASE("a model that the device has no room for is refused") {
  Layers layers({"a"});
  layers.tuning.device.memory_bytes = 4000;
  CHECK_THROWS_AS(compile_model(layers.model, layers.tuning), InputError);
}

}  // namespace
}  // namespace autotune::small_models
