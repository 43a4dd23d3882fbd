// A task's options, told apart as a compiler's driver would, with their paths made absolute.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace autotune {

struct CompilerOption {
  std::string flag;   // empty for a file to compile or link
  std::string value;  // of a flag whose value may be a word of its own

  // In the spelling that every compiler takes.
  void append_to(std::vector<std::string>& words) const;
};

// A path starts in `folder`, or else in the working directory. A folder to search that is in both counts
// twice.
std::vector<CompilerOption> parse_options(const std::vector<std::string>& words,
                                          const std::filesystem::path& folder);

}  // namespace autotune
