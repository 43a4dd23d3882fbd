// Names and comments for generated C, out of text that a model or a log has supplied.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "support/dtype.h"

namespace autotune::exported {

// Hands out identifiers that differ even in upper case, since macros are made of them.
class Identifiers {
 public:
  std::string take(std::string_view name);

 private:
  std::set<std::string> taken_;
};

std::string upper_case(std::string name);

// Whether STEM.h, in a folder that the compiler searches, would hide a header of the C library.
bool is_system_header(std::string_view stem);

// Safe within /* */.
std::string commented(std::string_view text);

// A string literal, with its quotes.
std::string c_literal(std::string_view text);

// Less the lines that include a file in quotes, for one of several files that become one.
std::string without_own_includes(std::string_view file);

// As a header spells it. The 16-bit floats are known by their bits, and a bool is a byte.
std::string element_type(DType dtype);

// The text, with each @NAME@ replaced. @SEAL@ is always the blank seal.
std::string filled_in(std::string text,
                      std::initializer_list<std::pair<std::string_view, std::string>> fields);

}  // namespace autotune::exported
