// A size is a macro, but N is also a common name for a parameter, and a source cannot have both.
#pragma once

#include <string>
#include <vector>

#include "task/source_names.h"

namespace autotune {

// Whether the source only has its own use for the name, which a macro would break.
bool is_own_name(const SourceNames& source, std::string_view name);

// Warnings where the code may not get a size, or cannot compile with it.
void note_sizes(const UserKernel& kernel, const SourceNames& source, std::vector<std::string>& notes);

// A compiler's refusal, with the cure added to its first line if a size's name may be the cause.
std::string with_size_advice(const UserKernel& kernel, std::string refusal);

}  // namespace autotune
