// Reads what a user's kernel, its reference kernel and its check each have: source, options and functions.
#pragma once

#include <optional>

#include "task/fields.h"
#include "task/user_kernel.h"

namespace autotune {

// Of a file's name, where its suffix tells.
std::optional<Language> language_by_suffix(const std::string& path);

// "options". The kernel has its size and its space.
void read_options(Fields& fields, UserKernel& kernel);
// "source" and "files". The kernel has its options, and its language as spelled: C may turn out to be
// another.
void read_code(Fields& fields, UserKernel& kernel);

// "launches", or else the one that the fields themselves describe, whose "arguments" are names if
// `names_arguments`. What that one leaves out of its size is as in `like`. The kernel has all but its truth.
void read_launches(Fields& fields, UserKernel& kernel, bool names_arguments,
                   const KernelLaunch* like = nullptr);

}  // namespace autotune
