#include "model/pending_constants.h"

#include <utility>

#include "support/interrupt.h"

namespace autotune::model {

void PendingConstants::add(ArrayId array, std::vector<ArrayId> sources, std::function<void()> fill) {
  jobs_.emplace(array, Job{added_++, std::move(sources), std::move(fill)});
}

void PendingConstants::fill(std::vector<ArrayId> arrays) {
  std::map<size_t, std::function<void()>> due;
  while (!arrays.empty()) {
    const auto [first, last] = jobs_.equal_range(arrays.back());
    arrays.pop_back();
    for (auto entry = first; entry != last; entry = jobs_.erase(entry)) {
      Job& job = entry->second;
      arrays.insert(arrays.end(), job.sources.begin(), job.sources.end());
      due.emplace(job.position, std::move(job.fill));
    }
  }
  for (const auto& entry : due) {
    throw_if_interrupted();
    entry.second();
  }
}

void PendingConstants::fill_all() {
  std::vector<ArrayId> arrays;
  for (const auto& entry : jobs_) arrays.push_back(entry.first);
  fill(std::move(arrays));
}

}  // namespace autotune::model
