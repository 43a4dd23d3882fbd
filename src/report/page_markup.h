// The page's HTML: its frame, its style and its small parts.
//
// Only `escaped` takes text from a log. Every other function takes markup.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace autotune::html {

// Safe between tags and in a quoted attribute. It is cut after `most` bytes, so no log can swell the page.
std::string escaped(std::string_view text, size_t most = 200);

// Within 0 and 1, whatever numbers a log holds.
double fraction(double part, double whole);

// The classes that give an element the colour of an error code.
std::string colour_of(size_t code);
// A swatch, the number and the meaning.
std::string code_label(size_t code);
// A bar and its percentage.
std::string share_bar(double share, std::string_view colour = "");

std::string note(std::string_view markup);
std::string row(const std::vector<std::string>& cells);
// Empty if there are no rows.
std::string table(const std::vector<std::string>& headings, std::string_view rows);
std::string document(std::string_view title, std::string_view body);

}  // namespace autotune::html
