#include "log/outcome.h"

namespace autotune {

std::string_view name_of(ErrorNo error_no) {
  constexpr std::string_view kNames[] = {
      "no error",     "instantiation",  "host compile", "device compile", "device run time",
      "wrong answer", "build time-out", "run time-out", "unknown",        "no code"};
  return kNames[static_cast<int>(error_no)];
}

ErrorNo error_no_of(const Outcome& outcome) {
  const auto* failure = std::get_if<Failure>(&outcome);
  return failure != nullptr ? failure->error_no : ErrorNo::kNone;
}

}  // namespace autotune
