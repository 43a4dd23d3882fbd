#include "model/constant_budget.h"

#include <fmt/core.h>

#include "support/error.h"
#include "support/text.h"
#include "support/units.h"
#include "target/host.h"

namespace autotune::model {
namespace {

// A weight may be widened, transposed and scaled, each into a copy of its own.
constexpr double kCopiesOfWeights = 8;
// Or it may be the product of two thin matrices.
constexpr double kOperationsPerByte = 10'000;

int64_t bytes_of(const graph::Value& value) {
  return stored_bytes(value.type, graph::element_count(value.shape.value()));
}

}  // namespace

ConstantBudget::ConstantBudget(const graph::Graph& graph) : memory_(static_cast<double>(usable_memory())) {
  for (const graph::Value& value : graph.values) {
    if (!value.data || value.is_fill) continue;
    most_calculated_ += kCopiesOfWeights * static_cast<double>(bytes_of(value));
    most_operations_ += kOperationsPerByte * static_cast<double>(bytes_of(value));
  }
}

void ConstantBudget::read(const graph::Value& value) {
  value.is_fill ? calculate(value.name, bytes_of(value)) : hold(value.name, bytes_of(value), 0);
}

void ConstantBudget::calculate(const std::string& name, int64_t bytes, double working_bytes) {
  calculated_ += static_cast<double>(bytes);
  if (calculated_ > most_calculated_) {
    throw InputError(
        fmt::format("with '{}' the constants that the model calculates take {}, and the most is {}",
                    printable(name), format_bytes(calculated_), format_bytes(most_calculated_)),
        "give it smaller shapes, or export it with those constants as inputs");
  }
  hold(name, bytes, working_bytes);
}

void ConstantBudget::work(const std::string& name, double operations) {
  operations_ += operations;
  if (operations_ <= most_operations_) return;
  throw InputError(
      fmt::format(
          "with '{}' the model's constants take {:.2g} operations to calculate, and the most is {:.2g}",
          printable(name), operations_, most_operations_),
      "give it smaller shapes, or export it with those constants folded");
}

void ConstantBudget::hold(const std::string& name, int64_t bytes, double working_bytes) {
  held_ += static_cast<double>(bytes);
  if (held_ + working_bytes <= memory_) return;
  throw InputError(fmt::format("with '{}' the model's constants need {} of memory, and there is only {}",
                               printable(name), format_bytes(held_ + working_bytes), format_bytes(memory_)),
                   "give it smaller shapes, or use a machine with more memory");
}

}  // namespace autotune::model
