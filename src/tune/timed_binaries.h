// The code that a task's trials have run, so that a config which only repeats one is no trial.
//
// A knob that a user's source names is one that the user asks about, so each of its values gets a record,
// even where the compiler makes the same code of them.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "space/space.h"
#include "task/user_kernel.h"

namespace autotune {

class TimedBinaries {
 public:
  TimedBinaries() = default;  // of a generated kernel
  explicit TimedBinaries(std::shared_ptr<const UserKernel> kernel);

  void add(const Point& point, const std::string& binary);
  bool repeats(const Point& point, const std::string& binary) const;

  // The knobs that the source names, and whose values all gave one binary wherever they were compared.
  std::vector<std::string> idle_knobs() const;

 private:
  std::string identity_of(const Point& point, const std::string& binary) const;
  bool is_idle(size_t knob) const;

  std::shared_ptr<const UserKernel> kernel_;
  std::vector<size_t> named_knobs_;
  std::unordered_set<std::string> identities_;
  std::map<Point, std::string> binaries_;  // of a user's kernel
};

}  // namespace autotune
