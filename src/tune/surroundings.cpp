#include "tune/surroundings.h"

#include <fmt/core.h>

#include "measure/task_space.h"
#include "support/process.h"
#include "support/text.h"

namespace autotune {

Surroundings real_surroundings() {
  const auto start = [](MeasureOptions options) {
    options.executable = own_executable();
    if (!options.note)
      options.note = [](const std::string& text) { fmt::print(stderr, "{}\n", printable(text)); };
    return start_measurer(options);
  };
  return {.start_measurer = start,
          .make_space = space_of,
          .space_version = kSpaceVersion,
          .now = monotonic_now,
          .started = monotonic_now(),
          .started_unix = unix_now(),
          .progress = stderr};
}

}  // namespace autotune
