#include "gpu.h"

#include <fmt/core.h>

#include "support/error.h"
#include "worker/compare.h"

namespace autotune::bench {
namespace {

constexpr size_t kWorkspaceBytes = 512 << 20;
constexpr Seconds kHoldForEachCall = 100e-6;

void require(cudaError_t status, std::string_view what) {
  if (status != cudaSuccess) throw EnvironmentError(fmt::format("{}: {}", what, cudaGetErrorString(status)));
}

DeviceArray allocate(size_t bytes) {
  return {owned(cudaFree, [&](void** memory) { require(cudaMalloc(memory, bytes), "cudaMalloc"); }), bytes};
}

// It spins, since sleeping is too coarse.
void hold_stream(void* duration) {
  const Seconds end = monotonic_now() + *static_cast<std::atomic<Seconds>*>(duration);
  while (monotonic_now() < end) {
  }
}

}  // namespace

Gpu::Gpu() {
  require(cudaSetDevice(0), "cudaSetDevice");
  // A blocking stream: it keeps its order with the default one, which copies and our own kernels use.
  stream_ =
      owned(cudaStreamDestroy, [](auto* stream) { require(cudaStreamCreate(stream), "cudaStreamCreate"); });
  for (auto* event : {&start_, &stop_})
    *event = owned(cudaEventDestroy, [](auto* made) { require(cudaEventCreate(made), "cudaEventCreate"); });
  int cache_bytes = 0;
  require(cudaDeviceGetAttribute(&cache_bytes, cudaDevAttrL2CacheSize, 0), "cudaDeviceGetAttribute");
  cache_filler_ = allocate(2 * static_cast<size_t>(cache_bytes));
  workspace_ = allocate(kWorkspaceBytes);
}

DeviceArray Gpu::upload(const std::vector<float>& values) const {
  DeviceArray array = allocate(values.size() * sizeof(float));
  require(cudaMemcpy(array.data(), values.data(), array.bytes, cudaMemcpyHostToDevice), "cudaMemcpy");
  return array;
}

std::vector<float> Gpu::download(const DeviceArray& array) const {
  std::vector<float> values(array.bytes / sizeof(float));
  require(cudaMemcpy(values.data(), array.data(), array.bytes, cudaMemcpyDeviceToHost), "cudaMemcpy");
  return values;
}

void Gpu::poison(const DeviceArray& array) const {
  require(cudaMemsetAsync(array.data(), kPoisonByte, array.bytes, stream()), "cudaMemsetAsync");
}

void Gpu::flush_cache() const { poison(cache_filler_); }

void Gpu::hold_back(int64_t calls) {
  hold_ = kHoldForEachCall * static_cast<double>(calls + 1);
  require(cudaLaunchHostFunc(stream(), hold_stream, &hold_), "cudaLaunchHostFunc");
}

Seconds Gpu::time(const std::function<void()>& enqueue) const {
  require(cudaEventRecord(start_.get(), stream()), "cudaEventRecord");
  enqueue();
  require(cudaEventRecord(stop_.get(), stream()), "cudaEventRecord");
  require(cudaEventSynchronize(stop_.get()), "cudaEventSynchronize");
  float milliseconds = 0;
  require(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "cudaEventElapsedTime");
  return milliseconds * 1e-3;
}

}  // namespace autotune::bench
