#include "tune/in_place_search.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "compile/allowed_math.h"
#include "compile/layout_choices.h"
#include "compile/step_code.h"
#include "support/statistics.h"
#include "support/text.h"
#include "tune/arena.h"
#include "tune/proposals.h"

namespace autotune {
namespace {

enum ArenaPlace : uint8_t { kUntuned, kLeader, kChallenger };

constexpr Seconds kLongestRace = 0.4;
constexpr double kFewestRaces = 25;
constexpr Seconds kLongestMeasuring = 2;
// A proposal must save this share of its steps' time, in three turns of four.
constexpr double kLeastSaving = 0.01;
// A kind of proposal has stopped paying after so many races in a row that each saved less of the model's
// time.
constexpr int kIdleRaces = 3;
constexpr double kIdleSaving = 0.002;
constexpr double kPayingRound = 0.01;
constexpr double kSecondChance = 0.01;

// The tasks' winners have been checked one by one, so they show how far rounding moves this model's outputs.
// An arrangement that moves them much further is wrong. Where rounding alone changes everything, none is
// tried.
constexpr double kDriftMargin = 16;
constexpr double kLeastDriftAllowed = 1e-3;

// What the second saves over the first, if it does so clearly.
std::optional<Seconds> clear_saving(const std::vector<Seconds>& first, const std::vector<Seconds>& second) {
  std::vector<double> shares;
  for (size_t turn = 0; turn < first.size(); ++turn)
    shares.push_back(first[turn] > 0 ? 1 - second[turn] / first[turn] : 0);
  std::ranges::sort(shares);
  if (shares[shares.size() / 4] <= 0 || median(shares) < kLeastSaving) return std::nullopt;
  return median(shares) * median(first);
}

std::vector<Seconds> times_of(const Turns& turns, const std::vector<model::StepRun>& runs) {
  std::vector<Seconds> sums(turns.by_step.size());
  for (const model::StepRun& run : runs)
    std::ranges::transform(sums, turns.of(run), sums.begin(), std::plus());
  return sums;
}

// Takes out the most promising that leave each other's steps alone.
std::vector<Proposal> take_compatible(std::vector<Proposal>& proposals) {
  std::ranges::stable_sort(proposals, std::greater(), &Proposal::promise);
  std::vector<Proposal> taken;
  std::erase_if(proposals, [&](const Proposal& proposal) {
    if (std::ranges::any_of(taken, [&](const Proposal& other) { return proposal.overlaps(other); }))
      return false;
    taken.push_back(proposal);
    return true;
  });
  return taken;
}

// The model in a tuning's layouts. It may lack some copies, so its steps have numbers of their own.
struct LaidOut {
  LaidOut(model::Model dense, const model::Tuning& tuning)
      : model(std::move(dense)), origins(lay_out(model, tuning)), arranger(model) {}

  model::StepRun dense_run(const model::StepRun& run) const {
    return {origins[run.first], origins[run.end - 1] + 1};
  }

  model::Model model;
  std::vector<size_t> origins;
  model::Arranger arranger;
};

class InPlaceSearch {
 public:
  InPlaceSearch(InPlaceRequest& request, model::Runner& runner, Seconds deadline)
      : request_(request),
        model_(request.model),
        arena_(model_, runner),
        deadline_(deadline),
        race_duration_(std::min(kLongestRace, request.duration / kFewestRaces)),
        untuned_(tuning_by(Standings(), runner.target())),
        logged_(tuning_by(request.standings, runner.target())),
        leader_(logged_) {}

  InPlaceResult run() && {
    const Seconds began = monotonic_now();
    request_.show("compiling the whole model");
    arena_.enter(kUntuned, untuned_);
    most_drift_ = std::max(kLeastDriftAllowed, kDriftMargin * arena_.enter(kLeader, leader_));
    entering_ = (monotonic_now() - began) / 2;
    const Seconds measuring = std::min(kLongestMeasuring, request_.duration / 8);
    // The last winners have to be taken on, and then there is the final.
    const Seconds end = deadline_ - measuring - cost_of_race(1, 0) - cost_of_race(3, race_duration_);
    if (most_drift_ < 1 && has_time_until(end)) search(end);
    if (monotonic_now() + cost_of_race(3, race_duration_) < deadline_) hold_final();

    request_.show("timing the whole model");
    const std::vector<Seconds> latencies =
        arena_.latencies({kUntuned, kLeader}, std::clamp(deadline_ - monotonic_now(), 0.0, measuring));
    return {{model_.workload.name, logged_.identity(), changed_choices(), latencies[1], latencies[0]},
            {latencies[1], latencies[0], arena_.fused_groups(kLeader), arena_.usual_sizes()}};
  }

 private:
  model::Tuning tuning_by(const Standings& standings, const Target& device) const {
    return model::tuning_for(model_.workload, device, {standings, {}, request_.options.math},
                             request_.options.exact ? Rounding::kExact : Rounding::kChecked);
  }

