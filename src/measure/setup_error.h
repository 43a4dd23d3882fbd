// A known-good kernel cannot be measured, so no config is at fault.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/error.h"

namespace autotune {

enum class SetupStage : uint8_t { kStart, kCompile, kLoad, kAllocate, kFill, kLaunch, kCheck };

std::string_view name_of(SetupStage stage);

class SetupError : public EnvironmentError {
 public:
  // With no cure given, the hint is the likely one for the stage.
  SetupError(SetupStage stage, const std::string& cause, const std::string& cure = {});

  SetupStage stage() const { return stage_; }
  const std::string& cause() const { return cause_; }

 private:
  SetupStage stage_;
  std::string cause_;
};

}  // namespace autotune
