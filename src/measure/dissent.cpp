#include "measure/dissent.h"

#include <algorithm>

namespace autotune {
namespace {

constexpr size_t kMostGroups = 16;
constexpr size_t kFewestGroups = 2;
constexpr size_t kBytesOfGroups = 256 << 20;

}  // namespace

void Dissent::add(Group group, size_t bytes) {
  const size_t most = std::clamp(kBytesOfGroups / std::max<size_t>(bytes, 1), kFewestGroups, kMostGroups);
  if (groups_.size() >= most) groups_.erase(std::ranges::min_element(groups_, {}, &Group::members));
  meet(group.founder);
  groups_.push_back(std::move(group));
}

void Dissent::add_member(const Config& founder) {
  const auto group = std::ranges::find(groups_, founder, &Group::founder);
  if (group != groups_.end()) ++group->members;
}

}  // namespace autotune
