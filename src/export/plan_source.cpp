#include "export/plan_source.h"

#include <fmt/format.h>

#include "export/c_text.h"
#include "support/text.h"

namespace autotune::exported {
namespace {

// C has no literal for the least int64.
std::string int64_literal(int64_t number) {
  return number == INT64_MIN ? "INT64_MIN" : std::to_string(number);
}

std::string row_text(const at_buffer& row) {
  constexpr const char* kRegions[] = {"AT_INPUT",     "AT_OUTPUT",  "AT_STATE", "AT_PACKED",
                                      "AT_WORKSPACE", "AT_VARYING", "AT_SIZES"};
  return fmt::format("{}, {}u, {}u, {}", kRegions[row.region], row.place, row.bytes, row.actual_bytes);
}

std::string row_text(const at_assertion& row) {
  return fmt::format("{}, {}, {}", row.buffer, c_literal(printable(row.message)), row.launch);
}

std::string row_text(const at_size& row) {
  return fmt::format("{}, {}, {}, {}, {}, {}, {}", c_literal(row.name), int64_literal(row.least), row.most,
                     c_literal(printable(row.origin)), static_cast<int>(row.kind), row.input, row.bytes);
}

std::string row_text(const at_formula& row) {
  return fmt::format("{}, {}, {}, {}", static_cast<int>(row.op), row.a, row.b, int64_literal(row.c));
}

std::string row_text(const at_rule& row) {
  return fmt::format("{}, {}", row.holds, c_literal(printable(row.message)));
}

}  // namespace

// Each table has a spare last entry, as C allows no empty one.
std::string plan_source(const std::string& name, const at_plan& plan, std::span<const LaunchNote> notes,
                        const std::string& device_fields) {
  std::string tables = "\n";
  std::string fields;
  const auto add_table = [&](const char* noun, const auto* rows, int count) {
    tables += fmt::format("static const at_{1} {0}_{1}s[] = {{\n", name, noun);
    for (int i = 0; i < count; ++i) tables += "  {" + row_text(rows[i]) + "},\n";
    tables += "  {0}};\n";
    fields += fmt::format("  .{0}s = {1}_{0}s, .{0}_count = {2},\n", noun, name, count);
  };
  add_table("buffer", plan.buffers, plan.buffer_count);
  add_table("assertion", plan.assertions, plan.assertion_count);
  if (plan.size_count > 0) {
    add_table("size", plan.sizes, plan.size_count);
    add_table("formula", plan.formulas, plan.formula_count);
    add_table("rule", plan.rules, plan.rule_count);
    fields +=
        fmt::format("  .varying_count = {}, .varying_bytes = {}u,\n", plan.varying_count, plan.varying_bytes);
  }
  if (plan.feature_count > 0) {
    tables += fmt::format("static const char* const {}_features[] = {{\"{}\"}};\n", name,
                          fmt::join(plan.features, plan.features + plan.feature_count, "\", \""));
    fields += fmt::format("  .features = {}_features, .feature_count = {},\n", name, plan.feature_count);
  }
  std::string arguments;
  std::string launches;
  for (int i = 0; i < plan.launch_count; ++i) {
    const at_launch& row = plan.launches[i];
    launches +=
        fmt::format("  {{{}u, {}, {}, {}, {}, {}, {}u, {}u, {}}}, /* {} */\n", row.code, c_literal(row.entry),
                    row.items, row.threads, row.first_argument, row.argument_count, row.shared_bytes,
                    notes[i].ptx, row.actual_items, commented(notes[i].name));
    arguments += " ";
    for (const int position : std::span(plan.arguments + row.first_argument, row.argument_count))
      arguments += fmt::format(" {},", position);
    arguments += "\n";
  }
  return tables +
         fmt::format(
             "static const int {0}_arguments[] = {{\n{1}  0}};\n"
             "static const at_launch {0}_launches[] = {{\n{2}  {{0}}}};\n"
             "static const at_plan {0} = {{\n{3}"
             "  .arguments = {0}_arguments, .argument_count = {4},\n"
             "  .code = at_code, .launches = {0}_launches, .setup_count = {5}, .launch_count = {6},\n"
             "  .packed_bytes = {7}u, .workspace_bytes = {8}u, .scratch_bytes = {9}u,\n  {10}}};\n",
             name, arguments, launches, fields, plan.argument_count, plan.setup_count, plan.launch_count,
             plan.packed_bytes, plan.workspace_bytes, plan.scratch_bytes, device_fields);
}

}  // namespace autotune::exported
