// The two functions by which ONNX Runtime loads a plug-in, and the factory of providers.

#include <fmt/core.h>

#include "api/host_guard.h"
#include "provider/execution_provider.h"
#include "support/version.h"

namespace autotune::provider {
namespace {

// The first that can claim nodes within a body, and that a session can choose by name.
constexpr uint32_t kOldestApi = 25;

OrtStatus* list_devices(OrtEpFactory* factory, const OrtHardwareDevice* const* devices, size_t count,
                        OrtEpDevice** supported, size_t room, size_t* found) noexcept {
  *found = 0;
  for (const OrtHardwareDevice* device : std::span(devices, count)) {
    if (room == 0 || Ort::GetApi().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
    *found = 1;
    return Ort::GetEpApi().CreateEpDevice(factory, device, nullptr, nullptr, supported);
  }
  return nullptr;
}

OrtStatus* create_provider(OrtEpFactory* /*factory*/, const OrtHardwareDevice* const* /*devices*/,
                           const OrtKeyValuePairs* const* /*metadata*/, size_t /*count*/,
                           const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** made) noexcept {
  *made = nullptr;
  return status_of_doing([&] {
    const api::HostGuard guard;
    *made = std::make_unique<ExecutionProvider>(options, logger).release();
  });
}

// We use the CPU's memory and no streams, but ONNX Runtime calls these without looking.
template <typename Made>
OrtStatus* make_none(Made** made) {
  *made = nullptr;
  return nullptr;
}

OrtEpFactory new_factory() {
  OrtEpFactory factory{.ort_version_supported = ORT_API_VERSION};
  factory.GetName = [](const OrtEpFactory*) noexcept { return kName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "autotune"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return version().data(); };
  factory.GetSupportedDevices = list_devices;
  factory.CreateEp = create_provider;
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* made) noexcept {
    delete static_cast<ExecutionProvider*>(made);
  };
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** made) noexcept { return make_none(made); };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** made) noexcept {
    return make_none(made);
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  factory.CreateSyncStreamForDevice = [](OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                         OrtSyncStreamImpl** made) noexcept { return make_none(made); };
  return factory;
}

}  // namespace
}  // namespace autotune::provider

// NOLINTBEGIN(readability-identifier-naming): these names are ONNX Runtime's

extern "C" OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories, size_t room,
                                        size_t* count) {
  using namespace autotune::provider;
  if (base->GetApi(kOldestApi) == nullptr) {
    const std::string text = fmt::format("autotune needs ONNX Runtime 1.{} or later, and this is {}",
                                         kOldestApi, base->GetVersionString());
    return base->GetApi(1)->CreateStatus(ORT_FAIL, text.c_str());
  }
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  // It has no state, and outlives any session that is still open when the plug-in is unregistered.
  static OrtEpFactory factory = new_factory();
  *count = std::min<size_t>(room, 1);
  if (*count > 0) factories[0] = &factory;
  return nullptr;
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* /*factory*/) { return nullptr; }

// NOLINTEND(readability-identifier-naming)
