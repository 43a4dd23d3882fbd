#include "tune/context.h"

#include "compile/task_space.h"
#include "support/console.h"
#include "support/interrupt.h"
#include "support/process.h"
#include "support/text.h"

namespace autotune {

TuneContext real_context() {
  const auto start = [](MeasureOptions options) {
    options.executable = own_executable();
    if (!options.note) options.note = [](const std::string& text) { print_note(printable(text) + "\n"); };
    return start_measurer(options);
  };
  return {.start_measurer = start,
          .make_space = space_of,
          .space_version = kSpaceVersion,
          .now = monotonic_now,
          .started = monotonic_now(),
          .started_unix = unix_now(),
          .progress = stderr,
          .limit_time = limit_time};
}

void TuneContext::hold_to(std::optional<Seconds> budget) const {
  constexpr Seconds kGrace = 1;
  limit_time(budget ? std::optional(*budget + kGrace - elapsed()) : std::nullopt);
}

}  // namespace autotune
