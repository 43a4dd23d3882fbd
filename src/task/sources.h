// The text files of a task, which travel inside its definition: a log then needs no other file, and an
// edit changes the task's key.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "task/fields.h"

namespace autotune {

struct SourceFile {
  std::string name;  // relative to the main file's folder, so it may start with ".."
  std::string text;
};

// As it will be after a journey through a log, which holds only valid UTF-8. Throws InputError.
std::string read_source_text(const std::filesystem::path& path);

// The file that the field `key` names comes first. With `headers`, all that it includes in quotes follows,
// as far as it is found beside the includer or in `include_folders`. Files come from the field "files" if the
// task has it, and otherwise from the disk.
std::vector<SourceFile> read_sources(Fields& fields, std::string_view key, bool headers,
                                     const std::vector<std::string>& include_folders = {});

// The header with this name in quotes, as `includer` sees it, if it is among the files.
const SourceFile* find_header(const std::vector<SourceFile>& files, const std::string& includer,
                              const std::string& quoted);

// Of Fortran.
bool is_fixed_form(const std::filesystem::path& file);

// The name in a line `#include "name"`.
std::optional<std::string> quoted_include(std::string_view line);

}  // namespace autotune
