#include "support/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "support/diagnostics.h"

namespace autotune {
namespace {

// Insertions, deletions, changes and swaps of neighbours each count one.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    const std::vector<size_t> two_above = above;
    above = row;
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

// Of a whole character.
bool is_control(std::string_view character) {
  const char32_t code = code_point(character);
  return code < 0x20 || (code >= 0x7f && code < 0xa0);
}

}  // namespace

char32_t code_point(std::string_view character) {
  const auto lead = static_cast<unsigned char>(character.front());
  char32_t code = character.size() == 1 ? lead : lead & (0x7f >> character.size());
  for (const char c : character.substr(1)) code = code << 6 | (c & 0x3f);
  return code;
}

size_t utf8_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return 1;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return 0;
  }
  const char32_t code = code_point(text.substr(0, length));
  constexpr char32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < kLeast[length] || code > 0x10ffff || surrogate ? 0 : length;
}

bool is_printable(std::string_view character) {
  const char32_t code = code_point(character);
  // Unicode's marks, embeddings, overrides and isolates of direction, and its two line separators.
  const bool moves_text = code == 0x61c || code == 0x200e || code == 0x200f ||
                          (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return !is_control(character) && !moves_text;
}

bool has_control_character(std::string_view text) {
  for (size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    length = utf8_length(text);
    if (length == 0 || is_control(text.substr(0, length))) return true;
  }
  return false;
}

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const size_t length = utf8_length(text);
    const bool safe = length > 0 && is_printable(text.substr(0, length));
    safe ? out.append(text.substr(0, length))
         : out.append(fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front())));
    text.remove_prefix(safe ? length : 1);
  }
  return out;
}

std::string printable_lines(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\t\n"), text.size());
    const size_t words = end - (end > 0 && text.substr(end - 1).starts_with("\r\n") ? 1 : 0);
    out.append(printable(text.substr(0, words))).append(text.substr(words, end + 1 - words));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return out;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("_-+.,/:@").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::string lower_case(std::string_view text) {
  std::string out(text);
  for (char& c : out) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return out;
}

std::string joined(std::span<const std::string> parts, std::string_view separator) {
  std::string out;
  for (size_t i = 0; i < parts.size(); ++i) out.append(i > 0 ? separator : "").append(parts[i]);
  return out;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

std::optional<std::string> nearest_spelling(std::string_view word, std::span<const std::string> candidates) {
  const std::string typed = lower_case(word.substr(0, 100));
  std::optional<std::string> nearest;
  size_t least = std::max<size_t>(typed.size() / 3, 1) + 1;
  for (const std::string& candidate : candidates) {
    const std::string known = lower_case(candidate);
    size_t distance = edit_distance(typed, known);
    // "padding" for "pad" is many edits, yet plainly meant.
    const bool shares_stem =
        std::min(typed.size(), known.size()) >= 3 && (typed.starts_with(known) || known.starts_with(typed));
    if (shares_stem) distance = std::min<size_t>(distance, 2);
    if (distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string spelling_hint(std::string_view word, std::span<const std::string> known,
                          std::string_view plural) {
  if (known.empty()) return {};
  const std::optional<std::string> meant = nearest_spelling(word, known);
  return meant ? fmt::format("did you mean \"{}\"?", *meant)
               : fmt::format("the {} are {}", plural, joined(known, ", "));
}

bool is_comment_line(std::string_view line) {
  line = trimmed(line);
  return line.starts_with('#') || line.starts_with("//") || line.starts_with("```");
}

std::string with_straight_quotes(std::string_view line) {
  constexpr std::string_view kOpening = "\u201c";
  constexpr std::string_view kClosing = "\u201d";
  std::string mended;
  for (bool in_straight = false; !line.empty();) {
    const bool curly = !in_straight && (line.starts_with(kOpening) || line.starts_with(kClosing));
    const size_t length = curly ? kOpening.size() : in_straight && line[0] == '\\' ? 2 : 1;
    mended += curly ? "\"" : line.substr(0, length);
    in_straight = in_straight != (line[0] == '"');
    line.remove_prefix(std::min(length, line.size()));
  }
  return mended;
}

std::string telling_line(std::string_view message) {
  constexpr size_t kMaxLineBytes = 200;
  const std::string chosen = first_error(message);
  return chosen.substr(0, kMaxLineBytes) + (chosen.size() > kMaxLineBytes ? "..." : "");
}

}  // namespace autotune
