#include "task/source_names.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"
#include "task/kernel_instance.h"
#include "task/knobs.h"

namespace autotune {
namespace {

using Tokens = std::span<const std::string_view>;

// In this order, so that the least of two is their conjunction.
enum class Reached : uint8_t { kNever, kMaybe, kAlways };

Reached opposite(Reached reached) { return static_cast<Reached>(2 - static_cast<int>(reached)); }

// Lines of C's tokens, with continued lines joined and comments dropped. A string is one token.
class LineReader {
 public:
  // Fortran's comments stay, since some of them are directives.
  LineReader(std::string_view text, bool is_c) : rest_(text), is_c_(is_c) {}

  bool next(std::vector<std::string_view>& tokens) {
    if (rest_.empty()) return false;
    tokens.clear();
    number_ = lines_ + 1;
    while (!rest_.empty() && rest_[0] != '\n') {
      if (rest_.starts_with("\\\n") || rest_.starts_with("\\\r\n")) {
        take(rest_.find('\n') + 1);
      } else if (is_c_ && rest_.starts_with("//")) {
        take(rest_.find('\n'));
      } else if (rest_.starts_with("/*")) {
        take(std::min(rest_.find("*/", 2), rest_.size()) + 2);
      } else if (std::isspace(static_cast<unsigned char>(rest_[0])) != 0) {
        take(1);
      } else {
        tokens.push_back(take(token_length()));
      }
    }
    take(1);
    return true;
  }

  int64_t number() const { return number_; }

 private:
  std::string_view take(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    lines_ += std::ranges::count(taken, '\n');
    return taken;
  }

  size_t token_length() const {
    if (is_word_character(rest_[0]))
      return std::ranges::find_if_not(rest_, is_word_character) - rest_.begin();
    if (is_c_ && rest_.size() > 2 && rest_[0] == '\'' && rest_[2] == '\'') return 3;
    if (rest_[0] != '"') return is_among(rest_.substr(0, 2), {"##", "->", "::", "==", "&&", "||"}) ? 2 : 1;
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != '"' && rest_[end] != '\n') end += rest_[end] == '\\' ? 2 : 1;
    return end < rest_.size() && rest_[end] == '"' ? end + 1 : end;
  }

  std::string_view rest_;
  bool is_c_;
  int64_t lines_ = 0;
  int64_t number_ = 0;
};

// None of these heeds a macro of the user's own naming.
bool is_standard_header(const std::string& name) {
  if (!has(name, ".")) return !has(name, "/");
  return name.starts_with("std") || name.starts_with("sys/") || name.starts_with("cuda") ||
         name.starts_with("arm_") || name.ends_with("intrin.h") ||
         is_among(name, {"assert.h", "complex.h", "ctype.h", "errno.h", "fenv.h", "float.h", "inttypes.h",
                         "limits.h", "math.h", "omp.h", "pthread.h", "string.h", "tgmath.h", "time.h",
                         "unistd.h", "mma.h", "cooperative_groups.h"});
}

class NameScanner {
 public:
  explicit NameScanner(const UserKernel& kernel) : kernel_(kernel) {}

  SourceNames scan() && {
    const auto macros = knob_macros(kernel_, kernel_.space->default_point());
    for (const auto& macro : macros) names_.given.insert(macro.first);
    const std::vector<std::string> options = options_with(kernel_.options, macros);
    for (size_t i = 0; i < options.size(); ++i) {
      if (options[i].starts_with("-include") || options[i].starts_with("--pre-include"))
        names_.includes_others = true;
      if (!options[i].starts_with("-D")) continue;
      const std::string definition =
          options[i] == "-D" && i + 1 < options.size() ? options[++i] : options[i].substr(2);
      const std::vector<std::string_view> words = words_in(definition);
      if (!words.empty()) names_.given.emplace(words.front());
    }
    scan_file(kernel_.files.front(), Reached::kAlways);
    return std::move(names_);
  }

 private:
  struct Branch {
    Reached outer;
    Reached taken;  // this one, or an earlier one of the same #if
  };

  void scan_file(const SourceFile& file, Reached reached) {
    if (!scanned_.emplace(&file, reached).second) return;
    std::vector<Branch> open;
    std::vector<std::string_view> tokens;
    for (LineReader lines(file.text, !is_fortran()); lines.next(tokens);) {
      const bool is_directive = tokens.size() > 1 && tokens[0] == "#";
      note_words(tokens, reached, is_directive);
      if (!is_directive) continue;
      const Tokens rest = Tokens(tokens).subspan(2);
      if (tokens[1] == "include" && !rest.empty()) {
        include(file, rest, reached);
      } else if (tokens[1] == "define" && !rest.empty() && reached != Reached::kNever) {
        SourceNames::Definition& known = names_.definitions[rest[0]];
        if (!known.is_certain)
          known = {fmt::format("{}:{}", file.name, lines.number()), reached == Reached::kAlways};
      } else {
        reached = after_directive(tokens[1], rest, reached, open);
      }
    }
  }

