#include "log/tvm/records.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <utility>

#include "log/tvm/slots.h"
#include "support/error.h"
#include "support/hash.h"

namespace autotune::tvm {
namespace {

using simdjson::dom::element;
using Type = simdjson::dom::element_type;

constexpr size_t kDeepestNesting = 256;
constexpr int64_t kRecordsWithKnobs = 4000;
constexpr double kNewestAutoTvm = 0.2;
constexpr double kMetaScheduleFailure = 1e10;
constexpr Seconds kNever = std::numeric_limits<Seconds>::infinity();

Json json_of(element value) { return Json::parse(simdjson::minify(value)); }

// Equal for equal values, whatever their spacing.
uint64_t fingerprint(element value, uint64_t seed) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  const auto mix = [&](uint64_t part) { return std::rotl((seed ^ part) * kOdd, 29); };
  switch (value.type()) {
    case Type::ARRAY:
      seed = mix('[');
      for (const element part : simdjson::dom::array(value)) seed = fingerprint(part, seed);
      return mix(kOdd);
    case Type::STRING: return mix(std::hash<std::string_view>()(value));
    case Type::INT64: return mix(static_cast<uint64_t>(int64_t(value)) << 8);
    case Type::NULL_VALUE: return mix('n');
    default: return mix(hash_bytes(simdjson::minify(value)));
  }
}

// A non-finite number has been turned into null.
double number_or(element value, double otherwise) { return value.is_null() ? otherwise : double(value); }

Seconds mean_of(simdjson::dom::array costs) {
  Seconds sum = 0;
  for (const element cost : costs) sum += number_or(cost, kNever);
  return sum > 0 ? sum / static_cast<double>(costs.size()) : kNever;
}

// TVM stores no message, so this says what the code is known to stand for.
const char* meaning_of(ErrorNo error_no, LogFormat format) {
  const bool autotvm = format == LogFormat::kAutoTvm;
  switch (error_no) {
    case ErrorNo::kInstantiation: return "the config was rejected before it was built";
    case ErrorNo::kHostCompile: return "the build failed; a missing compiler looks the same";
    case ErrorNo::kDeviceRun:
      return autotvm ? "the run failed; AutoTVM also stores most run time-outs and crashed builds so"
                     : "the run failed";
    case ErrorNo::kBuildTimeout:
      return autotvm ? "the build timed out or, up to TVM 0.7, crashed" : "the build timed out";
    case ErrorNo::kRunTimeout:
      return autotvm ? "no result came; AutoTVM also stores crashes as time-outs"
                     : "no result came; a dead device looks the same";
    default: return "";
  }
}

void read_result(element result, LogFormat format, TrialRecord& trial) {
  const int64_t code = result.at(1);
  if (code < 0 || code > static_cast<int>(ErrorNo::kUnknown))
    throw InputError(fmt::format("{} is none of TVM's error codes", code));
  const auto error_no = static_cast<ErrorNo>(code);
  auto* used = std::get_if<Timing>(&trial.outcome);
  if (code != 0) {
    trial.outcome = Failure{error_no, Blame::kConfig, meaning_of(error_no, format)};
  } else {
    (used != nullptr ? *used : trial.outcome.emplace<Timing>()).costs.assign(1, mean_of(result.at(0)));
  }
  trial.all_cost = std::max(number_or(result.at(2), 0), 0.0);
  trial.timestamp = number_or(result.at(3), 0);
}

Config knobs_of(simdjson::dom::array entities) {
  Config config = Json::object();
  for (const element entity : entities) config.set(std::string_view(entity.at(0)), json_of(entity.at(2)));
  return config;
}

LoggedTask new_task(std::string_view target, const std::string& identity, const std::string& workload,
                    OperatorInfo op, bool by_model) {
  LoggedTask task{.key = to_hex(hash_bytes(identity)), .target = std::string(target), .op = std::move(op)};
  for (const std::string& slot : slots_of(task.target, by_model))
    task.slots.push_back(hash_bytes(slot + "\n" + workload));
  return task;
}

LoggedTask autotvm_task(element input, bool is_old) {
  std::string name(std::string_view(input.at(1)));
  Json::Array arguments = json_of(input.at(2)).as_array();
  const std::string identity = name + Json(arguments).dump();
  std::string workload = identity;
  // A template of version 0.1 fills its arguments as it likes, but its workload is regular.
  if (const Json regular = is_old ? json_of(input.at(4)) : Json();
      regular.is_array() && !regular.as_array().empty()) {
    workload = regular.dump();
    name = regular.as_array().front().as_string();
    arguments.assign(regular.as_array().begin() + 1, regular.as_array().end());
  }
  return new_task(input.at(0), identity, workload, recognise(name, arguments), true);
}

LoggedTask auto_scheduler_task(element task) {
  constexpr size_t kShownOfHash = 8;
  constexpr size_t kHashLength = 32;
  const std::string key(std::string_view(task.at(0)));
  std::string flat = key;
  std::erase_if(flat, [](char c) { return c == '[' || c == ']' || c == ' '; });
  std::string summary = key.starts_with('[') && key.size() > 2 ? key.substr(1, key.size() - 2) : key;
  std::erase_if(summary, [](char c) { return c == '"' || c == ' '; });
  if (std::min(summary.find_first_not_of("0123456789abcdef"), summary.size()) == kHashLength)
    summary.erase(kShownOfHash, kHashLength - kShownOfHash);
  if (const size_t comma = summary.find(','); comma != std::string::npos) summary[comma] = ' ';
  return new_task(task.at(1), key, "auto_scheduler " + flat,
                  {.summary = summary, .obstacle = "auto_scheduler does not log the operator"}, false);
}

}  // namespace

