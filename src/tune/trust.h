// Whether to run the source that a log holds. Logs are passed around as data, and a `kernel` task is a
// program.
//
// A log cannot vouch for itself, and its task keys are easy to forge. So each kernel that a user tunes is
// copied to a folder of that user's own, and a log's kernel is compared with the copy byte for byte.
#pragma once

#include <string>

#include "task/task.h"

namespace autotune {

// Notes that this user has tuned the task, if it is a kernel and there is a home to note it in.
void remember_kernel(const Task& task);

// Throws InputError for a kernel that this user has not tuned, unless the files on the disk vouch for it.
// `origin` names the log.
void require_trusted(const Task& task, const std::string& origin);

}  // namespace autotune
