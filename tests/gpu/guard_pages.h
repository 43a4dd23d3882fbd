// Guard pages for PoCL, whose kernels run on the host's memory. A trial on OpenCL has only canaries, which
// show no stray read.
#pragma once

#include <doctest/doctest.h>

#include <map>

#include "worker/device.h"
#include "worker/gpu/driver.h"
#include "worker/mapping.h"

namespace autotune {

// While it lasts, each new buffer of the device lies in a GuardedBuffer. One at a time.
class GuardPages {
 public:
  explicit GuardPages(Device& device) : device_(device), guarding_(at_opencl_driver) {
    device.drop_buffers();
    guarding_.allocate = allocate;
    guarding_.release = release;
    device.driver()->gpu()->driver = &guarding_;
  }
  GuardPages(const GuardPages&) = delete;
  GuardPages& operator=(const GuardPages&) = delete;
  ~GuardPages() {
    device_.drop_buffers();
    device_.driver()->gpu()->driver = &at_opencl_driver;
  }

  // Of the host's memory behind the device's buffers.
  static bool any_buffer_starts_with(std::string_view bytes) {
    return std::ranges::any_of(buffers_, [&](const auto& entry) {
      const GuardedBuffer& buffer = entry.second;
      return std::string_view(reinterpret_cast<const char*>(buffer.data()), buffer.bytes())
          .starts_with(bytes);
    });
  }

 private:
  static bool allocate(at_gpu* gpu, size_t bytes, at_memory* memory) {
    constexpr uint64_t kUseHostPointer = 8;  // CL_MEM_USE_HOST_PTR
    const auto* opencl = reinterpret_cast<at_opencl*>(gpu);
    GuardedBuffer buffer(static_cast<int64_t>(bytes));
    int code = 0;
    memory->buffer = opencl->api.clCreateBuffer(opencl->context, AT_CL_MEM_READ_WRITE | kUseHostPointer,
                                                bytes, buffer.data(), &code);
    if (code == 0) buffers_.emplace(memory->buffer, std::move(buffer));
    return at_check(gpu, "clCreateBuffer", code);
  }

  static void release(at_gpu* gpu, at_memory memory) {
    const auto* opencl = reinterpret_cast<at_opencl*>(gpu);
    opencl->api.clFinish(opencl->queue);
    at_opencl_driver.release(gpu, memory);
    CHECK(buffers_.at(memory.buffer).canary_intact());
    buffers_.erase(memory.buffer);
  }

  static inline std::map<at_cl_mem, GuardedBuffer> buffers_;
  Device& device_;
  at_driver guarding_;
};

}  // namespace autotune