class RecordParser::State {
 public:
  State() {
    if (parser_.allocate(1 << 16, kDeepestNesting) != simdjson::SUCCESS) throw std::bad_alloc();
  }

  bool parse(std::string_view text, LogLine& line) {
    if (read_with_known_input(text, line)) return true;
    element root;
    if (parser_.parse(text.data(), text.size()).get(root) != simdjson::SUCCESS) return false;
    try {
      root.is_array() ? read_meta_schedule(root, line) : read_object(root, line);
    } catch (const simdjson::simdjson_error&) {
      refuse("a field is missing or of the wrong kind", line);
    } catch (const InputError& error) {
      refuse(error.what(), line);
    }
    remember_input(text, line);
    return line.format != LogFormat::kOurs;
  }

  void recycle(LogLine& line) {
    if (line.tvm_task != nullptr) spare_ = std::get<TrialRecord>(std::move(line.record.value()));
  }

 private:
  // AutoTVM starts each of a task's lines with the same bytes, half of the line, and these are parsed once.
  void remember_input(std::string_view text, const LogLine& line) {
    if (!line.record || !text.starts_with(R"({"input":)")) return;
    const size_t end = text.find(R"("config":)");
    known_input_ = text.substr(0, end == std::string_view::npos ? 0 : end);
    task_of_known_input_ = last_task_;
  }

  // False for anything unusual, which is then read in full.
  bool read_with_known_input(std::string_view text, LogLine& line) {
    if (known_input_.empty() || !text.starts_with(known_input_)) return false;
    rest_.assign("{").append(text.substr(known_input_.size()));
    const size_t length = rest_.size();
    rest_.append(simdjson::SIMDJSON_PADDING, ' ');
    try {
      const element root = parser_.parse(rest_.data(), length, /*realloc_if_needed=*/false);
      const simdjson::dom::array knobs = root["config"]["entity"];
      if (double(root["version"]) > kNewestAutoTvm) return false;
      TrialRecord& trial = begin_trial(line);
      read_result(root["result"], LogFormat::kAutoTvm, trial);
      line.format = LogFormat::kAutoTvm;
      finish_trial(*task_of_known_input_, trial, line, [&] { return knobs_of(knobs); });
      return true;
    } catch (const simdjson::simdjson_error&) {
      line = {.text = text};
    } catch (const InputError&) {
      line = {.text = text};
    }
    return false;
  }

  static void refuse(const std::string& why, LogLine& line) {
    line.kind = LineKind::kUnreadable;
    line.record.reset();
    line.tvm_task = nullptr;
    line.problem = "a damaged record of TVM's: " + why;
  }

  template <typename Make>
  LoggedTask& task_known_by(uint64_t print, Make make) {
    const auto found = tasks_.find(print);
    last_task_ = found != tasks_.end() ? &found->second : &tasks_.emplace(print, make()).first->second;
    return *last_task_;
  }

  TrialRecord& begin_trial(LogLine& line) {
    auto& trial = std::get<TrialRecord>(line.record.emplace(std::exchange(spare_, {})));
    trial.config = Json();
    trial.all_cost = trial.timestamp = 0;
    return trial;
  }

