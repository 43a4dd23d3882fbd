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
  kOfBitOr,
  kOfXor,
  kOfBitAnd,
  kOfShift,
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
  if (is_among(text, {"<", "<=", ">", ">=", "==", "!=", "in", "not in"})) return kOfRelation;
  if (text == "|") return kOfBitOr;
  if (text == "^") return kOfXor;
  if (text == "&") return kOfBitAnd;
  if (text == "<<" || text == ">>") return kOfShift;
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

int base_of(std::string_view number) {
  const std::string prefix = lower_case(number.substr(0, 2));
  return prefix == "0x" ? 16 : prefix == "0o" ? 8 : prefix == "0b" ? 2 : 10;
}

std::string without_underscores(std::string_view number) {
  std::string digits(number);
  std::erase(digits, '_');
  return digits;
}

// Python's other ways to write a number: with underscores, or in base 2, 8 or 16.
std::optional<Token> python_number_at(std::string_view source, size_t position) {
  const std::string_view rest = source.substr(position);
  const int base = base_of(rest);
  size_t length = 0;
  for (; length < rest.size() && length <= kMaxTokenBytes; ++length) {
    const char c = rest[length];
    const bool signs_exponent =
        (c == '+' || c == '-') && (rest[length - 1] == 'e' || rest[length - 1] == 'E');
    if (base != 10 ? !is_name_part(c) : !is_digit(c) && !has("._eE", {&c, 1}) && !signs_exponent) break;
  }
  const std::string_view text = rest.substr(0, length);
  if (base == 10 && !has(text, "_")) return std::nullopt;
  const std::optional<int64_t> whole = whole_literal(text);
  const std::optional<double> number =
      whole ? static_cast<double>(*whole) : parse_number<double>(without_underscores(text));
  if (!number) refuse_at(source, position, "this is no number, or it is out of range");
  return Token{Token::Type::kNumber, text, position, *number};
}

