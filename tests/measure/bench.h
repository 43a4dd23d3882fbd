// A measurer whose builder can be told to return any program, so that a test can plant a fault.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "common/temp_dir.h"
#include "measure/builder.h"
#include "measure/measurer.h"
#include "measure/trial_sizes.h"
#include "schedule/schedule.h"
#include "support/files.h"
#include "target/host.h"

namespace autotune {

inline constexpr const char* kSmallTask =
    R"({"op": "matmul", "m": 37, "n": 50, "k": 24, "constant_b": true})";

inline Config act(const std::string& name) { return Json::object({{"act", name}}); }

inline bool is_timed(const Measurement& measurement) {
  return measurement.outcome && std::holds_alternative<Timing>(*measurement.outcome);
}

inline void check_blamed(const Measurement& measurement, ErrorNo error_no, const std::string& words) {
  REQUIRE(measurement.outcome);
  const auto* failure = std::get_if<Failure>(&*measurement.outcome);
  REQUIRE(failure != nullptr);
  CHECK(failure->error_no == error_no);
  CHECK(failure->blame == Blame::kConfig);
  CHECK(doctest::String(failure->message.c_str()) == doctest::Contains(words.c_str()));
}

// Real processes, behind faulty_autotune.py.
struct Bench {
  explicit Bench(const char* definition = kSmallTask) : task(make_task(Json::parse(definition))) {
    REQUIRE_MESSAGE(std::getenv("AUTOTUNE") != nullptr, "set AUTOTUNE to the executable, as ctest does");
    std::filesystem::create_symlink(AUTOTUNE_SOURCE_DIR "/tests/measure/faulty_autotune.py",
                                    options.executable);
  }

  Config default_config() const { return space->config_of(space->default_point()); }
  Program default_program() const { return space->lower(space->default_point()); }

  TensorId output() const {
    const auto& tensors = task.compute.tensors;
    return static_cast<TensorId>(std::ranges::find(tensors, Role::kOutput, &Tensor::role) - tensors.begin());
  }

  // The default program, and then a kernel that adds a little to one element of the output.
  Program spoiled(const Dim& offset, const Dim& times = 1) const {
    Program program = default_program();
    const Expr value = load(output(), {offset}, Expr::boolean(true), 0.0) + 0.01;
    program.kernels.push_back(
        {.name = "spoil", .work_items = times, .body = {Store{output(), offset, value}}});
    return program;
  }

  // A config that builds to this program.
  Config staged(const std::string& name, const Program& program) {
    std::vector<SizeValues> sizes;
    for (const TrialSize& size : trial_sizes(task)) sizes.push_back(size.at.sizes);
    replace_file(folder.file(name),
                 Frame::of(BuildReply{planner.plan(task.compute, program, {}, sizes)}).bytes());
    return act(name);
  }

  std::vector<Measurement> measure(std::vector<Config> configs) {
    if (!measurer) measurer = start_measurer(options);
    batch.configs = std::move(configs);
    std::vector<Measurement> results;
    measurer->measure(batch, [&](const Measurement& measurement) { results.push_back(measurement); });
    return results;
  }

  std::vector<Config> some_configs(int count) const {
    Random random(1);
    std::set<Point> points = {space->default_point()};
    while (std::ssize(points) < count) points.insert(space->draw(random).value_or(space->default_point()));
    std::vector<Config> configs;
    for (const Point& point : points) configs.push_back(space->config_of(point));
    return configs;
  }

  TempDir folder;
  Task task;
  Target target = detect_host().target;
  std::unique_ptr<ScheduleSpace> space = make_schedule_space(task.compute, target, CacheMode::kCold);
  Planner planner{target};
  MeasureOptions options{.executable = folder.file("autotune")};
  Batch batch{.task = &task, .cache = CacheMode::kCold};
  std::unique_ptr<Measurer> measurer;
};

}  // namespace autotune
