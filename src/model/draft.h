// A group in the making. It starts from an anchor, the nodes that hold the reduction, and then grows.
#pragma once

#include <set>

#include "model/partition.h"

namespace autotune::graph {

// The dimension of the group's output, as the model has it, that per-channel operands follow.
enum class Channels : uint8_t { kNone, kSecond, kLast };

struct Draft : Group {
  Json spelling;  // of the task, without the epilogue
  Json::Array epilogue;
  Channels channels = Channels::kNone;
  // The positions of the operands into which a per-channel factor, and a per-channel term, can still fold.
  std::optional<size_t> open_scale;
  std::optional<size_t> open_bias;

  // The node's result becomes the group's.
  void cover(const Node& node) {
    nodes.push_back(&node);
    output = node.output(0);
  }

  void add_step(Json step) {
    epilogue.push_back(std::move(step));
    open_scale = open_bias = std::nullopt;
  }

  void add_step(std::string_view name, Operand operand) {
    add_step(name);
    if (name == "bias") operand.kind = Operand::Kind::kBias;
    if (name == "add" || name == "mul") operand.kind = Operand::Kind::kLikeOutput;
    operands.push_back(std::move(operand));
  }

  // Nothing folds into or through a scale or a bias that is not constant.
  void add_scale(Operand scale, bool constant = true) {
    add_step("scale", std::move(scale));
    if (constant) open_scale = operands.size() - 1;
  }

  void add_bias(Operand bias, bool constant = true) {
    const std::optional<size_t> scale = open_scale;
    add_step("bias", std::move(bias));
    if (!constant) return;
    open_scale = scale;
    open_bias = operands.size() - 1;
  }
};

inline Json affine_step(double alpha, double beta) {
  return Json::object({{"op", "affine"}, {"alpha", alpha}, {"beta", beta}});
}

// The nodes that belong to some group.
using Claimed = std::set<const Node*>;

}  // namespace autotune::graph
