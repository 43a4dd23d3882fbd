// The "table" of a recorded task: CSV, or else T4 results or a cache file of Kernel Tuner's.
//
// A table travels in the task's definition, and so in the log. A file of results is mostly repeats and other
// measurements, so only a digest of it travels: a first line {"knobs": [names]}, and then a line for each
// config, which lists its values and last its seconds, "compile_error" or "runtime_error". Unlike CSV, that
// keeps types.
#pragma once

#include "task/sources.h"

namespace autotune {

inline constexpr std::string_view kDigestStart = R"({"knobs":)";

// Throws InputError.
SourceFile read_table(Fields& fields);

}  // namespace autotune
