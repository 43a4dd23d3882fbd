// The space that a user declares: every combination of the knobs that meets the constraints.
#pragma once

#include "space/space.h"
#include "support/formula.h"

namespace autotune {

// What formulas can name: each knob, and each part of one whose values are lists, as BLOCK_0.
class KnobVariables {
 public:
  explicit KnobVariables(const std::vector<Knob>& knobs);

  const std::vector<std::string>& names() const { return names_; }
  size_t knob_of(size_t variable) const { return variables_[variable].knob; }
  // They point into `knobs`, which are those of the constructor.
  std::vector<const Json*> values(const std::vector<Knob>& knobs, const Point& point) const;
  void update(std::vector<const Json*>& values, const std::vector<Knob>& knobs, size_t knob,
              int32_t position) const;

 private:
  struct Variable {
    size_t knob = 0;
    std::optional<size_t> part;
  };

  std::vector<std::string> names_;
  std::vector<Variable> variables_;
  std::vector<size_t> first_variable_;  // by knob
};

class ConstrainedSpace : public Space {
 public:
  // The default is `wanted` if that is a member, or else the first member found. Throws InputError, with the
  // constraint that is to blame, if there is none.
  ConstrainedSpace(std::vector<Knob> knobs, std::vector<Formula> constraints, const Point& wanted);

  const std::vector<Knob>& knobs() const override { return knobs_; }
  Point default_point() const override { return default_; }
  std::optional<Point> normalize(Point point) const override;
  std::optional<Point> draw(Random& random) const override;

  const KnobVariables& variables() const { return variables_; }
  std::vector<const Json*> values(const Point& point) const { return variables_.values(knobs_, point); }
  // The first that is found on a walk that starts there, and changes only constrained knobs.
  std::optional<Point> member_from(const Point& start) const;
  const Formula* broken_by(const Point& point) const;

 private:
  class Solver;

  // Sets the constrained knobs one after another, and checks each constraint as soon as it can.
  struct Level {
    size_t knob = 0;
    std::vector<const Formula*> checks;
  };

  std::vector<Level> levels_for(std::span<const Formula> constraints) const;
  std::optional<Point> find_member(std::span<const Formula> constraints, const Point& start,
                                   bool& proved) const;
  [[noreturn]] void refuse_empty(const Point& start) const;

  std::vector<Knob> knobs_;
  KnobVariables variables_;
  std::vector<Formula> constraints_;
  std::vector<Level> levels_;
  Point default_;
};

}  // namespace autotune
