// What a trial needs of a device, whatever its kind. One plan is loaded at a time.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/units.h"
#include "worker/phase_clock.h"
#include "worker/protocol.h"

namespace autotune {

class GpuDriver;
class ThreadPool;

// Its calls throw InputError for a plan that cannot run, and EnvironmentError when memory runs out.
// A GPU's also throw DeviceFailed, for a kernel that its driver refuses or that faults.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual const Target& target() const = 0;

  // The buffers kept from earlier plans and uploads.
  virtual BufferKeys held_keys() const = 0;
  // Pieces come in order. The whole is held at least until the next plan is loaded.
  virtual void upload(BufferKey key, int64_t total_bytes, int64_t offset, std::string_view piece) = 0;

  // In two steps, since only the second runs the plan's own code.
  void load(const Plan& plan) {
    allocate(plan);
    run_setup();
  }
  virtual void allocate(const Plan& plan) = 0;
  virtual void run_setup() = 0;

  // Fills all that a call should write with its poison.
  virtual void poison() = 0;
  // Gives their initial contents to the buffers that have some.
  virtual void restore() = 0;
  // Runs the plan's call so many times, and returns how long that took in all.
  virtual Seconds time_calls(int64_t calls) = 0;

  // Evicts from every cache the constants that a call reads. A CPU spares all else; a GPU cannot.
  virtual void make_constants_cold() = 0;
  // Describes the first wrong element, or a write beside a buffer.
  virtual std::optional<std::string> find_mistake() = 0;
  // A copy of a buffer of the loaded plan.
  virtual std::vector<float> decoded(int32_t buffer) const = 0;
  virtual std::string fetch(const FetchRequest& request) const = 0;

  // Leaves the host's cores to others until the next call.
  virtual void rest() = 0;

  // For a LoadedModel: what was uploaded under the key since the last plan, or nothing; and where it may run.
  virtual std::string_view uploaded(BufferKey key) = 0;
  virtual void drop_buffers() = 0;
  virtual ThreadPool* pool() { return nullptr; }
  virtual GpuDriver* driver() { return nullptr; }

 protected:
  static void require_within(const Plan& plan, const FetchRequest& request);
  // Of a buffer that is not held.
  static void require_makeable(const Buffer& buffer, bool made_by_setup);
};

// Throws EnvironmentError if the device has less.
void require_memory(double bytes, const Target& target);

// In this process, which must not fork afterwards. `threads` and `cores` are as for detect_host.
// The clock is told when a driver compiles. Throws EnvironmentError, which says what to install.
std::unique_ptr<Device> open_device(const TargetChoice& choice, int threads = 0, Cores cores = Cores::kBig,
                                    PhaseClock* clock = nullptr);

}  // namespace autotune
