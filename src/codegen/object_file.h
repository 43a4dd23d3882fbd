// What an object file says of a user's functions: its symbols, and the types in its DWARF.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/signature.h"

namespace autotune {

struct FunctionType {
  Signature parameters;
  std::optional<Parameter> result;
  bool is_variadic = false;  // or declared without its parameters
};

struct FortranProcedure {
  std::string module;  // if it is in one. Both names are in lower case
  std::string name;
  std::string symbol;
  bool is_public = false;
  FunctionType type;
};

// Of the function that a global variable of C or C++ points to. Nothing if the object does not tell.
std::optional<FunctionType> function_type_behind(std::string_view object, const std::string& variable);

// The object must be unoptimised: only the place of an argument shows whether it is passed by value.
std::vector<FortranProcedure> fortran_procedures(std::string_view object);

// In bytes, by name. It also reads a cubin.
std::map<std::string, int64_t> symbol_sizes(std::string_view object);

}  // namespace autotune
