// --math, which goes wherever generated kernels are chosen.
#pragma once

#include "command.h"
#include "compile/allowed_math.h"
#include "support/console.h"
#include "task/task_math.h"

namespace autotune {

class MathFlag {
 public:
  void declare(Flags& flags,
               const std::string& help = "Let kernels round the operands of float32 products to this type") {
    flags.choice("--math", math_names(), name_, help + " (default: float32)");
  }

  bool is_given() const { return !name_.empty(); }
  Math value() const { return math_named(name_).value_or(Math::kFloat32); }

  // The workload is what the flag has made of it.
  void note_if_idle(const Workload& workload) const {
    if (const auto note = note_on_idle_math(workload, value())) print_note(*note + "\n");
  }

 private:
  std::string name_;
};

}  // namespace autotune
