#include "task/operators.h"

#include <fmt/core.h>

#include <algorithm>

#include "ops/conv.h"
#include "ops/matmul.h"
#include "task/block_fields.h"
#include "task/common_fields.h"
#include "task/epilogue_fields.h"
#include "task/integer_fields.h"
#include "task/kernel_operators.h"
#include "task/notation_operator.h"
#include "task/reducing_operators.h"

namespace autotune {
namespace {

void check_groups(const ConvSpec& conv) {
  for (const auto& [key, channels] :
       {std::pair{"in_channels", conv.in_channels}, {"out_channels", conv.out_channels}}) {
    if (channels % conv.groups != 0) {
      refuse_field("groups",
                   fmt::format("{} does not divide \"{}\", which is {}", conv.groups, key, channels),
                   "both channel counts are totals over all groups");
    }
  }
}

void check_size(const Fields& fields, const ConvSpec& conv) {
  Dims loops = conv.output_shape();
  loops.push_back(conv.in_channels / conv.groups);
  for (const Slide& slide : conv.window) loops.push_back(slide.kernel);
  const Dims reach = reach_of(conv.window, conv.batch, conv.in_channels);
  refuse_overflow(fields, {conv.input_shape(), conv.weight_shape(), conv.output_shape(), reach}, loops);
}

template <typename Spec>
void read_types_and_epilogue(Fields& fields, Spec& product) {
  product.dtype = read_dtype(fields, /*takes_bytes=*/true);
  product.integers = read_integer_operands(fields, product.dtype);
  product.epilogue = read_epilogue(fields, product.dtype, product.integers ? DType::kInt32 : product.dtype);
}

Task read_convolution(Fields& fields, bool transposed) {
  ConvSpec conv{.transposed = transposed};
  conv.batch = read_extent(fields, "batch", 1);
  conv.in_channels = fields.integer("in_channels", 1);
  conv.out_channels = fields.integer("out_channels", 1);
  conv.window = read_window(fields, transposed ? WindowUse::kTransposed : WindowUse::kConvolution);
  conv.groups = fields.integer("groups", 1, 1);
  conv.layout = read_layout(fields, conv.window.size());
  conv.constant_weights = fields.flag("constant_weights", true);
  read_types_and_epilogue(fields, conv);
  check_groups(conv);
  check_size(fields, conv);

  const std::string_view op = transposed ? "conv_transpose" : "conv";
  return {.name = fmt::format("{}_{}_{}to{}_k{}", op, shape_text(along(conv.window, &Slide::size)),
                              conv.in_channels, conv.out_channels,
                              shape_text(along(conv.window, &Slide::kernel))),
          .summary =
              fmt::format("{} {} * {}", op, shape_text(conv.input_shape()), shape_text(conv.weight_shape())) +
              steps_text(conv.window) + unless_ones("groups", {conv.groups}) +
              operands_text(conv.dtype, conv.integers) + epilogue_text(conv.epilogue),
          .operations = {{{2, conv.products()}}},
          .compute = compute_of(conv)};
}

Task read_conv(Fields& fields) { return read_convolution(fields, false); }
Task read_conv_transpose(Fields& fields) { return read_convolution(fields, true); }

std::string matrix_text(Dims shape, bool transposed) {
  if (shape.front() == 1) shape.erase(shape.begin());
  return shape_text(shape) + (transposed ? "^T" : "");
}

// As in NumPy. Dimensions of 1 are dropped, and neighbours that the same operands have are merged.
std::vector<BatchDimension> broadcast(Dims a, Dims b) {
  const size_t rank = std::max(a.size(), b.size());
  a.insert(a.begin(), rank - a.size(), 1);
  b.insert(b.begin(), rank - b.size(), 1);
  std::vector<BatchDimension> batch = {{}};
  Dim total = 1;
  for (size_t d = 0; d < rank; ++d) {
    const BatchDimension next{a[d], b[d]};
    if (a[d] != b[d] && a[d] != 1 && b[d] != 1) {
      refuse_field("batch_b", fmt::format("{} does not broadcast with {}", shape_text(b), shape_text(a)),
                   a[d].is_fixed() && b[d].is_fixed()
                       ? "counted from the end, two extents are equal or one of them is 1"
                       : fmt::format("{} and {} vary apart; name one size of \"dims\" in both", a[d], b[d]));
    }
    if (next.extent() == 1) continue;
    total *= next.extent();
    if (total.most() > kMaxFieldValue) {
      refuse_field(a[d] != 1 ? "batch_a" : "batch_b",
                   fmt::format("the batch is too large; the most is {}", kMaxFieldValue));
    }
    const bool alike = (batch.back().in_a != 1) == (a[d] != 1) && (batch.back().in_b != 1) == (b[d] != 1);
    // A batch that varies stays apart from a fixed number of heads, so that a model can give each its own
    // stride.
    const bool joins = alike && batch.back().extent().is_fixed() == next.extent().is_fixed();
    if (!joins && batch.back().extent() != 1) batch.emplace_back();
    batch.back().in_a *= a[d];
    batch.back().in_b *= b[d];
  }
  return batch;
}

// An operand whose batch shape is not given has the whole batch.
Dims batch_shape(const Fields& fields, std::string_view key, std::string_view other_key, const Dim& total) {
  if (const Json* given = fields.find(key)) return shape_from(fields, key, *given);
  const Json* other = fields.find(other_key);
  const Dims others = other ? shape_from(fields, other_key, *other) : Dims();
  const bool product_is_one = others == Dims(others.size(), 1);
  return product_is_one ? Dims{total} : others;
}

std::vector<BatchDimension> read_batch(Fields& fields) {
  const Dim stated = read_extent(fields, "batch", 1);
  std::vector<BatchDimension> batch = broadcast(batch_shape(fields, "batch_a", "batch_b", stated),
                                                batch_shape(fields, "batch_b", "batch_a", stated));
  Dims a;
  Dims b;
  Dim total = 1;
  for (const BatchDimension& dimension : batch) {
    a.push_back(dimension.in_a);
    b.push_back(dimension.in_b);
    total *= dimension.extent();
  }
  if (fields.find("batch") != nullptr && essential_of(stated) != essential_of(total)) {
    refuse_field("batch", fmt::format(R"(it is {}, but "batch_a" and "batch_b" make {})", stated, total),
                 "leave it out, or give both shapes in full");
  }
  record_extents(fields, "batch", total, total == 1);
  // With one dimension and no broadcasting, the total says it all.
  if (a != b || a.size() > 1) {
    record_extents(fields, "batch_a", a);
    record_extents(fields, "batch_b", b);
  }
  return batch;
}

Task read_matmul(Fields& fields) {
  if (has_block_keys(fields)) return read_block_matmul(fields);
  MatmulSpec matmul;
  matmul.batch = read_batch(fields);
  matmul.m = read_extent(fields, "m");
  matmul.n = read_extent(fields, "n");
  matmul.k = read_extent(fields, "k");
  matmul.transpose_a = fields.flag("transpose_a");
  matmul.transpose_b = fields.flag("transpose_b");
  matmul.constant_a = fields.flag("constant_a");
  matmul.constant_b = fields.flag("constant_b");
  read_types_and_epilogue(fields, matmul);
  const Dims loops = {matmul.output_shape().front(), matmul.m, matmul.n, matmul.k};
  refuse_overflow(fields, {matmul.a_shape(), matmul.b_shape(), matmul.output_shape()}, loops);

  return {
      .name = "matmul_" + matrix_text(loops, false),
      .summary = fmt::format("matmul {} * {}{}{}", matrix_text(matmul.a_shape(), matmul.transpose_a),
                             matrix_text(matmul.b_shape(), matmul.transpose_b),
                             operands_text(matmul.dtype, matmul.integers), epilogue_text(matmul.epilogue)),
      .operations = {{{2, loops}}},
      .compute = compute_of(matmul)};
}

std::vector<Operator> all_operators() {
  std::vector<Operator> table = {
      {"conv",
       with_integer_keys({"batch", "in_channels", "out_channels", "size", "kernel", "stride", "dilation",
                          "pad", "groups", "layout", "constant_weights"}),
       read_conv},
      {"conv_transpose",
       with_integer_keys({"batch", "in_channels", "out_channels", "size", "kernel", "stride", "dilation",
                          "pad", "output_pad", "groups", "layout", "constant_weights"}),
       read_conv_transpose},
      {"matmul",
       with_block_keys(with_integer_keys({"batch", "batch_a", "batch_b", "m", "n", "k", "transpose_a",
                                          "transpose_b", "constant_a", "constant_b"})),
       read_matmul},
  };
  for (Operator& op : reducing_operators()) table.push_back(std::move(op));
  table.push_back(notation_operator());
  for (Operator& op : kernel_operators()) table.push_back(std::move(op));
  return table;
}

}  // namespace

std::span<const Operator> operators() {
  static const std::vector<Operator> table = all_operators();
  return table;
}

}  // namespace autotune
