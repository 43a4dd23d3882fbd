// What a kernel's files do with names, as far as a look at their words and directives can tell.
//
// No compiler runs. Conditions on whether a macro is defined are followed, and any other may go either way.
#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_set>

#include "task/user_kernel.h"

namespace autotune {

// It points into the kernel's files.
struct SourceNames {
  using Names = std::unordered_set<std::string_view>;
  struct Definition {
    std::string place;        // "k.c:3"
    bool is_certain = false;  // no condition could skip it
  };

  std::set<std::string, std::less<>> given;  // the macros of the knobs, the sizes and -D
  Names words;                               // outside comments
  // These four leave out the lines that are sure to be skipped.
  Names live_words;
  Names declared;  // as a variable, a parameter or a member
  Names tested;    // for being defined
  std::map<std::string_view, Definition> definitions;
  bool pastes = false;           // tokens, with ##
  bool includes_others = false;  // than the kernel's files and the standard headers
};

// The kernel has its files, options, size and space.
SourceNames scan_names(const UserKernel& kernel);

}  // namespace autotune
