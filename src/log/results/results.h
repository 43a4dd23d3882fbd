// T4 results and Kernel Tuner's cache files. Each is one JSON document, however it is broken into lines.
//
// Kernel Tuner leaves its cache's brackets open until a run ends, so that is no damage. What a document says
// of all its results, such as the unit of time, may come after them; they are then held until it does.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "log/reader.h"
#include "support/lines.h"

namespace autotune {

// Visits each result of the documents with which the stream starts, under the number of its first line.
// Returns the line in which the rest of the stream starts, or nothing if there is no such document. Throws
// InputError.
std::optional<int64_t> read_results(TextStream& stream, const std::function<void(const LogLine&)>& visit);

// For a task that is known only by its file: "runs/gemm.json.gz" gives "gemm".
std::string name_of_results(const std::string& path);

// False for anything but a regular file, since a look would use up a pipe's text.
bool is_results_file(const std::string& path);

}  // namespace autotune
