// Products with weights that are quantised in blocks: ONNX Runtime's MatMulNBits, and the parts that it is
// made of.

#include <algorithm>
#include <bit>
#include <vector>

#include "ir/block_product.h"
#include "onnx/attention.h"
#include "onnx/block_weights.h"
#include "onnx/operators.h"
#include "ops/block_matmul.h"

namespace autotune::graph {
namespace {

Dims with_last_extent(Dims shape, const Dim& extent) {
  shape.back() = extent;
  return shape;
}

void infer_unpack_fields(Inference& op) { op.yield(with_last_extent(op.shape(0, 1), op.node.dim("count"))); }

void define_unpack_fields(const Definition& op) {
  op.yield([packed = op.input(0), bits = static_cast<int>(op.node.integer("bits"))](Indices i) {
    const Expr position = i.back() % (8 / bits);
    i.back() = i.back() / (8 / bits);
    return bit_field(packed->at(i), position, bits);
  });
}

// From [n, k] integers to the bytes of their blocks, each raised by `offset`.
void infer_pack_fields(Inference& op) {
  const Dims x = op.shape(0, 2, 2);
  const int64_t size = op.node.integer("block_size");
  op.yield({x[0], ceil_div(x[1], size), size * op.node.integer("bits") / 8}, DType::kUInt8);
}

void define_pack_fields(const Definition& op) {
  op.yield([x = op.input(0), bits = op.node.integer("bits"), size = op.node.integer("block_size"),
            offset = op.node.integer("offset")](const Indices& i) {
    Expr byte = structural_zero(DType::kInt32);
    for (int64_t field = 0; field < 8 / bits; ++field) {
      const Expr integer = at_or(*x, {i[0], i[1] * size + i[2] * (8 / bits) + field}, constant(0, x->dtype));
      byte = byte + bitwise(Op::kShiftLeft, cast(integer, DType::kInt32) + offset, field * bits);
    }
    return byte;
  });
}

// From [..., blocks, block size] to int8s, and a scale for each block.
void infer_round_blocks(Inference& op) {
  const Dims x = op.shape(0, 2);
  op.yield(x, DType::kInt8);
  op.yield(part_of(x, 0, std::ssize(x) - 1));
}

// Each operation is ONNX Runtime's, so that no rounding flips.
void define_round_blocks(const Definition& op) {
  constexpr double kLargest = 127;
  const FieldPtr x = op.input(0);
  op.store.store_unless_view(*x);
  // The bits of sizes are ordered as the sizes are, with NaN on top, and integers are quicker to compare.
  const auto size_bits = [&](const Indices& block, const Indices& within) {
    return bitwise(Op::kBitAnd, bit_cast(x->at(block + within), DType::kInt32), INT32_MAX);
  };
  const FieldPtr peaks = op.store.reduce(op.node.name, part_of(x->shape, 0, std::ssize(x->shape) - 1),
                                         {x->shape.back()}, Reduction::kMax, size_bits);
  const auto peak = [peaks](const Indices& block) { return bit_cast(peaks->at(block), DType::kFloat32); };
  op.yield([x, peak](const Indices& i) {
    const Expr largest = peak(part_of(i, 0, std::ssize(i) - 1));
    return quantize(x->at(i) * select(equal(largest, 0.0), 0.0, kLargest / largest), 0, DType::kInt8);
  });
  op.yield([peak](const Indices& block) { return peak(block) / kLargest; }, 1);
}

void infer_block_matmul(Inference& op) {
  op.yield(with_last_extent(op.shape(kBlockRows, 1), op.shape(kBlockWeights, 3, 3)[0]), DType::kFloat32);
}

void define_block_matmul(const Definition& op) {
  std::vector<FieldPtr> arguments = op.inputs;
  std::erase(arguments, nullptr);
  const BlockMatmulSpec spec =
      block_matmul_of(op.node, [&](ValueId id) -> const Value& { return op.graph[id]; });
  op.yield(op.run(compute_of(spec), arguments, op.shape()));
}

void infer_matmul_n_bits(Inference& op) {
  const Dims a = op.shape(0, 1);
  const int64_t k = op.node.integer("K"), n = op.node.integer("N");
  require(k > 0 && n > 0, "its K and N must be positive, and are {} and {}", k, n);
  op.require_equal(a.back(), k, fmt::format("its K is {}, but its input has the shape {}", k, list_text(a)));
  op.yield(with_last_extent(a, n));
}

// Older files store these inputs flat.
ValueId input_viewed_as(Expansion& op, size_t position, const Shape& shape) {
  const ValueId given = op.input(position);
  require(count_of(op.shape(given)) == count_of(shape), "input {} has the shape {}, but needs {}", position,
          list_text(op.shape(given)), list_text(shape));
  return op.reshape(given, shape);
}

ValueId unpacked_fields(Expansion& op, ValueId bytes, int64_t bits, int64_t count) {
  return op.apply("autotune.UnpackFields", {bytes}, {{"bits", bits}, {"count", count}});
}

BlockWeights weights_of_n_bits(Expansion& op) {
  const int64_t bits = op.node.integer("bits", 4), size = op.node.integer("block_size");
  const int64_t n = op.node.integer("N");
  require(size > 0 && size <= INT32_MAX && size * bits % 8 == 0,
          "blocks of {} weights of {} bits are not whole bytes", size, bits);
  require(op.type(op.input(1)) == DType::kUInt8, "its weights are {}, and not uint8",
          name_of(op.type(op.input(1))));
  require_real(op.type(op.input(2)));
  const int64_t blocks = ceil_div(op.node.integer("K"), size);
  BlockWeights weights{
      .bytes = input_viewed_as(op, 1, {n, blocks, size * bits / 8}),
      .scales = op.cast(input_viewed_as(op, 2, {n, blocks}), narrowest_type(op[op.input(2)])),
      .bits = bits};
  if (op.has(3) && op.type(op.input(3)) == DType::kUInt8) {
    weights.zeros =
        unpacked_fields(op, input_viewed_as(op, 3, {n, ceil_div(blocks * bits, 8)}), bits, blocks);
  } else if (op.has(3)) {
    require_real(op.type(op.input(3)));
    weights.zeros = op.cast(input_viewed_as(op, 3, {n, blocks}), DType::kFloat32);
  }
  return weights;
}

// Where `g_idx` names each weight's block, the blocks are no runs. So the weights become floats.
ValueId product_by_groups(Expansion& op, ValueId a, const BlockWeights& weights) {
  const Shape stored = op.shape(weights.bytes);
  const int64_t k = op.node.integer("K");
  const ValueId given = integer_input(op, 4);
  require(op.shape(given).size() == 1 && op.shape(given)[0].least() >= k,
          "its g_idx has the shape {}, but needs [{}]", list_text(op.shape(given)), k);
  const ValueId groups = op.within(op.slice(given, 0, 0, k), 0, stored[1] - 1, "a block's index");
  const auto of_groups = [&](ValueId values) {
    return op.apply("Gather", {op.cast(values, DType::kFloat32), groups}, {{"axis", int64_t{1}}});
  };
  const ValueId fields =
      unpacked_fields(op, op.reshape(weights.bytes, {stored[0], stored[1] * stored[2]}), weights.bits, k);
  const ValueId zeros = weights.zeros != kAbsent ? of_groups(weights.zeros)
                                                 : op.scalar(1 << (weights.bits - 1), DType::kFloat32);
  const ValueId centered = op.apply("Sub", {op.cast(fields, DType::kFloat32), zeros});
  return op.apply("MatMul",
                  {a, op.transpose(op.apply("Mul", {centered, of_groups(weights.scales)}), {1, 0})});
}

// Level 4 only allows it. This is where ONNX Runtime's kernels for x86 take it up.
bool rounds_activations(Expansion& op, const BlockWeights& weights) {
  const int64_t size = op.node.integer("block_size");
  const bool has_kernel = weights.bits == 2 ? size >= 32 && size <= 128 : size >= 16;
  return op.node.integer("accuracy_level", 0) == 4 && has_kernel &&
         std::has_single_bit(static_cast<uint64_t>(size)) && op[weights.bytes].constant &&
         (weights.zeros == kAbsent || op.type(weights.zeros) == DType::kUInt8);
}

void expand_matmul_n_bits(Expansion& op) {
  require_real(op.type(op.input(0)));
  const ValueId a = op.cast(op.input(0), DType::kFloat32);
  const BlockWeights weights = weights_of_n_bits(op);
  ValueId y = op.has(4) ? product_by_groups(op, a, weights)
                        : block_product(op, a, weights, rounds_activations(op, weights));
  if (op.has(5))
    y = op.apply("Add", {y, op.cast(input_of_shape(op, 5, {op.node.integer("N")}), DType::kFloat32)});
  op.yield(y);
}

}  // namespace

OperatorRows block_operators() {
  return {
      expanded_openly("com.microsoft.MatMulNBits",
                      "K N accuracy_level=0|1|2|3|4 bits=2|4|8 block_size weight_prepacked=0",
                      infer_matmul_n_bits, expand_matmul_n_bits),
      {"autotune.UnpackFields", "bits count", infer_unpack_fields, define_unpack_fields},
      {"autotune.PackFields", "bits block_size offset", infer_pack_fields, define_pack_fields},
      {"autotune.RoundBlocks", "", infer_round_blocks, define_round_blocks},
      {kBlockMatMul, "bits", infer_block_matmul, define_block_matmul},
  };
}

}  // namespace autotune::graph
