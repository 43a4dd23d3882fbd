#include "support/syntax.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "support/error.h"
#include "support/text.h"

namespace autotune {
namespace {

using Kind = Syntax::Kind;

constexpr size_t kMaxTokens = 8192;
constexpr size_t kMaxTokenBytes = 64;
constexpr int kMaxHeight = 200;
constexpr size_t kShownBytes = 100;  // on each side of a mistake

// From the loosest to the tightest.
enum Precedence : int {
  kOfChoice,
  kOfOr,
  kOfAnd,
  kOfNot,
  kOfRelation,
  kOfSum,
  kOfProduct,
  kOfSign,
  kOfPower,
  kOfAtom
};

// kOfAtom for what does not stand between two operands.
Precedence infix_precedence(std::string_view text) {
  if (text == "if") return kOfChoice;
  if (text == "or") return kOfOr;
  if (text == "and") return kOfAnd;
  if (is_among(text, {"<", "<=", ">", ">=", "==", "!=", "in"})) return kOfRelation;
  if (is_among(text, {"+", "-"})) return kOfSum;
  if (is_among(text, {"*", "/", "//", "%"})) return kOfProduct;
  return text == "**" ? kOfPower : kOfAtom;
}

Precedence prefix_precedence(std::string_view text) { return text == "not" ? kOfNot : kOfSign; }

// The loosest that the right operand may be. Powers group to the right, and their exponent may have a sign.
int right_precedence(Precedence precedence) { return precedence == kOfPower ? kOfSign : precedence + 1; }

struct Token {
  enum class Type : uint8_t { kNumber, kName, kString, kSymbol, kNewLine, kEnd };

