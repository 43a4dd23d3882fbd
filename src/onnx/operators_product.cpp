// Matrix products and other contractions, and the layers that are made of them.

#include <algorithm>
#include <cmath>
#include <map>

#include "onnx/cache_products.h"
#include "onnx/dequantized_weights.h"
#include "onnx/einsum.h"
#include "onnx/open_extents.h"
#include "onnx/operators.h"
#include "ops/matmul.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

void require_product(SizeChecks& op, const Dim& depth_of_b, const Dims& a, const Dims& b) {
  if (a.back() == depth_of_b) return;
  op.require_equal(a.back(), depth_of_b,
                   fmt::format("the shapes {} and {} cannot be multiplied", list_text(a), list_text(b)));
}

// In the type that the operands are calculated in. A vector is a row of A, or a column of B.
FieldPtr matrix_product(const Definition& op, bool transpose_a, bool transpose_b) {
  op.require_one_type();
  const DType dtype = arithmetic_type(op.dtype());
  if (op.input(0)->elements() == 0) return uniform(op.node.name, op.shape(), dtype, constant(0, dtype));
  Shape a = op.input(0)->shape;
  Shape b = op.input(1)->shape;
  if (b.size() == 1) b.push_back(1);
  const size_t rank = std::max<size_t>({a.size(), b.size(), 3});
  for (Shape* shape : {&a, &b}) shape->insert(shape->begin(), rank - shape->size(), 1);
  MatmulSpec spec{.batch = {},
                  .m = a[rank - (transpose_a ? 1 : 2)],
                  .n = b[rank - (transpose_b ? 2 : 1)],
                  .k = a[rank - (transpose_a ? 2 : 1)],
                  .transpose_a = transpose_a,
                  .transpose_b = transpose_b,
                  .dtype = dtype};
  // The two may spell one extent differently.
  b[rank - (transpose_b ? 1 : 2)] = spec.k;
  for (size_t d = 0; d + 2 < rank; ++d) {
    require(a[d] == b[d] || a[d] == 1 || b[d] == 1 || std::min(a[d].most(), b[d].most()) > 1,
            "it cannot stretch an open extent of its batch");
    if (a[d] != 1 && b[d] != 1) b[d] = a[d];
    spec.batch.push_back({a[d], b[d]});
  }
  const FieldPtr second = op.input(1),
                 respelled = count_of(b) == second->elements() ? second : reshaped(second, b);
  return op.run(compute_of(spec), {op.input(0), respelled}, op.shape());
}

bool is_matmul_worth_expanding(const Graph& graph, const Operation& matmul) {
  return has_dequantized_weights(graph, matmul) || would_copy_cache(graph, matmul);
}

void expand_matmul(Expansion& op) {
  has_dequantized_weights(op.graph(), op.node) ? expand_dequantized_product(op) : expand_cache_product(op);
}

void infer_gemm(Inference& op) {
  Dims a = op.shape(0, 1);
  Dims b = op.shape(1, 2, 2);
  if (a.size() == 1) op.node.attributes.erase("transA");
  if (op.settle_integer("transA", 0) != 0) std::swap(a.back(), a[a.size() - 2]);
  if (op.settle_integer("transB", 0) != 0) std::ranges::reverse(b);
  op.settle_real("alpha", 1);
  op.settle_real("beta", 1);
  require_product(op, b[0], a, b);
  const Dims shape = part_of(a, 0, std::ssize(a) - 1) + Dims{b[1]};
  if (op.has(2)) require_stretches_to(op, op.shape(2), shape, "its bias is larger than its product");
  op.yield(shape);
}

void define_gemm(const Definition& op) {
  const double alpha = op.node.real("alpha"), beta = op.node.real("beta");
  const FieldPtr product = matrix_product(op, op.node.integer("transA") != 0, op.node.integer("transB") != 0);
  const bool is_exact = is_float(op.dtype()) || (alpha == std::floor(alpha) && beta == std::floor(beta));
  const DType dtype = is_exact ? product->dtype : DType::kFloat64;
  op.yield([=, c = beta != 0 ? op.optional_input(2) : nullptr](const Indices& i) {
    const Expr scaled = cast(product->at(i), dtype) * constant(alpha, dtype);
    return c != nullptr ? scaled + cast(broadcast_at(*c, i), dtype) * constant(beta, dtype) : scaled;
  });
}

