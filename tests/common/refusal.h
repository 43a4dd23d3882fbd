// What a user would be told about bad input.
#pragma once

#include <doctest/doctest.h>

#include <initializer_list>
#include <string>

#include "support/error.h"

namespace autotune {

// Checks that `attempt` throws an InputError that begins with `start`, and has all of `parts` in its message
// or its hint.
inline void check_refusal(const auto& attempt, const std::string& start,
                          std::initializer_list<const char*> parts = {}) {
  std::string told = "(nothing was refused)";
  try {
    attempt();
  } catch (const InputError& error) {
    told = std::string(error.what()) + "\n" + error.hint();
  }
  CAPTURE(told);
  CHECK(told.substr(0, start.size()) == start);
  for (const std::string part : parts) {
    CAPTURE(part);
    CHECK(told.find(part) != std::string::npos);
  }
}

}  // namespace autotune
