#include "clblast_tuning.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/process.h"

namespace autotune::bench {
namespace {

namespace fs = std::filesystem;

struct Tuner {
  const char* name;    // of the program, after "clblast_tuner_"
  const char* kernel;  // that it tunes
  double configs;      // about so many, in all its stages
  double least;        // a sample of this many still reaches its last stage
  double share;        // of the budget
};

constexpr Tuner kIndirect = {"xgemm", "Xgemm", 138000, 9, 0.4};
constexpr Tuner kDirect = {"xgemm_direct", "XgemmDirect", 8400, 2, 0.1};
// What the indirect kernel calls before and after itself.
constexpr Tuner kHelpers[] = {{"copy_pad", "Pad", 81, 2, 0.02},
                              {"transpose_pad", "Padtranspose", 36, 2, 0.02},
                              {"transpose_fast", "Transpose", 92, 2, 0.02}};

constexpr double kClimbShare = 0.45;
constexpr Seconds kConfigCost = 0.8;  // on PoCL, which is slow to compile
constexpr Pace kClimbPace = {.rounds = 5, .turn = 5e-3};

// One step of the climb doubles or halves a group.
const std::vector<std::vector<std::string>> kParameterGroups = {{"VWM"},
                                                                {"MDIMC", "MDIMA"},
                                                                {"NDIMC", "NDIMB"},
                                                                {"MWG", "NWG"},
                                                                {"KREG"},
                                                                {"VWN"},
                                                                {"MWG"},
                                                                {"NWG"},
                                                                {"KWG"},
                                                                {"KWI"}};

// From a tuner's "KWG=16 KWI=2 ...".
Json parse_parameters(std::string_view text) {
  Json parameters = Json::object();
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    const size_t sign = word.find('=');
    if (sign != std::string_view::npos && !word.starts_with("PRECISION"))
      parameters.set(word.substr(0, sign), Json::parse(word.substr(sign + 1)));
  }
  return parameters;
}

// The winner of each of its stages, in order. A tuner that dies or hangs loses only its later stages.
std::vector<Json> run_tuner(const Tuner& tuner, const Clblast& clblast, Seconds budget,
                            const fs::path& parent) {
  const fs::path folder = parent / tuner.name;
  fs::remove_all(folder);
  fs::create_directories(folder);
  const double sample = std::max(tuner.least, tuner.share * budget / kConfigCost);
  const std::string program = std::string("clblast_tuner_") + tuner.name;
  fmt::print(stderr, "{}: about {:.0f} configs\n", program, sample);

  Process process({"env", "-C", folder, program, "-platform", std::to_string(clblast.platform_index()),
                   "-device", std::to_string(clblast.device_index()), "-m", "512", "-n", "512", "-k", "512",
                   "-runs", "3", "-fraction", fmt::format("{:.2f}", std::max(tuner.configs / sample, 1.0))});
  const Seconds deadline = monotonic_now() + 60 + 5 * sample * kConfigCost;
  while (!process.hung_up() && monotonic_now() < deadline) process.exchange(1);
  if (const Exit exit = process.stop(1); exit.status != 0 || exit.signal != 0)
    fmt::print(stderr, "bench: warning: {}\n", process.with_errors(program + " " + exit.describe()));

  std::vector<Json> winners;
  for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(folder), {}))
    winners.push_back(parse_parameters(Json::parse(read_file(file)).at("best_parameters").as_string()));
  return winners;
}

// Sends products smaller than this size cubed to the direct kernel, and the rest to the indirect one.
Setting direct_below(int64_t size) {
  return Json::object({{"GemmRoutine", Json::object({{"XGEMM_MIN_INDIRECT_SIZE", size}})}});
}

Json scaled(Json parameters, const std::vector<std::string>& names, double factor) {
  for (const std::string& name : names)
    parameters.set(name, static_cast<int64_t>(parameters.at(name).as_number() * factor));
  return parameters;
}

// The indirect kernel checks none of this itself.
bool is_allowed(const Json& parameters) {
  const auto p = [&](const char* name) { return parameters.at(name).as_int(); };
  const auto divides = [](int64_t part, int64_t whole) { return part > 0 && whole > 0 && whole % part == 0; };
  const bool tiles_fit = divides(p("KWI"), p("KWG")) && divides(p("MDIMC") * p("VWM"), p("MWG")) &&
                         divides(p("MDIMA") * p("VWM"), p("MWG")) &&
                         divides(p("NDIMC") * p("VWN"), p("NWG")) && divides(p("NDIMB") * p("VWN"), p("NWG"));
  if (!tiles_fit || std::max(p("VWM"), p("VWN")) > 16 || std::max(p("MWG"), p("NWG")) > 256) return false;
  if (p("GEMMK") == 1) return p("MWG") == p("NWG") && p("KWG") == 1 && divides(p("VWN"), p("KREG"));
  const int64_t threads = p("MDIMC") * p("NDIMC");
  return p("KREG") == 1 && divides(threads / p("MDIMA"), p("KWG")) && divides(threads / p("NDIMB"), p("KWG"));
}

