// A piece as several that run one after another: parts of ours, and between them nodes that the host runs.
#pragma once

#include <memory>
#include <vector>

#include "parts/host.h"

namespace autotune::parts {

class Chain final : public Runner {
 public:
  // `depth` counts the chains that it is within.
  Chain(const Piece& piece, const Reasons& excluded, Host& host, int depth);

  void run(const Call& call) override;

 private:
  struct Link {
    std::unique_ptr<Runner> runner;
    std::vector<size_t> inputs;  // positions among the values
    std::vector<size_t> outputs;
    std::vector<size_t> last_read;
  };
  struct Value {
    graph::ElementType type;
    std::optional<size_t> output;  // of the whole
  };

  std::vector<Value> values_;  // the first are the inputs of the whole
  std::vector<Link> links_;
};

}  // namespace autotune::parts
