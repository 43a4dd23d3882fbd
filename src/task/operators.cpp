#include "task/operators.h"

#include <fmt/core.h>

#include <algorithm>

#include "ops/conv.h"
#include "ops/matmul.h"
#include "task/common_fields.h"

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
  // Offsets are calculated for padding too, before a guard discards them.
  std::vector<int64_t> reach = {conv.batch, conv.in_channels};
  std::vector<int64_t> loops = conv.output_shape();
  loops.push_back(conv.in_channels / conv.groups);
  for (const Slide& slide : conv.window) {
    reach.push_back(std::max({slide.padded_size(), slide.span(), slide.stride, slide.dilation}));
    loops.push_back(slide.kernel);
  }
  refuse_overflow(fields, {conv.input_shape(), conv.weight_shape(), conv.output_shape(), reach}, loops);
}

// " stride 2x2", or nothing where the value is 1 along every axis.
std::string unless_ones(std::string_view word, const std::vector<int64_t>& values) {
  return std::ranges::max(values) == 1 ? "" : fmt::format(" {} {}", word, shape_text(values));
}

Task read_convolution(Fields& fields, bool transposed) {
  ConvSpec conv{.transposed = transposed};
  conv.batch = fields.integer("batch", 1, 1);
  conv.in_channels = fields.integer("in_channels", 1);
  conv.out_channels = fields.integer("out_channels", 1);
  conv.window = read_window(fields, transposed);
  conv.groups = fields.integer("groups", 1, 1);
  conv.layout = read_layout(fields, conv.window.size());
  conv.dtype = read_dtype(fields);
  conv.epilogue = read_epilogue(fields);
  check_groups(conv);
  check_size(fields, conv);

  const std::string_view op = transposed ? "conv_transpose" : "conv";
  return {.name = fmt::format("{}_{}_{}to{}_k{}", op, shape_text(along(conv.window, &Slide::size)),
                              conv.in_channels, conv.out_channels,
                              shape_text(along(conv.window, &Slide::kernel))),
          .summary =
              fmt::format("{} {} * {}", op, shape_text(conv.input_shape()), shape_text(conv.weight_shape())) +
              unless_ones("stride", along(conv.window, &Slide::stride)) +
              unless_ones("dilation", along(conv.window, &Slide::dilation)) +
              unless_ones("groups", {conv.groups}) + epilogue_text(conv.epilogue),
          .flops = conv.flops(),
          .compute = compute_of(conv)};
}

Task read_conv(Fields& fields) { return read_convolution(fields, false); }
Task read_conv_transpose(Fields& fields) { return read_convolution(fields, true); }

std::string matrix_text(std::vector<int64_t> shape, bool transposed) {
  if (shape.front() == 1) shape.erase(shape.begin());
  return shape_text(shape) + (transposed ? "^T" : "");
}

Task read_matmul(Fields& fields) {
  MatmulSpec matmul;
  matmul.batch = fields.integer("batch", 1, 1);
  matmul.m = fields.integer("m", 1);
  matmul.n = fields.integer("n", 1);
  matmul.k = fields.integer("k", 1);
  matmul.transpose_a = fields.flag("transpose_a");
  matmul.transpose_b = fields.flag("transpose_b");
  matmul.constant_b = fields.flag("constant_b");
  matmul.dtype = read_dtype(fields);
  matmul.epilogue = read_epilogue(fields);
  refuse_overflow(fields, {matmul.a_shape(), matmul.b_shape(), matmul.output_shape()},
                  {matmul.batch, matmul.m, matmul.n, matmul.k});

  return {.name = "matmul_" + matrix_text({matmul.batch, matmul.m, matmul.n, matmul.k}, false),
          .summary =
              fmt::format("matmul {} * {}{}", matrix_text(matmul.a_shape(), matmul.transpose_a),
                          matrix_text(matmul.b_shape(), matmul.transpose_b), epilogue_text(matmul.epilogue)),
          .flops = matmul.flops(),
          .compute = compute_of(matmul)};
}

}  // namespace

std::span<const Operator> operators() {
  static const std::vector<Operator> table = {
      {"conv",
       {"batch", "in_channels", "out_channels", "size", "kernel", "stride", "dilation", "pad", "groups",
        "layout", "dtype", "epilogue"},
       read_conv},
      {"conv_transpose",
       {"batch", "in_channels", "out_channels", "size", "kernel", "stride", "dilation", "pad", "output_pad",
        "groups", "layout", "dtype", "epilogue"},
       read_conv_transpose},
      {"matmul",
       {"batch", "m", "n", "k", "transpose_a", "transpose_b", "constant_b", "dtype", "epilogue"},
       read_matmul},
  };
  return table;
}

}  // namespace autotune