Token token_at(std::string_view source, size_t position, bool is_python) {
  const std::string_view rest = source.substr(position);
  if (is_digit(rest[0]) || (rest.size() > 1 && rest[0] == '.' && is_digit(rest[1]))) {
    if (const std::optional<Token> token = is_python ? python_number_at(source, position) : std::nullopt)
      return *token;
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
      is_among(rest.substr(0, 2), {"**", "//", "<=", ">=", "==", "!=", "+=", "-=", "*=", "/=", "&&", "||"}) ||
      (is_python && is_among(rest.substr(0, 2), {"<<", ">>"}));
  if (!is_pair && !has(is_python ? "+-*/%^<>=()[],;&|~.:{}" : "+-*/%^<>=()[],;", rest.substr(0, 1))) {
    const std::string_view character = rest.substr(0, std::max<size_t>(utf8_length(rest), 1));
    refuse_at(source, position, fmt::format("\"{}\" has no meaning here", printable(character)));
  }
  return {Token::Type::kSymbol, rest.substr(0, is_pair ? 2 : 1), position};
}

std::vector<Token> tokens_of(std::string_view source, bool is_python) {
  std::vector<Token> tokens;
  int open_brackets = 0;
  size_t end = 0;  // of the last token
  for (size_t at = 0;
       (at = source.find_first_not_of(open_brackets > 0 ? " \t\r\n" : " \t\r", at)) < source.size();) {
    Token token = token_at(source, at, is_python);
    if (token.text.size() > kMaxTokenBytes) {
      refuse_at(source, at, fmt::format("a name or a number has at most {} characters", kMaxTokenBytes));
    }
    if (tokens.size() == kMaxTokens) {
      refuse_at(source, at,
                fmt::format("the text is too long; the most is {} names, numbers and symbols", kMaxTokens));
    }
    at += token.text.size();
    if (token.type != Token::Type::kNewLine) end = at;
    if (is_among(token.text, {"(", "[", "{"})) ++open_brackets;
    if (is_among(token.text, {")", "]", "}"})) --open_brackets;
    if (token.text == "&&") token.text = "and";
    if (token.text == "||") token.text = "or";
    if (is_python && token.text == "in" && !tokens.empty() && tokens.back().text == "not") {
      tokens.back().text = "not in";
    } else {
      tokens.push_back(token);
    }
  }
  tokens.push_back({.position = end});
  return tokens;
}

bool has_bit_operator(const std::vector<Token>& tokens) {
  return std::ranges::any_of(
      tokens, [](const Token& token) { return is_among(token.text, {"&", "|", "~", "<<", ">>"}); });
}

class Parser {
 public:
  Parser(std::string_view source, bool is_python, Caret caret = Caret::kUsual)
      : source_(source), is_python_(is_python), tokens_(tokens_of(source, is_python)) {
    if (caret == Caret::kXor || has_bit_operator(tokens_)) return;
    for (Token& token : tokens_) {
      if (token.text == "^") token.text = "**";
    }
  }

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
    if (peek().text == "lambda" &&
        (tokens_[next_ + 1].type == Token::Type::kName || tokens_[next_ + 1].text == ":")) {
      refuse_at(source_, peek().position, "a formula cannot be a lambda",
                "write its body, with the knobs' bare names");
    }
    Syntax result = expression(kOfChoice);
    if (peek().text == ",") result = rest_of_list(std::move(result), "");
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
    if (precedence == kOfXor) {
      result.kind = Kind::kCall;
      result.text = "xor";
    }
    return result;
  }

  void require(std::string_view text) {
    if (!accept(text)) refuse_expecting(fmt::format("\"{}\"", text));
  }

  template <typename... Operands>
  Syntax made(Kind kind, std::string text, size_t position, Operands... operands) const {
    Syntax result{kind, std::move(text), position};
    (adopt(result, std::move(operands)), ...);
    return result;
  }

  Syntax operand(int loosest) {
    if (is_among(peek().text, {"-", "+", "~", "not"}) && prefix_precedence(peek().text) >= loosest) {
      Syntax result = node(Kind::kUnary, take());
      adopt(result, expression(prefix_precedence(result.text)));
      return result;
    }
    Syntax result = atom();
    while (is_python_ && is_among(peek().text, {"[", "."}))
      result = peek().text == "[" ? subscripted(std::move(result)) : attribute(std::move(result));
    return result;
  }

  Syntax atom() {
    if (peek().type == Token::Type::kNumber) return node(Kind::kNumber, take());
    if (peek().type == Token::Type::kName) return named();
    if (peek().type == Token::Type::kString) {
      const Token& quoted = take();
      return {Kind::kString, std::string(quoted.text.substr(1, quoted.text.size() - 2)), quoted.position};
    }
    if (!is_among(peek().text, {"(", "[", "{"})) refuse_expecting("a value");
    const Token& opener = take();
    const std::string_view closer = opener.text == "(" ? ")" : opener.text == "[" ? "]" : "}";
    const bool may_be_list = is_python_ || closer == "]";
    if (may_be_list && accept(closer)) return made(Kind::kList, "", opener.position);
    Syntax result = expression(kOfChoice);
    if (closer == "}" && peek().text == ":") return looked_up(std::move(result));
    if (is_python_ && peek().text == "for") {
      result = comprehension(std::move(result));
    } else if (closer != ")" || (may_be_list && peek().text == ",")) {
      result = rest_of_list(std::move(result), closer);
      result.position = opener.position;
    }
    require(closer);
    return closer == "}" ? made(Kind::kCall, "set", opener.position, std::move(result)) : result;
  }

  // It stops before the closer.
  Syntax rest_of_list(Syntax first, std::string_view closer) {
    Syntax result{Kind::kList, "", first.position};
    adopt(result, std::move(first));
    while (accept(",") && peek().text != closer) adopt(result, expression(kOfChoice));
    if (!closer.empty() && peek().text != closer) refuse_expecting(fmt::format(R"("," or "{}")", closer));
    return result;
  }

  // {k: v, ...}[key] is [v, ...][index([k, ...], key)].
  Syntax looked_up(Syntax first_key) {
    Syntax keys{Kind::kList, "", first_key.position};
    Syntax values = keys;
    adopt(keys, std::move(first_key));
    while (true) {
      require(":");
      adopt(values, expression(kOfChoice));
      if (!accept(",") || peek().text == "}") break;
      adopt(keys, expression(kOfChoice));
    }
    require("}");
    const size_t position = peek().position;
    if (!accept("[")) refuse_expecting("a key in square brackets after a dictionary");
    Syntax index = made(Kind::kCall, "index", position, std::move(keys), expression(kOfChoice));
    require("]");
    return made(Kind::kElement, "", position, std::move(values), std::move(index));
  }

  Syntax comprehension(Syntax element) {
    Syntax result = made(Kind::kComprehension, "", peek().position, std::move(element));
    while (is_among(peek().text, {"for", "if"})) {
      const Token& keyword = take();
      // Each is evaluated within those before it.
      refuse_deeper_than_allowed(++result.height, keyword.position);
      if (keyword.text == "if") {
        adopt(result, expression(kOfOr));
        continue;
      }
      Syntax names = target();
      require("in");
      adopt(result, made(Kind::kLoop, "", keyword.position, std::move(names), expression(kOfOr)));
    }
    return result;
  }

  Syntax target() {
    refuse_deeper_than_allowed(++depth_, peek().position);
    Syntax result{Kind::kList, "", peek().position};
    bool has_comma = false;
    while (!has_comma || !is_among(peek().text, {"in", ")", "]"})) {
      if (is_among(peek().text, {"(", "["})) {
        const std::string_view closer = take().text == "(" ? ")" : "]";
        adopt(result, target());
        require(closer);
      } else {
        if (peek().type != Token::Type::kName) refuse_expecting("a name");
        adopt(result, node(Kind::kName, take()));
      }
      if (!accept(",")) break;
      has_comma = true;
    }
    --depth_;
    return has_comma ? result : result.operands.front();
  }

  Syntax subscripted(Syntax object) {
    const size_t position = take().position;
    const auto bound = [&] {
      return is_among(peek().text, {":", "]"}) ? made(Kind::kName, "None", position) : expression(kOfChoice);
    };
    if (peek().text == "]") refuse_expecting("an index");
    Syntax result = made(Kind::kElement, "", position, std::move(object), bound());
    if (accept(":")) {
      result.kind = Kind::kSlice;
      adopt(result, bound());
      adopt(result, accept(":") ? bound() : made(Kind::kName, "None", position));
    }
    if (peek().text == ",") refuse_at(source_, position, "a list takes one index");
    require("]");
    return result;
  }

  Syntax attribute(Syntax object) {
    take();
    if (peek().type != Token::Type::kName) refuse_expecting("a name");
    Syntax result = node(Kind::kName, take());
    if (object.kind == Kind::kName && is_among(object.text, {"math", "np", "numpy", "itertools"})) {
      result.text = object.text + "." + result.text;
      result.position = object.position;
      if (peek().text != "(") return result;
    } else {
      adopt(result, std::move(object));
    }
    require("(");
    result.kind = Kind::kCall;
    add_arguments(result, ")");
    return result;
  }

  Syntax named() {
    Syntax result = node(Kind::kName, take());
    if (peek().text != "(" && (is_python_ || peek().text != "[")) return result;
    result.kind = take().text == "(" ? Kind::kCall : Kind::kSubscript;
    add_arguments(result, result.kind == Kind::kCall ? ")" : "]");
    return result;
  }

  void add_arguments(Syntax& call, std::string_view closer) {
    for (bool is_first = true; !accept(closer); is_first = false) {
      if (!is_first && !accept(",")) refuse_expecting(fmt::format(R"("," or "{}")", closer));
      if (is_python_ && !is_first && accept(closer)) return;
      Syntax argument = expression(kOfChoice);
      if (is_python_ && peek().text == "=")
        refuse_at(source_, peek().position, "a function takes no keywords here",
                  "give its arguments in order");
      adopt(call,
            is_python_ && peek().text == "for" ? comprehension(std::move(argument)) : std::move(argument));
    }
  }

  std::string_view source_;
  bool is_python_;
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

std::string list_text(std::span<const Syntax> elements, std::string_view separator) {
  std::vector<std::string> texts;
  for (const Syntax& element : elements) texts.push_back(to_string(element));
  return joined(texts, separator);
}

std::string chain_text(const Syntax& chain) {
  std::string text = operand_text(chain.operands[0], kOfBitOr);
  for (size_t i = 0; i < chain.relations.size(); ++i) {
    text += fmt::format(" {} {}", chain.relations[i], operand_text(chain.operands[i + 1], kOfBitOr));
  }
  return text;
}

std::string target_text(const Syntax& target) {
  if (target.kind != Kind::kList) return target.text;
  std::vector<std::string> names;
  for (const Syntax& name : target.operands) names.push_back(target_text(name));
  return fmt::format("({}{})", joined(names, ", "), names.size() == 1 ? "," : "");
}

std::string comprehension_text(const Syntax& comprehension) {
  std::string text = "[" + to_string(comprehension.operands[0]);
  for (const Syntax& clause : std::span(comprehension.operands).subspan(1))
    text += clause.kind == Kind::kLoop ? " " + to_string(clause) : " if " + operand_text(clause, kOfOr);
  return text + "]";
}

}  // namespace