  Type type = Type::kEnd;
  std::string_view text;
  size_t position = 0;
  double number = 0;
};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_part(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

Token token_at(std::string_view source, size_t position) {
  const std::string_view rest = source.substr(position);
  if (is_digit(rest[0]) || (rest.size() > 1 && rest[0] == '.' && is_digit(rest[1]))) {
    double number = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
    if (error != std::errc()) refuse_at(source, position, "this number is out of range");
    return {Token::Type::kNumber, rest.substr(0, end - rest.data()), position, number};
  }
  if (is_name_part(rest[0])) {
    const std::string_view word = rest.substr(0, std::ranges::find_if_not(rest, is_name_part) - rest.begin());
    const bool is_keyword = is_among(word, {"and", "or", "not", "if", "else"});
    return {is_keyword ? Token::Type::kSymbol : Token::Type::kName, word, position};
  }
  if (rest[0] == '\'' || rest[0] == '"') {
    const size_t close = rest.find(rest[0], 1);
    if (close == std::string_view::npos) refuse_at(source, position, "this string has no closing quote");
    return {Token::Type::kString, rest.substr(0, close + 1), position};
  }
  if (rest[0] == '\n') return {Token::Type::kNewLine, "\n", position};
  const bool is_pair =
      is_among(rest.substr(0, 2), {"**", "//", "<=", ">=", "==", "!=", "+=", "-=", "*=", "/=", "&&", "||"});
  if (!is_pair && std::string_view("+-*/%^<>=()[],;").find(rest[0]) == std::string_view::npos) {
    const std::string_view character = rest.substr(0, std::max<size_t>(utf8_length(rest), 1));
    refuse_at(source, position, fmt::format("\"{}\" has no meaning here", printable(character)));
  }
  return {Token::Type::kSymbol, rest.substr(0, is_pair ? 2 : 1), position};
}

std::vector<Token> tokens_of(std::string_view source) {
  std::vector<Token> tokens;
  int open_brackets = 0;
  size_t end = 0;  // of the last token
  for (size_t at = 0;
       (at = source.find_first_not_of(open_brackets > 0 ? " \t\r\n" : " \t\r", at)) < source.size();) {
    Token token = token_at(source, at);
    if (token.text.size() > kMaxTokenBytes) {
      refuse_at(source, at, fmt::format("a name or a number has at most {} characters", kMaxTokenBytes));
    }
    if (tokens.size() == kMaxTokens) {
      refuse_at(source, at,
                fmt::format("the text is too long; the most is {} names, numbers and symbols", kMaxTokens));
    }
    at += token.text.size();
    if (token.type != Token::Type::kNewLine) end = at;
    if (is_among(token.text, {"(", "["})) ++open_brackets;
    if (is_among(token.text, {")", "]"})) --open_brackets;
    if (token.text == "^") token.text = "**";
    if (token.text == "&&") token.text = "and";
    if (token.text == "||") token.text = "or";
    tokens.push_back(token);
  }
  tokens.push_back({.position = end});
  return tokens;
}

class Parser {
 public:
  explicit Parser(std::string_view source) : source_(source), tokens_(tokens_of(source)) {}

  std::vector<Assignment> assignments() {
    std::vector<Assignment> result;
    while (peek().type != Token::Type::kEnd) {
      if (accept(";") || accept("\n")) continue;
      result.push_back(assignment());
      if (!is_among(peek().text, {";", "\n", ""}))
        refuse_expecting("an operator or the end of the statement");
    }
    return result;
  }

  Syntax whole_expression() {
    Syntax result = expression(kOfChoice);
    while (accept("\n")) {
    }
    if (peek().text == "=") refuse_at(source_, peek().position, "this assigns", "a comparison is written ==");
    if (peek().type != Token::Type::kEnd) refuse_expecting("an operator or the end");
    return result;
  }

 private:
  const Token& peek() const { return tokens_[next_]; }
  const Token& take() { return tokens_[next_++]; }

  bool accept(std::string_view text) {
    if (peek().text != text) return false;
    ++next_;
    return true;
  }

  [[noreturn]] void refuse_expecting(std::string_view wanted) const {
    const std::string found =
        is_among(peek().text, {"", "\n"}) ? "the end" : fmt::format("\"{}\"", peek().text);
    const bool lacks_times =
        peek().type == Token::Type::kName && tokens_[next_ - 1].type == Token::Type::kNumber;
    refuse_at(source_, peek().position, fmt::format("expected {}, found {}", wanted, found),
              lacks_times ? "a product is written with *" : "");
  }

  void refuse_deeper_than_allowed(int depth, size_t position) const {
    if (depth <= kMaxHeight) return;
    refuse_at(source_, position, fmt::format("the expression is nested more than {} deep", kMaxHeight),
              "split it into several");
  }

  static Syntax node(Kind kind, const Token& token) {
    return {kind, std::string(token.text), token.position, token.number};
  }

  void adopt(Syntax& parent, Syntax child) const {
    parent.height = std::max(parent.height, child.height + 1);
    refuse_deeper_than_allowed(parent.height, parent.position);
    parent.operands.push_back(std::move(child));
  }

  Assignment assignment() {
    if (peek().type != Token::Type::kName) refuse_expecting("the name of what is assigned");
    Assignment result{.target = named()};
    if (result.target.kind == Kind::kCall) {
      refuse_at(source_, result.target.position, "a call cannot be assigned to",
                "indices go in square brackets");
    }
    result.position = peek().position;
    if (peek().type == Token::Type::kName && tokens_[next_ + 1].text == "=") result.sign = take().text;
    if (!is_among(peek().text, {"=", "+=", "-=", "*=", "/="}))
      refuse_expecting("an assignment, such as = or +=");
    result.sign += take().text;
    result.value = expression(kOfChoice);
    return result;
  }

  // Takes the operators that bind at least as tightly as `loosest`.
  Syntax expression(int loosest) {
    while (accept("\n")) {
    }
    refuse_deeper_than_allowed(++depth_, peek().position);
    Syntax left = operand(loosest);
    while (infix_precedence(peek().text) != kOfAtom && infix_precedence(peek().text) >= loosest) {
      left = infix(std::move(left));
    }
    --depth_;
    return left;
  }

  Syntax infix(Syntax left) {
    const Precedence precedence = infix_precedence(peek().text);
    const Kind kind = precedence == kOfChoice     ? Kind::kConditional
                      : precedence == kOfRelation ? Kind::kComparison
                                                  : Kind::kBinary;
    Syntax result = node(kind, peek());
    adopt(result, std::move(left));
    do {
      const Token& sign = take();
      if (kind == Kind::kComparison) result.relations.emplace_back(sign.text);
      // A chain is as deep as the conjunction that it stands for.
      refuse_deeper_than_allowed(depth_ + static_cast<int>(result.relations.size()), sign.position);
      adopt(result, expression(right_precedence(precedence)));
    } while (kind == Kind::kComparison && infix_precedence(peek().text) == kOfRelation);
    if (kind == Kind::kConditional) {
      if (!accept("else")) refuse_expecting("\"else\"");
      adopt(result, expression(kOfChoice));
    }
    return result;
  }

  Syntax operand(int loosest) {
    if (peek().type == Token::Type::kNumber) return node(Kind::kNumber, take());
    if (peek().type == Token::Type::kName) return named();
    if (peek().type == Token::Type::kString) {
      const Token& quoted = take();
      return {Kind::kString, std::string(quoted.text.substr(1, quoted.text.size() - 2)), quoted.position};
    }
    if (peek().text == "[") return list();
    if (is_among(peek().text, {"-", "+", "not"}) && prefix_precedence(peek().text) >= loosest) {
      Syntax result = node(Kind::kUnary, take());
      adopt(result, expression(prefix_precedence(result.text)));
      return result;
    }
    if (!accept("(")) refuse_expecting("a value");
    Syntax inside = expression(kOfChoice);
    if (!accept(")")) refuse_expecting("\")\"");
    return inside;
  }

  Syntax list() {
    Syntax result = node(Kind::kList, take());
    while (!accept("]")) {
      adopt(result, expression(kOfChoice));
      if (result.operands.size() == 1 && accept("for")) return comprehension(std::move(result));
      if (!accept(",") && peek().text != "]") refuse_expecting(R"("," or "]")");
    }
    return result;
  }

  Syntax comprehension(Syntax result) {
    if (peek().type != Token::Type::kName) refuse_expecting("a name");
    result.kind = Kind::kComprehension;
    result.text = take().text;
    if (!accept("in")) refuse_expecting("\"in\"");
    adopt(result, expression(kOfOr));
    if (accept("if")) adopt(result, expression(kOfOr));
    if (!accept("]")) refuse_expecting("\"]\"");
    return result;
  }

  Syntax named() {
    Syntax result = node(Kind::kName, take());
    if (!is_among(peek().text, {"(", "["})) return result;
    result.kind = take().text == "(" ? Kind::kCall : Kind::kSubscript;
    const std::string_view closer = result.kind == Kind::kCall ? ")" : "]";
    while (!accept(closer)) {
      if (!result.operands.empty() && !accept(",")) refuse_expecting(fmt::format(R"("," or "{}")", closer));
      adopt(result, expression(kOfChoice));
    }
    return result;
  }

  std::string_view source_;
  std::vector<Token> tokens_;
  size_t next_ = 0;
  int depth_ = 0;
};

Precedence precedence_of(const Syntax& syntax) {
  if (syntax.kind == Kind::kUnary) return prefix_precedence(syntax.text);
  return syntax.kind >= Kind::kBinary && syntax.kind <= Kind::kConditional ? infix_precedence(syntax.text)
                                                                           : kOfAtom;
}

std::string operand_text(const Syntax& syntax, int loosest) {
  return precedence_of(syntax) >= loosest ? to_string(syntax) : fmt::format("({})", to_string(syntax));
}

std::string list_text(const std::vector<Syntax>& elements, std::string_view separator) {
  std::vector<std::string> texts;
  for (const Syntax& element : elements) texts.push_back(to_string(element));
  return joined(texts, separator);
}

std::string chain_text(const Syntax& chain) {
  std::string text = operand_text(chain.operands[0], kOfSum);
  for (size_t i = 0; i < chain.relations.size(); ++i) {
    text += fmt::format(" {} {}", chain.relations[i], operand_text(chain.operands[i + 1], kOfSum));
  }
  return text;
}

}  // namespace

std::vector<Assignment> parse_assignments(std::string_view source) { return Parser(source).assignments(); }

Syntax parse_expression(std::string_view source) { return Parser(source).whole_expression(); }

std::string to_string(const Syntax& syntax) {
  const std::vector<Syntax>& operands = syntax.operands;
  const Precedence precedence = precedence_of(syntax);
  switch (syntax.kind) {
    case Kind::kNumber:
    case Kind::kName: return syntax.text;
    case Kind::kCall: return fmt::format("{}({})", syntax.text, list_text(operands, ", "));
    case Kind::kSubscript: return fmt::format("{}[{}]", syntax.text, list_text(operands, ","));
    case Kind::kUnary:
      return syntax.text + (precedence == kOfNot ? " " : "") + operand_text(operands[0], precedence);
    case Kind::kBinary:
      return fmt::format("{} {} {}", operand_text(operands[0], precedence == kOfPower ? kOfAtom : precedence),
                         syntax.text, operand_text(operands[1], right_precedence(precedence)));
    case Kind::kComparison: return chain_text(syntax);
    case Kind::kString:
      return fmt::format("{0}{1}{0}", syntax.text.find('\'') == std::string::npos ? '\'' : '"', syntax.text);
    case Kind::kList: return fmt::format("[{}]", list_text(operands, ", "));
    case Kind::kComprehension:
      return fmt::format("[{} for {} in {}{}]", to_string(operands[0]), syntax.text,
                         operand_text(operands[1], kOfOr),
                         operands.size() > 2 ? " if " + operand_text(operands[2], kOfOr) : "");
    case Kind::kConditional:
      return fmt::format("{} if {} else {}", operand_text(operands[0], kOfOr),
                         operand_text(operands[1], kOfOr), to_string(operands[2]));
  }
  bug("unknown kind of syntax");
}

std::string to_string(const Assignment& assignment) {
  return fmt::format("{} {} {}", to_string(assignment.target), assignment.sign, to_string(assignment.value));
}

void refuse_at(std::string_view source, size_t position, std::string_view cause, std::string hint) {
  const auto shown = [](std::string_view part) {
    std::string text(part);
    std::ranges::replace_if(text, [](char c) { return c == '\t' || c == '\r'; }, ' ');
    return printable(text);
  };
  std::string_view before = source.substr(0, position);
  before.remove_prefix(before.find_last_of(";\n") + 1);
  before.remove_prefix(std::min(before.find_first_not_of(" \t"), before.size()));
  const std::string_view after = source.substr(position, source.find_first_of(";\n", position) - position);
  const std::string left =
      before.size() > kShownBytes ? "..." + shown(before.substr(before.size() - kShownBytes)) : shown(before);
  const std::string right = shown(after.substr(0, kShownBytes)) + (after.size() > kShownBytes ? "..." : "");
  throw InputError(fmt::format("{}\n    {}{}\n    {}^", cause, left, right, std::string(left.size(), ' ')),
                   std::move(hint));
}

}  // namespace autotune
