// --math: which tasks it changes on a target.
//
// Only those that could then run on tensor cores, or with a CPU's bfloat16 instruction. The others keep their
// keys, so on other CPUs, on OpenCL and for a pool or a depthwise convolution the same records serve with the
// flag and without it.
#pragma once

#include <optional>
#include <string>

#include "model/steps.h"
#include "target/target.h"
#include "task/task.h"

namespace autotune {

// A task that names its own math keeps it. So does one that the workload also has in this math.
Workload under_math(Workload workload, Math math, const Target& device);

// Steps that need plain sums stay in float32, and so does glue. A task may thus come to be there twice.
void allow_math(model::Model& model, Math math, const Target& device);

// For tuning: the tasks that only such steps use come to name float32 as their math.
void pin_plain_sums(Workload& workload, const model::Model& model);

// That of the steps which may round their operands, as they all do so alike; float32 if none may.
Math math_of(const model::Model& model);

// What to tell a user whose flag has changed none of these tasks.
std::optional<std::string> note_on_idle_math(const Workload& workload, Math math);

}  // namespace autotune
