// Replays recorded spaces through the tuners.
#include <set>

#include "common/program.h"
#include "recorded/comparisons.h"
#include "support/text.h"

namespace autotune::bench {
namespace {

ExitStatus run(const Words& words) {
  const int seeds = parse_number<int>(words[1]).value_or(0);
  if (seeds < 1) throw InputError(words[1] + ": expected a positive number of seeds");
  const std::string& part = words[2];
  if (!std::set<std::string>{"all", "tuners", "teachers", "settings"}.contains(part))
    throw InputError(part + ": there is no such part", "the parts are tuners, teachers, settings and all");

  std::set<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator(words[0])) {
    if (entry.path().extension() == ".csv") paths.insert(entry.path());
  }
  if (paths.empty()) throw InputError(words[0] + ": it has no .csv file");
  Recordings recordings;
  for (const auto& path : paths) recordings.emplace_back(path);

  if (part == "all" || part == "tuners") compare_tuners(recordings, seeds);
  if (part == "all" || part == "teachers") compare_teachers(recordings, seeds);
  if (part == "all" || part == "settings") compare_settings(recordings, seeds);
  return kExitDone;
}

}  // namespace
}  // namespace autotune::bench

int main(int argc, char** argv) {
  return autotune::bench::run_program({argv, argv + argc}, {"FOLDER", "SEEDS", "PART"}, autotune::bench::run);
}
