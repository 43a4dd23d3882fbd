// What each task's outputs should be: evaluated once on the host, and sent to each worker that lacks them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/reference.h"
#include "measure/worker_link.h"
#include "support/lru_cache.h"
#include "task/task.h"

namespace autotune {

class References {
 public:
  explicit References(int threads);

  // Evaluates the task's reference unless that has been done, which for a large task takes seconds.
  void prepare(const Task& task, const Deadline& deadline);
  // Makes sure that the device holds them. It may evict other buffers to do so.
  void upload(const Task& task, WorkerLink& link, const Deadline& deadline);
  // Makes a plan of a prepared task compare every output.
  void add_checks(const Task& task, Plan& plan);

 private:
  struct Expected {
    TensorId output = 0;
    BufferKey key = 0;
    Tolerance tolerance;
  };

  // Shared, since another strand may evict them during an upload.
  std::shared_ptr<const TensorValues> values_of(const Task& task, const Deadline& deadline);

  int threads_;
  std::map<std::string, std::vector<Expected>> expected_;  // by task key
  LruCache<std::string, std::shared_ptr<const TensorValues>> values_;
};

}  // namespace autotune