// The tuner tries the second form of the kernel (GEMMK 1) on its own, with any tile. Within the whole GEMM it
// is right only if the tile is square. Widening keeps each thread's share as it was.
Json with_usable_tile(Json parameters) {
  if (parameters.at("GEMMK") != Json(1)) return parameters;
  const int64_t side = std::max(parameters.at("MWG").as_int(), parameters.at("NWG").as_int());
  const bool rows_are_fewer = parameters.at("MWG") != Json(side);
  const double factor = side / parameters.at(rows_are_fewer ? "MWG" : "NWG").as_number();
  return rows_are_fewer ? scaled(parameters, {"MWG", "MDIMC", "MDIMA"}, factor)
                        : scaled(parameters, {"NWG", "NDIMC", "NDIMB"}, factor);
}

// Keeps whatever change makes the whole indirect GEMM faster.
class Climb {
 public:
  Climb(Clblast& clblast, const Task& task)
      : clblast_(clblast),
        task_(task),
        reference_(task),
        selection_(reference_, 2, CacheMode::kWarm, kClimbPace) {}

  const Setting& best() const { return best_; }

  bool improves_with(const char* kernel, const Json& parameters) {
    Setting setting = best_;
    setting.set(kernel, parameters);
    if (!tried_.insert(setting.dump()).second) return false;
    if (!selection_.offer({clblast_.kernel_for(task_, setting), parameters.dump()})) return false;
    fmt::print(stderr, "CLBlast's best so far: {} {}\n", kernel, parameters.dump());
    best_ = setting;
    return true;
  }

  void go_on_until(Seconds deadline) {
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (const std::vector<std::string>& group : kParameterGroups) {
        for (const double factor : {2.0, 0.5}) {
          while (monotonic_now() < deadline && improves_by(group, factor)) has_moved = true;
        }
      }
    }
  }

 private:
  bool improves_by(const std::vector<std::string>& group, double factor) {
    const Json parameters = scaled(best_.at(kIndirect.kernel), group, factor);
    return is_allowed(parameters) && improves_with(kIndirect.kernel, parameters);
  }

  Clblast& clblast_;
  const Task& task_;
  ReferenceOutputs reference_;
  Selection selection_;
  Setting best_ = direct_below(0);
  std::set<std::string> tried_;
};

Json tune(Clblast& clblast, const Task& task, Seconds budget, const fs::path& folder) {
  Json settings = Json::object({{"default", Json::object()}});
  const auto keep = [&](std::string_view kind, const Setting& setting) {
    settings.set(fmt::format("{}, tuned ({})", kind, settings.as_object().size()), setting);
  };
  for (const Json& winner : run_tuner(kDirect, clblast, budget, folder))
    keep("direct", direct_below(1 << 20).set(kDirect.kernel, winner));

  Climb climb(clblast, task);
  for (const Json& winner : run_tuner(kIndirect, clblast, budget, folder)) {
    const Json parameters = with_usable_tile(winner);
    keep("indirect", direct_below(0).set(kIndirect.kernel, parameters));
    climb.improves_with(kIndirect.kernel, parameters);
  }
  if (climb.best().find(kIndirect.kernel) == nullptr)
    throw EnvironmentError("CLBlast's tuner found nothing that works", "is clblast-utils installed?");
  for (const Tuner& helper : kHelpers) {
    for (const Json& winner : run_tuner(helper, clblast, budget, folder))
      climb.improves_with(helper.kernel, winner);
  }
  climb.go_on_until(monotonic_now() + kClimbShare * budget);
  return settings.set("indirect, tuned and climbed", climb.best());
}

}  // namespace

Json tuned_settings(Clblast& clblast, const Target& target, const Task& task, Seconds budget,
                    const std::string& folder) {
  const uint64_t device = hash_bytes(identity_of(target, CacheMode::kWarm) + clblast_version());
  const fs::path file = fs::path(folder) / fmt::format("{:016x}-{:.0f}s.json", device, budget);
  if (!fs::exists(file)) replace_file(file, tune(clblast, task, budget, folder).pretty() + "\n");
  fmt::print(stderr, "CLBlast's tuned parameters are in {}\n", file.string());
  return Json::parse(read_file(file));
}

}  // namespace autotune::bench
