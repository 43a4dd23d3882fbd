#include "report/pruner.h"

#include <algorithm>
#include <filesystem>

#include "log/intervals.h"
#include "log/tvm/records.h"
#include "support/hash.h"
#include "support/text.h"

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
  if (standing.best() == nullptr && standing.last_failure()) kept.insert(*standing.last_failure());
  for (const Disqualified& wrong : standing.disqualified()) kept.insert(wrong.place);
  const std::vector<const Result*> ranking = standing.ranking();
  for (const WorkInterval& interval : intervals_of(ranking)) keep_whole(*interval.result, kept);
  for (const Result* result : ranking) {
    keep_whole(*result, kept);
    if (result->trial && --keep == 0) break;
  }
  // Users count trial lines, so the default's stays only if no final line gives its time.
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
  const auto same_interval = [](const WorkInterval& a, const WorkInterval& b) {
    return a.least_work == b.least_work && a.result->config == b.result->config;
  };
  if (!std::ranges::equal(intervals_of(before.ranking()), intervals_of(after->ranking()), same_interval))
    return false;
  return after->default_seconds() == before.default_seconds() &&
         (before.best() == nullptr || after->best()->config == before.best()->config);
}

}  // namespace

void Pruner::add(Place place, const LogLine& line) {
  if (is_results(line.format)) {
    throw InputError("T4 results and cache files are single documents, so no lines of them can be kept",
                     "\"autotune best FILE --json\" gives their winners, and \"--learn-from FILE\" takes "
                     "them as they are");
  }
  if (line.kind == LineKind::kUnfinished) return;
  if (line.format == LogFormat::kConsole)
    throw InputError("console output has no records to keep", "name the log that TVM wrote");
  has_tvm_lines_ = has_tvm_lines_ || line.format != LogFormat::kOurs;
  if (line.tvm_task != nullptr) {
    add_tvm_trial(place, line);
    return;
  }
  StoredLine& stored = lines_.emplace_back(StoredLine{place, std::string(line.text)});
  if (!line.record) {
    stored.role = line.kind == LineKind::kUnreadable ? Role::kUnread
                  : line.kind == LineKind::kComment  ? Role::kComment
                                                     : Role::kForeign;
    return;
  }
  if (const auto* trial = std::get_if<TrialRecord>(&*line.record)) {
    stored.role = Role::kTrial;
    stored.owner = owner_of(trial->task, trial->target);
    for (const auto& [path, hash] : trial->reads) first_readers_.try_emplace({stored.owner, path}, place);
  } else if (const auto* final = std::get_if<FinalRecord>(&*line.record)) {
    stored.role = Role::kFinal;
    stored.owner = owner_of(final->task, final->target);
  } else if (std::holds_alternative<ModelRecord>(*line.record)) {
    stored.role = Role::kModel;
  } else {
    stored.role = std::holds_alternative<RunRecord>(*line.record) ? Role::kRun : Role::kEnd;
  }
}

void Pruner::add_tvm_trial(Place place, const LogLine& line) {
  const auto* timing = std::get_if<Timing>(&std::get<TrialRecord>(line.record.value()).outcome);
  if (timing == nullptr) {
    ++tvm_failures_;
    return;
  }
  lines_.push_back({place, std::string(line.text), Role::kTvmTrial});
  for (const uint64_t slot : line.tvm_task->slots) tvm_slots_[slot].emplace_back(timing->seconds(), place);
}

void Pruner::keep_tvm_winners(int64_t keep, Places& kept) const {
  for (auto [slot, rivals] : tvm_slots_) {
    std::ranges::sort(rivals);
    rivals.resize(std::min(keep, std::ssize(rivals)));
    for (const auto& rival : rivals) kept.insert(rival.second);
  }
}

int64_t Pruner::trials() const {
  return tvm_failures_ +
         std::ranges::count_if(lines_, [](const StoredLine& line) { return line.is_trial(); });
}

Excerpt Pruner::prune(const Standings& standings, int64_t keep, bool keeps_comments) const {
  std::vector<const Standing*> all;
  for (const Standing& standing : standings.all()) all.push_back(&standing);
  Places kept;
  for (const auto& [file, place] : first_readers_) kept.insert(place);
  kept = choose(all, keep, std::move(kept));
  for (const StoredLine& line : lines_) {
    if (line.role == Role::kForeign || (line.role == Role::kUnread && !has_tvm_lines_) ||
        (line.role == Role::kComment && keeps_comments))
      kept.insert(line.place);
  }
  keep_tvm_winners(keep, kept);
  return excerpt_of(kept, !has_tvm_lines_);
}

