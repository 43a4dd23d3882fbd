// Cuts a JSON document into values without holding it whole, as a file of results may be one line of
// gigabytes.
//
// It only matches quotes and brackets. So a value that is damaged or cut short costs none of those before it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace autotune::results {

class Scanner {
 public:
  // `next` gives the text in pieces, and then nothing. It starts in that line of that file.
  Scanner(std::function<std::string_view()> next, std::string file, int64_t line)
      : next_(std::move(next)), file_(std::move(file)), line_(line) {}

  // These three pass over white space first.
  bool at_end();
  bool take(char wanted);
  // False if the text ends first. Throws InputError for a value that is too long.
  bool take_value(std::string& text);

  int64_t line() const { return line_; }
  // Of the last piece.
  std::string_view unread() const { return rest_; }

 private:
  bool has_more();

  std::function<std::string_view()> next_;
  std::string_view rest_;
  std::string file_;
  int64_t line_;
};

}  // namespace autotune::results
