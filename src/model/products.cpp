#include "model/products.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "onnx/einsum.h"
#include "support/error.h"
#include "support/text.h"
#include "task/dim_spelling.h"

namespace autotune::graph {
namespace {

bool swaps_last_two(const Operation* node) {
  if (node == nullptr || !node->is("Transpose") || !node->has("perm")) return false;
  const Ints perm = node->ints("perm");
  if (perm.size() < 2) return false;
  Ints swapped(perm.size());
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped[perm.size() - 2], swapped.back());
  return perm == swapped;
}

struct Matrices {
  ValueId value = kAbsent;
  bool transposed = false;
  Shape batch;
  Dim rows = 1;  // as multiplied, not as stored
  Dim columns = 1;
};

// A vector is one row.
Matrices matrices_of(Anchor& anchor, const Dataflow& flow, const Operation& reader, ValueId value,
                     bool transposed) {
  Shape shape = flow.shape(value);
  if (shape.empty()) throw InputError("an operand is a scalar");
  if (shape.size() == 1) return {.value = value, .columns = shape[0]};
  Matrices matrices{
      value, transposed, {shape.begin(), shape.end() - 2}, shape[shape.size() - 2], shape.back()};
  if (transposed) std::swap(matrices.rows, matrices.columns);
  if (const Operation* transpose = flow.producer(value); swaps_last_two(transpose)) {
    matrices.value = transpose->input(0);
    matrices.transposed = !transposed;
    if (flow.sole_reader(value) == &reader && reader.input(2) != value) anchor.cover(*transpose);
  }
  return matrices;
}

// Of two extents that a call must make equal, though they may be spelled differently.
Dim plainer_of(const Dim& a, const Dim& b) { return b.is_fixed() ? b : a; }

void set_batches(Anchor& anchor, Matrices& a, Matrices& b) {
  const size_t rank = std::max(a.batch.size(), b.batch.size());
  for (Shape* batch : {&a.batch, &b.batch}) batch->insert(batch->begin(), rank - batch->size(), 1);
  for (size_t d = 0; d < rank; ++d) {
    if (a.batch[d] != 1 && b.batch[d] != 1) a.batch[d] = b.batch[d] = plainer_of(a.batch[d], b.batch[d]);
  }
  // Neighbouring matrices of A that meet the same B are one taller matrix.
  while (!a.transposed && !b.batch.empty() && b.batch.back() == 1) {
    a.rows *= a.batch.back();
    a.batch.pop_back();
    b.batch.pop_back();
  }
  if (a.batch == b.batch && are_fixed(a.batch)) {
    anchor.spelling.set("batch", spelling_of(count_of(a.batch)));
  } else {
    anchor.spelling.set("batch_a", spelling_of(a.batch)).set("batch_b", spelling_of(b.batch));
  }
}

// Names alpha * product + beta * C as an epilogue, in which a constant operand stands for its factor too.
void add_gemm_terms(Anchor& anchor, const Dataflow& flow, const Operation& gemm) {
  const double beta = gemm.real("beta");
  const ValueId c = beta == 0 ? kAbsent : gemm.input(2);
  const double outer = c == kAbsent || flow[c].constant ? 1 : beta;
  const double inner = gemm.real("alpha") / outer;
  EpilogueSpelling& epilogue = anchor.epilogue;
  if (!epilogue.covers_factor && inner != 1) epilogue.add(affine_step(inner, 0));
  if (c == kAbsent) return;

  const Shape& shape = flow.shape(c);
  const Shape& whole = flow.shape(gemm.output(0));
  const bool one_row = shape.empty() || count_of(shape) == shape.back();
  if (one_row && (flow[c].constant || shape != whole)) {
    anchor.operands.push_back({c, Shape{whole.back()}});
    epilogue.add_bias(flow[c].constant);
  } else {
    anchor.operands.push_back({c, whole});
    epilogue.add("add");
  }
  if (outer != 1) epilogue.add(affine_step(outer, 0));
}

// One index for each dimension. Those of an ellipsis are numbered from its end, since that is how they align.
std::vector<std::string> indices_of(const std::string& term, const Shape& shape) {
  const int64_t unnamed = std::ssize(shape) - std::ssize(term) + std::ranges::count(term, '.');
  std::vector<std::string> indices;
  for (const char label : term) {
    if (label != '.') indices.emplace_back(1, label);
    for (int64_t left = unnamed; label == '.' && left > 0; --left)
      indices.push_back(fmt::format("d{}", left));
  }
  if (indices.size() != shape.size()) throw InputError("its equation does not fit its tensors");
  return indices;
}

using Extents = std::map<std::string, Dim>;

std::string access_text(std::string_view tensor, const std::string& term, const Shape& shape,
                        const Extents& extents) {
  std::vector<std::string> indices = indices_of(term, shape);
  for (size_t i = 0; i < indices.size(); ++i) {
    const auto extent = extents.find(indices[i]);
    if (extent == extents.end() || (shape[i] == 1 && extent->second != 1)) indices[i] = "0";  // broadcast
  }
  return fmt::format("{}[{}]", tensor, joined(indices, ","));
}

}  // namespace

