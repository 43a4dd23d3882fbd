#include "parts/widening.h"

#include <algorithm>
#include <set>
#include <utility>

#include "support/text.h"

namespace autotune::parts {
namespace {

// It moves elements, or its meaning depends on their type.
bool keeps_float16(const graph::SourceNode& node) {
  return has(node.op, "Gather") || has(node.op, "Scatter") || has(node.op, "uantize") ||
         is_among(node.op, {"Reshape", "Flatten",  "Squeeze", "Unsqueeze", "Identity", "Dropout", "Transpose",
                            "Concat",  "Split",    "Slice",   "Expand",    "Tile",     "Shape",   "Size",
                            "BitCast", "CastLike", "EyeLike", "Range",     "Pack",     "Unpack"});
}

class Widener {
 public:
  explicit Widener(graph::SourceGraph& graph) : graph_(graph) {}

  void widen() && {
    for (graph::SourceNode& node : std::exchange(graph_.nodes, {})) add(std::move(node));
    for (const std::string& output : graph_.outputs) narrow(output);
  }

 private:
  // A host's names are C strings, so none of them holds a zero.
  static std::string wide_name(const std::string& name) { return name + " in float32" + '\0'; }

  bool is_float16(const std::string& name) const {
    return !name.empty() && graph_.declared.at(name).type == DType::kFloat16;
  }

  void add(graph::SourceNode node) {
    const bool widens = !keeps_float16(node) &&
                        std::ranges::any_of(node.inputs, [&](const auto& name) { return is_float16(name); });
    for (std::string& input : node.inputs) {
      if (!is_float16(input)) continue;
      widens ? void(input = wide(input)) : narrow(input);
    }
    for (std::string& output : node.outputs) {
      if (!widens || node.op == "Cast" || !is_float16(output)) continue;
      has_wide_.insert(output);
      only_wide_.insert(output);
      output = wide_name(output);
    }
    graph_.nodes.push_back(std::move(node));
  }

  std::string wide(const std::string& name) {
    if (has_wide_.insert(name).second) add_cast(name + " widened", name, wide_name(name), DType::kFloat32);
    return wide_name(name);
  }

  void narrow(const std::string& name) {
    if (only_wide_.erase(name) > 0) add_cast(name + " rounded", wide_name(name), name, DType::kFloat16);
  }

  void add_cast(const std::string& name, const std::string& from, const std::string& to,
                graph::ElementType type) {
    graph_.nodes.push_back({.op = "Cast",
                            .name = name,
                            .inputs = {from},
                            .outputs = {to},
                            .attributes = {{"to", {graph::Attribute(type.number())}}}});
  }

  graph::SourceGraph& graph_;
  std::set<std::string> has_wide_;
  std::set<std::string> only_wide_;
};

}  // namespace

void widen_float16(graph::SourceGraph& graph) { Widener(graph).widen(); }

}  // namespace autotune::parts
