// The outputs that configs have given instead of the one that they are compared with, one for each group that
// agrees. If one group is the majority, it is the first config that is suspect.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "measure/expected_array.h"
#include "space/space.h"

namespace autotune {

class Dissent {
 public:
  struct Group {
    Config founder;
    Answers answers;
    int64_t members = 1;
  };

  const std::vector<Group>& groups() const { return groups_; }
  // Keeps few enough to bound the memory: the smallest goes first, and of those the oldest.
  void add(Group group, size_t bytes);
  void add_member(const Config& founder);

  // A founder is run at most once to learn its output, even if that fails or its group has gone.
  bool has_met(const Config& founder) const { return met_.contains(founder.dump()); }
  void meet(const Config& founder) { met_.insert(founder.dump()); }

 private:
  std::vector<Group> groups_;
  std::set<std::string> met_;
};

}  // namespace autotune
