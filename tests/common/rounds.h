// How long the property tests run.
#pragma once

#include <cstdlib>
#include <string>

namespace autotune {

// AUTOTUNE_TEST_ROUNDS multiplies the cases, for a longer hunt.
inline int cases(int usual) {
  const char* rounds = std::getenv("AUTOTUNE_TEST_ROUNDS");
  return usual * (rounds != nullptr ? std::stoi(rounds) : 1);
}

}  // namespace autotune
