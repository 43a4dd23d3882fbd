// The scheduler's front door: the space of a Compute on a target, and the Program of each member.
#pragma once

#include <memory>

#include "ir/program.h"
#include "space/space.h"
#include "target/target.h"

namespace autotune {

// Rises when a config comes to mean another kernel. Records of other versions are stale.
inline constexpr int kSpaceVersion = 1;

class ScheduleSpace : public Space {
 public:
  virtual Program lower(const Point& member) const = 0;
};

// kExact leaves out the algorithms that round more than a plain sum does, such as Winograd's.
enum class Rounding : uint8_t { kChecked, kExact };

// The cache mode changes the estimates, and so the default, but not which configs are members.
std::unique_ptr<ScheduleSpace> make_schedule_space(const Compute& compute, const Target& target,
                                                   CacheMode cache, Rounding rounding = Rounding::kChecked);

}  // namespace autotune
