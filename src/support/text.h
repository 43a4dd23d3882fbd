// Small helpers for text that people wrote or will read.
#pragma once

#include <charconv>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace autotune {

// The bytes in the first character of a non-empty text; 0 if it is not valid UTF-8.
size_t utf8_length(std::string_view text);
// These two take one valid character.
char32_t code_point(std::string_view character);
// False for a control character, and for one that changes the direction of the text around it.
bool is_printable(std::string_view character);
// Invalid bytes count too.
bool has_control_character(std::string_view text);

// Safe on a terminal: invalid bytes, and those of unprintable characters, are spelled as \xNN.
std::string printable(std::string_view text);
// The same, but for tabs and the ends of lines.
std::string printable_lines(std::string_view text);

std::string_view trimmed(std::string_view text);
// Whether it starts with # or //, or is the fence that a forum puts around code.
bool is_comment_line(std::string_view line);
// Removes the first line from the text, and returns it without its "\n".
std::string_view take_line(std::string_view& text);
// The line of a message that says most, cut to a readable length: a compiler's first error, or the first
// line.
std::string telling_line(std::string_view message);
// Undoes what a word processor did to a line of JSON. Curly quotes within straight ones are text.
std::string with_straight_quotes(std::string_view line);
// Quoted for a POSIX shell, unless it needs no quotes.
std::string shell_word(std::string_view text);

std::string lower_case(std::string_view text);
std::string joined(std::span<const std::string> parts, std::string_view separator);
// "1 trial", "2 trials".
std::string counted(int64_t count, std::string_view noun);

inline bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
bool is_among(std::string_view word, std::initializer_list<std::string_view> words);

// Nothing unless the whole text is a number that fits.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// The candidate that `word` is most likely a slip for, if any is close.
std::optional<std::string> nearest_spelling(std::string_view word, std::span<const std::string> candidates);
// Suggests the nearest, or else lists them all as "the `plural` are ...". Empty if none is known.
std::string spelling_hint(std::string_view word, std::span<const std::string> known, std::string_view plural);

}  // namespace autotune
