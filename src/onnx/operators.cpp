#include "onnx/operators.h"

#include <algorithm>
#include <unordered_map>

namespace autotune::graph {
namespace {

// The flattener and the upgrade turn these into others, or into nothing.
OperatorRows replaced_operators() {
  return {
      {"Constant",
       "sparse_value value value_float value_floats value_int value_ints value_string value_strings"},
      {"ConstantOfShape", "value"},
      {"CastLike", "round_mode saturate"},
      {"If", "else_branch then_branch"},
      {"Loop", "body"},
      {"Scan",
       "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions"},
      {"SequenceAt"},
      {"SequenceConstruct"},
      {"SequenceEmpty", "dtype"},
      {"SequenceErase"},
      {"SequenceInsert"},
      {"SequenceLength"},
      {"SplitToSequence", "axis keepdims"},
      {"ConcatFromSequence", "axis new_axis"},
      {"Scatter", "axis"},
      {"Upsample", "mode=nearest|linear|bilinear"},
      {"SimplifiedLayerNormalization", "axis epsilon stash_type"},
      {"com.microsoft.QuantizeLinear", "axis"},
      {"com.microsoft.DequantizeLinear", "axis"},
  };
}

// They always become other operators or constants.
constexpr std::string_view kRunWithoutDefinition[] = {"CastLike",
                                                      "Constant",
                                                      "ConstantOfShape",
                                                      "Scatter",
                                                      "Shape",
                                                      "SimplifiedLayerNormalization",
                                                      "Size",
                                                      "Upsample",
                                                      "com.microsoft.QuantizeLinear",
                                                      "com.microsoft.DequantizeLinear"};

const std::unordered_map<std::string_view, OperatorRow>& operator_table() {
  static const auto kRows = [] {
    std::unordered_map<std::string_view, OperatorRow> rows;
    for (const auto family : {replaced_operators,      elementwise_operators,  activation_operators,
                              reshape_operators,       layout_operators,       resize_operators,
                              indexing_operators,      window_operators,       reduction_operators,
                              normalization_operators, product_operators,      block_operators,
                              trigonometric_operators, bitwise_operators,      pattern_operators,
                              scan_operators,          scatter_operators,      sorting_operators,
                              sampling_operators,      region_operators,       lp_operators,
                              signal_operators,        attention_operators,    transformer_operators,
                              multi_head_operators,    group_query_operators,  attention_part_operators,
                              recurrent_operators,     recurrence_operators,   expansion_operators,
                              formula_operators,       quantization_operators, packed_operators,
                              integer_operators,       qlinear_operators}) {
      for (const OperatorRow& row : family())
        expect(rows.emplace(row.op, row).second, "an operator has two rows");
    }
    return rows;
  }();
  return kRows;
}

bool is_internal(std::string_view op) { return op.starts_with("autotune."); }

// Removes it from the text, with its separator.
std::string_view take_word(std::string_view& text, char separator) {
  const std::string_view word = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(word.size() + 1, text.size()));
  return word;
}

void check_mode(const std::string& name, const Attribute& value, std::string_view modes) {
  const auto* number = std::get_if<int64_t>(&value);
  const auto* text = std::get_if<std::string>(&value);
  require(number != nullptr || text != nullptr, "attribute '{}' should be one of {}", name, modes);
  const std::string mode = text != nullptr ? *text : std::to_string(*number);
  for (std::string_view rest = modes; !rest.empty();) {
    if (take_word(rest, '|') == mode) return;
  }
  throw InputError(fmt::format("its {} '{}' is unknown", name, mode),
                   fmt::format("export the model with one of {}", modes));
}

bool is_taken(Takes takes, DType dtype) {
  switch (takes) {
    case Takes::kAny: return true;
    case Takes::kNumbers: return dtype != DType::kBool;
    case Takes::kFloats: return is_float(dtype);
    case Takes::kIntegers: return is_integer(dtype);
    case Takes::kBools: return dtype == DType::kBool;
  }
  bug("unknown set of types");
}

}  // namespace

OperatorRow expanded(std::string_view op, std::string attributes, OperatorRow::Infer infer,
                     OperatorRow::Expand expand) {
  return {
      .op = op, .attributes = std::move(attributes), .infer = std::move(infer), .expand = std::move(expand)};
}

OperatorRow expanded_openly(std::string_view op, std::string attributes, OperatorRow::Infer infer,
                            OperatorRow::Expand expand) {
  OperatorRow row = expanded(op, std::move(attributes), std::move(infer), std::move(expand));
  row.is_fenced = false;
  return row;
}

const OperatorRow* row_for(const Operation& node) {
  const auto found = operator_table().find(node.qualified_op());
  const bool is_in_its_domain = node.op.find('.') == std::string::npos;
  if (!is_in_its_domain || found == operator_table().end()) return nullptr;
  return is_internal(found->first) && node.part_of.empty() ? nullptr : &found->second;
}

std::vector<std::string_view> runnable_operators() {
  std::vector<std::string_view> ops(std::begin(kRunWithoutDefinition), std::end(kRunWithoutDefinition));
  for (const auto& [op, row] : operator_table()) {
    if ((row.define || row.expand) && !is_internal(op)) ops.push_back(op);
  }
  return ops;
}

void check_attribute(const OperatorRow& row, const std::string& name, const Attribute& value) {
  std::vector<std::string_view> known;
  for (std::string_view rest = row.attributes; !rest.empty();) {
    std::string_view modes = take_word(rest, ' ');
    known.push_back(take_word(modes, '='));
    if (known.back() != name) continue;
    if (!modes.empty()) check_mode(name, value, modes);
    return;
  }
  throw InputError(fmt::format("its attribute '{}' is unknown", name),
                   fmt::format("export the model without it; {} has {}", row.op,
                               known.empty() ? "no attributes" : fmt::format("{}", fmt::join(known, ", "))));
}

bool has_definition(const Operation& node) {
  const OperatorRow* row = row_for(node);
  return row != nullptr && row->define;
}

void define(const Definition& op) {
  const OperatorRow& row = *row_for(op.node);
  bool has_elements = false;
  for (size_t i = 0; i < op.results.size(); ++i) has_elements |= op.wants(i);
  if (!has_elements) return;
  require(op.results[0] != nullptr, "its first output has no name");
  if (row.infer) {  // else it has no inputs
    const DType type = op.input(0)->dtype;
    require(is_taken(row.takes, type), "it is not defined for {}", name_of(type));
  }
  row.define(op);
}

}  // namespace autotune::graph