std::vector<Assignment> parse_assignments(std::string_view source) {
  return Parser(source, /*is_python=*/false).assignments();
}

Syntax parse_expression(std::string_view source, Caret caret) {
  return Parser(source, /*is_python=*/true, caret).whole_expression();
}

bool has_caret_as_power(std::string_view source) {
  if (!has(source, "^")) return false;
  const std::vector<Token> tokens = tokens_of(source, /*is_python=*/true);
  return std::ranges::count(tokens, "^", &Token::text) > 0 && !has_bit_operator(tokens);
}

std::optional<int64_t> whole_literal(std::string_view text) {
  const int base = base_of(text);
  const std::string digits = without_underscores(text.substr(base == 10 ? 0 : 2));
  int64_t whole = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), whole, base);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(whole) : std::nullopt;
}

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
    case Kind::kComprehension: return comprehension_text(syntax);
    case Kind::kLoop:
      return fmt::format("for {} in {}", target_text(operands[0]), operand_text(operands[1], kOfOr));
    case Kind::kElement:
      return fmt::format("{}[{}]", operand_text(operands[0], kOfAtom), to_string(operands[1]));
    case Kind::kSlice:
      return fmt::format("{}[{}]", operand_text(operands[0], kOfAtom),
                         list_text(std::span(operands).subspan(1), ":"));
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
