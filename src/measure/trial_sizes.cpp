#include "measure/trial_sizes.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/sizes.h"
#include "ir/sizes_text.h"
#include "measure/integer_stress.h"
#include "measure/sampled_reference.h"

namespace autotune {
namespace {

constexpr double kWeightOfTypical = 0.8;
constexpr double kMostFlopsOfLongest = 2e9;  // some 10 ms on a few cores
constexpr int kDrawsForAnyWork = 4096;
constexpr size_t kMostTypical = 6;
constexpr size_t kMostSizesWithCorners = 4;

// Of a reference: some 10 ms. Large weights raise it, as they make even the least call dear.
constexpr double kCheapReference = 3e6;
constexpr double kMostForWeights = 16e6;
constexpr double kMultipleOfLeastCall = 4;

// Every combination, or if those are too many, an even choice of them. Other sizes stand in mid-range.
std::vector<SizeValues> typical_combinations(const OpenSizes& sizes, const TypicalSizes& typical) {
  std::vector<SizeValues> all{sizes_along(sizes, 0.5)};
  bool has_any = false;
  for (const OpenSize& size : sizes) {
    const auto values = typical.find(size.name);
    if (values == typical.end() || values->second.empty()) continue;
    has_any = true;
    std::vector<SizeValues> more;
    for (SizeValues each : all) {
      for (const int64_t value : values->second) {
        each[size.name] = value;
        more.push_back(each);
      }
    }
    std::ranges::sort(more);
    all.clear();
    const size_t kept = std::min(more.size(), kMostTypical);
    for (size_t i = 0; i < kept; ++i)
      all.push_back(more[i * (more.size() - 1) / std::max<size_t>(kept - 1, 1)]);
  }
  return has_any ? all : std::vector<SizeValues>();
}

SizeTime untimed(const Task& task, const Dim& work, const SizeValues& values) {
  return {values, work.at(values), task.operations.at(values)};
}

SizeValues with_size(SizeValues values, const std::string& name, int64_t value) {
  values[name] = value;
  return values;
}

// The widest range at its upper end, and the others low. The longest rows meet the caches as no others do.
SizeValues longest_rows(const OpenSizes& sizes) {
  const OpenSize& widest = *std::ranges::max_element(
      sizes, {}, [](const OpenSize& size) { return size.range.most - size.range.least; });
  return with_size(sizes_along(sizes, kUsualShares.front()), widest.name, widest.range.most);
}

std::vector<SizeValues> ends_and_corners(const OpenSizes& sizes) {
  const SizeValues ones = sizes_along(sizes, 0);
  const SizeValues middle = sizes_along(sizes, 0.4);
  SizeValues least;
  for (const auto& [name, range] : sizes) least[name] = range.least;
  std::vector<SizeValues> all{least, ones, sizes_along(sizes, 1)};
  for (size_t i = 0; i < sizes.size(); ++i) {
    const auto& [name, range] = sizes[i];
    if (range.least == 0) all.push_back(with_size(middle, name, 0));
    if (i < kMostSizesWithCorners) all.push_back(with_size(ones, name, range.most));
  }
  return all;
}

// Only one size at a time is large, which keeps the call short.
SizeValues odd_sizes_for(const OpenSizes& sizes, std::optional<size_t> large, Random& random) {
  SizeValues values;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const auto& [name, range] = sizes[i];
    const double share = (i == large ? 0.55 : 0.1) + 0.35 * random.uniform();
    values[name] = std::min(sizes_along({sizes[i]}, share).at(name) | 1, range.most);
  }
  return values;
}

int64_t longest_sum_at(const TrialSize& size) {
  int64_t longest = 0;
  for (const Stage& stage : size.call.compute.stages)
    longest = std::max(longest, volume(stage.reduce).fixed());
  return longest;
}

// The least call that does something is compared in full, whatever that costs.
void choose_how_to_check(TrialSizes& all) {
  std::optional<double> most;
  TrialSize* stressed = nullptr;
  TrialSize* longest = nullptr;
  for (TrialSize& size : all) {
    if (size.at.work <= 0) continue;
    const double cost = reference_cost(size.call.compute);
    if (!most) {
      most = std::clamp(kMultipleOfLeastCall * cost, kCheapReference, kMostForWeights);
    } else if (cost > *most) {
      size.call.sample_cost = kCheapReference;
    }
    if (!size.call.sample_cost && !size.turn) stressed = &size;
    if (!size.turn && (longest == nullptr || longest_sum_at(size) > longest_sum_at(*longest)))
      longest = &size;
  }
  if (stressed == nullptr) return;
  stressed->call.is_stressed = true;
  // Whether integers overflow depends on how many are summed.
  if (longest_sum_at(*longest) > longest_sum_at(*stressed) && sums_integers(longest->call.compute))
    longest->call.is_stressed = true;
}

}  // namespace

