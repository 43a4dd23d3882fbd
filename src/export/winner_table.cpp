#include "export/winner_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <set>

#include "codegen/nvrtc_headers.h"
#include "export/c_text.h"
#include "measure/compiler_options.h"
#include "measure/included_headers.h"
#include "plan/plan.h"
#include "support/text.h"
#include "task/kernel_fields.h"
#include "task/sizes.h"

namespace autotune::exported {
namespace {

using ArgumentRole = KernelArgument::Role;

constexpr const char* kTable = R"(/* @SEAL@. */
#include "built_macros.h"
#include "winner_table.h"

const char at_module_entry[] = "@ENTRY@";
const int at_winner_count = @COUNT@;

const autotune_winner at_winners[] = {
@ROWS@};

const at_headers at_cuda_headers = {@HEADERS@};
)";

constexpr const char* kTableRow = R"(  {.name = @NAME@,
   .kernel = @KERNEL@,
   .backend = AUTOTUNE_@BACKEND@,
   .device = @DEVICE@,
   .threads = @THREADS@,
   .seconds = @SECONDS@,
   .config = @CONFIG@,
   .compiler = @COMPILER@,
   .options = @OPTIONS@,
@LISTS@   .details = &(const struct autotune_details){
     .variant = @VARIANT@,@DETAILS@},
   .source = @SOURCE@},
)";

// One literal for each line.
std::string literal_lines(std::string_view text) {
  std::string lines = "\"\"";
  while (!text.empty()) lines += "\n     " + c_literal(std::string(take_line(text)) + "\n");
  return lines;
}

// The field with its count. The last row is a spare one, as C allows no empty list.
std::string list_field(const char* noun, const char* field, const char* type,
                       const std::vector<std::string>& rows) {
  std::string text =
      fmt::format("   .{}_count = {},\n   .{} = (const {}[]){{\n", noun, rows.size(), field, type);
  for (const std::string& row : rows) text += fmt::format("     {{{}}},\n", row);
  return text + "     {0}},\n";
}

template <typename Numbers>
std::string numbers_of(const char* type, const Numbers& numbers) {
  return numbers.empty() ? "NULL" : fmt::format("(const {}[]){{{}}}", type, fmt::join(numbers, ", "));
}

// Scratch with initial values is for the application to fill.
bool is_optional(const KernelArgument& argument) {
  return (argument.value && follows_knobs(argument)) || argument.role == ArgumentRole::kLocal ||
         (argument.role == ArgumentRole::kScratch && std::holds_alternative<std::monostate>(argument.fill));
}

std::vector<std::string> argument_rows(const TunedKernel& tuned) {
  constexpr const char* kRoles[] = {"INPUT", "OUTPUT", "INOUT", "SCALAR", "SCRATCH", "LOCAL"};
  std::vector<std::string> rows;
  for (size_t i = 0; i < tuned.instance.arguments.size(); ++i) {
    const KernelArgument& argument = tuned.instance.arguments[i];
    const std::string& bytes = tuned.instance.scalars[i];
    std::string value = "NULL";
    if (argument.value) {
      uint64_t bits = 0;
      std::memcpy(&bits, bytes.data(), bytes.size());
      value = fmt::format("&(const uint{}_t){{{:#x}}} /* {} */", 8 * bytes.size(), bits,
                          scalar_value(tuned.instance, i));
    }
    rows.push_back(
        fmt::format("{}, AUTOTUNE_{}, \"{}\", {}, {}, {}u, {}, {:d}", c_literal(argument.name),
                    argument.constant_memory ? "CONSTANT" : kRoles[static_cast<size_t>(argument.role)],
                    name_of(argument.dtype), argument.shape.size(), numbers_of("int64_t", argument.shape),
                    argument.bytes(), value, is_optional(tuned.kernel->arguments[i])));
  }
  return rows;
}

std::vector<std::string> launch_rows(const KernelInstance& instance) {
  std::vector<std::string> rows;
  for (const KernelInstance::Call& call : instance.calls) {
    rows.push_back(fmt::format("{}, {{{}}}, {{{}}}, {}, {}, {}", c_literal(call.entry),
                               fmt::join(call.grid, ", "), fmt::join(call.block, ", "), call.shared_bytes,
                               call.arguments.size(), numbers_of("int", call.arguments)));
  }
  return rows;
}

