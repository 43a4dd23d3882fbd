// Json::parse. simdjson reads the text; since it does not say where a text goes wrong, a small
// scanner finds the place afterwards.
#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>

#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr size_t kMaxNesting = 256;
constexpr size_t kMaxValues = 4'000'000;
constexpr size_t kMaxKeys = 10'000;  // of one object, in which a key is sought from the start

// Before parsing, which takes many times the text's size.
void refuse_too_many_values(std::string_view text) {
  if (text.size() <= 2 * kMaxValues) return;
  size_t values = 1;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      in_string = !in_string;
    } else if (!in_string && (text[i] == ',' || text[i] == '[' || text[i] == '{') && ++values > kMaxValues) {
      throw InputError(fmt::format("it has more than {} JSON values", kMaxValues), "is this the right file?");
    }
  }
}

Json copy_of(simdjson::dom::element element) {
  using Type = simdjson::dom::element_type;
  switch (element.type()) {
    case Type::ARRAY: {
      Json::Array elements;
      for (simdjson::dom::element child : simdjson::dom::array(element)) elements.push_back(copy_of(child));
      return elements;
    }
    case Type::OBJECT: {
      if (simdjson::dom::object(element).size() > kMaxKeys)
        throw InputError(fmt::format("an object has more than {} keys", kMaxKeys), "is this the right file?");
      Json::Object members;
      for (auto [key, child] : simdjson::dom::object(element)) members.emplace_back(key, copy_of(child));
      return members;
    }
    case Type::INT64: return int64_t(element);
    case Type::UINT64:
    case Type::DOUBLE: return Json::floating(double(element));
    case Type::STRING: return std::string_view(element);
    case Type::BOOL: return bool(element);
    default: return {};
  }
}

class MistakeFinder {
 public:
  MistakeFinder(std::string_view text, simdjson::dom::parser& parser) : text_(text), parser_(parser) {}

  // Throws at the first mistake, if it finds one.
  void scan() {
    value(0);
    skip_space();
    if (at_ < text_.size()) fail("unexpected text after the end of the JSON value");
  }

 private:
  [[noreturn]] void fail(std::string_view cause) const {
    const std::string_view before = text_.substr(0, at_);
    const size_t column = at_ - (before.rfind('\n') + 1) + 1;
    throw InputError(fmt::format("line {}, column {}: {}{}", std::ranges::count(before, '\n') + 1, column,
                                 cause, at_ < text_.size() ? "" : ", but the text ends here"));
  }

  void skip_space() { at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size()); }

  bool next_is(char c) {
    skip_space();
    return at_ < text_.size() && text_[at_] == c;
  }

  bool take(char c) {
    const bool there = next_is(c);
    if (there) ++at_;
    return there;
  }

  void value(size_t depth) {
    if (depth >= kMaxNesting) fail(fmt::format("nested more than {} deep", kMaxNesting));
    if (take('{')) {
      items('}', depth);
    } else if (take('[')) {
      items(']', depth);
    } else {
      scalar();
    }
  }

  void items(char close, size_t depth) {
    if (take(close)) return;
    do {
      if (next_is(close)) fail(fmt::format("a comma may not come right before '{}'", close));
      if (close == '}') {
        if (!next_is('"')) fail("expected a key in double quotes");
        scalar();
        if (!take(':')) fail("expected ':' after the key");
      }
      value(depth + 1);
    } while (take(','));
    if (!take(close)) fail(fmt::format("expected ',' or '{}'", close));
  }

  void scalar() {
    size_t end = 0;
    if (next_is('"')) {
      for (end = at_ + 1; end < text_.size() && text_[end] != '"' && text_[end] != '\n'; ++end) {
        if (text_[end] == '\\') ++end;
      }
      if (end >= text_.size() || text_[end] != '"') fail("this string has no closing quote");
      ++end;
    } else {
      end = std::min(text_.find_first_of(" \t\r\n,:]}", at_), text_.size());
    }
    const std::string_view token = text_.substr(at_, end - at_);
    if (token.empty()) fail("expected a value");
    if (parser_.parse(token.data(), token.size()).error() != simdjson::SUCCESS) {
      fail(fmt::format("{} is no JSON value", printable(token.substr(0, 40))));
    }
    at_ = end;
  }

  std::string_view text_;
  simdjson::dom::parser& parser_;
  size_t at_ = 0;
};

}  // namespace

Json Json::parse(std::string_view text) {
  refuse_too_many_values(text);
  thread_local simdjson::dom::parser parser;
  simdjson::error_code error = simdjson::SUCCESS;
  if (parser.max_depth() != kMaxNesting) error = parser.allocate(text.size(), kMaxNesting);
  simdjson::dom::element root;
  if (text.empty()) text = "";  // simdjson copies from it, so it must not be null
  if (error == simdjson::SUCCESS) error = parser.parse(text.data(), text.size()).get(root);
  if (error == simdjson::SUCCESS) return copy_of(root);
  MistakeFinder(text, parser).scan();
  throw InputError(fmt::format("line 1, column 1: {}", simdjson::error_message(error)));
}

}  // namespace autotune
