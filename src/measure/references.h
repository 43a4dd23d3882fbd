// What each task's outputs should be: evaluated once on the host, and sent to each worker that lacks them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/reference.h"
#include "measure/sampled_reference.h"
#include "measure/stress_inputs.h"
#include "measure/worker_link.h"
#include "support/lru_cache.h"
#include "task/task.h"

namespace autotune {

// A task of fixed shapes, or a ranged one at some sizes.
struct CheckedCall {
  std::string key;
  Compute compute;
  bool is_stressed = false;           // where Winograd may run, it is also checked on stress inputs
  std::optional<double> sample_cost;  // with one, only a sample of each output is compared
};

inline CheckedCall only_call_of(const Task& task) { return {task.key, task.compute, true}; }

class References {
 public:
  explicit References(int threads);

  // Evaluates the reference unless that has been done, which for a large task takes seconds.
  void prepare(const CheckedCall& call, const Target& device, const Deadline& deadline);
  // Makes sure that the device holds them. It may evict other buffers to do so.
  void upload(const CheckedCall& call, const Target& device, WorkerLink& link, const Deadline& deadline);
  // Makes a trial of a prepared call compare every output.
  void add_checks(const CheckedCall& call, const Target& device, TrialRequest& request) const;

 private:
  // A tensor's values, by the key under which a device holds them.
  struct Upload {
    TensorId tensor = 0;
    BufferKey key = 0;
    int64_t bytes = 0;
    Tolerance tolerance;     // of an output
    std::vector<Box> boxes;  // of a sample
  };
  struct Uploads {
    std::vector<Upload> outputs;
    std::optional<Upload> stress_image;
    std::optional<Upload> stress_output;
  };
  struct Values {
    std::map<TensorId, Sample> outputs;  // those that have elements; with no boxes if they are whole
    std::optional<StressCase> stress;
  };

  Values evaluate(const CheckedCall& call, const Target& device, const Deadline& deadline) const;
  // Shared, since another strand may evict them during an upload.
  std::shared_ptr<const Values> values_of(const CheckedCall& call, const Target& device,
                                          const Deadline& deadline);

  int threads_;
  std::map<std::string, Uploads> uploads_;
  LruCache<std::string, std::shared_ptr<const Values>> values_;
};

}  // namespace autotune
