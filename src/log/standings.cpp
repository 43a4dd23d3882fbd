#include "log/standings.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <unordered_set>

namespace autotune {
namespace {

std::optional<Seconds> seconds_of(const Result* result) {
  return result != nullptr ? std::optional(result->seconds()) : std::nullopt;
}

bool takes_part(const FinalRecord& final, const Config& config) {
  return std::ranges::find(final.finalists, config, &FinalRecord::Finalist::config) != final.finalists.end();
}

}  // namespace

Standing::Standing(std::string task, std::string target)
    : task_(std::move(task)), target_(std::move(target)), name_(task_) {}

const Result* Standing::best() const {
  if (is_disputed_ || results_.empty()) return nullptr;
  const Result& leader =
      results_[fastest_later_ && displaces_winner(*fastest_later_) ? *fastest_later_ : settled_.front()];
  if (!leader.is_outside) return &leader;
  const std::vector<const Result*> rest = ranking();
  return rest.empty() ? nullptr : rest.front();
}

const Result* Standing::default_result() const {
  // Joined logs time the default more than once, and it must not seem to gain over itself.
  if (const Result* winner = best(); winner != nullptr && winner->is_default) return winner;
  return default_ && !results_[*default_].is_outside ? &results_[*default_] : nullptr;
}

std::optional<Seconds> Standing::best_seconds() const { return seconds_of(best()); }
std::optional<Seconds> Standing::default_seconds() const { return seconds_of(default_result()); }

std::vector<const Result*> Standing::ranking() const {
  std::vector<const Result*> ranking;
  if (is_disputed_) return ranking;
  std::unordered_set<std::string> seen;
  for (const size_t i : order()) {
    if (!results_[i].is_outside && seen.insert(results_[i].config.dump()).second)
      ranking.push_back(&results_[i]);
  }
  return ranking;
}

const Result* Standing::earliest() const {
  const auto found = std::ranges::find(results_, false, &Result::is_outside);
  return found != results_.end() ? &*found : nullptr;
}

std::optional<std::string> Standing::dispute() const {
  if (!is_disputed_) return std::nullopt;
  return fmt::format(
      "the default is suspect: {} configs agree with each other and differ from {}; give the task a "
      "\"reference\", or a \"default\" that you know to be right",
      largest_dissent_, results_.empty() ? "it" : "the output of " + results_.front().config.dump());
}

std::vector<Config> Standing::dissenters() const {
  std::vector<const Dissent*> groups;
  for (const auto& [key, dissent] : dissents_) groups.push_back(&dissent);
  std::ranges::stable_sort(groups, std::greater(),
                           [](const Dissent* group) { return group->configs.size(); });
  std::vector<Config> configs;
  for (const Dissent* group : groups) configs.push_back(group->first);
  return configs;
}

FinalRecord Standing::final_record(std::vector<FinalRecord::Finalist> finalists, Seconds timestamp) const {
  for (FinalRecord::Finalist& finalist : finalists) {
    if (default_ && finalist.config == results_[*default_].config) finalist.is_default = true;
  }
  return {task_, target_, std::move(finalists), timestamp, name_, space_version_};
}

// False for an outdated record. A newer version's first record outdates all before it.
bool Standing::admit(int space_version) {
  if (space_version == 0) return true;
  if (space_version < space_version_) return false;
  if (space_version == space_version_) return true;
  const std::vector<Disqualified> wrong = std::exchange(disqualified_, {});
  disqualified_keys_.clear();
  if (space_version_ != 0) *this = Standing(task_, target_);
  space_version_ = space_version;
  for (const Disqualified& each : wrong) disqualify(each);
  return true;
}

void Standing::add(const TrialRecord& trial, Place place) {
  if (!admit(trial.space_version)) return;
  name_ = trial.name;
  count_ = trial.count;
  flops_ = trial.flops;
  const auto* timing = std::get_if<Timing>(&trial.outcome);
  if (timing == nullptr || is_disqualified(trial.config, trial.binary)) {
    if (timing != nullptr) disqualified_keys_.insert(key_of(trial.config));
    last_failure_ = place;
    const auto* failure = std::get_if<Failure>(&trial.outcome);
    if (failure == nullptr || !failure->agrees_with) return;
    Dissent& dissent = dissents_[key_of(*failure->agrees_with)];
    dissent.first = *failure->agrees_with;
    dissent.configs.insert(key_of(trial.config));
    largest_dissent_ = std::max(largest_dissent_, dissent.configs.size());
    count_votes();
    return;
  }
  const Result::Time time{timing->seconds(), place, timing->by_size};
  timed_sizes_ = timing->by_size;
  if (!fastest_later_ || time.seconds < results_[*fastest_later_].seconds()) fastest_later_ = results_.size();
  if (trial.is_default) default_ = results_.size();
  add_result({.config = trial.config,
              .binary = trial.binary,
              .packing = timing->packing,
              .trial = time,
              .is_default = trial.is_default});
}

void Standing::add_result(Result result) {
  result.is_outside = !outside_.empty() && outside_.contains(key_of(result.config));
  results_.push_back(std::move(result));
  if (is_disputed_) count_votes();
}

// A config that was timed twice has one vote.
void Standing::count_votes() {
  std::unordered_set<std::string> agreeing;
  for (size_t i = 0; i < results_.size() && agreeing.size() < largest_dissent_; ++i)
    agreeing.insert(key_of(results_[i].config));
  is_disputed_ = largest_dissent_ > std::max<size_t>(agreeing.size(), 1);
}

void Standing::set_space(const std::vector<Config>& outside, const Config& default_config) {
  outside_.clear();
  for (const Config& config : outside) outside_.insert(key_of(config));
  default_.reset();
  for (size_t i = 0; i < results_.size(); ++i) {
    Result& result = results_[i];
    result.is_outside = !outside_.empty() && outside_.contains(key_of(result.config));
    result.is_default = result.config == default_config;
    if (result.is_default) default_ = i;
  }
}

void Standing::add(const FinalRecord& final, Place place) {
  if (!admit(final.space_version)) return;
  if (!final.name.empty()) name_ = final.name;
  const Order before = order();
  const auto old_leader =
      std::ranges::find_if(before, [&](size_t i) { return i < inherited_ && !results_[i].is_outside; });
  const bool met_old_leader = old_leader == before.end() || takes_part(final, results_[*old_leader].config);

  const Order finalists = enter_finalists(final, place);
  Order decided = finalists;
  Order rivals;
  for (const size_t i : before) {
    if (std::ranges::find(finalists, i) != finalists.end()) continue;
    (!results_[i].is_outside && (met_old_leader || i >= inherited_) ? decided : rivals).push_back(i);
  }
  settled_ = interleave(decided, rivals);
  inherited_ = results_.size();
  fastest_later_.reset();
  if (results_.empty()) last_failure_ = place;
}

bool Standing::is_disqualified(const Config& config, const std::string& binary) const {
  return !disqualified_.empty() &&
         (disqualified_keys_.contains(key_of(config)) || disqualified_keys_.contains(binary));
}

void Standing::disqualify(const Disqualified& wrong) {
  if (wrong.space_version != 0 && wrong.space_version < space_version_) return;
  const bool has_new_binary = !wrong.binary.empty() && disqualified_keys_.insert(wrong.binary).second;
  if (!disqualified_keys_.insert(key_of(wrong.config)).second && !has_new_binary) return;
  disqualified_.push_back(wrong);
  for (; keyed_results_ < results_.size(); ++keyed_results_)
    result_keys_.insert({key_of(results_[keyed_results_].config), results_[keyed_results_].binary});
  if (!result_keys_.contains(key_of(wrong.config)) &&
      !(has_new_binary && result_keys_.contains(wrong.binary)))
    return;
  for (size_t i = results_.size(); i-- > 0;) {
    if (results_[i].config != wrong.config && (wrong.binary.empty() || results_[i].binary != wrong.binary))
      continue;
    disqualified_keys_.insert(key_of(results_[i].config));  // for its finals, which name no binary
    last_failure_ = wrong.place;
    withdraw(i);
  }
}

void Standing::withdraw(size_t gone) {
  results_.erase(results_.begin() + static_cast<ptrdiff_t>(gone));
  --keyed_results_;
  std::erase(settled_, gone);
  for (size_t& i : settled_) i -= i > gone ? 1 : 0;
  if (inherited_ > gone) --inherited_;
  if (default_ == gone) default_.reset();
  if (default_ > gone) --*default_;
  fastest_later_.reset();
  for (size_t i = settled_.size(); i < results_.size(); ++i) {
    if (!fastest_later_ || results_[i].seconds() < results_[*fastest_later_].seconds()) fastest_later_ = i;
  }
}

// Gives each finalist's latest result its final time, and returns them, the fastest first.
Standing::Order Standing::enter_finalists(const FinalRecord& final, Place place) {
  Order finalists;
  ++finals_;
  for (const FinalRecord::Finalist& finalist : final.finalists) {
    if (is_disqualified(finalist.config)) continue;
    const auto latest =
        std::ranges::find(results_.rbegin(), results_.rend(), finalist.config, &Result::config);
    const size_t i = latest != results_.rend() ? results_.rend() - latest - 1 : results_.size();
    if (std::ranges::find(finalists, i) != finalists.end()) continue;
    if (i == results_.size()) add_result({.config = finalist.config});
    Result& result = results_[i];
    result.final = {finalist.timing.seconds(), place, finalist.timing.by_size, finals_};
    result.packing = finalist.timing.packing;
    timed_sizes_ = finalist.timing.by_size;
    result.final_names_default = finalist.is_default;
    result.is_default = result.is_default || finalist.is_default;
    if (result.is_default) default_ = i;
    finalists.push_back(i);
  }
  std::ranges::stable_sort(finalists, {}, [&](size_t i) { return results_[i].seconds(); });
  return finalists;
}

bool Standing::displaces_winner(size_t later) const {
  if (settled_.empty()) return true;
  const Result& winner = results_[settled_.front()];
  const Seconds seconds = results_[later].seconds();
  return seconds < winner.seconds() && (!winner.trial || seconds < winner.trial->seconds);
}

Standing::Order Standing::order() const {
  Order later(results_.size() - settled_.size());
  std::iota(later.begin(), later.end(), settled_.size());
  std::ranges::stable_sort(later, {}, [&](size_t i) { return results_[i].seconds(); });
  if (settled_.empty()) return later;

  const auto behind = std::ranges::partition_point(later, [&](size_t i) { return displaces_winner(i); });
  const Order rest = interleave({settled_.begin() + 1, settled_.end()}, {behind, later.end()});
  Order order(later.begin(), behind);
  order.push_back(settled_.front());
  order.insert(order.end(), rest.begin(), rest.end());
  return order;
}

// Keeps the order within each, and takes the faster head. Not std::merge: a final leaves an order that
// is not sorted by time.
Standing::Order Standing::interleave(const Order& first, const Order& second) const {
  Order both;
  auto next = second.begin();
  for (const size_t i : first) {
    while (next != second.end() && results_[*next].seconds() < results_[i].seconds()) both.push_back(*next++);
    both.push_back(i);
  }
  both.insert(both.end(), next, second.end());
  return both;
}

void Standings::add(const Record& record, Place place) {
  if (const auto* trial = std::get_if<TrialRecord>(&record)) {
    Standing& standing = standing_of(trial->task, trial->target);
    if (const auto* timing = std::get_if<Timing>(&trial->outcome)) turn_to_sizes(standing, *timing);
    standing.add(*trial, place);
    kernels_.add(*trial);
    if (error_no_of(trial->outcome) == ErrorNo::kWrongAnswer)
      disqualify(standing, {trial->config, trial->binary, trial->space_version, place});
  } else if (const auto* final = std::get_if<FinalRecord>(&record)) {
    if (final->finalists.empty() && final->failed.empty()) return;
    Standing& standing = standing_of(final->task, final->target);
    if (!final->finalists.empty()) turn_to_sizes(standing, final->finalists.front().timing);
    for (const Config& config : final->failed)
      disqualify(standing, {config, "", final->space_version, place});
    standing.add(*final, place);
  } else if (const auto* run = std::get_if<RunRecord>(&record)) {
    begin_run(*run);
  } else if (const auto* model = std::get_if<ModelRecord>(&record)) {
    std::map<std::string, Config>& choices = in_place_[model->target];
    for (const auto& [key, config] : model->choices) {
      choices.erase(key);
      if (config.is_object()) choices.emplace(key, config);
    }
  }
}

std::map<std::string, Config> Standings::in_place(const std::string& target) const {
  const auto found = in_place_.find(target);
  return found != in_place_.end() ? found->second : std::map<std::string, Config>();
}

void Standings::turn_to_sizes(Standing& standing, const Timing& timing) {
  if (standing.timed_sizes_.empty() || are_timed_alike(standing.timed_sizes_, timing.by_size)) return;
  const std::pair key(standing.task(), standing.target());
  auto [other, end] = at_other_sizes_.equal_range(key);
  while (other != end && !are_timed_alike(other->second.timed_sizes_, timing.by_size)) ++other;
  if (other == end) other = at_other_sizes_.emplace(key, Standing(key.first, key.second));
  std::swap(standing, other->second);
  standing.admit(other->second.space_version());
  standing.inherited_ = standing.results_.size();
  for (const Disqualified& wrong : other->second.disqualified()) standing.disqualify(wrong);
}

void Standings::begin_run(const RunRecord& run) {
  kernels_.add(run);
  for (Standing& standing : standings_) {
    standing.inherited_ = standing.results_.size();
    if (const auto version = run.versions.find(standing.task()); version != run.versions.end())
      standing.set_space(version->second.outside, version->second.default_config);
  }
}

const Standing* Standings::find(const std::string& task, const std::string& target) const {
  const auto found = positions_.find({task, target});
  return found != positions_.end() ? &standings_[found->second] : nullptr;
}

const std::string* Standings::latest_kernel(const Standing& standing) const {
  return kernels_.present_key(standing.name(), standing.target());
}

bool Standings::is_superseded(const Standing& standing) const {
  const std::string* latest = latest_kernel(standing);
  return latest != nullptr && *latest != standing.task();
}

bool Standings::is_retired(const Standing& standing) const {
  const std::string* latest = latest_kernel(standing);
  return latest != nullptr && latest->empty();
}

Standing& Standings::standing_of(const std::string& task, const std::string& target) {
  const auto [found, is_new] = positions_.try_emplace({task, target}, standings_.size());
  if (!is_new) return standings_[found->second];
  Standing& standing = standings_.emplace_back(task, target);
  std::vector<size_t>& siblings = siblings_of(standing);
  if (!siblings.empty()) {
    for (const Disqualified& wrong : standings_[siblings.front()].disqualified()) standing.disqualify(wrong);
  }
  siblings.push_back(found->second);
  return standing;
}

std::vector<size_t>& Standings::siblings_of(const Standing& standing) {
  return siblings_[{standing.task(), std::string(chip_in(standing.target()))}];
}

void Standings::disqualify(const Standing& standing, const Disqualified& wrong) {
  for (const size_t sibling : siblings_of(standing)) standings_[sibling].disqualify(wrong);
}

}  // namespace autotune
