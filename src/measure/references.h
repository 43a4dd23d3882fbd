// What each task's outputs should be: evaluated once on the host, and sent to each worker that lacks them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/reference.h"
#include "measure/stress_inputs.h"
#include "measure/worker_link.h"
#include "support/lru_cache.h"
#include "task/task.h"

namespace autotune {

class References {
 public:
  explicit References(int threads);

  // Evaluates the task's reference unless that has been done, which for a large task takes seconds.
  void prepare(const Task& task, const Target& device, const Deadline& deadline);
  // Makes sure that the device holds them. It may evict other buffers to do so.
  void upload(const Task& task, const Target& device, WorkerLink& link, const Deadline& deadline);
  // Makes a trial of a prepared task compare every output, on stress inputs too where Winograd may run.
  void add_checks(const Task& task, const Target& device, TrialRequest& request) const;

 private:
  // A tensor's values, by the key under which a device holds them.
  struct Upload {
    TensorId tensor = 0;
    BufferKey key = 0;
    Tolerance tolerance;  // of an output
  };
  struct Uploads {
    std::vector<Upload> outputs;
    std::optional<Upload> stress_image;
    std::optional<Upload> stress_output;
  };
  struct Values {
    TensorValues outputs;
    std::optional<StressCase> stress;
  };

  // Shared, since another strand may evict them during an upload.
  std::shared_ptr<const Values> values_of(const Task& task, const Target& device, const Deadline& deadline);

  int threads_;
  std::map<std::string, Uploads> uploads_;
  LruCache<std::string, std::shared_ptr<const Values>> values_;
};

}  // namespace autotune
