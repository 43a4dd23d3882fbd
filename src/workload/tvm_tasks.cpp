#include "workload/tvm_tasks.h"

#include <fmt/core.h>

#include <filesystem>
#include <map>
#include <set>

#include "log/tvm/records.h"
#include "support/error.h"
#include "support/text.h"
#include "workload/workload_file.h"

namespace autotune {
namespace {

struct NotTvms : std::exception {};

std::optional<std::vector<tvm::OperatorInfo>> operators_in(const std::string& path,
                                                           std::vector<int64_t>& unreadable_lines) {
  std::vector<tvm::OperatorInfo> operators;
  std::set<std::string> seen;
  bool has_tvm_lines = false;
  try {
    read_any_log(path, [&](const LogLine& line) {
      if (line.record && !is_tvms(line.format)) throw NotTvms();
      has_tvm_lines = has_tvm_lines || is_tvms(line.format);
      if (!line.problem.empty()) unreadable_lines.push_back(line.number);
      if (line.tvm_task != nullptr && seen.insert(line.tvm_task->key).second)
        operators.push_back(line.tvm_task->op);
    });
  } catch (const NotTvms&) {
    return std::nullopt;
  } catch (const InputError&) {
    if (has_tvm_lines) throw;
  }
  return has_tvm_lines ? std::optional(operators) : std::nullopt;
}

// TVM has a task for each template of an operator. One stays, if possible one that can be recovered.
std::vector<tvm::OperatorInfo> without_rivals(const std::vector<tvm::OperatorInfo>& operators) {
  std::vector<tvm::OperatorInfo> distinct;
  std::map<std::string, size_t> positions;
  for (const tvm::OperatorInfo& op : operators) {
    const auto [found, is_new] = positions.try_emplace(op.operation, distinct.size());
    if (is_new || op.operation.empty()) {
      distinct.push_back(op);
    } else if (distinct[found->second].spelling.is_null()) {
      distinct[found->second] = op;
    }
  }
  return distinct;
}

}  // namespace

std::string RecoveredTasks::remarks() const {
  constexpr size_t kMostLinesNamed = 10;
  std::string text;
  for (const auto& [task, reason] : lost)
    text += printable(fmt::format("not recovered: {}: {}", task, reason)) + "\n";
  if (workload.tasks.empty() && lost.empty()) return "it names no task\n";
  for (size_t i = 0; i < std::min(unreadable_lines.size(), kMostLinesNamed); ++i)
    text += fmt::format("line {} was not read\n", unreadable_lines[i]);
  if (unreadable_lines.size() > kMostLinesNamed)
    text += "and more; \"autotune analyze --json\" lists them all\n";
  return text;
}

std::optional<RecoveredTasks> recover_tvm_tasks(const std::string& path) {
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) return std::nullopt;
  RecoveredTasks recovered;
  const std::optional<std::vector<tvm::OperatorInfo>> operators =
      operators_in(path, recovered.unreadable_lines);
  if (!operators) return std::nullopt;
  Json spellings = Json::array();
  std::set<std::string> keys;
  for (const tvm::OperatorInfo& op : without_rivals(*operators)) {
    try {
      if (op.spelling.is_null()) throw InputError(op.obstacle);
      if (keys.insert(make_task(op.spelling).key).second) spellings.push_back(op.spelling);
    } catch (const InputError& error) {
      recovered.lost.push_back({op.summary, error.what()});
    }
  }
  if (!keys.empty()) recovered.workload = workload_from_json(Json::object({{"tasks", spellings}}), path);
  recovered.workload.name = std::filesystem::path(path).stem().string();
  return recovered;
}

}  // namespace autotune
