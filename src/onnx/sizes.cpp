#include "onnx/sizes.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "support/error.h"

namespace autotune::graph {
namespace {

// A few seconds' worth of building. Beyond it, the remaining sizes are all reported, at their plain bounds.
constexpr int64_t kMostValuesBuilt = 2'000'000;

// Equal for two builds whose contractions have the same shapes and counts.
Ints work_of(const Graph& graph) {
  Ints work;
  for (const Operation& node : graph.nodes) {
    if (!node.contracts()) continue;
    work.push_back(node.repeat);
    for (const ValueId input : node.inputs) {
      if (input == kAbsent || !graph[input].shape) continue;
      work = std::move(work) + upper_ends(*graph[input].shape);
    }
  }
  return work;
}

}  // namespace

const std::string& Sizes::name_at(const std::string& place, const std::string& family) {
  std::string& name = names_[place];
  if (name.empty()) name = fmt::format("{}_{}", family, ++family_counts_[family]);
  return name;
}

int64_t Sizes::take(const std::string& name, std::optional<int64_t> bound, std::string origin) {
  const auto earlier = std::ranges::find(taken_, name, &DataSize::name);
  if (earlier != taken_.end()) return earlier->value;
  if (choices_.limits.contains(name) && bound) bound = std::min(*bound, choices_.limits[name]);
  DataSize size{name, bound.value_or(1), bound ? DataSize::Source::kUpperBound : DataSize::Source::kGuess,
                std::move(origin)};
  if (choices_.pinned.contains(name)) {
    size.value = choices_.pinned[name];
  } else if (flags_.contains(name) && (choices_.obey_flags || !bound)) {
    if (bound && flags_[name] > *bound && !exceeded_) exceeded_ = size;
    size.value = flags_[name];
    size.source = DataSize::Source::kFlag;
  }
  taken_.push_back(std::move(size));
  return taken_.back().value;
}

Graph Sizes::build_with(Choices choices) {
  choices_ = std::move(choices);
  taken_.clear();
  Graph graph = build_();
  values_built_ += std::ssize(graph.values);
  return graph;
}

std::optional<Ints> Sizes::work_with(Choices choices) {
  try {
    return work_of(build_with(std::move(choices)));
  } catch (const InputError&) {
    return std::nullopt;  // the trial value leads down a branch that these inputs do not fit
  }
}

bool Sizes::can_probe() const { return values_built_ < kMostValuesBuilt; }

// The others are pinned, so that of a chain of filters only the last one counts.
bool Sizes::decides_work(const DataSize& size, const std::vector<DataSize>& all, const Ints& work) {
  if (!can_probe()) return true;
  SizeValues pinned;
  for (const DataSize& other : all) pinned[other.name] = other.value;
  pinned[size.name] = size.value == 2 ? 3 : 2;  // not 1, which broadcasts and is squeezed away
  return work_with({.pinned = std::move(pinned)}) != work;
}

// If the model keeps only the first hundred boxes, then a hundred do the same work as all of them.
int64_t Sizes::least_with_same_work(const DataSize& size, SizeValues limits, const Ints& work) {
  int64_t too_few = 0;
  int64_t enough = size.value;
  while (enough - too_few > 1 && can_probe()) {
    const int64_t middle = too_few + (enough - too_few) / 2;
    limits[size.name] = middle;
    (work_with({.limits = limits}) == work ? enough : too_few) = middle;
  }
  return enough;
}

Graph Sizes::settle(const SizeValues& flags, const std::function<Graph()>& build) {
  build_ = build;
  flags_ = flags;
  Graph graph = build_with({});
  if (taken_.empty()) return graph;

  const std::vector<DataSize> all = taken_;
  const Ints work = work_of(graph);
  SizeValues limits;
  std::set<std::string> deciding;
  for (const DataSize& size : all) {
    if (!decides_work(size, all, work)) continue;
    deciding.insert(size.name);
    if (size.source != DataSize::Source::kUpperBound) continue;
    const int64_t least = least_with_same_work(size, limits, work);
    if (least < size.value) limits[size.name] = least;
  }

  graph = build_with({.limits = limits, .obey_flags = true});
  if (exceeded_) {
    const auto& [name, bound, source, origin] = *exceeded_;
    throw InputError(
        fmt::format("--dim {}={}: the model allows at most {} ({})", name, flags.at(name), bound, origin),
        "give a smaller value, or leave the flag out");
  }
  for (DataSize size : taken_) {
    if (size.source == DataSize::Source::kFlag || deciding.contains(size.name))
      graph.data_sizes.push_back(std::move(size));
  }
  return graph;
}

}  // namespace autotune::graph