  void note_words(Tokens tokens, Reached reached, bool is_directive) {
    for (size_t i = 0; i < tokens.size(); ++i) {
      const std::string_view token = tokens[i];
      if (token == "##") names_.pastes = true;
      if (token[0] == '"') {
        for (const std::string_view word : words_in(token))
          names_.words.insert(word);  // as in _Pragma("unroll N")
      }
      if (!is_identifier(token)) continue;
      names_.words.insert(token);
      if (reached == Reached::kNever) continue;
      names_.live_words.insert(token);
      if (!is_directive && is_declared(tokens, i)) names_.declared.insert(token);
    }
    if (is_fortran() && !tokens.empty() && lower_case(tokens[0]) == "include") names_.includes_others = true;
  }

  bool is_fortran() const { return kernel_.language == Language::kFortran; }

  // Whether a number could not stand in the name's place.
  bool is_declared(Tokens tokens, size_t at) const {
    const std::string_view before = at > 0 ? tokens[at - 1] : "";
    const std::string_view after = at + 1 < tokens.size() ? tokens[at + 1] : "";
    if (is_fortran()) {
      const Tokens earlier = tokens.first(std::min<size_t>(at, 256));
      const auto count = [&](std::string_view token) { return std::ranges::count(earlier, token); };
      return is_among(before, {"::", ","}) && count("::") > 0 && count("!") == 0 &&
             count("(") == count(")") && count("[") == count("]");
    }
    if (is_identifier(before))
      return !is_among(before, {"return", "else", "case", "sizeof", "throw", "and", "or", "not", "xor"});
    return is_among(before, {".", "->", "::"}) || is_among(after, {"=", "["});
  }

  void include(const SourceFile& includer, Tokens what, Reached reached) {
    std::string name;
    for (const std::string_view token : what) name += token;
    const bool is_computed = name.size() < 3 || (name[0] != '"' && name[0] != '<');
    if (!is_computed) name = name.substr(1, name.size() - 2);
    if (const SourceFile* header =
            what[0][0] == '"' ? find_header(kernel_.files, includer.name, name) : nullptr) {
      scan_file(*header, reached);
    } else if (reached != Reached::kNever && (is_computed || !is_standard_header(name))) {
      names_.includes_others = true;
    }
  }

  Reached after_directive(std::string_view directive, Tokens rest, Reached reached,
                          std::vector<Branch>& open) {
    if (is_among(directive, {"if", "ifdef", "ifndef"})) open.push_back({reached, Reached::kNever});
    if (open.empty() || !is_among(directive, {"if", "ifdef", "ifndef", "elif", "else", "endif"}))
      return reached;
    const Branch branch = open.back();
    if (directive == "endif") open.pop_back();
    if (directive == "endif" || branch.outer == Reached::kNever) return branch.outer;
    Reached holds = Reached::kAlways;
    if (directive.ends_with("def") && !rest.empty()) {
      holds = directive == "ifdef" ? is_defined(rest[0]) : opposite(is_defined(rest[0]));
    } else if (directive != "else") {
      holds = condition(rest);
    }
    open.back().taken = std::max(branch.taken, holds);
    return std::min({branch.outer, opposite(branch.taken), holds});
  }

  Reached is_defined(std::string_view name) {
    names_.tested.insert(name);
    if (names_.given.contains(name)) return Reached::kAlways;
    if (const auto found = names_.definitions.find(name); found != names_.definitions.end())
      return found->second.is_certain ? Reached::kAlways : Reached::kMaybe;
    const std::string lower = lower_case(name);
    const bool is_guard = has(lower + "_", "_h_") || has(lower + "_", "_hpp_");
    const bool may_be_compilers = (name.starts_with('_') || lower.starts_with("cl_")) && !is_guard;
    return may_be_compilers || (names_.includes_others && name != "kernel_tuner") ? Reached::kMaybe
                                                                                  : Reached::kNever;
  }

  Reached condition(Tokens all) {
    std::vector<std::string_view> tokens;
    std::ranges::copy_if(all, std::back_inserter(tokens),
                         [](std::string_view token) { return token != "(" && token != ")"; });
    for (size_t i = 0; i + 1 < tokens.size(); ++i) {
      if (tokens[i] == "defined") names_.tested.insert(tokens[i + 1]);
    }
    const bool is_negated = !tokens.empty() && tokens[0] == "!";
    const Tokens test = Tokens(tokens).subspan(is_negated ? 1 : 0);
    Reached holds = Reached::kMaybe;
    if (test.size() == 2 && test[0] == "defined") holds = is_defined(test[1]);
    if (test.size() == 1 && is_among(test[0], {"0", "1"}))
      holds = test[0] == "1" ? Reached::kAlways : Reached::kNever;
    if (test.size() == 1 && test[0] == "kernel_tuner") holds = is_defined(test[0]);
    return is_negated ? opposite(holds) : holds;
  }

  const UserKernel& kernel_;
  SourceNames names_;
  std::set<std::pair<const SourceFile*, Reached>> scanned_;
};

}  // namespace

SourceNames scan_names(const UserKernel& kernel) { return NameScanner(kernel).scan(); }

}  // namespace autotune
