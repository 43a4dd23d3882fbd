#include "task/block_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "ops/block_matmul.h"
#include "task/common_fields.h"
#include "task/epilogue_fields.h"
#include "task/integer_fields.h"

namespace autotune {
namespace {

constexpr std::string_view kBlockKeys[] = {"block_size", "weight_bits", "scale_dtype", "block_zero_point"};

void refuse_keys_beside_blocks(const Fields& fields) {
  for (const std::string& key : with_integer_keys(
           {"batch", "batch_a", "batch_b", "transpose_a", "transpose_b", "constant_a", "constant_b"})) {
    if (fields.find(key) == nullptr) continue;
    refuse_field(key, "a product with weights in blocks does not have it",
                 R"(leave it out: B is one constant matrix, and "m" counts all the rows of A)");
  }
}

void read_blocks(Fields& fields, BlockMatmulSpec& matmul) {
  const int64_t k = fields.integer("k", 1);
  matmul.block_size = fields.integer("block_size", 1);
  const int64_t bits = fields.integer("weight_bits", 1, 4);
  if (bits != 2 && bits != 4 && bits != 8)
    refuse_field("weight_bits", fmt::format("it is {}", bits), "give 2, 4 or 8");
  matmul.bits = static_cast<int>(bits);
  if (matmul.block_size * bits % 8 != 0) {
    refuse_field("block_size",
                 fmt::format("{} weights of {} bits do not fill bytes", matmul.block_size, bits),
                 fmt::format("give a multiple of {}", 8 / bits));
  }
  if (k % matmul.block_size != 0) {
    refuse_field("block_size", fmt::format(R"({} does not divide "k", which is {})", matmul.block_size, k),
                 R"(round "k" up, as a model pads A with zeros)");
  }
  matmul.blocks = k / matmul.block_size;
}

}  // namespace

std::vector<std::string> with_block_keys(std::vector<std::string> keys) {
  for (const std::string_view key : kBlockKeys) keys.emplace_back(key);
  return keys;
}

bool has_block_keys(const Fields& fields) {
  return std::ranges::any_of(kBlockKeys, [&](std::string_view key) { return fields.find(key) != nullptr; });
}

Task read_block_matmul(Fields& fields) {
  fields.require("block_size");
  refuse_keys_beside_blocks(fields);
  BlockMatmulSpec matmul;
  matmul.m = read_extent(fields, "m");
  matmul.n = fields.integer("n", 1);
  read_blocks(fields, matmul);
  matmul.scale_dtype = read_dtype_among(
      fields, "scale_dtype", {DType::kFloat32, DType::kFloat16, DType::kBFloat16}, DType::kFloat32);
  const std::vector<std::string> zeros = {"none", "uint8", "float32"};
  matmul.zero_dtype = dtype_named(zeros[fields.choice("block_zero_point", zeros, 0)]);
  matmul.dtype = read_dtype_among(fields, "dtype", {DType::kFloat32, DType::kInt8}, DType::kFloat32,
                                  "beside weights in blocks, A is float32 or is rounded to signed bytes");
  matmul.epilogue = read_epilogue(fields, DType::kFloat32, DType::kFloat32);
  const Dims a = {matmul.m, matmul.k()};
  const Dims b = {matmul.k(), matmul.n};
  const Dims loops = {matmul.m, matmul.n, matmul.k()};
  refuse_overflow(fields, {a, b, {matmul.m, matmul.n}}, loops);

  return {.name = fmt::format("matmul_{}_{}bit", shape_text(loops), matmul.bits),
          .summary = fmt::format("matmul {}{} * {} of {} bits{} in blocks of {}{}", shape_text(a),
                                 dtype_text(matmul.dtype), shape_text(b), matmul.bits,
                                 matmul.zero_dtype ? "-zero" : "", matmul.block_size,
                                 epilogue_text(matmul.epilogue)),
          .operations = {{{2, loops}}},
          .compute = compute_of(matmul)};
}

}  // namespace autotune
