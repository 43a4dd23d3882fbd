// What `run` prints.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "compile/allowed_math.h"
#include "ir/sizes_text.h"
#include "onnx/shapes.h"
#include "run/running.h"
#include "support/statistics.h"
#include "support/table.h"
#include "support/text.h"

namespace autotune::model {
namespace {

Seconds quantile(std::vector<Seconds> times, double share) {
  std::ranges::sort(times);
  return times[static_cast<size_t>(std::lround(share * static_cast<double>(times.size() - 1)))];
}

// Nothing unless every task runs its winner. For a range, a log's times are of other sizes than the call's.
std::optional<Seconds> promised_total(const RunReport& report) {
  const Executable& executable = report.executable;
  if (executable.untuned() > 0 || executable.tuned() == 0 || !report.sizes.empty()) return std::nullopt;
  Seconds total = 0;
  for (const Executable::Part& part : executable.parts) total += part.promised.value_or(0);
  return total;
}

struct Share {
  const Executable::Part* part = nullptr;
  Seconds seconds = 0;
  double share = 0;
  std::optional<std::string> task;  // its name
  int64_t calls = 0;
  std::optional<Seconds> promised;
  std::vector<std::string> fused_nodes;  // that come before the part's in its kernel
};

// A recurrent layer has one for each of its kernels, with the sum over all times.
std::vector<Share> shares_in(const RunReport& report) {
  const std::vector<Seconds>& launches = report.timed.launches;
  const Seconds total = std::accumulate(launches.begin(), launches.end(), 0.0);
  std::vector<Share> shares;
  if (launches.size() != report.executable.plan.call.size()) return shares;
  std::map<std::pair<std::string_view, size_t>, size_t> rows;
  auto next = launches.begin();
  Share fused;
  for (const Executable::Part& part : report.executable.parts) {
    if (part.promised && report.sizes.empty()) fused.promised = fused.promised.value_or(0) + *part.promised;
    if (part.task != nullptr) fused.task = report.tuning.choices.at(part.task->key).name;
    if (part.fused_with_next > 0) {
      fused.fused_nodes.push_back(part.node);
      continue;
    }
    const auto first = std::exchange(next, next + static_cast<ptrdiff_t>(part.launches));
    const auto [position, is_new] = rows.try_emplace({part.node, part.code}, shares.size());
    Share& row = is_new ? shares.emplace_back(Share{&part}) : shares[position->second];
    row.seconds = std::accumulate(first, next, row.seconds);
    row.share = total > 0 ? row.seconds / total : 0;
    ++row.calls;
    if (fused.promised) row.promised = row.promised.value_or(0) + *fused.promised;
    row.task = fused.task;
    row.fused_nodes = std::exchange(fused, {}).fused_nodes;
  }
  return shares;
}

std::string profile_table(const std::vector<Share>& shares) {
  Table table(
      {{"node", Table::Align::kLeft}, {"task", Table::Align::kLeft}, {"time"}, {"share"}, {"promised"}});
  for (const Share& row : shares) {
    const Executable::Part& part = *row.part;
    const std::string calls = row.calls > 1 ? fmt::format(" x{}", row.calls) : "";
    for (const std::string& node : row.fused_nodes) table.add({node, "(fused into the next)", "", "", ""});
    table.add({part.node, row.task.value_or("(glue)") + calls, format_seconds(row.seconds),
               fmt::format("{:.1f}%", 100 * row.share),
               row.promised                 ? format_seconds(*row.promised)
               : part.is_adapted            ? "changed to fit"
               : row.task && !part.is_tuned ? "untuned"
                                            : ""});
  }
  return table.text() + "\n";
}

std::string math_line(const Model& model) {
  const Math math = math_of(model);
  if (math == Math::kFloat32) return {};
  const int64_t steps =
      std::ranges::count(model.steps, math, [](const Step& step) { return step.compute.math; });
  return fmt::format("math: {} may round operands to {}\n", counted(steps, "kernel"), name_of(math));
}

std::string type_of(const Port& port) { return name_of(port.type()); }

}  // namespace

std::string tuned_and_untuned(const Executable& executable) {
  const std::string adapted =
      executable.adapted() > 0
          ? fmt::format(" ({} with a winner that was changed to fit)", executable.adapted())
          : "";
  return fmt::format("{} tuned, {} untuned{}", executable.tuned(), executable.untuned(), adapted);
}

std::string to_text(const RunReport& report) {
  const std::vector<Share> shares = shares_in(report);
  std::string text = shares.empty() ? "" : profile_table(shares);
  if (!report.sizes.empty()) text += "sizes: " + sizes_text(report.sizes) + "\n";
  for (size_t i = 0; i < report.model.outputs.size(); ++i) {
    const Port& port = report.model.outputs[i];
    text += fmt::format("output {}: {} {} {}\n", i, printable(port.name), type_of(port),
                        graph::list_text(values_at(port.shape, report.sizes)));
  }
  const Executable& executable = report.executable;
  text += fmt::format(
      "kernels: {}, {} of glue{}; compiled in {} for {}\n", tuned_and_untuned(executable), executable.glue(),
      executable.fused() > 0 ? fmt::format("; {} fused", counted(executable.fused(), "group")) : "",
      format_seconds(report.compile_seconds), printable(report.tuning.identity()));
  text += math_line(report.model);
  for (size_t i = 0; i < report.drifts.size(); ++i)
    text += fmt::format("math: output {} {}\n", i, to_text(report.drifts[i]));
  const std::vector<Seconds>& calls = report.timed.calls;
  text +=
      fmt::format("latency: {} (median of {}; 80% are from {} to {})", format_seconds(median(calls)),
                  calls.size(), format_seconds(quantile(calls, 0.1)), format_seconds(quantile(calls, 0.9)));
  if (const auto promised = promised_total(report)) text += "; the log promised " + format_seconds(*promised);
  return text + "\n";
}

Json to_json(const RunReport& report) {
  const std::vector<Seconds>& calls = report.timed.calls;
  Json outputs = Json::array();
  for (size_t i = 0; i < report.model.outputs.size(); ++i) {
    const Port& port = report.model.outputs[i];
    Json output = Json::object(
        {{"name", port.name}, {"dtype", type_of(port)}, {"shape", values_at(port.shape, report.sizes)}});
    if (!report.drifts.empty()) output.set("drift", to_json(report.drifts[i]));
    outputs.push_back(std::move(output));
  }
  const Executable& executable = report.executable;
  std::set<std::string> adapted;
  for (const Executable::Part& part : executable.parts) {
    if (part.is_adapted) adapted.insert(part.task->key);
  }
  Json untuned = Json::array();
  for (const Task& task : report.model.workload.tasks) {
    const Choice& choice = report.tuning.choices.at(task.key);
    if (choice.config && !adapted.contains(task.key)) continue;
    const std::string reason = choice.config ? "its winner was changed to fit the model" : choice.reason;
    untuned.push_back(Json::object({{"name", task.name}, {"task", task.key}, {"reason", reason}}));
  }
  Json json = Json::object({{"seconds", median(calls)},
                            {"fastest", quantile(calls, 0)},
                            {"p10", quantile(calls, 0.1)},
                            {"p90", quantile(calls, 0.9)},
                            {"calls", calls.size()},
                            {"promised_seconds", promised_total(report)},
                            {"compile_seconds", report.compile_seconds},
                            {"target", report.tuning.identity()},
                            {"math", name_of(math_of(report.model))},
                            {"tuned", executable.tuned()},
                            {"untuned", executable.untuned()},
                            {"adapted", executable.adapted()},
                            {"glue", executable.glue()},
                            {"fused", executable.fused()},
                            {"untuned_tasks", untuned},
                            {"outputs", outputs}});
  Json sizes = Json::object({});
  for (const OpenSize& size : report.model.sizes) sizes.set(size.name, report.sizes.at(size.name));
  if (!report.sizes.empty()) json.set("sizes", std::move(sizes));
  Json profile = Json::array();
  for (const Share& row : shares_in(report)) {
    profile.push_back(Json::object({{"node", row.part->node},
                                    {"task", row.task},
                                    {"seconds", row.seconds},
                                    {"share", row.share},
                                    {"calls", row.calls},
                                    {"fused_nodes", row.fused_nodes},
                                    {"promised_seconds", row.promised}}));
  }
  if (!profile.as_array().empty()) json.set("profile", std::move(profile));
  return json;
}

}  // namespace autotune::model
