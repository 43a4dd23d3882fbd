// What looks like a mistake in a user's kernel, though it can be tuned.
#pragma once

#include "task/user_kernel.h"

namespace autotune {

// Sentences for Task::notes. `spelling` is the task as it was written.
std::vector<std::string> notes_on(const UserKernel& kernel, const Json& spelling);

}  // namespace autotune
