// What each task's outputs should be: evaluated once on the host, and sent to each worker that lacks them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "measure/stress_inputs.h"
#include "measure/worker_link.h"
#include "support/lru_cache.h"
#include "task/task.h"

namespace autotune {

// A task of fixed shapes, or a ranged one at some sizes.
struct CheckedCall {
  std::string key;
  Compute compute;
  bool is_stressed = false;           // it is also checked on whatever stress inputs suit it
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
    DType dtype = DType::kFloat32;
    Check check;  // of an output, but for the buffers
  };
  struct CallUploads {
    std::string what;
    std::vector<Upload> inputs;
    std::vector<Upload> outputs;
  };
  // In both, the first call is the one on the test data.
  using Uploads = std::vector<CallUploads>;
  using Values = std::vector<CheckedData>;

  Values evaluate(const CheckedCall& call, const Target& device, const Deadline& deadline) const;
  // Shared, since another strand may evict them during an upload.
  std::shared_ptr<const Values> values_of(const CheckedCall& call, const Target& device,
                                          const Deadline& deadline);

  int threads_;
  std::map<std::string, Uploads> uploads_;
  LruCache<std::string, std::shared_ptr<const Values>> values_;
};

}  // namespace autotune
