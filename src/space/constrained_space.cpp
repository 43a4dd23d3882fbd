#include "space/constrained_space.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "support/error.h"

namespace autotune {
namespace {

// In values tried.
constexpr int64_t kStepsOfDraw = 300;
constexpr int64_t kStepsOfProof = 1'000'000;
constexpr int kDrawsForFirstMember = 3000;
constexpr int kEvenDraws = 4;

}  // namespace

KnobVariables::KnobVariables(const std::vector<Knob>& knobs) {
  for (size_t k = 0; k < knobs.size(); ++k) {
    first_variable_.push_back(variables_.size());
    names_.push_back(knobs[k].name);
    variables_.push_back({k});
    const Json& value = knobs[k].values.front();
    for (size_t part = 0; value.is_array() && part < value.as_array().size(); ++part) {
      names_.push_back(fmt::format("{}_{}", knobs[k].name, part));
      variables_.push_back({k, part});
    }
  }
}

void KnobVariables::update(std::vector<const Json*>& values, const std::vector<Knob>& knobs, size_t knob,
                           int32_t position) const {
  const Json& value = knobs[knob].values[position];
  for (size_t v = first_variable_[knob]; v < variables_.size() && variables_[v].knob == knob; ++v) {
    values[v] = variables_[v].part ? &value.as_array()[*variables_[v].part] : &value;
  }
}

std::vector<const Json*> KnobVariables::values(const std::vector<Knob>& knobs, const Point& point) const {
  std::vector<const Json*> values(variables_.size());
  for (size_t k = 0; k < point.size(); ++k) update(values, knobs, k, point[k]);
  return values;
}

// Depth first. Each knob's values are walked from where it stands, by a stride that visits them all.
class ConstrainedSpace::Solver {
 public:
  Solver(const ConstrainedSpace& space, const std::vector<Level>& levels, Point start, int64_t steps,
         Random* random = nullptr)
      : space_(space),
        levels_(levels),
        point_(std::move(start)),
        values_(space.values(point_)),
        steps_(steps),
        random_(random) {}

  std::optional<Point> solve() { return descend(0) ? std::optional(point_) : std::nullopt; }
  bool gave_up() const { return steps_ < 0; }

 private:
  bool descend(size_t depth) {
    if (depth == levels_.size()) return true;
    const auto& [knob, checks] = levels_[depth];
    const int64_t count = std::ssize(space_.knobs_[knob].values);
    int64_t stride = random_ != nullptr ? random_->between(1, count) : 1;
    while (std::gcd(stride, count) != 1) ++stride;
    for (int64_t tried = 0; tried < count && --steps_ >= 0; ++tried) {
      space_.variables_.update(values_, space_.knobs_, knob, point_[knob]);
      if (std::ranges::all_of(checks, [&](const Formula* check) { return check->holds(values_); }) &&
          descend(depth + 1))
        return true;
      point_[knob] = static_cast<int32_t>((point_[knob] + stride) % count);
    }
    return false;
  }

  const ConstrainedSpace& space_;
  const std::vector<Level>& levels_;
  Point point_;
  std::vector<const Json*> values_;
  int64_t steps_;
  Random* random_;
};

ConstrainedSpace::ConstrainedSpace(std::vector<Knob> knobs, std::vector<Formula> constraints,
                                   const Point& wanted)
    : knobs_(std::move(knobs)),
      variables_(knobs_),
      constraints_(std::move(constraints)),
      levels_(levels_for(constraints_)) {
  bool proved = false;
  std::optional<Point> member = find_member(constraints_, wanted, proved);
  if (!member) refuse_empty(wanted);
  default_ = std::move(*member);
}

std::vector<ConstrainedSpace::Level> ConstrainedSpace::levels_for(
    std::span<const Formula> constraints) const {
  std::vector<Level> levels;
  for (const Formula& constraint : constraints) {
    size_t deepest = 0;
    for (const size_t variable : constraint.uses()) {
      const size_t knob = variables_.knob_of(variable);
      const size_t depth = std::ranges::find(levels, knob, &Level::knob) - levels.begin();
      if (depth == levels.size()) levels.push_back({knob});
      deepest = std::max(deepest, depth);
    }
    if (levels.empty()) levels.push_back({0});  // for a constraint that names no knob
    levels[deepest].checks.push_back(&constraint);
  }
  return levels;
}

// `proved` says whether the search was complete.
std::optional<Point> ConstrainedSpace::find_member(std::span<const Formula> constraints, const Point& start,
                                                   bool& proved) const {
  const std::vector<Level> levels = levels_for(constraints);
  Solver ordered(*this, levels, start, kStepsOfProof);
  std::optional<Point> member = ordered.solve();
  proved = !ordered.gave_up();
  Random random(0);
  for (int draws = 0; !member && !proved && draws < kDrawsForFirstMember; ++draws) {
    member = Solver(*this, levels, any_combination(random), kStepsOfDraw, &random).solve();
  }
  return member;
}

void ConstrainedSpace::refuse_empty(const Point& start) const {
  const std::span all(constraints_);
  for (size_t i = 0; i < all.size(); ++i) {
    bool proved = false;
    const bool alone = !find_member(all.subspan(i, 1), start, proved);
    if (!alone && (i == 0 || find_member(all.first(i + 1), start, proved))) continue;
    if (alone) all[i].evaluate(values(start));  // a mistake in the formula itself is the better message
    throw InputError(
        fmt::format("the space is empty: no config {} \"{}\"{}", proved ? "meets" : "was found that meets",
                    all[i].text(), alone ? "" : " together with the constraints before it"),
        proved ? "loosen that constraint, or give its knobs other values"
               : "if there is one, give it as the default");
  }
  bug("an empty space has no constraint to blame");
}

std::optional<Point> ConstrainedSpace::member_from(const Point& start) const {
  return Solver(*this, levels_, start, kStepsOfProof).solve();
}

const Formula* ConstrainedSpace::broken_by(const Point& point) const {
  const std::vector<const Json*> given = values(point);
  const auto broken =
      std::ranges::find_if(constraints_, [&](const Formula& constraint) { return !constraint.holds(given); });
  return broken == constraints_.end() ? nullptr : &*broken;
}

std::optional<Point> ConstrainedSpace::normalize(Point point) const {
  return broken_by(point) == nullptr ? std::optional(std::move(point)) : std::nullopt;
}

// Plain draws are even, but under tight constraints they seldom hit.
std::optional<Point> ConstrainedSpace::draw(Random& random) const {
  for (int i = 0; i < kEvenDraws; ++i) {
    if (std::optional<Point> member = Space::draw(random)) return member;
  }
  return Solver(*this, levels_, any_combination(random), kStepsOfDraw, &random).solve();
}

}  // namespace autotune
