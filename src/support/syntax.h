// Parses the expressions that users write into trees, and shows their mistakes with a caret.
//
// Operators and their precedence are Python's, except that ^, && and || also spell **, `and` and `or`. An
// expression by itself may use more of Python than an assignment may. The tree gives them no meaning: each
// language that uses it walks it, and refuses what it has no use for. The size and the height of a tree are
// bounded, so a walk may recurse.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace autotune {

struct Syntax {
  enum class Kind : uint8_t {
    kNumber,
    kName,
    kCall,           // text(operands...)
    kSubscript,      // text[operands...], in an assignment
    kUnary,          // - + ~ or not
    kBinary,         // + - * / // % ** & | << >>, and, or
    kComparison,     // a chain: operands[0] relations[0] operands[1] relations[1]...
    kConditional,    // operands[0] if operands[1] else operands[2]
    kString,         // `text` is without its quotes
    kList,           // or a tuple
    kComprehension,  // or a generator: the element, and then each loop or condition
    kLoop,           // for operands[0] in operands[1]; the first is a name, or a list of such
    kElement,        // operands[0][operands[1]]
    kSlice,          // operands[0][operands[1]:operands[2]:operands[3]], with None for what is left out
  };

  Kind kind = Kind::kNumber;
  std::string text;     // the number, the name or the operator
  size_t position = 0;  // of that text in the source
  double number = 0;
  std::vector<Syntax> operands;
  std::vector<std::string> relations;
  int height = 1;

  bool is_operator(std::string_view spelling) const {
    return (kind == Kind::kUnary || kind == Kind::kBinary) && text == spelling;
  }
};

struct Assignment {
  Syntax target;        // a name or a subscript
  std::string sign;     // "=", or that after an operator or a name: "+=", "max="
  size_t position = 0;  // of the sign
  Syntax value;
};

// Statements end at a semicolon, or at a new line outside brackets that does not follow an operator.
std::vector<Assignment> parse_assignments(std::string_view source);

// By default ^ is a power, unless the text has another bit operator. As Python's, it becomes a call of `xor`.
// A method becomes a function of its object, and a set or a dictionary is rewritten with lists.
enum class Caret : uint8_t { kUsual, kXor };
Syntax parse_expression(std::string_view source, Caret caret = Caret::kUsual);
// Whether the expression has a ^ that is read as a power.
bool has_caret_as_power(std::string_view source);

// The exact value of a number's text, if it is written as an integer and fits.
std::optional<int64_t> whole_literal(std::string_view text);

// With regular spacing and no needless parentheses. It parses to the same tree.
std::string to_string(const Syntax& syntax);
std::string to_string(const Assignment& assignment);

// Throws an InputError: the cause, then the statement around `position`, then a caret under that place.
[[noreturn]] void refuse_at(std::string_view source, size_t position, std::string_view cause,
                            std::string hint = {});

}  // namespace autotune
