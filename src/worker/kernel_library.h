// A user's C kernel: a shared library that is loaded from memory, so that no file can be left behind.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace autotune {

class KernelLibrary {
 public:
  // Runs the library's constructors. OpenMP gets `threads`, unless the user's environment says otherwise.
  // Throws DeviceFailed if the system's loader refuses it.
  KernelLibrary(std::string_view image, int threads);
  KernelLibrary(const KernelLibrary&) = delete;
  KernelLibrary& operator=(const KernelLibrary&) = delete;
  ~KernelLibrary();

  void call(void* const* arguments) const { entry_(arguments); }

 private:
  int64_t threads_before_;
  int file_;
  std::string path_;
  void* handle_ = nullptr;
  void (*entry_)(void* const*) = nullptr;
};

}  // namespace autotune
