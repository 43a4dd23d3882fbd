#include "compile/similar_tasks.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "support/text.h"
#include "task/task_math.h"

namespace autotune::model {
namespace {

// In doublings. A winner for a small size has tiles and blocks that waste a large one, more than the reverse.
constexpr double kMostBelow = 2;
constexpr double kMostAbove = 4;
constexpr double kOtherEpilogue = 0.25;

// The fields that no range and no epilogue can change. The provider runs a float16 task in float32.
std::string family_of(const Json& spelling) {
  const Json* constant_b = spelling.find("constant_b");
  const bool has_weights = constant_b != nullptr && *constant_b == Json(true);
  std::map<std::string, std::string> kept;
  for (const auto& [field, value] : spelling.as_object()) {
    const bool varies = is_among(field, {"batch", "batch_a", "batch_b", "m", "size", "pad", "shape"}) ||
                        (!has_weights && is_among(field, {"n", "k"}));
    if (!varies && !is_among(field, {"name", "count", "dims", "epilogue", "math"}))
      kept[field] = (value == Json("float16") ? Json("float32") : value).dump_by_value();
  }
  std::string family;
  for (const auto& [field, value] : kept) family += fmt::format("{}={} ", field, value);
  return family;
}

Dims extents_compared(const Compute& compute) {
  Dims extents = compute.tensors.front().shape;
  for (const Dim& extent : compute.tensors[compute.stages.back().output].shape) extents.push_back(extent);
  return extents;
}

// Nothing if it is too far to be of use.
std::optional<double> distance_between(const Task& task, const SizeValues& usual, const Task& logged) {
  const Dims wanted = extents_compared(task.compute), offered = extents_compared(logged.compute);
  if (wanted.size() != offered.size() || task.compute.math != logged.compute.math) return std::nullopt;
  const auto doublings = [](int64_t extent) { return std::log2(std::max<int64_t>(extent, 1)); };
  double below = 0, above = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const double extent = doublings(wanted[i].at(usual));
    below += std::max(extent - doublings(offered[i].most()), 0.0);
    above += std::max(doublings(offered[i].least()) - extent, 0.0);
  }
  // A size counts twice: in the input and in the output.
  if (below > 2 * kMostBelow || above > 2 * kMostAbove) return std::nullopt;
  const Json *ours = task.definition.find("epilogue"), *theirs = logged.definition.find("epilogue");
  const bool ends_alike = ours == nullptr || theirs == nullptr || *ours == *theirs;
  return below + above / 2 + (ends_alike ? 0 : kOtherEpilogue);
}

class Donors {
 public:
  Donors(const std::vector<Json>& logged, const Target& device, const Standings& standings)
      : device_(device), standings_(standings) {
    for (const Json& spelling : logged) {
      if (spelling.is_object()) spellings_[family_of(spelling)].push_back(&spelling);
    }
  }

  // Null unless another would serve it better than its own records.
  const Task* donor_for(const Task& task, const SizeValues& usual) {
    if (has_winner(task)) return nullptr;
    const Task* nearest = nullptr;
    double least = INFINITY;
    for (const Task& logged : tuned_in(family_of(task.definition), task.compute.math)) {
      const double distance = distance_between(task, usual, logged).value_or(INFINITY);
      if (distance >= least) continue;
      least = distance;
      nearest = &logged;
    }
    return nearest;
  }

 private:
  bool has_winner(const Task& task) const {
    return std::ranges::any_of(std::array{CacheMode::kWarm, CacheMode::kCold}, [&](CacheMode cache) {
      const Standing* standing = standings_.find(task.key, identity_of(device_, cache));
      return standing != nullptr && standing->best() != nullptr;
    });
  }

  const std::vector<Task>& tuned_in(const std::string& family, Math math) {
    const auto [tasks, is_new] = tasks_.try_emplace({family, math});
    if (!is_new) return tasks->second;
    for (const Json* spelling : spellings_[family]) {
      try {
        Task task = make_task(*spelling);
        if (math != Math::kFloat32) task = with_math(task, math);
        if (has_winner(task)) tasks->second.push_back(std::move(task));
      } catch (const InputError&) {
        continue;  // a later release wrote it
      }
    }
    return tasks->second;
  }

  const Target& device_;
  const Standings& standings_;
  std::map<std::string, std::vector<const Json*>> spellings_;
  std::map<std::pair<std::string, Math>, std::vector<Task>> tasks_;
};

// Of why no task has records.
std::string note_on(const Standings& standings, const Target& device) {
  std::set<std::string> targets;
  for (const Standing& standing : standings.all()) targets.insert(standing.target());
  const std::string identity = identity_of(device, CacheMode::kWarm);
  if (targets.contains(identity) || targets.contains(identity_of(device, CacheMode::kCold)))
    return "the logs have no winner for a like task, at sizes near these and in this math";
  return fmt::format("the logs are for {}, and this is {}; tune on this CPU, with the session's threads",
                     joined(std::vector(targets.begin(), targets.end()), " and "), identity);
}

}  // namespace

Tuning tuning_by_similar_tasks(const Workload& workload, const SizeValues& usual,
                               const std::vector<Json>& logged, const Target& device, const Records& records,
                               Rounding rounding) {
  Donors donors(logged, device, records.standings);
  Workload stand_ins;
  std::map<std::string, std::string> donor_keys;
  for (const Task& task : workload.tasks) {
    const Task* other = donors.donor_for(task, usual);
    const Task& donor = other != nullptr ? *other : task;
    if (std::ranges::count(stand_ins.tasks, donor.key, &Task::key) == 0) stand_ins.tasks.push_back(donor);
    donor_keys[task.key] = donor.key;
  }
  Tuning tuning = tuning_for(stand_ins, device, records, rounding);
  if (!tuning.note.empty()) tuning.note = note_on(records.standings, device);
  for (const auto& [key, donor] : donor_keys) tuning.choices.try_emplace(key, tuning.choices.at(donor));
  return tuning;
}

}  // namespace autotune::model
