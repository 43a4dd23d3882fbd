#include "schedule/knob_space.h"

#include <algorithm>
#include <cmath>

#include "schedule/updates.h"

namespace autotune {
namespace {

struct Ranked {
  Seconds seconds = INFINITY;
  Point point;
};

bool improve(const Space& space, Ranked& best, size_t first, size_t second) {
  const Seconds before = best.seconds;
  Point trial = best.point;
  for (trial[first] = 0; trial[first] < std::ssize(space.knobs()[first].values); ++trial[first]) {
    for (trial[second] = 0; trial[second] < std::ssize(space.knobs()[second].values); ++trial[second]) {
      if (const Seconds seconds = *space.estimate(trial); seconds < best.seconds) best = {seconds, trial};
    }
  }
  return best.seconds < before;
}

}  // namespace

Point KnobSpace::default_point() const {
  if (default_) return *default_;
  Ranked best;
  for (const Point& start : starts()) {
    Ranked reached{*estimate(start), start};
    for (bool improved = true; improved;) {
      improved = false;
      for (const auto& [first, second] : moves(start)) improved |= improve(*this, reached, first, second);
    }
    if (reached.seconds < best.seconds) best = reached;
  }
  default_ = normalize(best.point);
  return *default_;
}

int32_t KnobSpace::position_of(size_t knob, int64_t value) const {
  const std::vector<Json>& values = knobs_[knob].values;
  return static_cast<int32_t>(
      std::ranges::lower_bound(values.begin(), values.end() - 1, value, {}, &Json::as_int) - values.begin());
}

std::vector<Json> KnobSpace::powers_of_two_covering(int64_t most) {
  std::vector<Json> values = {1};
  while (values.back().as_int() < most) values.emplace_back(values.back().as_int() * 2);
  return values;
}

double KnobSpace::log_size(double n) { return std::log2(1 + n); }

std::unique_ptr<ScheduleSpace> make_schedule_space(const Compute& compute, const Target& target,
                                                   CacheMode cache, Rounding rounding) {
  if (compute.stages.back().is_update()) return make_update_space(compute, target);
  return target.kind == TargetKind::kCpu ? make_cpu_space(compute, target, cache, rounding)
                                         : make_gpu_space(compute, target);
}

}  // namespace autotune
