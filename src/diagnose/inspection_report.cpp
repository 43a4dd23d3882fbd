// An Inspection as text and as JSON.
#include <fmt/core.h>

#include <algorithm>

#include "diagnose/inspection.h"
#include "support/statistics.h"
#include "support/table.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr size_t kMostValuesShown = 32;

std::string indented(const Table& table) {
  std::string text;
  for (const std::string& line : table.lines()) text += "  " + line + "\n";
  return text;
}

std::string knob_table(const Inspection& inspection) {
  Table table({{"knob", Table::Align::kLeft},
               {inspection.is_default ? "default" : "config"},
               {"values", Table::Align::kLeft}});
  for (const Knob& knob : inspection.knobs) {
    std::vector<std::string> values;
    for (const Json& value : knob.values) values.push_back(value.text());
    if (values.size() > kMostValuesShown) {
      values = {values[0], values[1], "...", values.back(), fmt::format("({} values)", values.size())};
    }
    table.add({knob.name, inspection.chosen.config.at(knob.name).text(), joined(values, " ")});
  }
  return indented(table);
}

std::string kernel_table(const std::vector<KernelFacts>& kernels) {
  std::vector<Table::Column> columns = {
      {"kernel", Table::Align::kLeft}, {"blocks"}, {"threads"}, {"shared bytes"}, {"accumulators"}};
  const bool compiled =
      std::ranges::all_of(kernels, [](const KernelFacts& k) { return k.compilation.has_value(); });
  if (compiled) columns.insert(columns.end(), {{"registers"}, {"spill bytes"}, {"code"}, {"compiled in"}});
  const auto known = [](std::optional<int64_t> figure) { return figure ? std::to_string(*figure) : "-"; };
  Table table(columns);
  for (const KernelFacts& kernel : kernels) {
    std::vector<std::string> cells = {kernel.name + (kernel.setup ? " (once)" : "")};
    for (const int64_t figure : {kernel.blocks, kernel.threads, kernel.shared_bytes, kernel.accumulators})
      cells.push_back(std::to_string(figure));
    if (compiled) {
      const Compilation& c = *kernel.compilation;
      cells.insert(cells.end(), {known(c.registers), known(c.spill_bytes),
                                 format_bytes(static_cast<double>(c.code_bytes)), format_seconds(c.seconds)});
    }
    table.add(cells);
  }
  return indented(table);
}

std::string sample_summary(const std::vector<ConfigFacts>& samples) {
  KernelFacts most;
  std::vector<Seconds> seconds;
  for (const ConfigFacts& sample : samples) {
    seconds.push_back(sample.compile_seconds());
    for (const KernelFacts& kernel : sample.kernels) {
      most.threads = std::max(most.threads, kernel.threads);
      most.shared_bytes = std::max(most.shared_bytes, kernel.shared_bytes);
      most.accumulators = std::max(most.accumulators, kernel.accumulators);
    }
  }
  const auto valid = std::ranges::count_if(samples, [](const ConfigFacts& s) { return s.problems.empty(); });
  if (samples.front().kernels.empty()) return fmt::format("  sampled {}, valid {}\n", samples.size(), valid);
  std::string text =
      fmt::format("  sampled {}, valid {}; at most: threads {}, shared bytes {}, accumulators {}\n",
                  samples.size(), valid, most.threads, most.shared_bytes, most.accumulators);
  if (const Seconds slowest = std::ranges::max(seconds); slowest > 0) {
    const auto spilling = std::ranges::count_if(samples, &ConfigFacts::spills);
    text += fmt::format("  a config compiles in {} (median), {} at most{}\n", format_seconds(median(seconds)),
                        format_seconds(slowest), spilling > 0 ? fmt::format("; spills in {}", spilling) : "");
  }
  return text;
}

std::string problem_lines(const ConfigFacts& config) {
  std::string text;
  for (std::string_view problem : config.problems) {
    text += fmt::format("  invalid: {}\n", config.config.dump());
    while (!problem.empty()) text += fmt::format("    {}\n", printable_lines(take_line(problem)));
  }
  return text;
}

Json to_json(const KernelFacts& kernel) {
  Json json = Json::object({{"name", kernel.name},
                            {"setup", kernel.setup},
                            {"blocks", kernel.blocks},
                            {"threads", kernel.threads},
                            {"shared_bytes", kernel.shared_bytes},
                            {"accumulators", kernel.accumulators}});
  if (const std::optional<Compilation>& c = kernel.compilation) {
    json.set("registers", c->registers).set("spill_bytes", c->spill_bytes);
    json.set("code_bytes", c->code_bytes).set("compile_seconds", c->seconds);
  }
  return json;
}

Json to_json(const ConfigFacts& config) {
  Json kernels = Json::array();
  for (const KernelFacts& kernel : config.kernels) kernels.push_back(to_json(kernel));
  Json json = Json::object(
      {{"config", config.config}, {"kernels", std::move(kernels)}, {"problems", config.problems}});
  if (!config.warning.empty()) json.set("warning", config.warning);
  return json;
}

}  // namespace

std::string to_string(const Inspection& inspection) {
  std::string text =
      fmt::format("{}: {}; a grid of {:.0f}{}\n", printable(inspection.task->name),
                  printable(inspection.task->summary), inspection.grid_size,
                  inspection.members ? fmt::format(", of which {} are allowed", *inspection.members) : "");
  if (!inspection.knobs.empty()) text += knob_table(inspection);
  for (const std::string& note : inspection.task->notes) text += fmt::format("  note: {}\n", note);
  if (!inspection.chosen.kernels.empty()) text += "\n" + kernel_table(inspection.chosen.kernels);
  if (!inspection.chosen.warning.empty())
    text += fmt::format("  warning: {}\n", printable(inspection.chosen.warning));
  text += problem_lines(inspection.chosen);
  if (!inspection.samples.empty()) text += "\n" + sample_summary(inspection.samples);
  for (const ConfigFacts& sample : inspection.samples) text += problem_lines(sample);
  return inspection.listing.empty() ? text : text + "\n" + inspection.listing;
}

Json to_json(const Inspection& inspection) {
  Json knobs = Json::object();
  for (const Knob& knob : inspection.knobs) knobs.set(knob.name, knob.values);
  Json json = Json::object({{"name", inspection.task->name},
                            {"task", inspection.task->key},
                            {"knobs", std::move(knobs)},
                            {"grid_size", inspection.grid_size},
                            {"default", inspection.is_default}});
  if (!inspection.task->notes.empty()) json.set("notes", inspection.task->notes);
  if (inspection.members) json.set("members", *inspection.members);
  const Json chosen = to_json(inspection.chosen);
  for (const auto& [key, value] : chosen.as_object()) json.set(key, value);
  if (!inspection.listing.empty()) json.set("listing", inspection.listing);
  Json samples = Json::array();
  for (const ConfigFacts& sample : inspection.samples) samples.push_back(to_json(sample));
  json.set("samples", std::move(samples));
  return json;
}

}  // namespace autotune
