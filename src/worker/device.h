// What a trial needs of a device, whatever its kind. One plan is loaded at a time.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/units.h"
#include "target/target.h"
#include "worker/plan.h"

namespace autotune {

// Its calls throw InputError for a plan that cannot run, and EnvironmentError when memory runs out.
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

  // Fills all that a call should write with NaN.
  virtual void poison() = 0;
  // Runs the plan's call so many times, and returns how long that took in all.
  virtual Seconds time_calls(int64_t calls) = 0;
  // Evicts from every cache the constants that a call reads, and nothing else.
  virtual void make_constants_cold() = 0;
  // Describes the first wrong element, or a write beside a buffer.
  virtual std::optional<std::string> find_mistake() = 0;

  // Leaves the host's cores to others until the next call.
  virtual void rest() = 0;
};

}  // namespace autotune
