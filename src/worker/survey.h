// Which devices this machine has. It loads their drivers into this process, which must not fork afterwards.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "target/target.h"

namespace autotune {

struct SurveyedDevice {
  std::string name;  // as --target spells it
  std::optional<Target> device;
  std::string absence;  // why a kind has no device
};

std::vector<SurveyedDevice> survey_devices(const std::string& opencl_library);

}  // namespace autotune
