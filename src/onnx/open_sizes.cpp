#include "onnx/open_sizes.h"

#include <algorithm>
#include <cctype>

#include "support/text.h"

namespace autotune::graph {
namespace {

std::string origin_of_size(const Graph& graph, const OpenSize& size) {
  for (const auto& [scalar, input] : graph.scalar_sizes) {
    if (scalar == size)
      return fmt::format("{} is the value of input '{}'", size.name, graph[graph.inputs[input]].name);
  }
  for (const ValueId id : graph.inputs) {
    const Shape shape = graph[id].shape.value_or(Shape{});
    const auto axis = std::ranges::find(shape, Dim(size));
    if (axis == shape.end()) continue;
    return fmt::format("{} is axis {} of input '{}', from {} to {}", size.name, axis - shape.begin(),
                       graph[id].name, size.range.least, size.range.most);
  }
  bug("a size is no axis of an input");
}

}  // namespace

std::string size_name(std::string_view text) {
  constexpr size_t kLongestStem = 48;
  std::string name(text.substr(0, kLongestStem));
  std::ranges::replace_if(name, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  const bool needs_prefix = name.empty() || std::isalpha(name[0]) == 0 ||
                            is_among(name, {"min", "max", "and", "or", "not", "if", "else"});
  return needs_prefix ? "dim_" + name : name;
}

std::string unused_size_name(std::string_view text, const OpenSizes& taken) {
  const std::string stem = size_name(text);
  std::string name = stem;
  for (int count = 2; std::ranges::count(taken, name, &OpenSize::name) > 0; ++count)
    name = fmt::format("{}_{}", stem, count);
  return name;
}

std::string origins_text(const Graph& graph, const Expr& formula) {
  std::vector<std::string> parts;
  for (const OpenSize& size : sizes_of(formula)) parts.push_back(origin_of_size(graph, size));
  return joined(parts, "; ");
}

std::optional<OpenSize> plain_size(const Dim& extent) {
  const OpenSizes sizes = sizes_of(extent);
  return sizes.size() == 1 && extent == Dim(sizes[0]) ? std::optional(sizes[0]) : std::nullopt;
}

}  // namespace autotune::graph
