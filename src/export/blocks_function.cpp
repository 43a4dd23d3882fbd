#include "export/blocks_function.h"

#include <fmt/core.h>

#include "export/c_text.h"
#include "export/size_interface.h"

namespace autotune::exported {
namespace {

constexpr const char* kBlocksFunction = R"(@STRUCT@#define @MACRO@_SIZES_BUFFER @BUFFER@
static const autotune_range @PREFIX@_ranges[] = @RANGES@;
static inline const autotune_range* @PREFIX@_blocks(const @PREFIX@_sizes* sizes, size_t blocks[@MACRO@_LAUNCHES]) {
  int64_t v[@ROWS@];
  for (int i = 0; @PREFIX@_ranges[i].name != NULL; ++i) {
    v[i] = ((const int64_t*)sizes)[i];
    if (v[i] < @PREFIX@_ranges[i].least || v[i] > @PREFIX@_ranges[i].most) return &@PREFIX@_ranges[i];
  }
@STATEMENTS@  return NULL;
}
)";

std::string formula_in_c(const FormulaRow& row) {
  constexpr const char* kByOperation[] = {"",
                                          "{c}",
                                          "{a} + {b} * {c}",
                                          "{a} * {b}",
                                          "{b} > 1 ? {a} / {b} - ({a} % {b} < 0) : {a}",
                                          "{b} > 1 ? ({a} % {b} + {b}) % {b} : 0",
                                          "{a} < {b} ? {a} : {b}",
                                          "{a} > {b} ? {a} : {b}",
                                          "{a} >= 0",
                                          "{a} ? {b} : v[{c}]"};
  return fmt::format(fmt::runtime(kByOperation[static_cast<size_t>(row.op)]),
                     fmt::arg("a", fmt::format("v[{}]", row.a)), fmt::arg("b", fmt::format("v[{}]", row.b)),
                     fmt::arg("c", row.c));
}

}  // namespace

std::string blocks_function(const std::string& prefix, const Plan& plan) {
  const Sizing& sizing = plan.sizing;
  std::string statements;
  for (size_t row = sizing.sizes.size(); row < sizing.formulas.size(); ++row)
    statements += fmt::format("  v[{}] = {};\n", row, formula_in_c(sizing.formulas[row]));
  for (size_t i = 0; i < plan.call.size(); ++i) {
    const Launch& launch = plan.call[i];
    statements += launch.actual_items ? fmt::format("  blocks[{0}] = v[{1}] > 0 ? (size_t)v[{1}] : 0;\n", i,
                                                    *launch.actual_items)
                                      : fmt::format("  blocks[{}] = {};\n", i, launch.grid.x);
  }
  return filled_in(kBlocksFunction, {{"STRUCT", sizes_struct(prefix, sizing)},
                                     {"PREFIX", prefix},
                                     {"MACRO", upper_case(prefix)},
                                     {"BUFFER", std::to_string(sizing.buffer.value())},
                                     {"RANGES", ranges_literal(sizing)},
                                     {"ROWS", std::to_string(sizing.formulas.size())},
                                     {"STATEMENTS", statements}});
}

}  // namespace autotune::exported
