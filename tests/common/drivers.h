// Whether a driver is installed. A test may skip only for want of one: one that is there and does not open is
// a failure.
#pragma once

#include <doctest/doctest.h>

#include <filesystem>

#include "support/shared_library.h"

namespace autotune {

inline constexpr const char* kOclgrindLibrary = "/usr/lib/oclgrind/liboclgrind-rt.so";

// Both say that the test is skipped, if not.
inline bool has_oclgrind() {
  if (std::filesystem::exists(kOclgrindLibrary)) return true;
  MESSAGE("skipped: Oclgrind is not installed");
  return false;
}

inline bool has_opencl() {
  std::error_code absent;
  const bool has_vendor = !std::filesystem::is_empty("/etc/OpenCL/vendors", absent) && !absent;
  if (has_vendor && SharedLibrary("libOpenCL.so.1")) return true;
  MESSAGE("skipped: no OpenCL driver is installed");
  return false;
}

}  // namespace autotune
