// Runs plans on this machine's CPU, in this process.
//
//   CpuDevice device(detect_host());
//   device.load(plan);
//   device.make_constants_cold();
//   const Seconds seconds = device.time_calls(1);
//   device.rest();  // before other code uses the cores or starts threads: it unpins the caller
#pragma once

#include <span>

#include "runtime/thread_pool.h"
#include "target/host.h"
#include "worker/buffer_store.h"
#include "worker/device.h"
#include "worker/kernel_library.h"

namespace autotune {

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const Host& host);

  const Target& target() const override { return target_; }
  BufferKeys held_keys() const override { return store_.keys(); }
  void upload(BufferKey key, int64_t total_bytes, int64_t offset, std::string_view piece) override;
  void allocate(const Plan& plan) override;
  void run_setup() override;
  void poison() override;
  void restore() override;
  Seconds time_calls(int64_t calls) override;
  void make_constants_cold() override;
  std::optional<std::string> find_mistake() override;
  std::vector<float> decoded(int32_t buffer) const override;
  std::string fetch(const FetchRequest& request) const override;
  void rest() override { pool_.sleep(); }
  std::string_view uploaded(BufferKey key) override;
  void drop_buffers() override;
  ThreadPool* pool() override { return &pool_; }

  // A float32 buffer of the loaded plan. It is read-only unless calls write it.
  std::span<const float> values(int32_t buffer) const;

  // Says on standard error which buffer an address lies in or beside. Safe in a signal handler.
  // False if it is near none.
  bool explain_address(const void* address) const;

 private:
  // Launches on guarded buffers, and what they point to.
  struct BoundLaunches {
    std::vector<at_cpu_launch> table;
    std::vector<CodeMapping> code;
    std::vector<std::vector<void*>> addresses;
  };

  void unload();
  void bind_buffers(const Preparation& todo);
  GuardedBuffer& make_buffer(const Buffer& buffer, bool made_by_setup);
  void bind_scratch();
  void bind_launch(const Launch& launch, BoundLaunches& bound) const;
  std::vector<void*> addresses_for(const Launch& launch) const;
  Seconds time_library_calls(int64_t calls);
  void fill(const GuardedBuffer& buffer, uint8_t value);
  std::optional<std::string> find_wrong_element(const Check& check);

  Target target_;
  ThreadPool pool_;
  BufferStore store_;
  GuardedBuffer* uploading_ = nullptr;

  Plan plan_;
  std::vector<GuardedBuffer*> buffers_;  // null for one that the plan can do without
  std::vector<GuardedBuffer*> scratch_;  // for each thread
  std::vector<int32_t> to_derive_;
  std::vector<int32_t> call_constants_;
  BoundLaunches setup_;
  BoundLaunches call_;
  std::optional<KernelLibrary> library_;  // in their place
};

}  // namespace autotune
