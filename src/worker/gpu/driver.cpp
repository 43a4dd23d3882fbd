#include "worker/gpu/driver.h"

#include <algorithm>

#include "runtime/instance.h"

namespace autotune {
namespace {

constexpr Seconds kClockResolution = 0.5e-6;

}  // namespace

GpuMemory::GpuMemory(GpuDriver& driver, int64_t bytes) : driver_(driver) {
  driver_.require(driver_.gpu()->driver->allocate(driver_.gpu(), bytes, &memory_));
}

GpuMemory::~GpuMemory() { driver_.gpu()->driver->release(driver_.gpu(), memory_); }

void GpuMemory::write(int64_t offset, std::span<const std::byte> bytes) {
  driver_.require(driver_.gpu()->driver->write(driver_.gpu(), memory_, offset, bytes.data(), bytes.size()));
}

void GpuMemory::read(int64_t offset, std::span<std::byte> bytes) const {
  driver_.require(driver_.gpu()->driver->read(driver_.gpu(), bytes.data(), memory_, offset, bytes.size()));
}

void GpuMemory::fill(int64_t bytes, uint8_t value) { driver_.fill(memory_, bytes, value); }

GpuKernel::GpuKernel(GpuDriver& driver, const Launch& launch, std::shared_ptr<GpuKernel> sibling)
    : sibling_(std::move(sibling)), kernel_(new at_gpu_kernel{}, {driver.gpu()}) {
  if (sibling_) {
    kernel_->entry = driver.entry_beside(*sibling_->get(), launch.entry);
  } else {
    driver.load(launch, *kernel_);
  }
  limits_ = driver.limits_of(*kernel_);
  if (launch.options) signature_ = driver.signature_of(*kernel_, launch);
}

void GpuKernel::Unload::operator()(at_gpu_kernel* kernel) const {
  gpu->driver->unload(gpu, kernel);
  delete kernel;
}

void GpuDriver::open(const at_driver& driver, const char* library, int index) {
  at_gpu* opened = nullptr;
  const autotune_status status = at_gpu_open(&driver, library, index, true, &opened);
  gpu_.reset(opened);
  if (opened == nullptr) throw EnvironmentError(at_status_text(status));
  require(status == AUTOTUNE_OK && driver.enter(opened));
}

void GpuDriver::load(const Launch& launch, at_gpu_kernel& kernel) {
  require(gpu()->driver->load(gpu(), launch.image.c_str(), launch.entry.c_str(),
                              launch.options ? launch.options->c_str() : nullptr, &kernel));
}

void GpuDriver::throw_failure(const std::string& launch) {
  const std::unique_ptr<at_gpu, decltype(&at_forget_failure)> failed(gpu(), at_forget_failure);
  try {
    diagnose(failed->failure);
  } catch (DeviceFailed& blamed) {
    if (!launch.empty()) blamed.fault.message = launch + ": " + blamed.fault.message;
    throw;
  }
  throw GpuFailed(failed->failure, launch);
}

Seconds GpuDriver::time(std::span<const at_gpu_launch> launches, int64_t times) {
  return std::max(launches.empty() || times == 0 ? 0 : time_by_events(launches, times), kClockResolution);
}

}  // namespace autotune
