// Looks into the objects of a T1 file, whose keys and words come in any letter case.
#pragma once

#include <string>

#include "support/json.h"

namespace autotune::t1 {

// Null stands for absent.
const Json* member(const Json* object, std::string_view key);
const Json& required(const Json& object, std::string_view key);

// A string's own text, or a number's, in which 64.0 is 64.
std::string text_of(const Json& value);
// In lower case.
std::string word(const Json& object, std::string_view key, const std::string& fallback = {});
// As a workload spells the expression. In T1, ^ is always Python's.
std::string expression_of(const Json& value);

}  // namespace autotune::t1
