// What `doctor` finds: which targets are here, and whether a kernel compiles, runs and is right on each.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tune/context.h"

namespace autotune {

struct Finding {
  // What is absent was not asked for, and is not needed to tune on the CPU.
  enum class Status : uint8_t { kWorks, kAbsent, kBroken };

  std::string name;   // as --target spells it, or "c" for the compiler of users' kernels
  std::string place;  // the --device, unless it is this machine
  Status status = Status::kWorks;
  Seconds seconds = 0;
  std::optional<Target> device;
  std::string compiler;
  std::optional<SetupError> error;
};

struct Checkup {
  std::vector<Finding> findings;

  bool has_broken() const;
};

// Of one target or else of all, on each of the devices.
Checkup check_up(const MeasureOptions& options, bool only_its_target, const TuneContext& context);

std::string to_text(const Checkup& checkup);
Json to_json(const Checkup& checkup);

}  // namespace autotune
