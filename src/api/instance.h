// What one call of a module needs for itself: memory, which grows with the calls' sizes, and threads.
#pragma once

#include <memory>
#include <span>

#include "api/module.h"

namespace autotune::api {

// For one thread at a time, and for any modules in turn.
class Instance {
 public:
  enum class Threads : uint8_t { kOwn, kLent };

  // Throws EnvironmentError.
  Instance(int threads, Threads whose);

  // The sizes are those of the inputs. An output may overlap an input. `lender` is asked once in a call, for
  // all its threads, which then share the kernels' work as our own would. Throws AssertionFailed and
  // EnvironmentError.
  void run(const Module& module, const CallSizes& sizes, std::span<const ArrayView> inputs,
           std::span<void* const> outputs, const autotune_threads* lender = nullptr);

 private:
  void bind(const Module& module, const CallSizes& sizes, std::span<const ArrayView> inputs,
            std::span<void* const> outputs);
  void reserve(size_t bytes);
  void run_on_cpu(const Module& module, const CallSizes& sizes, const autotune_threads* lender);
  void run_on_gpu(const Module& module, const CallSizes& sizes);

  std::unique_ptr<autotune_threads, decltype(&at_threads_destroy)> threads_;
  Allocation workspace_{nullptr, std::free};
  size_t workspace_bytes_ = 0;
  std::vector<void*> pointers_;     // the inputs, then the outputs
  std::vector<Allocation> copies_;  // of inputs that an output would overwrite
};

}  // namespace autotune::api
