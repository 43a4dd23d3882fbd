#include "onnx/graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "support/error.h"

namespace autotune::graph {
namespace {

template <typename T>
T attribute_of(const Operation& node, std::string_view name, std::optional<T> fallback,
               std::string_view kind) {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) {
    if (!fallback) throw InputError(fmt::format("attribute '{}' is missing", name));
    return std::move(*fallback);
  }
  const T* value = std::get_if<T>(&found->second);
  if (const auto* dims = std::get_if<Dims>(&found->second))
    throw NeedsFixedSize(fmt::format("its {} {} must be the same in every call", name, list_text(*dims)));
  if (value == nullptr) throw InputError(fmt::format("attribute '{}' should be {}", name, kind));
  return *value;
}

const Dims* formulas_in(const Operation& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  return found != node.attributes.end() ? std::get_if<Dims>(&found->second) : nullptr;
}

}  // namespace

Attribute dims_attribute(const Dims& dims) {
  return are_fixed(dims) ? Attribute(fixed(dims)) : Attribute(dims);
}
Attribute dim_attribute(const Dim& dim) {
  return dim.is_fixed() ? Attribute(dim.fixed()) : Attribute(Dims{dim});
}

std::optional<double> Value::scalar() const {
  if (!data || !shape || count_of(*shape) != 1) return std::nullopt;
  return data()->real(0);
}

int64_t Operation::integer(std::string_view attribute, std::optional<int64_t> fallback) const {
  return attribute_of(*this, attribute, fallback, "an integer");
}

double Operation::real(std::string_view attribute, std::optional<double> fallback) const {
  return attribute_of(*this, attribute, fallback, "a float");
}

std::string Operation::text(std::string_view attribute, std::optional<std::string> fallback) const {
  return attribute_of(*this, attribute, std::move(fallback), "a string");
}

Ints Operation::ints(std::string_view attribute, std::optional<Ints> fallback) const {
  return attribute_of(*this, attribute, std::move(fallback), "a list of integers");
}

Reals Operation::reals(std::string_view attribute, std::optional<Reals> fallback) const {
  return attribute_of(*this, attribute, std::move(fallback), "a list of floats");
}

Dim Operation::dim(std::string_view attribute) const {
  const Dims* formulas = formulas_in(*this, attribute);
  return formulas != nullptr ? formulas->at(0) : integer(attribute);
}

Dims Operation::dims(std::string_view attribute) const {
  const Dims* formulas = formulas_in(*this, attribute);
  return formulas != nullptr ? *formulas : dims_of(ints(attribute));
}

Operation operation_named(std::string_view op) {
  const size_t dot = op.rfind('.');
  if (dot == std::string_view::npos) return {.op = std::string(op)};
  return {.op = std::string(op.substr(dot + 1)), .domain = std::string(op.substr(0, dot))};
}

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId output : graph.outputs) needed[output] = true;
  const auto is_needed = [&](ValueId id) { return id != kAbsent && needed[id]; };
  std::vector<Operation> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!node->dynamic && std::ranges::none_of(node->outputs, is_needed)) continue;
    for (const ValueId input : node->inputs) {
      if (input != kAbsent) needed[input] = true;
    }
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
}

bool Operation::contracts() const {
  static const std::set<std::string, std::less<>> kOps = {
      "Conv",          "ConvTranspose", "ConvInteger", "QLinearConv", "DeformConv", "Gemm", "MatMul",
      "MatMulInteger", "QLinearMatMul", "Einsum",      "Attention",   "RNN",        "GRU",  "LSTM"};
  return domain.empty() ? kOps.contains(op) : op == "MatMulNBits" || op == "BlockMatMul";
}

bool Operation::reduces() const {
  return contracts() ||
         (domain.empty() && (op.starts_with("Reduce") || op.ends_with("Pool") || op.ends_with("Softmax") ||
                             op.ends_with("Normalization") || op == "LRN"));
}

}  // namespace autotune::graph
