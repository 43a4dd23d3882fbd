// Runs `tune` and `resume` on synthetic spaces, with a fake device on a fake clock.
#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <functional>
#include <map>

#include "common/synthetic_space.h"
#include "common/temp_dir.h"
#include "log/reader.h"
#include "support/files.h"
#include "tune/tune.h"
#include "workload/workload_file.h"

namespace autotune {

struct Fixture {
  static constexpr Seconds kTrialCost = 0.03;

  // Task "tN" has N x 16 rows and 4 KiB of weights.
  explicit Fixture(int tasks = 3) : progress(std::fopen(dir.file("progress").c_str(), "w"), std::fclose) {
    Json spellings = Json::array();
    for (int i = 1; i <= tasks; ++i) {
      spellings.push_back(Json::parse(fmt::format(
          R"({{"name": "t{}", "op": "matmul", "m": {}, "n": 32, "k": 32, "constant_b": true}})", i, 16 * i)));
    }
    request.workload = workload_from_json(Json::object({{"tasks", spellings}}), "test");
    request.log = dir.file("test.log");
    request.options.tuner = "random";
  }

  ExitStatus tune(const Budget& budget) {
    request.options.budget = budget;
    return autotune::tune(request, context(), [&](const Summary& summary) { reported = summary; });
  }

  ExitStatus resume(const Budget& budget = {}) {
    return autotune::resume(request.log, budget, context(),
                            [&](const Summary& summary) { reported = summary; });
  }

  template <typename R>
  std::vector<R> records() const {
    std::vector<R> found;
    read_log(request.log, [&](const LogLine& line) {
      if (line.record && std::holds_alternative<R>(*line.record)) found.push_back(std::get<R>(*line.record));
    });
    return found;
  }

  std::string progress_text() const { return read_file(dir.file("progress")); }

  TempDir dir;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> progress;
  TuneRequest request;
  SyntheticSpace::Shape shape;
  Target device{.model = "fake", .memory_bytes = int64_t{1} << 32};
  int space_version = 1;
  bool prefetch_changes_binary = true;
  // Asked before each trial. It may throw.
  std::function<std::optional<Failure>(const Task&, const Config&)> sabotage;
  std::function<std::optional<Failure>(const Config&)> sabotage_final;

  Seconds clock = 0;
  int measurers_started = 0;
  std::optional<Summary> reported;

 private:
  class FakeMeasurer : public Measurer {
   public:
    explicit FakeMeasurer(Fixture& fixture) : fixture_(fixture) { ++fixture.measurers_started; }

    const Target& target() const override { return fixture_.device; }
    int batch_multiple() const override { return 2; }

    void measure(const Batch& batch, const std::function<void(const Measurement&)>& report) override {
      for (size_t i = 0; i < batch.configs.size() && spend(kTrialCost, batch); ++i) {
        Config code = batch.configs[i];
        if (!fixture_.prefetch_changes_binary) code.erase("prefetch");
        Measurement measurement{
            .index = i, .binary = to_hex(hash_bytes(code.dump())), .all_cost = kTrialCost};
        if (!batch.already_timed(i, measurement.binary)) {
          const auto failure =
              fixture_.sabotage ? fixture_.sabotage(*batch.task, batch.configs[i]) : std::nullopt;
          measurement.outcome = failure ? Outcome(*failure) : time(batch, i, 0.97 + 0.06 * noise_.uniform());
        }
        report(measurement);
      }
    }

    std::vector<Outcome> compare(const Batch& finalists, Seconds duration, const Report&) override {
      const Seconds one_round = kTrialCost / 2 * static_cast<double>(finalists.configs.size());
      if (!spend(one_round, finalists)) return {};
      spend(std::max(duration - one_round, 0.0), finalists);
      std::vector<Outcome> outcomes;
      for (size_t i = 0; i < finalists.configs.size(); ++i) {
        const auto failure =
            fixture_.sabotage_final ? fixture_.sabotage_final(finalists.configs[i]) : std::nullopt;
        outcomes.push_back(failure ? Outcome(*failure) : time(finalists, i, 1));
      }
      return outcomes;
    }

   private:
    bool spend(Seconds seconds, const Batch& batch) {
      const Seconds end = fixture_.clock + seconds;
      fixture_.clock = std::min(end, batch.deadline.value_or(end));
      return fixture_.clock == end;
    }

    Outcome time(const Batch& batch, size_t i, double luck) const {
      const std::unique_ptr<SyntheticSpace> space = fixture_.space_of(*batch.task);
      return Timing{{space->true_time(space->point_of(batch.configs[i]).value()) * luck}};
    }

    Fixture& fixture_;
    Random noise_{1};
  };

  std::unique_ptr<SyntheticSpace> space_of(const Task& task) const {
    SyntheticSpace::Shape own = shape;
    own.task = hash_bytes(task.key);
    own.unit = task.flops * 1e-8;
    return std::make_unique<SyntheticSpace>(own);
  }

  TuneContext context() {
    reported.reset();
    return {
        .start_measurer = [this](const MeasureOptions&) { return std::make_unique<FakeMeasurer>(*this); },
        .make_space = [this](const Task& task, const Target&, CacheMode, Rounding) { return space_of(task); },
        .space_version = space_version,
        .now = [this] { return clock; },
        .started = clock,
        .started_unix = 1e9 + clock,
        .progress = progress.get()};
  }
};

}  // namespace autotune