  Seconds cost_of_race(int places, Seconds duration) const {
    return entering_ + arena_.length_of_race(places, duration);
  }

  bool has_time_until(Seconds end) const { return monotonic_now() + cost_of_race(2, race_duration_) < end; }

  void search(Seconds end) {
    // Each kind of proposal has its share of the time that is left, and leaves what it does not use to the
    // next.
    const auto until = [&](double share) { return monotonic_now() + share * (end - monotonic_now()); };
    note_times(arena_.race({kLeader}, 0).front());
    // Layouts come first, since the keys of all other choices follow from them.
    const Seconds end_of_layouts = until(0.15);
    for (Seconds saved = INFINITY;
         saved > kIdleSaving * whole_seconds() && monotonic_now() < end_of_layouts && has_time_until(end);)
      saved = try_proposals(layouts_to_try(), end_of_layouts);

    const LaidOut laid_out(model_, leader_);
    const auto try_kind = [&](const auto& propose, double share) {
      if (!has_time_until(end)) return 0.0;
      Incumbent incumbent{laid_out.model, laid_out.arranger, leader_, request_.standings};
      for (const size_t origin : laid_out.origins) incumbent.seconds.push_back(seconds_[origin]);
      std::vector<Proposal> proposals = propose(incumbent);
      for (Proposal& proposal : proposals) {
        for (model::StepRun& run : proposal.runs) run = laid_out.dense_run(run);
      }
      return try_proposals(std::move(proposals), until(share));
    };
    // A change moves the data that its neighbours find, so it all starts again while that pays.
    for (Seconds saved = INFINITY; has_time_until(end) && saved > kPayingRound * whole_seconds();) {
      saved = try_kind(other_configs, 0.35);
      saved += try_kind(new_fusions, 0.65);
      saved += try_kind(other_bands, 1);
    }
  }

  // A step that is fused, or has a choice of its own, would lose that with its layout.
  std::vector<Proposal> layouts_to_try() const {
    if (leader_.device.kind != TargetKind::kCpu) return {};
    const LaidOut laid_out(model_, leader_);
    std::vector<bool> open(model_.steps.size(), true);
    for (const model::Unit& unit : laid_out.arranger.arrange(leader_)) {
      for (size_t s = unit.run.first; s < unit.run.end; ++s)
        open[laid_out.origins[s]] = !unit.fusion && !leader_.in_place.contains(unit.key);
    }
    std::vector<Proposal> proposals = other_layouts(model_, seconds_, open);
    // A layout from the log won beside other winners, so it has to beat the dense one again.
    std::erase_if(proposals, [&](const Proposal& proposal) {
      const auto layout_in = [&](const model::Tuning& tuning) {
        const auto found = tuning.in_place.find(proposal.key);
        return found != tuning.in_place.end() ? found->second : to_config(model::ArrayLayout::kDense);
      };
      return layout_in(leader_) != layout_in(logged_) || layout_in(leader_) == proposal.config ||
             tried_.contains(proposal.key + proposal.config.dump());
    });
    return proposals;
  }

  Seconds whole_seconds() const { return std::accumulate(seconds_.begin(), seconds_.end(), 0.0); }

  void note_times(const Turns& of_leader) {
    seconds_.clear();
    for (size_t s = 0; s < model_.steps.size(); ++s) seconds_.push_back(median(of_leader.of({s, s + 1})));
  }

  model::Tuning with(const std::vector<Proposal>& proposals) const {
    model::Tuning tuning = leader_;
    for (const Proposal& proposal : proposals) tuning.in_place[proposal.key] = proposal.config;
    return tuning;
  }

  // All race against the same leader, which takes on the winners at the end. Returns what they save. The
  // first race is held even if it outlasts this kind's share of the time.
  Seconds try_proposals(std::vector<Proposal> proposals, Seconds end) {
    // What has had its turn waits for all that has not.
    for (Proposal& proposal : proposals) {
      if (tried_.contains(proposal.key + proposal.config.dump())) proposal.promise *= kSecondChance;
    }
    std::vector<Proposal> winners;
    Seconds saved = 0;
    for (int idle = 0; !proposals.empty() && idle < kIdleRaces;) {
      request_.show(fmt::format("trying the whole model: {} so far", counted(std::ssize(tried_), "choice")));
      race(take_compatible(proposals), proposals, winners);
      Seconds saved_now = 0;
      std::vector<Proposal> all = winners;
      for (const Proposal& winner : take_compatible(all)) saved_now += winner.promise;
      idle = saved_now - std::exchange(saved, saved_now) < kIdleSaving * whole_seconds() ? idle + 1 : 0;
      if (monotonic_now() + cost_of_race(2, race_duration_) / 2 >= end) break;
    }
    if (winners.empty()) return 0;
    const model::Tuning next = with(take_compatible(winners));
    if (arena_.enter(kLeader, next) > most_drift_) {
      arena_.enter(kLeader, leader_);
      return 0;
    }
    leader_ = next;
    note_times(arena_.race({kLeader}, 0).front());
    return saved;
  }

