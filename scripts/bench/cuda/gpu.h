// The GPU as the libraries use it: memory, one stream, and a clock.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "support/units.h"

namespace autotune::bench {

// A handle or a descriptor that its copies share. `create` is given the place for it, and throws on failure.
template <typename Handle, typename Status>
std::shared_ptr<Handle> owned(Status (*destroy)(Handle*), const auto& create) {
  Handle* handle = nullptr;
  create(&handle);
  return {handle, destroy};
}

// Its copies share the floats.
struct DeviceArray {
  std::shared_ptr<void> memory;
  size_t bytes = 0;

  void* data() const { return memory.get(); }
};

// Its calls throw EnvironmentError.
class Gpu {
 public:
  // The first one, as `--target cuda` is.
  Gpu();

  cudaStream_t stream() const { return stream_.get(); }
  // Scratch memory for any one call.
  const DeviceArray& workspace() const { return workspace_; }

  DeviceArray upload(const std::vector<float>& values) const;
  std::vector<float> download(const DeviceArray& array) const;
  void poison(const DeviceArray& array) const;
  void flush_cache() const;

  // Makes this stream and the default one wait while the host enqueues so many calls. Then no contender is
  // charged for its time on the host, which in a small layer exceeds the kernel's.
  void hold_back(int64_t calls);
  // Of what `enqueue` puts on the stream.
  Seconds time(const std::function<void()>& enqueue) const;

 private:
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<CUevent_st> start_;
  std::shared_ptr<CUevent_st> stop_;
  DeviceArray workspace_;
  DeviceArray cache_filler_;
  std::atomic<Seconds> hold_ = 0;  // read by a thread of the driver's
};

}  // namespace autotune::bench