  static void finish_trial(LoggedTask& task, TrialRecord& trial, LogLine& line, const auto& make_config) {
    trial.task = task.key;
    trial.name = task.op.summary;
    trial.target = task.target;
    trial.flops = task.op.flops;
    const auto* timing = std::get_if<Timing>(&trial.outcome);
    const Seconds seconds = timing != nullptr ? timing->costs.front() : kNever;
    task.latest_leads = task.records == 0 || seconds < task.best;
    if (task.latest_leads || task.records < kRecordsWithKnobs) trial.config = make_config();
    ++task.records;
    task.best = std::min(task.best, seconds);
    line.kind = LineKind::kRecord;
    line.problem.clear();
    line.tvm_task = &task;
  }

  void read_object(element root, LogLine& line) {
    element input;
    const bool is_new = root["input"].get(input) == simdjson::SUCCESS;
    if ((!is_new && root["i"].get(input) != simdjson::SUCCESS) || !input.is_array()) return;
    line.format = !is_new && input.at(0).is_array() ? LogFormat::kAutoScheduler : LogFormat::kAutoTvm;
    if (is_newer(root, is_new, line)) return;
    TrialRecord& trial = begin_trial(line);
    read_result(root[is_new ? "result" : "r"], line.format, trial);
    if (line.format == LogFormat::kAutoScheduler) {
      const element about = input.at(0);
      const size_t steps = simdjson::dom::array(input.at(1).at(1)).size();
      LoggedTask& task = task_known_by(fingerprint(about.at(0), fingerprint(about.at(1), 1)),
                                       [&] { return auto_scheduler_task(about); });
      finish_trial(task, trial, line, [&] { return Json::object({{"steps", steps}}); });
      return;
    }
    uint64_t print = 0;
    for (const size_t part : {0, 1, 2}) print = fingerprint(input.at(part), print);
    if (!is_new) print = fingerprint(input.at(4), print);
    const simdjson::dom::array knobs = is_new ? root["config"]["entity"] : input.at(5)["e"];
    finish_trial(task_known_by(print, [&] { return autotvm_task(input, !is_new); }), trial, line,
                 [&] { return knobs_of(knobs); });
  }

  static bool is_newer(element root, bool is_new, LogLine& line) {
    element version;
    if (root[is_new ? "version" : "v"].get(version) != simdjson::SUCCESS) return false;
    const bool newer =
        version.is_string() ? std::string_view(version) > "v0.6" : double(version) > kNewestAutoTvm;
    if (!newer) return false;
    line.kind = LineKind::kNewerVersion;
    line.problem = fmt::format("TVM's log version {} is newer than those that this program knows",
                               simdjson::minify(version));
    return true;
  }

  void read_meta_schedule(element root, LogLine& line) {
    if (simdjson::dom::array(root).size() != 2) return;
    if (root.at(0).is_string() && root.at(1).is_string()) {
      line.format = LogFormat::kMetaSchedule;
      line.kind = LineKind::kCompanion;
      line.problem.clear();
      return;
    }
    if (!root.at(0).is_int64() || !root.at(1).is_array()) return;
    line.format = LogFormat::kMetaSchedule;
    const element record = root.at(1);
    const Seconds seconds = record.at(1).is_null() ? kNever : mean_of(record.at(1));
    const std::string_view kind = record.at(2).is_null() ? "" : std::string_view(record.at(2)["kind"]);
    const std::string name = fmt::format("workload {}", int64_t(root.at(0)));
    LoggedTask& task = task_known_by(hash_combine(hash_bytes(name), hash_bytes(kind)), [&] {
      return new_task(kind, name, name, {.summary = name, .obstacle = "MetaSchedule's programs are not read"},
                      false);
    });
    TrialRecord& trial = begin_trial(line);
    trial.outcome = seconds < kMetaScheduleFailure ? Outcome(Timing{{seconds}})
                                                   : Failure{ErrorNo::kUncoded, Blame::kConfig};
    finish_trial(task, trial, line, [] { return Json::object(); });
  }

  simdjson::dom::parser parser_;
  std::unordered_map<uint64_t, LoggedTask> tasks_;
  LoggedTask* last_task_ = nullptr;
  std::string known_input_;
  LoggedTask* task_of_known_input_ = nullptr;
  std::string rest_;
  TrialRecord spare_;
};

RecordParser::RecordParser() : state_(std::make_unique<State>()) {}
RecordParser::~RecordParser() = default;

bool RecordParser::parse(std::string_view text, LogLine& line) { return state_->parse(text, line); }

void RecordParser::recycle(LogLine& line) { state_->recycle(line); }

}  // namespace autotune::tvm
