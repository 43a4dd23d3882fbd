#include "report/pruner.h"

#include <algorithm>

#include "support/hash.h"

namespace autotune {
namespace {

uint64_t owner_of(const std::string& task, const std::string& target) {
  return hash_combine(hash_bytes(task), hash_bytes(target));
}

void keep_whole(const Result& result, std::set<Place>& kept) {
  if (result.trial) kept.insert(result.trial->place);
  if (result.final) kept.insert(result.final->place);
}

void keep_best(const Standing& standing, int64_t keep, std::set<Place>& kept) {
  if (standing.best() == nullptr) kept.insert(*standing.last_failure());
  for (const Result* result : standing.ranking()) {
    keep_whole(*result, kept);
    if (result->trial && --keep == 0) break;
  }
  // Users count trial lines, so the default's stays only if no final line can speak for it.
  if (const Result* untuned = standing.default_result()) {
    if (untuned->final_names_default) {
      kept.insert(untuned->final->place);
    } else {
      keep_whole(*untuned, kept);
    }
  }
}

bool same_result(const Standing& before, const Standing* after) {
  if (after == nullptr || after->best_seconds() != before.best_seconds()) return false;
  return after->default_seconds() == before.default_seconds() &&
         (before.best() == nullptr || after->best()->config == before.best()->config);
}

}  // namespace

void Pruner::add(Place place, const LogLine& line) {
  if (line.kind == LineKind::kUnfinished) return;
  Line& stored = lines_.emplace_back(Line{place, std::string(line.text)});
  if (!line.record) return;
  if (const auto* trial = std::get_if<TrialRecord>(&*line.record)) {
    stored.role = Role::kTrial;
    stored.owner = owner_of(trial->task, trial->target);
  } else if (const auto* final = std::get_if<FinalRecord>(&*line.record)) {
    stored.role = Role::kFinal;
    stored.owner = owner_of(final->task, final->target);
  } else {
    stored.role = std::holds_alternative<RunRecord>(*line.record) ? Role::kRun : Role::kEnd;
  }
}

int64_t Pruner::trials() const { return std::ranges::count(lines_, Role::kTrial, &Line::role); }

Excerpt Pruner::prune(const Standings& standings, int64_t keep) const {
  std::vector<const Standing*> all;
  for (const Standing& standing : standings.all()) all.push_back(&standing);
  Places kept = choose(all, keep);
  for (const Line& line : lines_) {
    if (line.role == Role::kUnread) kept.insert(line.place);
  }
  return excerpt_of(kept);
}

Excerpt Pruner::winners(const std::vector<const Standing*>& standings) const {
  return excerpt_of(choose(standings, 1));
}

Pruner::Places Pruner::choose(const std::vector<const Standing*>& standings, int64_t keep) const {
  Places kept;
  for (const Standing* standing : standings) keep_best(*standing, keep, kept);
  add_run_lines(kept);

  // Among many finals that overlap in part, a dropped line can be what decided. Such a task stays whole.
  const Standings after = replay(kept);
  std::set<uint64_t> changed;
  for (const Standing* before : standings) {
    if (!same_result(*before, after.find(before->task(), before->target()))) {
      changed.insert(owner_of(before->task(), before->target()));
    }
  }
  for (const Line& line : lines_) {
    if (changed.contains(line.owner)) kept.insert(line.place);
  }
  add_run_lines(kept);
  return kept;
}

// The run line that each kept record came under, and the last one; and their end lines.
void Pruner::add_run_lines(Places& kept) const {
  std::optional<Place> run;
  for (const Line& line : lines_) {
    if (line.role == Role::kRun) run = line.place;
    if (run && kept.contains(line.place)) kept.insert(*run);
  }
  if (run) kept.insert(*run);

  bool in_kept_run = false;
  for (const Line& line : lines_) {
    if (line.role == Role::kRun) in_kept_run = kept.contains(line.place);
    if (line.role == Role::kEnd && in_kept_run) kept.insert(line.place);
  }
}

Standings Pruner::replay(const Places& kept) const {
  Standings standings;
  for (const Line& line : lines_) {
    if (kept.contains(line.place)) standings.add(*parse_line(line.text).record, line.place);
  }
  return standings;
}

Excerpt Pruner::excerpt_of(const Places& kept) const {
  Excerpt excerpt;
  for (const Line& line : lines_) {
    if (!kept.contains(line.place)) continue;
    excerpt.text.append(line.text).push_back('\n');
    ++excerpt.lines;
    if (line.role == Role::kTrial) ++excerpt.trials;
  }
  return excerpt;
}

}  // namespace autotune
