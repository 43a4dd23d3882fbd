#include "measure/compiler_options.h"

#include <algorithm>
#include <utility>

#include "support/text.h"

namespace autotune {
namespace {

// Their values may follow in the same word.
constexpr std::string_view kJoinedFlags[] = {"-I",       "-L",      "-D",         "-U",       "-l",      "-x",
                                             "-isystem", "-iquote", "-idirafter", "-include", "-imacros"};
// Their values follow in the next word, or for nvcc's after "=".
constexpr std::string_view kHostFlags[] = {
    "-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xclang", "-mllvm", "-target",
    "--param",  "--sysroot",   "-isysroot",      "-B",      "-J",     "-T",
    "-u",       "-z"};
constexpr std::string_view kNvccFlags[] = {"-arch",          "--gpu-architecture",
                                           "-code",          "--gpu-code",
                                           "-gencode",       "--generate-code",
                                           "-ccbin",         "--compiler-bindir",
                                           "-Xcompiler",     "--compiler-options",
                                           "-Xptxas",        "--ptxas-options",
                                           "-Xcudafe",       "-maxrregcount",
                                           "--maxrregcount", "--include-path",
                                           "--pre-include",  "--optimize",
                                           "-std",           "--std",
                                           "-fmad",          "--fmad",
                                           "-ftz",           "--ftz",
                                           "-prec-div",      "--prec-div",
                                           "-prec-sqrt",     "--prec-sqrt"};

bool is_in(std::span<const std::string_view> flags, std::string_view flag) {
  return std::ranges::count(flags, flag) > 0;
}

CompilerOption take_option(std::span<const std::string>& words) {
  const std::string& word = words.front();
  words = words.subspan(1);
  if (word.starts_with('@')) return {"@", word.substr(1)};
  if (!word.starts_with('-')) return {"", word};
  if (!words.empty() && (is_in(kJoinedFlags, word) || is_in(kHostFlags, word) || is_in(kNvccFlags, word))) {
    const std::string& value = words.front();
    words = words.subspan(1);
    return {word, value};
  }
  if (const size_t equals = word.find('=');
      equals != std::string::npos && is_in(kNvccFlags, word.substr(0, equals)))
    return {word.substr(0, equals), word.substr(equals + 1)};
  // These only look like -l and -x. The second is Intel's choice of a processor, as in -xHost.
  if (word == "-lineinfo" ||
      (word.starts_with("-x") && !is_among(word, {"-xc", "-xc++", "-xcu", "-xf77", "-xf95", "-xnone"})))
    return {word};
  for (const std::string_view flag : kJoinedFlags) {
    if (word.starts_with(flag)) return {std::string(flag), std::string(trimmed(word.substr(flag.size())))};
  }
  return {word};
}

// Where there is such a file, without repeats.
std::vector<std::string> places_of(const std::string& path, const std::filesystem::path& folder) {
  std::vector<std::string> places;
  std::error_code error;
  for (const std::filesystem::path& start : {folder, std::filesystem::current_path(error)}) {
    const std::filesystem::path place = start / path;
    if (start.empty() || !std::filesystem::exists(place, error)) continue;
    if (places.empty() || !std::filesystem::equivalent(places.front(), place, error))
      places.push_back(place.string());
  }
  return places;
}

}  // namespace

void CompilerOption::append_to(std::vector<std::string>& words) const {
  if (flag.size() < 2 || value.empty() || (flag.size() == 2 && is_in(kJoinedFlags, flag))) {
    words.push_back(flag + value);
  } else if (is_in(kNvccFlags, flag)) {
    words.push_back(flag + "=" + value);
  } else {
    words.insert(words.end(), {flag, value});
  }
}

std::vector<CompilerOption> parse_options(const std::vector<std::string>& words,
                                          const std::filesystem::path& folder) {
  std::vector<CompilerOption> options;
  for (std::span<const std::string> rest = words; !rest.empty();) {
    CompilerOption option = take_option(rest);
    if (option.flag == "--include-path") option.flag = "-I";
    if (option.flag == "--pre-include") option.flag = "-include";
    for (const std::string_view start : {"-Wl,-L,", "-Wl,-L"}) {
      if (option.flag.starts_with(start) && !has(option.flag.substr(start.size()), ","))
        option = {"-L", option.flag.substr(start.size())};
    }
    const bool is_folder = is_among(option.flag, {"-I", "-L", "-isystem", "-iquote", "-idirafter"});
    const bool is_header = is_among(option.flag, {"-include", "-imacros"});  // the compiler searches for it
    if (is_folder || is_header || is_among(option.flag, {"", "@"})) {
      const std::vector<std::string> places = places_of(option.value, folder);
      if (!places.empty() || !is_header)
        option.value = places.empty() ? (folder / option.value).string() : places.front();
      if (is_folder && places.size() > 1)
        options.push_back(std::exchange(option, {option.flag, places.back()}));
    }
    options.push_back(std::move(option));
  }
  return options;
}

}  // namespace autotune
