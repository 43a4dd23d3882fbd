// The winner of a user's own kernel on one target, with all that its trial was built from.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "log/record.h"
#include "task/kernel_instance.h"

namespace autotune::exported {

// What a run line says of a kernel's trials.
struct TrialSetting {
  std::optional<Target> device;  // nothing if there is no run line
  std::string architecture;      // the compiler's flag for a CPU
  KernelVersion version;
  Seconds began = 0;  // the last run that lists it
};

struct TunedKernel {
  std::string name;
  std::string target;
  Config config;
  Seconds seconds = 0;
  std::shared_ptr<const UserKernel> kernel;
  KernelInstance instance;
  TrialSetting setting;
  Json spelling;     // of its task
  std::string stem;  // of its files and its CMake target

  // Upper case, for macros.
  std::string prefix() const;
  // All that the compiler got for the main source, but for the instance's macros.
  std::vector<std::string> flags() const;
};

// Gives each a stem of its own. Of namesakes, the first gets the plain name and the rest a number.
void choose_stems(std::vector<TunedKernel>& kernels);

struct Macro {
  std::string name;                 // with its parameters, if it has any
  std::optional<std::string> text;  // nothing after -U
};

// As the source first sees them: those of the options, and then the instance's.
std::vector<Macro> macros_in_effect(const TunedKernel& tuned);

// Whether a scalar's value or an array's shape differs from config to config.
bool follows_knobs(const KernelArgument& argument);
// The value of the scalar at this position.
double scalar_value(const KernelInstance& instance, size_t position);

}  // namespace autotune::exported
