#include "workload/foreign_files.h"

#include <fmt/core.h>

#include <filesystem>

#include "log/reader.h"
#include "support/files.h"
#include "support/text.h"

namespace autotune {
namespace {

// Of the first record, if that comes soon.
LogFormat format_of_results(const std::string& path) {
  constexpr int kMostLines = 1000;
  struct Seen : std::exception {};
  LogFormat format = LogFormat::kOurs;
  int lines = 0;
  try {
    read_any_log(path, [&](const LogLine& line) {
      if (line.record || line.kind == LineKind::kCompanion) format = line.format;
      if (line.record || format != LogFormat::kOurs || ++lines == kMostLines) throw Seen();
    });
  } catch (const Seen&) {
    return format;
  } catch (const InputError&) {
    return LogFormat::kOurs;
  }
  return format;
}

}  // namespace

void refuse_foreign_results(const std::string& path) {
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) return;
  const std::string for_autotvm = printable(fmt::format(
      R"("autotune resume {0}" tunes its tasks, and "autotune extract {0}" writes them as a workload)",
      shell_word(path)));
  const std::string for_schedulers = printable(fmt::format(
      R"(its operators cannot be recovered, so tune the model itself: "autotune tune MODEL.onnx"; "autotune best {}" gives its winners)",
      shell_word(path)));
  const std::string for_results = printable(fmt::format(
      R"("autotune best {}" gives its winner, --learn-from learns from it, and the task {{"op": "recorded", "table": FILE}} replays it)",
      shell_word(path)));
  const auto refuse = [&](std::string_view what, const std::string& hint) {
    throw InputError(fmt::format("{}: this is {}, not a workload", display_name(path), what), hint);
  };
  switch (format_of_results(path)) {
    case LogFormat::kOurs: return;
    case LogFormat::kAutoTvm: return refuse("AutoTVM's log", for_autotvm);
    case LogFormat::kAutoScheduler: return refuse("auto_scheduler's log", for_schedulers);
    case LogFormat::kMetaSchedule: return refuse("MetaSchedule's log", for_schedulers);
    case LogFormat::kConsole:
      return refuse("what TVM printed",
                    "\"autotune analyze\" reads it; resume and extract take AutoTVM's JSON log");
    case LogFormat::kT4: return refuse("a T4 results file", for_results);
    case LogFormat::kKernelTuner: return refuse("Kernel Tuner's cache file", for_results);
  }
}

}  // namespace autotune
