// The files beside the project that some tests read.
#pragma once

#include <doctest/doctest.h>

#include <filesystem>
#include <string>

namespace autotune {

inline std::string shared_path(const std::string& name) { return AUTOTUNE_SOURCE_DIR "/../shared/" + name; }

// Says so where it is absent, which under CI fails the test (tests/CMakeLists.txt).
inline bool has_shared(const std::string& name) {
  if (std::filesystem::exists(shared_path(name))) return true;
  MESSAGE("skipped: ../shared/", name, " is absent");
  return false;
}

}  // namespace autotune
