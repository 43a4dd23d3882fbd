// Operators that sum or search along whole axes: reductions, normalisations, products and recurrent layers.

#include <algorithm>

#include "onnx/rule.h"

namespace autotune::graph {
namespace {

using enum ElementType;

Shape reduced(const Shape& shape, const Ints& axes, bool keep_dims) {
  Shape result;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end())
      result.push_back(shape[axis]);
    else if (keep_dims)
      result.push_back(1);
  }
  return result;
}

void infer_reduce(Call& call) {
  Ints axes = call.has(1) ? positive_axes(call.ints(1), call.rank(0)) : Ints{};
  if (axes.empty() && call.node.integer("noop_with_empty_axes", 0) == 0) axes = all_axes(call.rank(0));
  std::ranges::sort(axes);
  call.node.attributes.erase("noop_with_empty_axes");
  call.set("axes", axes);
  call.keep_inputs(1);
  call.yield(reduced(call.shape(0), axes, call.settle_integer("keepdims", 1) != 0));
}

// Brings the input's element into the result's.
using Accumulate = void (*)(Tensor& result, int64_t target, const Tensor& input, int64_t source);

void add_to(Tensor& result, int64_t target, const Tensor& input, int64_t source) {
  result.set_real(target, result.real(target) + input.real(source));
}

void multiply_by(Tensor& result, int64_t target, const Tensor& input, int64_t source) {
  result.set_real(target, result.real(target) * input.real(source));
}

void keep_least(Tensor& result, int64_t target, const Tensor& input, int64_t source) {
  if (input.real(source) < result.real(target)) result.copy(target, input, source);
}

void keep_most(Tensor& result, int64_t target, const Tensor& input, int64_t source) {
  if (input.real(source) > result.real(target)) result.copy(target, input, source);
}

Fold fold_reduce(Accumulate accumulate) {
  return [accumulate](const Call& call, size_t, Tensor& result) {
    const Tensor& input = call.data(0);
    if (input.size() == 0 && accumulate != multiply_by && accumulate != add_to) throw Undecided{};
    for (int64_t i = 0; i < result.size(); ++i) result.set_real(i, accumulate == multiply_by ? 1 : 0);
    const Shape kept = reduced(input.shape(), call.node.ints("axes"), true);
    std::vector<bool> started(result.size());
    for (int64_t i = 0; i < input.size(); ++i) {
      const int64_t target = offset_of(position_of(i, input.shape()), kept);
      started[target] ? accumulate(result, target, input, i) : result.copy(target, input, i);
      started[target] = true;
    }
  };
}

void infer_arg_reduce(Call& call) {
  const int64_t axis = call.settle_axis(0, call.rank(0));
  call.yield(reduced(call.shape(0), {axis}, call.settle_integer("keepdims", 1) != 0), kInt64);
}

void fold_cumulative_sum(const Call& call, size_t /*output*/, Tensor& result) {
  if (call.node.integer("exclusive", 0) != 0 || call.node.integer("reverse", 0) != 0) throw Undecided{};
  const int64_t axis = positive_axis(call.integer(1), call.rank(0));
  const int64_t inner = element_count(part_of(result.shape(), axis + 1));
  result = call.data(0);
  for (int64_t i = 0; i < result.size(); ++i) {
    if (i / inner % result.shape()[axis] > 0) add_to(result, i, result, i - inner);
  }
}

void infer_along_last_axis(Call& call) {
  call.settle_axis(-1, call.rank(0));
  same_shape(call);
}

void infer_layer_norm(Call& call) {
  const Shape& x = call.shape(0);
  const int64_t axis = call.settle_axis(-1, call.rank(0));
  for (size_t i = 1; i < call.node.inputs.size(); ++i) {
    require(!call.has(i) || broadcast(x, call.shape(i)) == x, "its scale or bias is larger than its input");
  }
  call.settle_real("epsilon", 1e-5);
  call.yield(x);
  const Shape statistics = part_of(x, 0, axis) + Shape(x.size() - axis, 1);
  call.yield(statistics, kFloat32);
  call.yield(statistics, kFloat32);
}

