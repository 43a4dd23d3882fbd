#include "task/kernel_instance.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"
#include "task/common_fields.h"
#include "task/knobs.h"

namespace autotune {
namespace {

constexpr double kMaxArrayElements = 0x1p40;

int64_t size_from(const Formula& formula, Formula::Values knobs, int64_t least) {
  const int64_t size = formula.whole_number(knobs);
  if (size < least || size > kMaxFieldValue) {
    throw InputError(
        fmt::format("\"{}\" is {}, and must be from {} to {}", formula.text(), size, least, kMaxFieldValue));
  }
  return size;
}

std::array<int64_t, 3> launch_sizes(const std::vector<Formula>& formulas, Formula::Values knobs) {
  std::array<int64_t, 3> sizes = {1, 1, 1};
  for (size_t axis = 0; axis < formulas.size(); ++axis) sizes[axis] = size_from(formulas[axis], knobs, 1);
  return sizes;
}

const std::string* text_of_macro(const Macros& macros, std::string_view name) {
  const auto found = std::ranges::find(macros, name, &Macros::value_type::first);
  return found != macros.end() ? &found->second : nullptr;
}

// A short text can name a long value many times.
void refuse_growth(size_t given_bytes, size_t filled_bytes) {
  constexpr size_t kMaxGrowth = 1 << 20;
  if (filled_bytes > given_bytes + kMaxGrowth)
    throw InputError("the knobs' values make the options or an entry more than 1 MiB longer");
}

std::string with_words_replaced(std::string_view text, const Macros& macros) {
  std::string result;
  const char* copied = text.data();
  for (const std::string_view word : words_in(text)) {
    const std::string* replacement = text_of_macro(macros, word);
    if (replacement == nullptr) continue;
    result.append(copied, word.begin()).append(*replacement);
    copied = word.end();
    refuse_growth(text.size(), result.size());
  }
  return result.append(copied, text.end());
}

// A path or a macro's text may hold spaces, so only another option starts a new one.
size_t end_of_option(std::string_view text) {
  const std::string_view start = text.starts_with("-D") ? " -D" : " -";
  for (size_t at = text.find(start); at != std::string_view::npos; at = text.find(start, at + 1)) {
    if (at + 2 < text.size() && (text[at + 2] == '-' || is_identifier(text.substr(at + 2, 1)))) return at;
  }
  return text.size();
}

KernelInstance::Call call_of(const KernelLaunch& launch, Formula::Values knobs, const Macros& macros) {
  KernelInstance::Call call{.entry = with_words_replaced(launch.entry, macros),
                            .arguments = launch.arguments};
  call.grid = within("grid", [&] { return launch_sizes(launch.grid, knobs); });
  call.block = within("block", [&] { return launch_sizes(launch.block, knobs); });
  if (launch.shared_bytes)
    call.shared_bytes = within("shared_bytes", [&] { return size_from(*launch.shared_bytes, knobs, 0); });
  return call;
}

// A header that the task holds is there, wherever the source is compiled.
std::string with_own_headers_found(const UserKernel& kernel, const SourceFile& file, std::string line) {
  constexpr std::string_view kTest = "__has_include(\"";
  for (size_t at = line.find(kTest); at != std::string::npos; at = line.find(kTest, at + 1)) {
    const size_t name = at + kTest.size();
    const size_t end = line.find("\")", name);
    if (end != std::string::npos &&
        find_header(kernel.files, file.name, line.substr(name, end - name)) != nullptr)
      line.replace(at, end + 2 - at, "1");
  }
  return line;
}

// Each header is spliced wherever it is included, under its own guards. `#pragma once` becomes one of ours.
void splice(const UserKernel& kernel, const SourceFile& file, std::vector<const SourceFile*>& open,
            std::string& out) {
  constexpr size_t kMaxSourceBytes = 64 << 20;
  if (out.size() > kMaxSourceBytes) throw InputError("with its headers, the source is larger than 64 MiB");
  const auto mark = [&](size_t line) { out += fmt::format("#line {} {}\n", line, Json(file.name).dump()); };
  const std::string guard = fmt::format("AUTOTUNE_INCLUDED_{}", &file - kernel.files.data());
  out += fmt::format("#ifndef {}\n", guard);
  open.push_back(&file);
  mark(1);
  std::string_view rest = file.text;
  for (size_t number = 1; !rest.empty(); ++number) {
    const std::string_view line = take_line(rest);
    const std::optional<std::string> quoted = quoted_include(line);
    if (const SourceFile* header = quoted ? find_header(kernel.files, file.name, *quoted) : nullptr) {
      if (std::ranges::count(open, header) == 0) splice(kernel, *header, open, out);
      mark(number + 1);
    } else {
      out.append(trimmed(line) == "#pragma once" ? "#define " + guard
                                                 : with_own_headers_found(kernel, file, std::string(line)))
          .append("\n");
    }
  }
  open.pop_back();
  out += "\n#endif\n";
}

}  // namespace

Macros knob_macros(const UserKernel& kernel, const Point& member) {
  Macros macros = macros_of(kernel.space->config_of(member));
  std::ranges::move(macros_of(kernel.size), std::back_inserter(macros));
  return macros;
}

std::string filled_in(std::string_view text, const Macros& macros) {
  std::string result;
  for (const size_t given_bytes = text.size(); !text.empty(); refuse_growth(given_bytes, result.size())) {
    const size_t close = text[0] == '{' ? text.find_first_of("{}", 1) : std::string_view::npos;
    const std::string* value = close != std::string_view::npos && text[close] == '}'
                                   ? text_of_macro(macros, text.substr(1, close - 1))
                                   : nullptr;
    result += value != nullptr ? *value : text.substr(0, 1);
    text.remove_prefix(value != nullptr ? close + 1 : 1);
  }
  return result;
}

std::vector<std::string> options_with(const std::vector<std::string>& options, const Macros& macros) {
  std::vector<std::string> words;
  size_t given_bytes = 0;
  size_t filled_bytes = 0;
  for (const std::string& given : options) {
    const std::string text = filled_in(given, macros);
    refuse_growth(given_bytes += given.size(), filled_bytes += text.size());
    for (std::string_view rest = trimmed(text); !rest.empty();) {
      std::string_view option = trimmed(rest.substr(0, end_of_option(rest)));
      rest = trimmed(rest.substr(option.size()));
      const std::string_view flag = option.substr(0, option.find(' '));
      if (flag != option && is_among(flag, {"-I", "-L", "-l", "-D", "-U", "-x", "-isystem", "-iquote",
                                            "-include", "--param", "-mllvm"})) {
        words.emplace_back(flag);
        option = trimmed(option.substr(flag.size()));
      }
      words.emplace_back(option);
    }
  }
  return words;
}

std::vector<int64_t> shape_at(const std::vector<Formula>& extents, Formula::Values knobs) {
  std::vector<int64_t> shape;
  for (const Formula& extent : extents)
    shape.push_back(within("shape", [&] { return size_from(extent, knobs, 1); }));
  if (product(dims_of(shape)) > kMaxArrayElements) refuse_field("shape", "it has more than 2^40 elements");
  return shape;
}

KernelInstance instantiate(const UserKernel& kernel, const Point& member) {
  const std::vector<const Json*> knobs = kernel.space->values(member);
  KernelInstance instance{.macros = knob_macros(kernel, member), .arguments = kernel.arguments};
  instance.options = options_with(kernel.options, instance.macros);
  for (KernelArgument& argument : instance.arguments) {
    if (!argument.shape_formulas.empty())
      argument.shape = within(argument.name, [&] { return shape_at(argument.shape_formulas, knobs); });
    instance.scalars.push_back(argument.value ? scalar_bytes(kernel, argument, member) : "");
  }
  for (const KernelLaunch& launch : kernel.launches) {
    const auto call = [&] { return call_of(launch, knobs, instance.macros); };
    instance.calls.push_back(kernel.launches.size() == 1
                                 ? call()
                                 : within(fmt::format("launch {}", instance.calls.size() + 1), call));
  }
  std::erase_if(instance.macros, [&](const auto& macro) {
    return std::ranges::count(kernel.declared_sizes, macro.first) > 0;
  });
  for (const LaunchMacro macro : kernel.launch_macros) {
    const KernelInstance::Call& call = instance.calls.front();
    instance.macros.emplace_back(macro.name(),
                                 std::to_string((macro.is_grid ? call.grid : call.block)[macro.axis]));
  }
  return instance;
}

std::string preprocessed_source(const UserKernel& kernel, const KernelInstance& instance) {
  std::string source;
  for (const auto& [name, text] : instance.macros) source += fmt::format("#define {} {}\n", name, text);
  std::vector<const SourceFile*> open;
  splice(kernel, kernel.files.front(), open, source);
  return source;
}

bool takes(const std::shared_ptr<const UserKernel>& function, size_t argument) {
  return function && std::ranges::any_of(function->launches, [&](const KernelLaunch& launch) {
           return std::ranges::count(launch.arguments, argument) > 0;
         });
}

bool lacks_reference(const UserKernel& kernel) {
  return std::ranges::any_of(kernel.arguments, [&](const KernelArgument& argument) {
    const size_t position = &argument - kernel.arguments.data();
    return argument.is_result() && !takes(kernel.reference_kernel, position) &&
           !takes(kernel.check, position) && std::holds_alternative<std::monostate>(argument.expected) &&
           (!kernel.reference ||
            std::ranges::count(kernel.reference->tensors, argument.name, &Tensor::name) == 0);
  });
}

}  // namespace autotune
