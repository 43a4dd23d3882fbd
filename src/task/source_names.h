// What a kernel's files do with names, as far as a look at their words and directives can tell.
//
// No compiler runs. Conditions on whether a macro is defined are followed, and any other may go either way.
#pragma once

#include <list>
#include <map>
#include <set>
#include <string>
#include <unordered_set>

#include "task/user_kernel.h"

namespace autotune {

// It points into the kernel's files, and into the headers that it has found through the options.
struct SourceNames {
  using Names = std::unordered_set<std::string_view>;
  using Places = std::map<std::string_view, std::string>;  // the first of each name
  struct Uses {
    Names words;
    Places declared;   // as a variable, a parameter or a member
    Places constants;  // those of them that are set to a fixed number
  };
  struct Definition {
    std::string place;        // "k.c:3"
    bool is_certain = false;  // no condition could skip it
  };

  std::set<std::string, std::less<>> given;  // the macros of the knobs, the sizes and -D
  Names words;                               // outside comments
  // The rest leave out the lines that are sure to be skipped.
  Uses all;
  Uses own;         // in the kernel's files
  Names tested;     // for being defined
  Places as_macro;  // in a condition, or defined
  Places early;     // likewise, by a header of -include, which is read before the knobs are defined
  Names undefined;
  std::map<std::string_view, Definition> definitions;
  bool pastes = false;           // tokens, with ##
  bool includes_others = false;  // than these files and the standard headers
  bool computes_include = false;
  std::list<SourceFile> headers;
};

// What a library's header calls its parameters says nothing of a name in the kernel's own files.
inline const SourceNames::Uses& uses_of(const SourceNames& source, std::string_view name) {
  return source.own.words.contains(name) ? source.own : source.all;
}

// The kernel has its files, folder, options, size and space.
SourceNames scan_names(const UserKernel& kernel);

}  // namespace autotune