// The inputs after the first have an element for each channel.
void infer_channel_norm(Call& call, size_t input_count) {
  const Shape& x = call.shape(0, 1);
  const int64_t channels = x.size() > 1 ? x[1] : 1;
  for (size_t i = 1; i < input_count; ++i) {
    const int64_t count = call.shape(i, 1)[0];
    require(count == channels, "input '{}' has {} elements for {} channels", call.value(i).name, count,
            channels);
  }
  call.settle_real("epsilon", 1e-5);
  call.yield(x);
}

void infer_batch_norm(Call& call) {
  infer_channel_norm(call, 5);
  while (call.results.size() < call.node.outputs.size()) call.yield(call.shape(3), call.type(3));
}

void infer_group_norm(Call& call) {
  const int64_t groups = call.node.integer("num_groups");
  const int64_t channels = call.shape(0, 2)[1];
  require(groups > 0 && channels % groups == 0, "{} channels do not make {} groups", channels, groups);
  infer_channel_norm(call, 3);
}

void require_product(bool fits, const Shape& a, const Shape& b) {
  if (!fits)
    throw InputError(fmt::format("the shapes {} and {} cannot be multiplied", list_text(a), list_text(b)));
}

Shape product_shape(const Call& call, size_t second) {
  const Shape& a = call.shape(0, 1);
  const Shape& b = call.shape(second, 1);
  require_product(a.back() == b[b.size() == 1 ? 0 : b.size() - 2], a, b);
  Shape shape = broadcast(part_of(a, 0, std::ssize(a) - 2), part_of(b, 0, std::ssize(b) - 2));
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

void infer_gemm(Call& call) {
  Shape a = call.shape(0, 1);
  Shape b = call.shape(1, 2, 2);
  if (a.size() == 1) call.node.attributes.erase("transA");
  if (call.settle_integer("transA", 0) != 0) std::swap(a.back(), a[a.size() - 2]);
  if (call.settle_integer("transB", 0) != 0) std::ranges::reverse(b);
  call.settle_real("alpha", 1);
  call.settle_real("beta", 1);
  require_product(a.back() == b[0], a, b);
  const Shape shape = part_of(a, 0, std::ssize(a) - 1) + Shape{b[1]};
  require(!call.has(2) || broadcast(shape, call.shape(2)) == shape, "its bias is larger than its product");
  call.yield(shape);
}

// An Einsum's letters, with "." for the ellipsis, and the extents that each stands for.
struct EinsumLetters {
  std::map<char, Shape> extents;
  std::map<char, int> uses;

  void add(std::string_view term, const Shape& shape) {
    const bool ellipsis = term.find('.') != std::string_view::npos;
    const int64_t spare = std::ssize(shape) - std::ssize(term) + (ellipsis ? 1 : 0);
    require(spare == 0 || (ellipsis && spare > 0), "a term of its equation does not fit {} dimensions",
            shape.size());
    for (int64_t axis = 0; const char letter : term) {
      const int64_t width = letter == '.' ? spare : 1;
      extents[letter] = broadcast(extents[letter], part_of(shape, axis, axis + width));
      ++uses[letter];
      axis += width;
    }
  }

  std::string implicit_output() const {
    std::string output;
    for (const auto& [letter, count] : uses) {
      if (letter == '.' || count == 1) output += letter;
    }
    return output;
  }
};

void infer_einsum(Call& call) {
  std::string equation = call.node.text("equation");
  std::erase(equation, ' ');
  for (size_t dots = 0; (dots = equation.find("...", dots)) != std::string::npos;) equation.erase(++dots, 2);
  const size_t arrow = equation.find("->");
  const std::string terms = equation.substr(0, arrow);
  require(std::ranges::count(terms, ',') + 1 == std::ssize(call.node.inputs),
          "its equation does not fit its inputs");
  EinsumLetters letters;
  for (size_t input = 0, start = 0; input < call.node.inputs.size(); ++input) {
    const size_t end = terms.find(',', start);
    letters.add(terms.substr(start, end - start), call.shape(input));
    start = end + 1;
  }
  Shape shape;
  for (const char letter :
       arrow == std::string::npos ? letters.implicit_output() : equation.substr(arrow + 2)) {
    require(letter == '.' || letters.uses.contains(letter), "no input has the output's index '{}'", letter);
    shape = std::move(shape) + letters.extents[letter];
  }
  call.yield(shape);
}

void infer_recurrent(Call& call) {
  const Shape& x = call.shape(0, 3, 3);
  const Shape& recurrence = call.shape(2, 3, 3);
  const int64_t directions = recurrence[0];
  const int64_t hidden = recurrence[2];
  require_product(x[2] == call.shape(1, 3, 3)[2], x, call.shape(1));
  const bool batch_first = call.settle_integer("layout", 0) != 0;
  call.yield(batch_first ? Shape{x[0], x[1], directions, hidden} : Shape{x[0], directions, x[1], hidden});
  const Shape state = batch_first ? Shape{x[0], directions, hidden} : Shape{directions, x[1], hidden};
  call.yield(state);
  call.yield(state);
}

// An operand of Attention as batch, heads, length, head size.
Shape by_heads(const Call& call, size_t input, std::string_view heads_attribute) {
  const Shape& shape = call.shape(input, 3, 4);
  if (shape.size() == 4) return shape;
  const int64_t heads = call.node.integer(heads_attribute);
  require(heads > 0 && shape[2] % heads == 0, "{} features do not make {} heads", shape[2], heads);
  return {shape[0], heads, shape[1], shape[2] / heads};
}

void infer_attention(Call& call) {
  const Shape q = by_heads(call, 0, "q_num_heads");
  const Shape k = by_heads(call, 1, "kv_num_heads");
  const Shape v = by_heads(call, 2, "kv_num_heads");
  const int64_t length = k[2] + (call.has(4) ? call.shape(4, 4, 4)[2] : 0);
  call.yield(call.rank(0) == 4 ? Shape{q[0], q[1], q[2], v[3]}
                               : Shape{q[0], q[2], checked_product(q[1], v[3])});
  call.yield({k[0], k[1], length, k[3]});
  call.yield({v[0], v[1], length, v[3]}, call.type(2));
  call.yield({q[0], q[1], q[2], length});
}

void infer_loss(Call& call) {
  call.yield(call.settle_text("reduction", "mean") == "none" ? call.shape(1) : Shape{});
  call.yield(call.shape(0));
}

}  // namespace

