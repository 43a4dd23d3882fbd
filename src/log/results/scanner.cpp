#include "log/results/scanner.h"

#include <fmt/core.h>

#include "support/error.h"
#include "support/lines.h"
#include "support/units.h"

namespace autotune::results {
namespace {

// A power cut leaves zeros.
bool is_blank(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r' || c == '\0'; }

// Follows one value, a character at a time.
class Nesting {
 public:
  // Whether the value has ended before this character. No string runs over a line's end.
  bool ends_before(char c) const {
    if (in_string_) return c == '\n';
    return has_begun_ && depth_ == 0 && (is_blank(c) || c == ',' || c == ':' || c == ']' || c == '}');
  }

  // Whether it ends with this one.
  bool ends_with(char c) {
    has_begun_ = true;
    if (in_string_) {
      in_string_ = is_escaped_ || c != '"';
      is_escaped_ = !is_escaped_ && c == '\\';
      return !in_string_ && depth_ == 0;
    }
    in_string_ = c == '"';
    if (c == '{' || c == '[') ++depth_;
    return (c == '}' || c == ']') && --depth_ <= 0;
  }

 private:
  int64_t depth_ = 0;
  bool has_begun_ = false;
  bool in_string_ = false;
  bool is_escaped_ = false;
};

}  // namespace

bool Scanner::has_more() {
  if (rest_.empty()) rest_ = next_();
  return !rest_.empty();
}

bool Scanner::at_end() {
  for (; has_more() && is_blank(rest_.front()); rest_.remove_prefix(1))
    line_ += rest_.front() == '\n' ? 1 : 0;
  return rest_.empty();
}

bool Scanner::take(char wanted) {
  if (at_end() || rest_.front() != wanted) return false;
  rest_.remove_prefix(1);
  return true;
}

bool Scanner::take_value(std::string& text) {
  text.clear();
  if (at_end()) return false;
  const int64_t first_line = line_;
  Nesting nesting;
  bool is_whole = false;
  while (!is_whole && has_more()) {
    const char* const start = rest_.data();
    const char* const end = start + rest_.size();
    const char* at = start;
    for (; at != end && !is_whole; ++at) {
      is_whole = nesting.ends_before(*at);
      if (is_whole) break;
      is_whole = nesting.ends_with(*at);
      line_ += *at == '\n' ? 1 : 0;
    }
    rest_.remove_prefix(at - start);
    if (text.append(start, at).size() > kMaxLineBytes) {
      throw InputError(fmt::format("{}: line {}: a value is longer than {}", file_, first_line,
                                   format_bytes(kMaxLineBytes)),
                       "is this the right file?");
    }
  }
  return is_whole;
}

}  // namespace autotune::results
