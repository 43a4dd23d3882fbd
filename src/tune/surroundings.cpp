#include "tune/surroundings.h"

#include <filesystem>

#include "schedule/schedule.h"

namespace autotune {

Surroundings real_surroundings() {
  const auto start = [](MeasureOptions options) {
    options.executable = std::filesystem::read_symlink("/proc/self/exe");
    return start_measurer(options);
  };
  const auto make_space = [](const Task& task, const Target& target, CacheMode cache) {
    return make_schedule_space(task.compute, target, cache);
  };
  return {.start_measurer = start,
          .make_space = make_space,
          .space_version = kSpaceVersion,
          .now = monotonic_now,
          .started = monotonic_now(),
          .started_unix = unix_now(),
          .progress = stderr};
}

}  // namespace autotune