std::vector<Rule> reduction_rules() {
  return {
      {"ReduceSum", infer_reduce, fold_reduce(add_to)},
      {"ReduceProd", infer_reduce, fold_reduce(multiply_by)},
      {"ReduceMin", infer_reduce, fold_reduce(keep_least)},
      {"ReduceMax", infer_reduce, fold_reduce(keep_most)},
      {"ReduceMean", infer_reduce},
      {"ReduceSumSquare", infer_reduce},
      {"ReduceL1", infer_reduce},
      {"ReduceL2", infer_reduce},
      {"ReduceLogSum", infer_reduce},
      {"ReduceLogSumExp", infer_reduce},
      {"ArgMax", infer_arg_reduce},
      {"ArgMin", infer_arg_reduce},
      {"CumSum", same_shape, fold_cumulative_sum},
      {"CumProd", same_shape},
      {"LogCumSumExp", same_shape},
      {"Det", [](Call& call) { call.yield(part_of(call.shape(0, 2), 0, call.rank(0) - 2)); }},
      {"NegativeLogLikelihoodLoss", infer_loss},
      {"SoftmaxCrossEntropyLoss", infer_loss},

      {"Softmax", infer_along_last_axis},
      {"LogSoftmax", infer_along_last_axis},
      {"Hardmax", infer_along_last_axis},
      {"LpNormalization", infer_along_last_axis},
      {"LayerNormalization", infer_layer_norm},
      {"RMSNormalization", infer_layer_norm},
      {"BatchNormalization", infer_batch_norm},
      {"InstanceNormalization", [](Call& call) { infer_channel_norm(call, 3); }},
      {"GroupNormalization", infer_group_norm},
      {"MeanVarianceNormalization", same_shape},

      {"MatMul", [](Call& call) { call.yield(product_shape(call, 1)); }},
      {"MatMulInteger", [](Call& call) { call.yield(product_shape(call, 1), kInt32); }},
      {"QLinearMatMul", [](Call& call) { call.yield(product_shape(call, 3), call.type(7)); }},
      {"Gemm", infer_gemm},
      {"Einsum", infer_einsum},
      {"Attention", infer_attention},
      {"RNN", infer_recurrent},
      {"GRU", infer_recurrent},
      {"LSTM", infer_recurrent},
  };
}

}  // namespace autotune::graph
