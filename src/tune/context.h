// All that a run needs from outside itself. Tests put a fake device and a fake clock here.
#pragma once

#include <cstdio>
#include <functional>
#include <memory>

#include "measure/measurer.h"
#include "schedule/schedule.h"

namespace autotune {

using SpaceMaker =
    std::function<std::shared_ptr<const Space>(const Task&, const Target&, CacheMode, Rounding)>;

struct TuneContext {
  std::function<std::unique_ptr<Measurer>(MeasureOptions)> start_measurer;
  SpaceMaker make_space;
  int space_version = 0;
  std::function<Seconds()> now;  // monotonic
  Seconds started = 0;           // on that clock; a time budget counts from here
  Seconds started_unix = 0;
  std::FILE* progress = nullptr;
  std::function<void(std::optional<Seconds>)> limit_time = [](std::optional<Seconds>) {
  };  // as in interrupt.h

  Seconds elapsed() const { return now() - started; }
  Seconds timestamp() const { return started_unix + elapsed(); }
  // Trials stop at the budget's end by themselves. This stops all else, such as start-up, a moment later.
  void hold_to(std::optional<Seconds> budget) const;
};

// Starts the clock, so a command calls it before anything else.
TuneContext real_context();

}  // namespace autotune
