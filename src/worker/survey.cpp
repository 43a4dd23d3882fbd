#include "worker/survey.h"

#include "target/presets.h"
#include "worker/device.h"
#include "worker/gpu/driver_files.h"

namespace autotune {
namespace {

void survey_kind(TargetChoice choice, std::vector<SurveyedDevice>& devices) {
  try {
    for (; choice.index < kMostDevices; ++choice.index)
      devices.push_back({to_string(choice), open_device(choice)->target()});
  } catch (const std::exception& error) {
    if (choice.index == 0) devices.push_back({.name = to_string(choice), .absence = error.what()});
  }
}

}  // namespace

std::vector<SurveyedDevice> survey_devices(const std::string& opencl_library) {
  std::vector<SurveyedDevice> devices = {{"cpu", detect_host().target}};
  survey_kind({.kind = TargetKind::kCuda}, devices);
  const DriverFiles files;
  survey_kind({.kind = TargetKind::kOpenCl, .opencl_library = opencl_library}, devices);
  return devices;
}

}  // namespace autotune