// An Einsum's index for each dimension of its tensors: a letter, or -1, -2... from the end of an ellipsis.
struct EinsumIndices {
  std::vector<Ints> inputs;
  Ints output;
  std::map<int64_t, Dim> extents;
};

Ints labels_of(const std::string& term, int64_t ellipsis_rank) {
  Ints labels;
  for (const char letter : term) {
    if (letter != '.') labels.push_back(static_cast<unsigned char>(letter));
    for (int64_t left = ellipsis_rank; letter == '.' && left > 0; --left) labels.push_back(-left);
  }
  return labels;
}

EinsumIndices einsum_indices(const Operation& node, const std::vector<Dims>& shapes, SizeChecks& checks) {
  const Equation equation = equation_of(node);
  require(equation.inputs.size() == shapes.size(), "its equation does not fit its inputs");
  EinsumIndices indices;
  int64_t widest = 0;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const std::string& term = equation.inputs[i];
    const int64_t spare = has(term, ".") ? std::ssize(shapes[i]) - std::ssize(term) + 1 : 0;
    widest = std::max(widest, spare);
    const Ints& labels = indices.inputs.emplace_back(labels_of(term, spare));
    require(labels.size() == shapes[i].size(), "a term of its equation does not fit {} dimensions",
            shapes[i].size());
    for (size_t d = 0; d < labels.size(); ++d) {
      Dim& extent = indices.extents.try_emplace(labels[d], 1).first->second;
      extent = checks.broadcast({extent}, {shapes[i][d]})[0];
      checks.require_equal(shapes[i][std::ranges::find(labels, labels[d]) - labels.begin()], shapes[i][d],
                           "it takes the diagonal of two axes that differ in extent");
    }
  }
  indices.output = labels_of(equation.output, widest);
  for (const int64_t label : indices.output) {
    require(indices.extents.contains(label), "no input has the output's index '{}'",
            static_cast<char>(label));
    require(std::ranges::count(indices.output, label) == 1, "its output has an index twice");
  }
  return indices;
}

// Of a node that has been inferred.
EinsumIndices einsum_indices(const Operation& node, const std::vector<Dims>& shapes) {
  SizeChecks already_made;
  return einsum_indices(node, shapes, already_made);
}

void infer_einsum(Inference& op) {
  std::vector<Dims> shapes;
  for (size_t i = 0; i < op.node.inputs.size(); ++i) shapes.push_back(op.shape(i));
  const EinsumIndices indices = einsum_indices(op.node, shapes, op);
  Dims shape;
  for (const int64_t label : indices.output) shape.push_back(indices.extents.at(label));
  op.yield(shape);
}

void define_einsum(const Definition& op) {
  op.require_one_type();
  std::vector<Dims> shapes;
  for (const FieldPtr& input : op.inputs) shapes.push_back(input->shape);
  const EinsumIndices indices = einsum_indices(op.node, shapes);
  Ints labels = indices.output;  // and then those that are summed over
  Shape steps;
  for (const auto& [label, extent] : indices.extents) {
    if (std::ranges::count(labels, label) > 0) continue;
    labels.push_back(label);
    steps.push_back(extent);
  }
  if (count_of(steps) == 0)
    return op.yield(uniform(op.node.name, op.shape(), op.dtype(), constant(0, op.dtype())));
  const auto term = [inputs = op.inputs, indices, labels](const Indices& point) {
    Expr product;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Indices own;
      for (const int64_t label : indices.inputs[i])
        own.push_back(point[std::ranges::find(labels, label) - labels.begin()]);
      product = product ? product * broadcast_at(*inputs[i], own) : broadcast_at(*inputs[i], own);
    }
    return product;
  };
  if (steps.empty()) return op.yield(term);
  count_of(op.shape() + steps);
  for (const FieldPtr& input : op.inputs) op.store.store_unless_view(*input);
  op.yield(op.store.reduce(op.node.name, op.shape(), steps, Reduction::kSum,
                           [&](const Indices& place, const Indices& step) { return term(place + step); }));
}

std::vector<EinsumStep> einsum_steps(const Operation& node, const auto& values) {
  std::vector<Dims> shapes;
  for (const ValueId input : node.inputs) shapes.push_back(values[input].shape.value());
  std::map<char, double> extents{{'.', 1}};
  const EinsumIndices indices = einsum_indices(node, shapes);
  for (const auto& [label, extent] : indices.extents)
    extents.try_emplace(label < 0 ? '.' : static_cast<char>(label), 1).first->second *= real(extent.most());
  return cheaper_steps(equation_of(node), extents);
}

