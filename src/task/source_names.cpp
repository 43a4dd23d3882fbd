#include "task/source_names.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"
#include "task/declarations.h"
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
  LineReader(std::string_view text, bool is_c, bool is_fixed_form)
      : rest_(text), is_c_(is_c), is_fixed_form_(is_fixed_form) {}

  bool next(std::vector<std::string_view>& tokens) {
    if (rest_.empty()) return false;
    tokens.clear();
    number_ = lines_ + 1;
    comment_ = is_fixed_form_ && has("cC*", rest_.substr(0, 1)) ? 0 : SIZE_MAX;
    is_continuation_ =
        is_fixed_form_ && rest_.find_first_not_of(' ') == 5 && !has("0\r\n", rest_.substr(5, 1));
    if (is_continuation_) take(6);
    while (!rest_.empty() && rest_[0] != '\n') {
      if (!is_c_ && rest_[0] == '!') comment_ = std::min(comment_, tokens.size());
      if (rest_.starts_with("\\\n") || rest_.starts_with("\\\r\n")) {
        take(rest_.find('\n') + 1);
      } else if (is_c_ && rest_.starts_with("//")) {
        take(rest_.find('\n'));
      } else if (rest_.starts_with("/*") && comment_ == SIZE_MAX) {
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
  // Where a Fortran comment starts. Its tokens stay, since some comments are directives.
  size_t comment() const { return comment_; }
  bool is_continuation() const { return is_continuation_; }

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
    const char quote = rest_[0];
    if (quote != '"' && (is_c_ || quote != '\''))
      return is_among(rest_.substr(0, 2), {"##", "->", "::", "==", "&&", "||"}) ? 2 : 1;
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != quote && rest_[end] != '\n') end += rest_[end] == '\\' ? 2 : 1;
    return end < rest_.size() && rest_[end] == quote ? end + 1 : end;
  }

  std::string_view rest_;
  bool is_c_;
  bool is_fixed_form_;
  size_t comment_ = SIZE_MAX;
  bool is_continuation_ = false;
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
    std::vector<std::string> forced;
    for (size_t i = 0; i < options.size(); ++i) {
      const auto value_of = [&](std::string_view flag) -> std::optional<std::string> {
        if (!options[i].starts_with(flag)) return std::nullopt;
        if (options[i] == flag && i + 1 < options.size()) return options[++i];
        return options[i].substr(flag.size() + (options[i][flag.size()] == '=' ? 1 : 0));
      };
      for (const char* flag : {"-I", "-isystem", "-iquote", "-idirafter", "--include-path"}) {
        if (const auto folder = value_of(flag))
          folders_.insert(folders_.end(), {kernel_.folder / *folder, *folder});
      }
      for (const char* flag : {"-include", "--pre-include"}) {
        if (const auto header = value_of(flag)) forced.push_back(*header);
      }
      const std::string definition = value_of("-D").value_or("");
      const std::vector<std::string_view> words = words_in(definition);
      if (!words.empty()) names_.given.emplace(words.front());
    }
    for (const std::string& name : forced) include_other(name, {kernel_.folder, ""}, Reached::kAlways);
    names_.early = names_.as_macro;
    scan_file(kernel_.files.front(), Reached::kAlways);
    return std::move(names_);
  }

 private:
  using Folders = std::vector<std::filesystem::path>;

  struct Branch {
    Reached outer;
    Reached taken;  // this one, or an earlier one of the same #if
  };

  struct Statement {
    std::vector<std::string_view> tokens;
    std::vector<int64_t> lines;
  };

  void scan_file(const SourceFile& file, Reached reached, bool is_own = true) {
    if (!scanned_.emplace(&file, reached).second) return;
    std::vector<Branch> open;
    std::vector<std::string_view> tokens;
    Statement statement;
    const bool is_fixed = is_fortran() && is_fixed_form(kernel_.files.front().name);
    for (LineReader lines(file.text, !is_fortran(), is_fixed); lines.next(tokens);) {
      note_words(tokens, reached, is_own);
      if (tokens.size() < 2 || tokens[0] != "#") {
        if (reached == Reached::kNever || tokens.empty() || lines.comment() == 0) continue;
        const bool goes_on = !is_fortran() || lines.is_continuation() ||
                             (!statement.tokens.empty() && statement.tokens.back() == "&");
        if (!goes_on) end_statement(statement, file, is_own);
        for (const std::string_view token : Tokens(tokens).first(std::min(lines.comment(), tokens.size()))) {
          statement.tokens.push_back(token);
          statement.lines.push_back(lines.number());
          if (is_among(token, {";", "{", "}"})) end_statement(statement, file, is_own);
        }
        continue;
      }
      const Tokens rest = Tokens(tokens).subspan(2);
      const std::string place = fmt::format("{}:{}", file.name, lines.number());
      const Reached outer = tokens[1] == "elif" && !open.empty() ? open.back().outer : reached;
      if (outer != Reached::kNever && !rest.empty()) note_directive(tokens[1], rest, reached, place);
      if (tokens[1] == "include" && !rest.empty()) include(file, rest, reached, is_own);
      reached = after_directive(tokens[1], rest, reached, open);
    }
    end_statement(statement, file, is_own);
  }

  void note_directive(std::string_view directive, Tokens rest, Reached reached, const std::string& place) {
    if (directive == "undef") names_.undefined.insert(rest[0]);
    if (directive == "define") {
      names_.as_macro.emplace(rest[0], place);
      SourceNames::Definition& known = names_.definitions[rest[0]];
      if (!known.is_certain) known = {place, reached == Reached::kAlways};
    }
    if (!is_among(directive, {"if", "ifdef", "ifndef", "elif"})) return;
    for (const std::string_view token : rest) names_.as_macro.emplace(token, place);
  }

  void note_words(Tokens tokens, Reached reached, bool is_own) {
    for (const std::string_view token : tokens) {
      if (token == "##") names_.pastes = true;
      if (token[0] == '"' || (token[0] == '\'' && is_fortran())) {
        for (const std::string_view word : words_in(token))
          names_.words.insert(word);  // as in _Pragma("unroll N")
      }
      if (!is_identifier(token)) continue;
      names_.words.insert(token);
      if (reached == Reached::kNever) continue;
      names_.all.words.insert(token);
      if (is_own) names_.own.words.insert(token);
    }
    if (is_fortran() && !tokens.empty() && lower_case(tokens[0]) == "include") names_.includes_others = true;
  }

  bool is_fortran() const { return kernel_.language == Language::kFortran; }

  void end_statement(Statement& statement, const SourceFile& file, bool is_own) {
    const Tokens tokens = statement.tokens;
    for (const size_t at : is_fortran() ? declared_in_fortran(tokens) : declared_in_c(tokens)) {
      const std::string place = fmt::format("{}:{}", file.name, statement.lines[at]);
      const bool is_constant = is_set_to_number(tokens.subspan(at + 1));
      for (SourceNames::Uses* uses : {&names_.all, is_own ? &names_.own : &names_.all}) {
        uses->declared.emplace(tokens[at], place);
        if (is_constant) uses->constants.emplace(tokens[at], place);
      }
    }
    statement = {};
  }

  // Not to 0 alone, which is where a count starts.
  bool is_set_to_number(Tokens rest) const {
    if (rest.size() < 2 || rest[0] != "=") return false;
    const Tokens near = rest.subspan(1, std::min<size_t>(rest.size() - 1, 32));
    const Tokens value(near.begin(), std::ranges::find_if(near, [](std::string_view token) {
                         return is_among(token, {",", ";", "{", "}", ">"});
                       }));
    const auto varies = [&](std::string_view token) {
      return is_identifier(token) && (names_.given.contains(token) || !names_.definitions.contains(token));
    };
    const bool is_zero = value.size() == 1 && value[0] == "0";
    return !value.empty() && !is_zero && std::ranges::none_of(value, varies);
  }

  void include(const SourceFile& includer, Tokens what, Reached reached, bool is_own) {
    std::string name;
    for (const std::string_view token : what) name += token;
    if (name.size() < 3 || (name[0] != '"' && name[0] != '<')) {
      if (reached != Reached::kNever) names_.includes_others = names_.computes_include = true;
      return;
    }
    const bool is_quoted = name[0] == '"';
    name = name.substr(1, name.size() - 2);
    if (const SourceFile* header =
            is_quoted && is_own ? find_header(kernel_.files, includer.name, name) : nullptr) {
      scan_file(*header, reached);
    } else if (reached != Reached::kNever) {
      Folders first;
      if (is_quoted && !is_own) first.push_back(std::filesystem::path(includer.name).parent_path());
      include_other(name, std::move(first), reached);
    }
  }

  void include_other(const std::string& name, Folders folders, Reached reached) {
    folders.insert(folders.end(), folders_.begin(), folders_.end());
    const SourceFile* header = header_on_disk(name, folders);
    if (header != nullptr) scan_file(*header, reached, /*is_own=*/false);
    // With other values of the knobs, the options may lead to other headers.
    const auto has_knob = [](const std::string& option) { return has(option, "{"); };
    if (header != nullptr ? std::ranges::any_of(kernel_.options, has_knob) : !is_standard_header(name))
      names_.includes_others = true;
  }

  // Null also once so much has been read that a large library would slow every command.
  const SourceFile* header_on_disk(const std::string& name, const Folders& folders) {
    constexpr size_t kMostHeaders = 256;
    constexpr size_t kMostBytes = 4 << 20;
    for (const std::filesystem::path& folder : folders) {
      const std::string path = (folder / name).lexically_normal().string();
      if (std::error_code error; !std::filesystem::is_regular_file(path, error)) continue;
      const auto known = std::ranges::find(names_.headers, path, &SourceFile::name);
      if (known != names_.headers.end()) return &*known;
      if (names_.headers.size() == kMostHeaders || header_bytes_ > kMostBytes) return nullptr;
      try {
        names_.headers.push_back({path, read_source_text(path)});
      } catch (const InputError&) {
        return nullptr;  // the compiler will say why
      }
      header_bytes_ += names_.headers.back().text.size();
      return &names_.headers.back();
    }
    return nullptr;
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
  Folders folders_;
  size_t header_bytes_ = 0;
  std::set<std::pair<const SourceFile*, Reached>> scanned_;
};

}  // namespace

SourceNames scan_names(const UserKernel& kernel) { return NameScanner(kernel).scan(); }

}  // namespace autotune
