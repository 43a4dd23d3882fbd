#include "measure/ranged_trial.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "measure/sampled_reference.h"
#include "plan/box_rows.h"

namespace autotune {
namespace {

Task tokens_task(const char* typical = "[]") {
  Json spelling =
      Json::parse(R"({"op": "matmul", "m": "batch*tokens", "n": 1536, "k": 384, "constant_b": true})");
  Json tokens = Json::object({{"from", 0}, {"to", 512}});
  if (const Json values = Json::parse(typical); !values.as_array().empty()) tokens.set("typical", values);
  return make_task(spelling.set(
      "dims", Json::object({{"batch", Json::object({{"from", 1}, {"to", 32}})}, {"tokens", tokens}})));
}

// A device on which a row takes so many microseconds.
struct PretendedTrial {
  PretendedTrial(const TrialSizes& sizes, const std::optional<Timing>& winner,
                 const std::function<double(int64_t)>& per_row) {
    timing = run_ranged_trial(sizes, {}, {.winner = winner}, [&](size_t i, const Sampling&) {
      const SizeValues& values = sizes[i].at.sizes;
      met.emplace(values.at("batch"), values.at("tokens"));
      const int64_t rows = values.at("batch") * values.at("tokens");
      return std::vector{1e-6 * static_cast<double>(rows) * per_row(rows)};
    });
  }

  std::set<std::pair<int64_t, int64_t>> met;
  Timing timing;
};

TEST_CASE("every config meets every edge, however far behind it is") {
  const TrialSizes sizes = trial_sizes(tokens_task());
  const PretendedTrial first(sizes, std::nullopt, [](int64_t) { return 8; });
  CHECK(std::ranges::includes(
      first.met, std::set<std::pair<int64_t, int64_t>>{{1, 0}, {1, 1}, {1, 512}, {32, 1}, {32, 512}}));
  const PretendedTrial slower(sizes, first.timing, [](int64_t) { return 40; });
  CHECK(slower.met == first.met);
  CHECK(slower.timing.seconds() / first.timing.seconds() == doctest::Approx(5));
}

TEST_CASE("typical sizes get most of the weight, and one with nothing to do is not timed") {
  double typical = 0;
  double all = 0;
  for (const SizeTime& time : timed_sizes(tokens_task("[0, 16, 128]"))) {
    CHECK(time.work > 0);
    all += time.weight;
    if (time.sizes.at("tokens") == 16 || time.sizes.at("tokens") == 128) typical += time.weight;
  }
  CHECK(all == doctest::Approx(1));
  CHECK(typical == doctest::Approx(0.8));
}

TEST_CASE("a sample of the reference has the values of the whole") {
  for (
      const char* spelling : {
          R"({"op": "matmul", "batch": 3, "m": 70, "n": 50, "k": 24, "epilogue": ["bias", "relu"]})",
          R"({"op": "conv", "in_channels": 6, "out_channels": 8, "groups": 2, "size": [41, 30], "kernel": [3, 3],
               "stride": 2, "pad": 1})",
          R"({"op": "conv_transpose", "in_channels": 4, "out_channels": 6, "size": [19, 20], "kernel": [3, 3],
               "stride": 2, "layout": "NHWC"})",
          R"({"op": "softmax", "shape": [5, 40, 33]})",
          R"({"op": "layer_norm", "shape": [200, 48]})",
      }) {
    CAPTURE(spelling);
    const Compute compute = make_task(Json::parse(spelling)).compute;
    const auto output = static_cast<TensorId>(
        std::ranges::find(compute.tensors, Role::kOutput, &Tensor::role) - compute.tensors.begin());
    const Elements whole = evaluate_reference(compute, test_arguments(compute), 1)[output];
    const Sample sample = sample_reference(compute, output, reference_cost(compute) / 3, 1, [] {});
    CHECK(sample.boxes.size() >= 2);
    CHECK(sample.values.size() < whole.size());
    int64_t next = 0;
    int64_t last = 0;
    double worst = 0;
    for (const Box& box : sample.boxes) {
      for_each_row(box, fixed(compute.tensors[output].shape), [&](int64_t position, int64_t length) {
        for (int64_t i = position; i < position + length; ++i) {
          const double error = std::abs(sample.values.number(next++) - whole.number(i));
          worst = error <= worst ? worst : std::isnan(error) ? 1 : error;
        }
        last = std::max(last, position + length);
      });
    }
    CHECK(worst < 1e-6);
    CHECK(next == sample.values.size());
    CHECK(last == whole.size());
  }
}

}  // namespace
}  // namespace autotune
