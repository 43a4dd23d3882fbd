// How much of a model its tasks are, so that no sum over them passes for more than it is.
//
// A workload of version 1 admits no further field, so this travels as labelled lines in its `description`.
// Every release reads such a workload, and copies the lines into its log.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/json.h"

namespace autotune {

using NodeCounts = std::map<std::string, int64_t>;  // by operator

// Each of its texts is one line.
struct ModelScope {
  std::vector<std::string> refusals;  // why `run` does not take the model
  std::string cure;
  NodeCounts left_out;   // the nodes that are unknown, or hold a reduction and are in no task
  NodeCounts quantized;  // only from earlier versions: the nodes for which a float task stands in
  int64_t glue = 0;      // kernels, among them those of `left_out`. Unknown if the model is refused
  std::vector<std::string> size_flags;  // that bound its open dimensions, such as "--dim tokens=1..512"

  bool runs() const { return refusals.empty(); }
  // Whether the tasks are kernels that the model will run.
  bool estimates_latency() const { return runs() && quantized.empty(); }
};

// To be appended to a description.
std::string description_lines(const ModelScope& scope);
// Nothing for a workload that was not extracted from a model, or was by a release that did not say.
std::optional<ModelScope> scope_in(std::string_view description);

// Whether `run` takes the model, and if not, why. Whole lines.
std::string verdict_text(const ModelScope& scope);
// Such as "3 kernels of glue, with 1 ArgMax". Empty if the tasks are the whole model.
std::string omissions_text(const ModelScope& scope);
// The sentences that go with a sum over the tasks, which is their `subject`. Empty if none is needed.
std::string caveat_text(const ModelScope& scope, std::string_view subject);
Json to_json(const ModelScope& scope);

}  // namespace autotune
