// A space in which every config has been measured already. A trial looks its config up.
//
// As a Space it shows only which configs exist, so a search learns a time by spending a trial.
#pragma once

#include <map>

#include "space/space.h"

namespace autotune {

class RecordedSpace : public Space {
 public:
  struct Result {
    enum class Status : uint8_t { kOk, kCompileError, kRuntimeError };
    Status status = Status::kOk;
    Seconds seconds = 0;
  };

  // CSV with a column for each knob, "time_ms", and optionally "status"; or a digest, as in recorded_table.h.
  // Throws InputError with the line.
  explicit RecordedSpace(std::string_view table);

  const std::vector<Knob>& knobs() const override { return knobs_; }
  // The first row.
  Point default_point() const override { return members_.front(); }
  std::optional<Point> normalize(Point point) const override;
  std::optional<Point> draw(Random& random) const override { return members_[random.below(members_.size())]; }

  const std::vector<Point>& members() const { return members_; }
  const Result& look_up(const Point& member) const { return results_.at(member); }

 private:
  void read_csv(std::string_view table);
  void read_digest(std::string_view digest);
  // `values` has one for each member.
  void add_knob(const std::string& name, const std::vector<Json>& values);
  void add_result(size_t member, Result result);

  std::vector<Knob> knobs_;
  std::vector<Point> members_;
  std::map<Point, Result> results_;
};

}  // namespace autotune