std::vector<SizeTime> timed_sizes(const Task& task) {
  const OpenSizes sizes = sizes_of(task.compute);
  if (sizes.empty()) return {};
  const Dim work = work_of(task.compute);
  std::vector<SizeTime> times;
  const auto add = [&](std::vector<SizeValues> group, double weight) {
    std::erase_if(group, [&](const SizeValues& values) { return work.at(values) <= 0; });
    for (const SizeValues& values : group) {
      auto known = std::ranges::find(times, values, &SizeTime::sizes);
      if (known == times.end()) known = times.insert(known, untimed(task, work, values));
      known->weight += weight / static_cast<double>(group.size());
    }
  };
  std::vector<SizeValues> usual = usual_sizes(sizes);
  if (const SizeValues longest = longest_rows(sizes); task.operations.at(longest) <= kMostFlopsOfLongest)
    usual.push_back(longest);
  add(usual, 1 - kWeightOfTypical);
  add(typical_combinations(sizes, task.typical), kWeightOfTypical);
  if (times.empty()) add(ends_and_corners(sizes), 1);
  Random random(hash_bytes(task.key));
  for (int draw = 0; times.empty() && draw < kDrawsForAnyWork; ++draw) {
    SizeValues values;
    for (const auto& [name, range] : sizes) values[name] = random.between(range.least, range.most);
    add({values}, 1);
  }
  if (times.empty())
    throw InputError(
        fmt::format("task \"{}\": it has nothing to calculate at any size that was tried", task.name),
        "narrow its ranges, or list a size that has work as \"typical\"");
  double total = 0;
  for (const SizeTime& time : times) total += time.weight;
  for (SizeTime& time : times) time.weight /= total;
  std::ranges::stable_sort(times, {}, &SizeTime::work);
  return times;
}

TrialSizes trial_sizes(const Task& task) {
  const OpenSizes sizes = sizes_of(task.compute);
  if (sizes.empty()) return {};
  const Dim work = work_of(task.compute);
  TrialSizes all;
  const auto add = [&](const SizeTime& at, std::optional<int> turn = std::nullopt) {
    const auto covers = [&](const TrialSize& other) {
      return other.at.sizes == at.sizes && (!other.turn || other.turn == turn);
    };
    if (std::ranges::any_of(all, covers)) return;
    all.push_back({at, {task.key + " at " + sizes_text(at.sizes), at_sizes(task.compute, at.sizes)}, turn});
  };
  for (const SizeTime& time : timed_sizes(task)) add(time);
  for (const SizeValues& values : ends_and_corners(sizes)) add(untimed(task, work, values));
  Random random(hash_bytes(task.key));
  for (int turn = 0; turn < kOddTurns; ++turn) {
    add(untimed(task, work, odd_sizes_for(sizes, std::nullopt, random)), turn);
    add(untimed(task, work, odd_sizes_for(sizes, turn % sizes.size(), random)), turn);
  }
  std::ranges::stable_sort(all, {}, [](const TrialSize& size) { return size.at.work; });
  choose_how_to_check(all);
  return all;
}

}  // namespace autotune