Excerpt Pruner::winners(const std::vector<const Standing*>& standings) const {
  Places kept = choose(standings, 1);
  keep_tvm_winners(1, kept);
  return excerpt_of(kept, false);
}

FileKind Pruner::file_kind(const Excerpt& excerpt, const Logs& logs) const {
  const auto includes = [this, &excerpt, &logs](const ExistingFile& file) {
    size_t all_bytes = 0;
    for (const StoredLine& line : lines_) all_bytes += line.text.size() + 1;
    const std::optional<std::string> text = read_file_of_at_most(file.path, all_bytes);
    return text && has_selection(*text, logs, *text == excerpt.text);
  };
  return {.noun = "excerpt of a log", .includes = includes, .is_stamped = true};
}

// A copy of a tuner's log, whole or as it once was, leaves no line out and is no selection.
bool Pruner::has_selection(std::string_view text, const Logs& logs, bool may_be_whole) const {
  std::optional<Place> last;
  bool has_gap = false;
  for (const StoredLine& line : lines_) {
    std::string_view rest = text;
    // What came through a pipe may have come from this very file.
    const std::string& source = logs.paths[line.place.log];
    if (text.empty() || take_line(rest) != line.text || source == "-" ||
        !std::filesystem::is_regular_file(source))
      continue;
    has_gap |= line.place.line > (last && last->log == line.place.log ? last->line : 0) + 1;
    last = line.place;
    text = rest;
  }
  return text.empty() && (has_gap || may_be_whole);
}

Pruner::Places Pruner::choose(std::vector<const Standing*> standings, int64_t keep, Places kept) const {
  std::set<uint64_t> ours;
  for (const StoredLine& line : lines_) ours.insert(line.owner);
  std::erase_if(standings,
                [&](const Standing* each) { return !ours.contains(owner_of(each->task(), each->target())); });
  for (const Standing* standing : standings) keep_best(*standing, keep, kept);
  for (const StoredLine& line : lines_) {
    if (line.role == Role::kModel) kept.insert(line.place);
  }
  add_run_lines(kept);

  // Among many finals that overlap in part, a dropped line can be what decided. Such a task stays whole.
  const Standings after = replay(kept);
  std::set<uint64_t> changed;
  for (const Standing* before : standings) {
    if (!same_result(*before, after.find(before->task(), before->target()))) {
      changed.insert(owner_of(before->task(), before->target()));
    }
  }
  for (const StoredLine& line : lines_) {
    if (changed.contains(line.owner)) kept.insert(line.place);
  }
  add_run_lines(kept);
  return kept;
}

// The run line that each kept record came under, and the last one; and their end lines.
void Pruner::add_run_lines(Places& kept) const {
  std::optional<Place> run;
  for (const StoredLine& line : lines_) {
    if (line.role == Role::kRun) run = line.place;
    if (run && kept.contains(line.place)) kept.insert(*run);
  }
  if (run) kept.insert(*run);

  bool in_kept_run = false;
  for (const StoredLine& line : lines_) {
    if (line.role == Role::kRun) in_kept_run = kept.contains(line.place);
    if (line.role == Role::kEnd && in_kept_run) kept.insert(line.place);
  }
}

Standings Pruner::replay(const Places& kept) const {
  Standings standings;
  for (const StoredLine& line : lines_) {
    if (!kept.contains(line.place)) continue;
    if (const std::optional<Record> record = parse_line(line.text).record) standings.add(*record, line.place);
  }
  return standings;
}

// A torn line may share its place with a record.
Excerpt Pruner::excerpt_of(const Places& kept, bool has_unread_lines) const {
  Excerpt excerpt;
  for (const StoredLine& line : lines_) {
    if (!kept.contains(line.place) || (line.role == Role::kUnread && !has_unread_lines)) continue;
    excerpt.text.append(line.text).push_back('\n');
    ++excerpt.lines;
    if (line.is_trial()) ++excerpt.trials;
  }
  return excerpt;
}

}  // namespace autotune