void expand_einsum(Expansion& op) {
  const ElementType type = op.type(op.input(0));
  Expansion::Ids operands;
  for (size_t i = 0; i < op.node.inputs.size(); ++i) {
    require(op.type(op.input(i)) == type, "its inputs differ in type");
    operands.push_back(op.cast(op.input(i), arithmetic_type(type.dtype())));
  }
  for (const EinsumStep& step : einsum_steps(op.node, op)) {
    Expansion::Ids inputs;
    for (const size_t operand : step.operands) inputs.push_back(operands[operand]);
    operands.push_back(op.apply("Einsum", inputs, {{"equation", step.equation.text()}}));
  }
  op.yield(operands.back());
}

bool is_cheaper_in_steps(const Graph& graph, const Operation& einsum) {
  return einsum.part_of != "Einsum" && !einsum_steps(einsum, graph).empty();
}

void infer_grouped_matmul(Inference& op) {
  const Dims x = op.shape(0, 2, 2), groups = op.shape(2, 2, 2);
  Dims weights = op.shape(1, 3, 3);
  if (op.settle_integer("transB", 0) != 0) std::swap(weights[1], weights[2]);
  require_product(op, weights[1], x, weights);
  op.require_equal(x[0], groups[0], fmt::format("it has indices for {} of {} rows", groups[0], x[0]));
  if (op.has(3))
    op.require_same_shape({weights[0], weights[2]}, op.shape(3), "its bias does not fit its weights");
  op.yield({x[0], groups[1], weights[2]});
  require_elements(op, {weights[0]}, "it has no groups");
}

void define_grouped_matmul(const Definition& op) {
  const FieldPtr x = op.input(0), weights = op.input(1), bias = op.optional_input(3);
  require(weights->dtype == x->dtype && (bias == nullptr || bias->dtype == x->dtype),
          "its inputs differ in type");
  const Bounds valid{0, weights->shape[0] - 1};
  const auto group = [groups = op.checked(op.input(2), valid, "a group's index"), valid](const Indices& i) {
    return index_within(groups->at(i), valid);
  };
  op.store.store_unless_view(*x);
  op.store.store_unless_view(*weights);
  const bool is_transposed = op.node.integer("transB") != 0;
  const auto term = [&](const Indices& i, const Indices& k) {
    const Expr chosen = group({i[0], i[1]});
    return x->at({i[0], k[0]}) *
           weights->at(is_transposed ? Indices{chosen, i[2], k[0]} : Indices{chosen, k[0], i[2]});
  };
  const FieldPtr sum = x->elements() == 0
                           ? uniform(op.node.name, op.shape(), x->dtype, constant(0, x->dtype))
                           : op.store.reduce(op.node.name, op.shape(), {x->shape[1]}, Reduction::kSum, term);
  op.yield([=](const Indices& i) {
    return bias != nullptr ? sum->at(i) + bias->at({group({i[0], i[1]}), i[2]}) : sum->at(i);
  });
}

}  // namespace

Dims matmul_shape(SizeChecks& op, const Dims& a, const Dims& b) {
  require_product(op, b[b.size() == 1 ? 0 : b.size() - 2], a, b);
  Dims shape = op.broadcast(part_of(a, 0, std::ssize(a) - 2), part_of(b, 0, std::ssize(b) - 2));
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

void define_matmul(const Definition& op) { op.yield(matrix_product(op, false, false)); }

OperatorRows product_operators() {
  return {
      {.op = "MatMul",
       .infer = [](Inference& op) { op.yield(matmul_shape(op, op.shape(0, 1), op.shape(1, 1))); },
       .define = define_matmul,
       .takes = Takes::kNumbers,
       .expand = expand_matmul,
       .is_worth_expanding = is_matmul_worth_expanding},
      {.op = "Gemm",
       .attributes = "alpha beta transA transB",
       .infer = infer_gemm,
       .define = define_gemm,
       .takes = Takes::kNumbers,
       .expand = expand_dequantized_product,
       .is_worth_expanding = has_dequantized_weights},
      {"GroupedMatMul", "transB", infer_grouped_matmul, define_grouped_matmul, Takes::kFloats},
      {.op = "Einsum",
       .attributes = "equation",
       .infer = infer_einsum,
       .define = define_einsum,
       .takes = Takes::kNumbers,
       .expand = expand_einsum,
       .is_worth_expanding = is_cheaper_in_steps},
  };
}

}  // namespace autotune::graph
