#include "onnx/graph.h"

#include <fmt/core.h>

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
  if (value == nullptr) throw InputError(fmt::format("attribute '{}' should be {}", name, kind));
  return *value;
}

}  // namespace

std::optional<double> Value::scalar() const {
  if (!data || !shape || element_count(*shape) != 1) return std::nullopt;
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

bool Operation::contracts() const {
  static const std::set<std::string, std::less<>> kOps = {
      "Conv",          "ConvTranspose", "ConvInteger", "QLinearConv", "DeformConv", "Gemm", "MatMul",
      "MatMulInteger", "QLinearMatMul", "Einsum",      "Attention",   "RNN",        "GRU",  "LSTM"};
  return domain.empty() && kOps.contains(op);
}

bool Operation::reduces() const {
  return contracts() ||
         (domain.empty() && (op.starts_with("Reduce") || op.ends_with("Pool") || op.ends_with("Softmax") ||
                             op.ends_with("Normalization") || op == "LRN"));
}

}  // namespace autotune::graph