bool has_identifier(std::string_view text, std::string_view name) {
  const auto is_letter_at = [&](size_t at) {
    return at < text.size() && (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
  };
  for (size_t at = text.find(name); at != std::string_view::npos; at = text.find(name, at + 1)) {
    if (!is_letter_at(at - 1) && !is_letter_at(at + name.size())) return true;
  }
  return false;
}

// A header that the log does not hold may use any macro, and so may a name that is pasted together.
bool may_use_macro(const TunedKernel& tuned, const std::string& name) {
  const UserKernel& kernel = *tuned.kernel;
  const auto is_in = [&](const std::string& text) { return has_identifier(text, name) || has(text, "##"); };
  const auto leads_to_headers = [](const CompilerOption& option) {
    return option.flag == "-I" || option.flag.starts_with("-i");
  };
  return std::ranges::any_of(kernel.files, is_in, &SourceFile::text) ||
         std::ranges::any_of(kernel.options, is_in) ||
         std::ranges::any_of(kernel.launches, is_in, &KernelLaunch::entry) ||
         std::ranges::any_of(tuned.instance.macros, [&](const auto& macro) { return is_in(macro.second); }) ||
         std::ranges::any_of(parse_options(tuned.instance.options, kernel.folder), leads_to_headers);
}

// The knobs may then stand for it, as the parts of a split do.
bool shapes_the_space(const TunedKernel& tuned, const std::string& size) {
  return std::ranges::any_of(std::array{"knobs", "constraints"}, [&](const char* field) {
    const Json* given = tuned.spelling.find(field);
    return given != nullptr && has_identifier(given->dump(), size);
  });
}

// The numbers that every config stands for: the extents that are split, and knobs of one value.
std::set<int64_t> constants_of_knobs(const TunedKernel& tuned) {
  std::set<int64_t> constants;
  for (const Knob& knob : tuned.kernel->space->knobs()) {
    const Json* extent = tuned.spelling.at("knobs").at(knob.name).find("split");
    const Json constant = extent != nullptr         ? value_at_size(*extent, tuned.kernel->size)
                          : knob.values.size() == 1 ? knob.values.front()
                                                    : Json();
    if (constant.is_int()) constants.insert(constant.as_int());
  }
  return constants;
}

// A size is free only if nothing of the winner's was worked out from it: no launch, scratch, macro or knob.
std::vector<std::string> size_rows(const TunedKernel& tuned) {
  const bool is_flexible = runs_on_cpu(tuned.kernel->language) &&
                           std::ranges::none_of(tuned.kernel->arguments, [](const auto& argument) {
                             return is_optional(argument) || follows_knobs(argument);
                           });
  std::vector<std::string> rows;
  std::set<std::string> names;
  std::set<int64_t> compiled_in = constants_of_knobs(tuned);
  std::vector<std::string> required;
  const auto add = [&](const std::string& name, int64_t value, const char* binding) {
    if (names.insert(name).second)
      rows.push_back(fmt::format("{}, {}, AUTOTUNE_SIZE_{}", c_literal(name), value, binding));
  };
  for (const auto& [name, size] : tuned.kernel->size.as_object()) {
    const std::optional<int64_t> value = parse_number<int64_t>(size.dump());
    if (!value) continue;
    const bool is_free = is_flexible && !may_use_macro(tuned, name) && !shapes_the_space(tuned, name);
    add(name, *value, is_free ? "FREE" : "REQUIRED");
    if (is_free) continue;
    compiled_in.insert(*value);
    required.push_back(name);
  }
  for (const Macro& macro : macros_in_effect(tuned)) {
    const std::optional<int64_t> value = parse_number<int64_t>(macro.text.value_or(""));
    const bool is_the_instances =
        std::ranges::any_of(tuned.instance.macros, [&](const auto& own) { return own.first == macro.name; });
    if (!value || is_the_instances) continue;
    add(macro.name, *value, "FIXED");
    compiled_in.insert(*value);
  }
  for (size_t i = 0; i < tuned.instance.arguments.size(); ++i) {
    const KernelArgument& argument = tuned.kernel->arguments[i];
    if (is_optional(argument) || follows_knobs(argument)) continue;
    if (!argument.value) {
      add(argument.name, argument.elements(), "FIXED");
    } else if (const auto value =
                   parse_number<int64_t>(fmt::format("{:.0f}", scalar_value(tuned.instance, i)));
               value && is_integer(argument.dtype)) {
      const auto follows = [&](const std::string& size) {
        return has_identifier(argument.value->text(), size);
      };
      const bool is_free =
          is_flexible && !compiled_in.contains(*value) && std::ranges::none_of(required, follows);
      add(argument.name, *value, is_free ? "FREE" : "FIXED");
    }
  }
  return rows;
}

// Equal for tasks that calculate the same thing.
std::string program_of(const UserKernel& kernel) {
  Json parts = Json::array();
  for (const SourceFile& file : kernel.files) parts.push_back(file.text);
  parts.push_back(kernel.options);
  for (const KernelLaunch& launch : kernel.launches) parts.push_back(launch.entry);
  for (const KernelArgument& argument : kernel.arguments) parts.push_back(name_of(argument.dtype));
  return parts.dump();
}

std::string details_of(const TunedKernel& tuned) {
  const Target& device = *tuned.setting.device;
  if (runs_on_cpu(tuned.kernel->language)) {
    return fmt::format(
        "\n     .module = \"winner_{}.so\",\n     .chip = {},\n#ifdef __{}__\n     .macros = "
        "{}_MACROS,\n#endif\n"
        "     .isa = \"{}\"",
        tuned.stem, c_literal(chip_of(device)), processor_of(device), tuned.prefix(), name_of(device.isa));
  }
  if (tuned.kernel->language != Language::kCuda) return "";
  std::string flags;
  for (const std::string& flag : tuned.flags()) flags += c_literal(flag) + ", ";
  return fmt::format("\n     .architecture = {},\n     .nvrtc_flags = (const char* const[]){{{}NULL}}",
                     device.gpu.architecture, flags);
}

std::string row_of(const TunedKernel& tuned, size_t variant) {
  const UserKernel& kernel = *tuned.kernel;
  const bool is_on_cpu = runs_on_cpu(kernel.language);
  return filled_in(
      kTableRow,
      {{"NAME", c_literal(tuned.name)},
       {"KERNEL", c_literal(name_without_size({.name = tuned.name, .kernel = tuned.kernel}))},
       {"BACKEND", is_on_cpu                            ? "CPU"
                   : kernel.language == Language::kCuda ? "CUDA"
                                                        : "OPENCL"},
       {"DEVICE", c_literal(tuned.setting.device->model)},
       {"THREADS", std::to_string(tuned.setting.device->threads)},
       {"SECONDS", fmt::format("{}", tuned.seconds)},
       {"CONFIG", c_literal(tuned.config.dump())},
       {"COMPILER", c_literal(tuned.setting.version.compiler)},
       {"OPTIONS", c_literal(joined(tuned.flags(), " "))},
       {"LISTS", list_field("size", "sizes", "autotune_tuned_size", size_rows(tuned)) +
                     list_field("argument", "arguments", "autotune_argument", argument_rows(tuned)) +
                     list_field("launch", "launches", "autotune_launch", launch_rows(tuned.instance))},
       {"VARIANT", std::to_string(variant)},
       {"DETAILS", details_of(tuned)},
       {"SOURCE", is_on_cpu ? "NULL" : literal_lines(self_contained_source(kernel, tuned.instance))}});
}

std::string cuda_headers() {
  std::string names;
  std::string texts;
  for (const auto& [name, text] : nvrtc_headers()) {
    names += c_literal(name) + ", ";
    texts += fmt::format("\n    {},", literal_lines(text));
  }
  return fmt::format("\n  {},\n  (const char* const[]){{{}}},\n  (const char* const[]){{{}}}",
                     nvrtc_headers().size(), names, texts);
}

}  // namespace

std::string winner_table(std::span<const TunedKernel> kernels) {
  std::map<std::string, size_t> variants;
  std::string rows;
  for (const TunedKernel& tuned : kernels)
    rows += row_of(tuned, variants.try_emplace(program_of(*tuned.kernel), variants.size()).first->second);
  const bool has_cuda = std::ranges::any_of(
      kernels, [](const TunedKernel& tuned) { return tuned.kernel->language == Language::kCuda; });
  return filled_in(kTable, {{"ENTRY", kLibraryEntry},
                            {"COUNT", std::to_string(kernels.size())},
                            {"ROWS", rows},
                            {"HEADERS", has_cuda ? cuda_headers() : "0"}});
}

std::string chip_of(const Target& cpu) {
  return cpu.model.ends_with(" little cores") ? cpu.model.substr(0, cpu.model.rfind(" with ")) : cpu.model;
}

}  // namespace autotune::exported
