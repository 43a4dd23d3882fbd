#include "tune/timed_binaries.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "task/source_names.h"

namespace autotune {

TimedBinaries::TimedBinaries(std::shared_ptr<const UserKernel> kernel) : kernel_(std::move(kernel)) {
  const SourceNames source = scan_names(*kernel_);
  const KnobVariables& variables = kernel_->space->variables();
  for (size_t v = 0; v < variables.names().size(); ++v) {
    if (source.words.contains(variables.names()[v]) &&
        std::ranges::count(named_knobs_, variables.knob_of(v)) == 0)
      named_knobs_.push_back(variables.knob_of(v));
  }
}

void TimedBinaries::add(const Point& point, const std::string& binary) {
  identities_.insert(identity_of(point, binary));
  if (kernel_) binaries_.insert_or_assign(point, binary);
}

bool TimedBinaries::repeats(const Point& point, const std::string& binary) const {
  return identities_.contains(identity_of(point, binary));
}

std::vector<std::string> TimedBinaries::idle_knobs() const {
  std::vector<std::string> names;
  for (const size_t knob : named_knobs_) {
    if (is_idle(knob)) names.push_back(kernel_->space->knobs()[knob].name);
  }
  return names;
}

std::string TimedBinaries::identity_of(const Point& point, const std::string& binary) const {
  std::string identity = binary;
  for (const size_t knob : named_knobs_) identity += fmt::format(" {}", point[knob]);
  return identity;
}

// A knob may matter only beside some values of the others, so one or two pairs show little.
bool TimedBinaries::is_idle(size_t knob) const {
  constexpr size_t kFewestPairs = 4;
  std::map<Point, const std::string*> by_other_knobs;
  for (const auto& [point, binary] : binaries_) {
    Point others = point;
    others[knob] = 0;
    if (*by_other_knobs.try_emplace(std::move(others), &binary).first->second != binary) return false;
  }
  const size_t pairs = binaries_.size() - by_other_knobs.size();
  return pairs >= kFewestPairs || (pairs > 0 && kernel_->space->knobs().size() == 1);
}

}  // namespace autotune
