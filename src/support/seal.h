// A checksum near the top of a text that people may go on to edit, such as a generated source. Once it no
// longer fits, the file holds somebody's work, and is not ours to replace.
#pragma once

#include <string>
#include <string_view>

namespace autotune {

// What the text has in a comment before it is sealed.
inline constexpr std::string_view kBlankSeal = "Written by autotune (checksum 0000000000000000)";

// Fills in the first blank seal.
std::string sealed(std::string text);

bool has_seal(std::string_view text);
// Of a whole text that has a seal.
bool is_seal_intact(std::string text);

}  // namespace autotune
