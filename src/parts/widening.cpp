#include "parts/widening.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "parts/piece.h"
#include "support/text.h"

namespace autotune::parts {
namespace {

bool depends_on_type(const graph::SourceNode& node) {
  return has(node.op, "uantize") ||
         is_among(node.op, {"BitCast", "CastLike", "EyeLike", "Range", "Pack", "Unpack", "IsInf", "Mod"});
}

bool only_moves(const graph::SourceNode& node) {
  return has(node.op, "Gather") || has(node.op, "Scatter") ||
         is_among(node.op, {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout", "Transpose",
                            "Concat", "Split", "Slice", "Expand", "Tile", "Shape", "Size"});
}

class Widener {
 public:
  explicit Widener(graph::SourceGraph& graph) : graph_(graph) {}

  void widen() && {
    for (graph::SourceNode& node : std::exchange(graph_.nodes, {})) add(std::move(node));
    for (const std::string& output : graph_.outputs) narrow(output);
  }

 private:
  static std::string wide_name(const std::string& name) { return own_name(name + " in float32"); }

  bool is_float16(const std::string& name) const {
    return !name.empty() && graph_.declared.at(name).type == DType::kFloat16;
  }

  // A table or a cache is moved as it is. What was calculated moves unrounded, and so still equals itself.
  bool should_widen(const graph::SourceNode& node) const {
    auto halves = node.inputs | std::views::filter([&](const std::string& name) { return is_float16(name); });
    if (halves.empty() || depends_on_type(node)) return false;
    return !only_moves(node) ||
           std::ranges::all_of(halves, [&](const std::string& name) { return calculated_.contains(name); });
  }

  void add(graph::SourceNode node) {
    const bool widens = should_widen(node);
    for (std::string& input : node.inputs) {
      if (!is_float16(input)) continue;
      widens ? void(input = wide(input)) : narrow(input);
    }
    for (std::string& output : node.outputs) {
      if (!widens || node.op == "Cast" || !is_float16(output)) continue;
      calculated_.insert(output);
      output = wide_name(output);
    }
    graph_.nodes.push_back(std::move(node));
  }

  std::string wide(const std::string& name) {
    if (!calculated_.contains(name) && converted_.insert(name).second)
      add_cast(name + " widened", name, wide_name(name), DType::kFloat32);
    return wide_name(name);
  }

  void narrow(const std::string& name) {
    if (calculated_.contains(name) && converted_.insert(name).second)
      add_cast(name + " rounded", wide_name(name), name, DType::kFloat16);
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
  std::set<std::string> calculated_;  // in float32
  std::set<std::string> converted_;   // to the type that they were not made in
};

}  // namespace

void widen_float16(graph::SourceGraph& graph) { Widener(graph).widen(); }

}  // namespace autotune::parts
