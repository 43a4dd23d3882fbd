#include "task/kernel_operators.h"

#include <fmt/core.h>

#include <algorithm>

#include "log/results/results.h"
#include "support/text.h"
#include "task/kernel_arguments.h"
#include "task/kernel_code.h"
#include "task/kernel_fields.h"
#include "task/kernel_notes.h"
#include "task/kernel_truth.h"
#include "task/knobs.h"
#include "task/recorded.h"
#include "task/recorded_table.h"
#include "task/sizes.h"

namespace autotune {
namespace {

bool may_hold_paths(const UserKernel& kernel) {
  const auto may_be_path = [](const std::string& option) {
    const bool is_plain = is_among(option.substr(0, 2), {"", "-D", "-U", "-O", "-g", "-l", "-m"}) ||
                          option.starts_with("-std=") || (option.starts_with("-f") && !has(option, "="));
    return !is_plain || has(option, " -");
  };
  return std::ranges::any_of(kernel.options, may_be_path) ||
         (kernel.check && may_hold_paths(*kernel.check)) ||
         (kernel.reference_kernel && may_hold_paths(*kernel.reference_kernel));
}

// A definition holds its files, and absolute paths.
bool is_definition(const Fields& fields) {
  return fields.find("files") != nullptr && fields.require("source").as_string().starts_with('/');
}

// A definition names it if its options may need it. Otherwise the source's folder is the best guess.
std::filesystem::path read_folder(const Fields& fields, const UserKernel& kernel) {
  if (const Json* given = fields.find("folder"))
    return within("folder", [&] { return fields.path(given->as_string()); });
  return is_definition(fields) ? kernel.source_folder : fields.path(".").parent_path();
}

// It only scales what is printed, so it is no part of the key.
double read_flops(Fields& fields, const UserKernel& kernel, double usual) {
  const Json* given = fields.find("flops");
  if (given == nullptr) return usual;
  const double flops =
      within("flops", [&] { return std::max(value_at_size(*given, kernel.size).as_number(), 0.0); });
  fields.record("flops", flops, Json());
  return flops;
}

// Without namespaces and template arguments.
std::string bare_name(const std::string& entry) {
  const std::string name = entry.substr(0, entry.find('<'));
  return name.substr(name.rfind(':') + 1);
}

std::string kernel_summary(const UserKernel& kernel) {
  std::vector<std::string> entries;
  for (const KernelLaunch& launch : kernel.launches) {
    if (std::ranges::count(entries, launch.entry) == 0) entries.push_back(launch.entry);
  }
  return fmt::format("{} kernel {} in {}", language_names()[static_cast<size_t>(kernel.language)],
                     joined(entries, " + "), printable(kernel.files.front().name));
}

Task read_kernel(Fields& fields) {
  auto kernel = std::make_shared<UserKernel>();
  kernel->language = static_cast<Language>(fields.choice("language", language_names()));
  kernel->size = read_problem_size(fields);
  // The trust in a tuned kernel goes by its definition's text, in which these come before the knobs.
  for (const char* key : {"options", "source", "files"}) fields.record(key, Json(), Json());
  if (fields.find("launches") == nullptr) fields.record("entry", Json(), Json());
  kernel->space = read_knob_space(fields, kernel->size);
  read_options(fields, *kernel);
  read_code(fields, *kernel);
  kernel->folder = read_folder(fields, *kernel);
  read_arguments(fields, *kernel);
  read_launches(fields, *kernel, /*names_arguments=*/false);
  const double reference_flops = read_truth(fields, *kernel);
  if (fields.find("folder") != nullptr || (may_hold_paths(*kernel) && !is_definition(fields)))
    fields.record("folder", kernel->folder.string(), Json());
  return {.name = bare_name(kernel->launches.front().entry),
          .summary = kernel_summary(*kernel),
          .flops = read_flops(fields, *kernel, reference_flops),
          .notes = notes_on(*kernel, fields.spelling()),
          .kernel = std::move(kernel)};
}

Task read_recorded(Fields& fields) {
  const SourceFile table = read_table(fields);
  auto space = within("table: " + printable(table.name),
                      [&] { return std::make_shared<const RecordedSpace>(table.text); });
  return {.name = table.text.starts_with(kDigestStart) ? name_of_results(table.name)
                                                       : std::filesystem::path(table.name).stem().string(),
          .summary = fmt::format("{} recorded configs in {}", space->members().size(), printable(table.name)),
          .recorded = std::move(space)};
}

}  // namespace

std::vector<Operator> kernel_operators() {
  return {{"kernel",
           {"language",  "source",    "files", "entry",    "options",      "knobs",     "constraints",
            "default",   "arguments", "grid",  "block",    "shared_bytes", "reference", "extents",
            "tolerance", "flops",     "sizes", "launches", "check",        "folder"},
           read_kernel,
           /*has_tensors=*/false},
          {"recorded", {"table", "files"}, read_recorded, /*has_tensors=*/false}};
}

}  // namespace autotune
