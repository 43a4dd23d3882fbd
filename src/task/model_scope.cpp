#include "task/model_scope.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"

namespace autotune {
namespace {

constexpr std::string_view kRefusalLabel = "run refuses: ";
constexpr std::string_view kCureLabel = "cure: ";
constexpr std::string_view kLeftOutLabel = "left out: ";
constexpr std::string_view kQuantizedLabel = "quantised: ";
constexpr std::string_view kGlueLabel = "kernels of glue: ";
constexpr std::string_view kSizeLabel = "sized by: ";

bool take_label(std::string_view& line, std::string_view label) {
  if (!line.starts_with(label)) return false;
  line.remove_prefix(label.size());
  return true;
}

// From "12 ArgMax". A description is free text, so what reads otherwise is passed over.
void read_node_count(std::string_view text, NodeCounts& counts) {
  const size_t space = text.find(' ');
  const std::optional<int32_t> count = parse_number<int32_t>(text.substr(0, space));
  if (count > 0 && space != std::string_view::npos) counts[printable(text.substr(space + 1))] += *count;
}

// The most common first.
std::string node_counts_text(const NodeCounts& counts) {
  constexpr size_t kMostNamed = 12;
  std::vector<std::pair<std::string, int64_t>> ranked(counts.begin(), counts.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) { return entry.second; });
  std::vector<std::string> parts;
  int64_t others = 0;
  for (const auto& [op, count] : ranked) {
    if (parts.size() < kMostNamed) {
      parts.push_back(fmt::format("{} {}", count, op));
    } else {
      others += count;
    }
  }
  if (others > 0) parts.push_back(counted(others, "other node"));
  return joined(parts, ", ");
}

Json node_counts_json(const NodeCounts& counts) {
  Json all = Json::array();
  for (const auto& [op, count] : counts) all.push_back(Json::object({{"op", op}, {"count", count}}));
  return all;
}

}  // namespace

std::string description_lines(const ModelScope& scope) {
  std::string text;
  const auto add = [&](std::string_view label, const std::string& value) {
    text += fmt::format("\n{}{}", label, value);
  };
  for (const std::string& refusal : scope.refusals) add(kRefusalLabel, refusal);
  if (!scope.cure.empty()) add(kCureLabel, scope.cure);
  for (const auto& [op, count] : scope.left_out) add(kLeftOutLabel, fmt::format("{} {}", count, op));
  for (const std::string& flag : scope.size_flags) add(kSizeLabel, printable(flag));
  if (scope.runs()) add(kGlueLabel, std::to_string(scope.glue));
  return text;
}

std::optional<ModelScope> scope_in(std::string_view description) {
  ModelScope scope;
  std::optional<int32_t> glue;
  while (!description.empty()) {
    std::string_view line = take_line(description);
    if (take_label(line, kRefusalLabel)) {
      scope.refusals.push_back(printable(line));
    } else if (take_label(line, kCureLabel)) {
      scope.cure = printable(line);
    } else if (take_label(line, kLeftOutLabel)) {
      read_node_count(line, scope.left_out);
    } else if (take_label(line, kQuantizedLabel)) {
      read_node_count(line, scope.quantized);
    } else if (take_label(line, kSizeLabel)) {
      scope.size_flags.emplace_back(line);
    } else if (take_label(line, kGlueLabel)) {
      glue = parse_number<int32_t>(line);
    }
  }
  if (scope.runs() && glue.value_or(-1) < 0) return std::nullopt;
  scope.glue = glue.value_or(0);
  return scope;
}

std::string verdict_text(const ModelScope& scope) {
  if (!scope.quantized.empty()) {
    return "run and build do not use these tasks, which an earlier version made in place of quantised "
           "operators\n"
           "  hint: extract or tune the model again, for its integer tasks\n";
  }
  if (scope.runs()) return "run and build take this model\n";
  return fmt::format("run and build refuse this model:\n  {}\n{}", joined(scope.refusals, "\n  "),
                     scope.cure.empty() ? "" : fmt::format("  hint: {}\n", scope.cure));
}

std::string omissions_text(const ModelScope& scope) {
  const std::string nodes = node_counts_text(scope.left_out);
  if (!scope.runs()) return nodes.empty() ? "all glue" : nodes + " and all glue";
  if (scope.glue == 0) return "";
  return fmt::format("{} of glue{}", counted(scope.glue, "kernel"),
                     nodes.empty() ? "" : " (with " + nodes + ")");
}

std::string caveat_text(const ModelScope& scope, std::string_view subject) {
  const std::string omissions = omissions_text(scope);
  std::vector<std::string> sentences;
  if (!omissions.empty()) sentences.push_back(fmt::format("{} leaves out {}.", subject, omissions));
  if (!scope.estimates_latency()) {
    const std::string cause = scope.quantized.empty()
                                  ? "run refuses the model"
                                  : fmt::format("float tasks stand in for its quantised operators ({})",
                                                node_counts_text(scope.quantized));
    sentences.push_back(fmt::format("{} is no measure of the model's latency: {}.",
                                    sentences.empty() ? subject : "It", cause));
  }
  return joined(sentences, " ");
}

Json to_json(const ModelScope& scope) {
  return Json::object({{"runs", scope.runs()},
                       {"refusals", scope.refusals},
                       {"hint", scope.cure.empty() ? Json() : Json(scope.cure)},
                       {"left_out", node_counts_json(scope.left_out)},
                       {"quantized", node_counts_json(scope.quantized)},
                       {"glue", scope.runs() ? Json(scope.glue) : Json()},
                       {"estimates_latency", scope.estimates_latency()}});
}

}  // namespace autotune
