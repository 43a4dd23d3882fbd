// The files beside the project that some tests read.
#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

namespace autotune {

inline std::string shared_path(const std::string& name) { return AUTOTUNE_SOURCE_DIR "/../shared/" + name; }

// Says so where it is absent, which under CI is a failure.
inline bool has_shared(const std::string& name) {
  if (std::filesystem::exists(shared_path(name))) return true;
  MESSAGE("skipped: ../shared/", name, " is absent");
  CHECK(std::getenv("CI") == nullptr);
  return false;
}

}  // namespace autotune
