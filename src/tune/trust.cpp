#include "tune/trust.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <regex>

#include "support/files.h"
#include "support/hash.h"
#include "support/text.h"
#include "task/kernel_instance.h"
#include "task/knobs.h"
#include "task/user_kernel.h"
#include "workload/read_files.h"

namespace autotune {
namespace {

namespace fs = std::filesystem;

// Empty if the user has no home.
fs::path tuned_kernels_folder() {
  const char* state = std::getenv("XDG_STATE_HOME");
  const char* home = std::getenv("HOME");
  if (state != nullptr && *state == '/') return fs::path(state) / "autotune/kernels";
  return home != nullptr && *home == '/' ? fs::path(home) / ".local/state/autotune/kernels" : fs::path();
}

// All that decides what runs. Where the source lay does not.
std::string program_of(const Task& task) {
  Json definition = task.definition;
  definition.erase("source");
  return definition.dump();
}

bool was_tuned_here(const std::string& program) {
  const fs::path folder = tuned_kernels_folder();
  const std::string copy = folder / to_hex(hash_bytes(program));
  const std::optional<struct stat> status = status_of(copy);
  return !folder.empty() && status && status->st_uid == geteuid() &&
         read_file_of_at_most(copy, program.size()) == program;
}

bool matches(const std::string& text, const std::regex& pattern) {
  constexpr size_t kLongest = 500;  // std::regex takes stack for each character
  return text.size() <= kLongest && std::regex_match(text, pattern);
}

// Whether the word stands by itself somewhere in the kernel's files, before text that `fits`.
bool has_word(const UserKernel& kernel, const std::string& word, const auto& fits) {
  const auto is_part = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return std::ranges::any_of(kernel.files, [&](const SourceFile& file) {
    const std::string_view text = file.text;
    for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
      const std::string_view rest = text.substr(at + word.size());
      if ((at == 0 || !is_part(text[at - 1])) && (rest.empty() || !is_part(rest[0])) && fits(rest))
        return true;
    }
    return false;
  });
}

// As a macro's text, it can only choose among what the source has, and so cannot call `system`.
bool is_plain_value(const UserKernel& kernel, const std::string& text) {
  static const std::regex number_or_type(
      R"(|-?[0-9.][-+.\w]*|true|false|(unsigned |long )*(__)?u?(char|short|int|long|unsigned|half|float|double)[0-9]*(_t)?)");
  return matches(text, number_or_type) ||
         (is_identifier(text) && has_word(kernel, text, [](std::string_view) { return true; }));
}

// Many options load a plug-in, start a program or write a file, so only those known to be harmless pass.
bool is_plain_option(const UserKernel& kernel, const std::string& option) {
  static const std::regex harmless(
      R"(-O\w*|-g[0-3]?|-w|-W[-\w]+|-pthread|-l\w+|-I.+|-[DU]\w+|--?std=[+\w]+|-m(?!llvm)[-\w]+(=[-+.\w]+)?|-cl-[-\w]+(=[.\w]+)?|)"
      R"(-f(no-)?(openmp|fast-math|unroll|tree-|math-errno|trapping-math|signed-zeros|strict-aliasing|PIC|lto|)"
      R"(unsafe-math|finite-math|associative-math|fp-contract=|omit-frame|inline|prefetch|vect)[-\w]*|)"
      R"(--?(use_fast_math|restrict|lineinfo|(maxrregcount|ftz|fmad|prec-div|prec-sqrt)=\w+))");
  static const std::regex definition(R"(-D\w+=.*)");
  return matches(option, harmless) ||
         (matches(option, definition) && is_plain_value(kernel, option.substr(option.find('=') + 1)));
}

// Why the disk does not vouch for the kernel; nothing if it does. Options, the knobs' words and the entry are
// no part of any file, and each could make an innocent source do harm.
std::optional<std::string> find_doubt(const UserKernel& kernel) {
  for (const SourceFile& file : kernel.files) {
    if (!is_still_on_disk(kernel, file)) return file.name + " is not on the disk as the log has it";
  }
  const auto opens_a_body = [](std::string_view rest) {
    const size_t end = rest.find_first_of(";{");
    return trimmed(rest).starts_with('(') && end != std::string_view::npos && rest[end] == '{';
  };
  for (const KernelLaunch& launch : kernel.launches) {
    if (!has_word(kernel, launch.entry, opens_a_body)) return "its files do not define " + launch.entry;
  }
  for (const std::string& option : options_with(kernel.options, {})) {
    if (!is_plain_option(kernel, option)) return "only the log vouches for its option " + option;
  }
  for (const Knob& knob : kernel.space->knobs()) {
    for (const Json& value : knob.values) {
      for (const Json& part : value.is_array() ? value.as_array() : Json::Array{value}) {
        if (part.is_string() && !is_plain_value(kernel, part.as_string()))
          return fmt::format("only the log vouches for the text {} of its knob {}", part.dump(), knob.name);
      }
    }
  }
  return std::nullopt;
}

}  // namespace

void remember_kernel(const Task& task) {
  const fs::path folder = tuned_kernels_folder();
  if (!task.kernel || folder.empty()) return;
  const std::string program = program_of(task);
  try {
    if (was_tuned_here(program)) return;
    std::error_code ignored;
    fs::create_directories(folder.parent_path(), ignored);
    mkdir(folder.c_str(), 0700);
    replace_file(folder / to_hex(hash_bytes(program)), program);
  } catch (const Error&) {
    return;  // the files on the disk can still vouch for it
  }
}

void require_trusted(const Task& task, const std::string& origin) {
  if (!task.kernel || was_tuned_here(program_of(task))) return;
  std::optional<std::string> doubt;
  for (const UserKernel* part : parts_of(*task.kernel)) doubt = doubt ? doubt : find_doubt(*part);
  if (!doubt) return;
  throw InputError(
      printable(
          fmt::format("{}: task \"{}\" would run source from the log: you have not tuned it here, and {}",
                      origin, task.name, *doubt)),
      "read the task in the log's \"run\" line, and if you would run that program, give --trust-source");
}

}  // namespace autotune
