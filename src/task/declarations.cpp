#include "task/declarations.h"

#include "support/text.h"
#include "task/knobs.h"

namespace autotune {
namespace {

// Empty past either end.
std::string_view token_at(std::span<const std::string_view> tokens, size_t at) {
  return at < tokens.size() ? tokens[at] : "";
}

int nesting_by(std::string_view token) {
  return is_among(token, {"(", "["}) ? 1 : is_among(token, {")", "]"}) ? -1 : 0;
}

bool is_type_word(std::string_view word) {
  return (word.ends_with("_t") && (word.starts_with("int") || word.starts_with("uint"))) ||
         is_among(word, {"size_t", "void", "char", "short", "int", "long", "unsigned", "float", "double",
                         "auto", "const", "uint", "ulong"});
}

}  // namespace

std::vector<size_t> declared_in_c(std::span<const std::string_view> statement) {
  std::vector<size_t> names;
  int depth = 0;
  bool is_list = false;       // as in: int M, N;
  bool has_template = false;  // whose commas are no list's
  for (size_t i = 0; i < statement.size(); depth += nesting_by(statement[i++])) {
    has_template |= statement[i] == "<";
    if (!is_identifier(statement[i])) continue;
    const std::string_view before = token_at(statement, i - 1);
    const bool follows_type =
        is_identifier(before)
            ? !is_among(before, {"return", "else", "case", "sizeof", "throw", "and", "or", "not", "xor"})
            : is_among(before, {"*", "&", "&&"}) && is_type_word(token_at(statement, i - 2));
    if (follows_type && depth == 0) is_list = true;
    if (follows_type || (is_list && !has_template && depth == 0 && before == ",") ||
        is_among(before, {".", "->", "::"}) || is_among(token_at(statement, i + 1), {"=", "["}))
      names.push_back(i);
  }
  return names;
}

std::vector<size_t> declared_in_fortran(std::span<const std::string_view> statement) {
  const std::string first = lower_case(token_at(statement, 0));
  const bool is_list =
      is_among(first, {"integer", "real", "double", "complex", "logical", "character", "type", "class",
                       "dimension", "common", "save", "use", "intent", "value"});
  std::vector<size_t> names;
  int depth = 0;
  bool is_heading = false;
  for (size_t i = 0; i < statement.size(); depth += nesting_by(statement[i++])) {
    if (!is_identifier(statement[i])) continue;
    const std::string_view before = token_at(statement, i - 1);
    const bool is_operand = is_among(before, {"=", "+", "-", "*"}) || (before == "/" && first != "common");
    if (is_heading || (is_list && depth == 0 && !is_operand) || before == "%" ||
        token_at(statement, i + 1) == "=")
      names.push_back(i);
    is_heading |= is_among(lower_case(statement[i]), {"subroutine", "function", "entry"});
  }
  return names;
}

}  // namespace autotune