  // A winner's promise becomes what it saved. What is like a loser is expected to save less.
  void race(std::vector<Proposal> racers, std::vector<Proposal>& waiting, std::vector<Proposal>& winners) {
    for (const Proposal& racer : racers) tried_.insert(racer.key + racer.config.dump());
    const Seconds began = monotonic_now();
    const double drift = arena_.enter(kChallenger, with(racers));
    entering_ = (entering_ + monotonic_now() - began) / 2;
    if (drift > most_drift_) return;
    const std::vector<Turns> turns = arena_.race({kLeader, kChallenger}, race_duration_);
    for (Proposal& racer : racers) {
      const auto saving = clear_saving(times_of(turns[0], racer.runs), times_of(turns[1], racer.runs));
      if (saving) winners.push_back({racer.key, racer.runs, racer.config, *saving});
      for (Proposal& other : waiting) {
        if (!saving && other.runs.front().holds(racer.runs.front())) other.promise /= 2;
      }
    }
  }

  // Steps disturb each other, so what won one by one may lose together. Nor may tuning lose to the defaults.
  void hold_final() {
    request_.show("timing the whole model's finalists");
    std::vector<int> places = {kUntuned, kLeader};
    if (leader_.in_place != logged_.in_place) {
      arena_.enter(kChallenger, logged_);
      places.push_back(kChallenger);
    }
    const std::vector<Turns> turns = arena_.race(places, race_duration_);
    const auto beats = [&](ArenaPlace second, ArenaPlace first) {
      const model::StepRun all{0, model_.steps.size()};
      return clear_saving(turns[first].of(all), turns[second].of(all)).has_value();
    };
    const bool logged_wins = places.back() == kChallenger && beats(kChallenger, kLeader);
    const bool untuned_wins = beats(kUntuned, logged_wins ? kChallenger : kLeader);
    if (!logged_wins && !untuned_wins) return;
    leader_ = untuned_wins ? as_untuned() : logged_;
    arena_.enter(kLeader, leader_);
  }

  // The log's winners, each overruled by its step's default.
  model::Tuning as_untuned() const {
    model::Tuning tuning = logged_;
    tuning.in_place.clear();
    for (const model::Unit& unit : model::Arranger(model_).arrange(tuning)) {
      if (tuning.in_place.contains(unit.key)) continue;
      if (unit.fusion) {
        tuning.in_place[unit.key] = to_config(model::Fusion{unit.fusion->outer_axes, unit.fusion->rows,
                                                            std::vector(unit.run.size(), Json::object())});
      } else if (const model::Step& step = model_.steps[unit.run.first]; step.task) {
        const auto space = model::space_of(step, untuned_);
        tuning.in_place[unit.key] = space->config_of(space->default_point());
      }
    }
    return tuning;
  }

  std::map<std::string, Config> changed_choices() const {
    std::map<std::string, Config> choices;
    const auto take_back = [&](const std::string& key) {
      if (logged_.in_place.contains(key)) choices[key] = Config();
    };
    for (const model::Unit& unit : LaidOut(model_, logged_).arranger.arrange(logged_)) take_back(unit.key);
    for (const auto& [key, arrays] : arrays_by_layout_key(model_)) take_back(key);
    for (const auto& [key, config] : leader_.in_place) {
      const auto earlier = logged_.in_place.find(key);
      if (choices.contains(key) || earlier == logged_.in_place.end() || earlier->second != config)
        choices[key] = config;
    }
    return choices;
  }

  InPlaceRequest& request_;
  const model::Model& model_;
  Arena arena_;
  Seconds deadline_;
  Seconds race_duration_;
  model::Tuning untuned_;
  model::Tuning logged_;
  model::Tuning leader_;
  std::vector<Seconds> seconds_;  // of the leader's steps
  Seconds entering_ = 0;          // to compile and load an arrangement
  double most_drift_ = 0;         // of an arrangement that counts as right
  std::set<std::string> tried_;
};

}  // namespace

InPlaceResult search_in_place(InPlaceRequest request) {
  const Seconds deadline = monotonic_now() + request.duration;
  // Of several devices, which are alike, the first serves.
  DeviceOptions devices = request.options.devices;
  devices.names.resize(std::min<size_t>(devices.names.size(), 1));
  TargetChoice target = request.options.target;
  target.more_indices.clear();
  const auto threads =
      static_cast<int32_t>(std::min<int64_t>(request.options.threads.value_or(0), INT32_MAX));
  model::Runner runner(devices, {target, threads, request.options.cores});
  allow_math(request.model, request.options.math, runner.target());
  return InPlaceSearch(request, runner, deadline).run();
}

}  // namespace autotune
