#include "parts/met_tasks.h"

#include <algorithm>
#include <bit>

#include "model/extraction.h"
#include "workload/workload_file.h"

namespace autotune::parts {
namespace {

// Beyond so many, only a new extreme is kept.
constexpr size_t kMostSamples = 256;

// With ranges that just hold the calls, and their quartiles as the typical sizes.
std::vector<Task> tasks_at(const Piece& piece, const DecidingInputs& deciding, SizePattern pattern,
                           const std::set<Sample>& samples) {
  std::vector<Ints> met(pattern.sizes.size());
  for (const Sample& sample : samples) {
    const Ints values = pattern.sizes_in(sample).value_or(Ints());
    for (size_t size = 0; size < values.size(); ++size) met[size].push_back(values[size]);
  }
  TypicalSizes typical;
  for (size_t size = 0; size < met.size(); ++size) {
    Ints& values = met[size];
    std::ranges::sort(values);
    pattern.sizes[size] = {values.front(), values.back()};
    const std::set quartiles{values[values.size() / 4], values[values.size() * 3 / 4]};
    typical[size_name(size)].assign(quartiles.begin(), quartiles.end());
  }
  graph::Graph graph = graph_for(piece, deciding, pattern);
  graph.typical = std::move(typical);
  return merged_tasks(partition(graph, Layout::kChannelsLast).groups);
}

}  // namespace

bool MetTasks::Calls::add(const Sample& sample) {
  if (samples.empty()) least = most = sample.numbers;
  bool is_extreme = false;
  for (size_t i = 0; i < least.size(); ++i) {
    is_extreme |= sample.numbers[i] < least[i] || sample.numbers[i] > most[i];
    least[i] = std::min(least[i], sample.numbers[i]);
    most[i] = std::max(most[i], sample.numbers[i]);
  }
  const bool is_kept = (is_extreme || samples.size() < kMostSamples) && samples.insert(sample).second;
  return is_kept && (is_extreme || std::has_single_bit(samples.size()));
}

void MetTasks::note(const Piece& piece, const DecidingInputs& deciding, const SizePattern& pattern,
                    const Sample& sample) {
  const std::scoped_lock lock(mutex_);
  const size_t position = std::ranges::find(pieces_, &piece) - pieces_.begin();
  if (position == pieces_.size()) pieces_.push_back(&piece);
  Calls& calls = calls_[{position, sample.form}];
  if (!calls.add(sample)) return;
  calls.tasks = tasks_at(piece, deciding, pattern, calls.samples);
  has_changed_ = true;
}

void MetTasks::forget(const Piece& piece) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(calls_, [&](const auto& entry) { return pieces_[entry.first.first] == &piece; });
}

void MetTasks::write_if_changed(const std::function<void(Workload)>& write) {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(has_changed_, false)) return;
  Json spellings = Json::array();
  for (const auto& [place, calls] : calls_) {
    for (const Task& task : calls.tasks) {
      Json spelling = to_json(task);
      spelling.erase("name");  // reading them gives names that are distinct among all the pieces
      spellings.push_back(std::move(spelling));
    }
  }
  if (!spellings.as_array().empty())
    write(workload_from_json(Json::object({{"tasks", spellings}}), "the tasks met"));
}

}  // namespace autotune::parts
