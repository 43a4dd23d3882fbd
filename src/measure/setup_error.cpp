#include "measure/setup_error.h"

#include <fmt/core.h>

namespace autotune {
namespace {

struct StageText {
  std::string_view name;
  std::string_view likely_cure;
};

// In the order of SetupStage.
constexpr StageText kStages[] = {
    {"start", "check the driver, this program's libraries, and the limits on processes and memory"},
    {"compile", "check the compiler's installation, and that TMPDIR can be written"},
    {"load", "check that the driver suits the compiler, and that the system allows executable memory"},
    {"allocate", "free some of the device's memory; another program may hold it"},
    {"fill", "free some of the device's memory, or restart the device"},
    {"launch", "look for the driver's complaints in dmesg, and restart the device or its driver"},
    {"check", "the device gives wrong results; check its driver, its cooling and its clock rates"}};

const StageText& describe(SetupStage stage) { return kStages[static_cast<size_t>(stage)]; }

}  // namespace

std::string_view name_of(SetupStage stage) { return describe(stage).name; }

SetupError::SetupError(SetupStage stage, const std::string& cause, const std::string& cure)
    : EnvironmentError(fmt::format("the set-up fails at the {} stage: {}", name_of(stage), cause),
                       cure.empty() ? std::string(describe(stage).likely_cure) : cure),
      stage_(stage),
      cause_(cause) {}

}  // namespace autotune
