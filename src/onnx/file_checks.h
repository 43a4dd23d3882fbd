// What is wrong with a file that is no model, and where a model's external weights may lie.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace autotune::graph {

// For bytes that did not parse as a model with a graph: throws an InputError that says what they are.
[[noreturn]] void refuse_non_model(std::string_view bytes);

// The real path of an external data file; nothing if there is no such file. Throws InputError if
// `location` leads out of the model's folder, whether or not anything is there.
std::optional<std::string> find_external_file(const std::string& model_path, const std::string& location);

// Throws InputError, also if the file is no longer the one that had that `status`.
std::string read_part(const std::string& path, const struct stat& status, int64_t offset, int64_t length);

}  // namespace autotune::graph