Anchor matmul_of(const Dataflow& flow, const Operation& node) {
  Anchor anchor;
  const ValueId right = node.input(1);
  Matrices a = matrices_of(anchor, flow, node, node.input(0), node.integer("transA", 0) != 0);
  Matrices b = matrices_of(anchor, flow, node, right, node.integer("transB", 0) != 0);
  const bool has_columns = flow.shape(right).size() > 1;

  anchor.spelling = Json::object({{"op", "matmul"}});
  set_batches(anchor, a, b);
  anchor.spelling.set("m", spelling_of(a.rows)).set("n", spelling_of(has_columns ? b.columns : Dim(1)));
  anchor.spelling.set("k", spelling_of(plainer_of(a.columns, has_columns ? b.rows : b.columns)));
  anchor.spelling.set("transpose_a", a.transposed).set("transpose_b", b.transposed);
  anchor.spelling.set("constant_a", flow[a.value].constant).set("constant_b", flow[b.value].constant);
  anchor.operands = {{a.value}, {b.value}};
  if (has_columns) anchor.channels = Channels::kLast;
  anchor.epilogue.covers_factor = has_columns && flow[b.value].constant;
  if (node.is("Gemm")) add_gemm_terms(anchor, flow, node);
  return anchor;
}

bool sums_over_an_index(const Operation& einsum) {
  const Equation equation = equation_of(einsum);
  return std::ranges::any_of(equation.inputs, [&](const std::string& term) {
    return term.find_first_not_of(equation.output) != std::string::npos;
  });
}

Anchor einsum_of(const Dataflow& flow, const Operation& einsum) {
  const Equation equation = equation_of(einsum);
  if (equation.inputs.size() != einsum.inputs.size())
    throw InputError("its equation does not fit its tensors");
  Extents extents;
  for (size_t i = 0; i < einsum.inputs.size(); ++i) {
    const Shape& shape = flow.shape(einsum.inputs[i]);
    const std::vector<std::string> indices = indices_of(equation.inputs[i], shape);
    for (size_t d = 0; d < shape.size(); ++d) {
      Dim& extent = extents.try_emplace(indices[d], 1).first->second;
      if (shape[d] != 1) extent = extent == 1 ? shape[d] : plainer_of(extent, shape[d]);
    }
  }
  Json spelled_extents = Json::object();
  for (const auto& [index, extent] : extents) spelled_extents.set(index, spelling_of(extent));

  Anchor anchor;
  std::vector<std::string> factors;
  std::vector<std::string> constants;
  for (size_t i = 0; i < einsum.inputs.size(); ++i) {
    const ValueId input = einsum.inputs[i];
    const std::string name = fmt::format("X{}", i);
    factors.push_back(access_text(name, equation.inputs[i], flow.shape(input), extents));
    if (flow[input].constant) constants.push_back(name);
    anchor.operands.push_back({input});
  }
  const std::string result = access_text("Out", equation.output, flow.shape(einsum.output(0)), extents);
  anchor.spelling = Json::object({{"op", "compute"},
                                  {"expression", result + " += " + joined(factors, " * ")},
                                  {"extents", spelled_extents},
                                  {"constants", constants}});
  return anchor;
}

}  // namespace autotune::graph
