#include "schedule/block_dots.h"

#include <limits>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "ir/block_product.h"
#include "schedule/convolution.h"

namespace autotune {
namespace {

// Of 4-bit weights, as many as sums of 16 bits hold.
constexpr int64_t kLongestPart = 32;
constexpr int kWordBits = 32;

class BlockDots {
 public:
  BlockDots(Compute compute, const BlockProduct& product, const DotInstruction& instruction)
      : compute_(std::move(compute)),
        product_(product),
        instruction_(instruction),
        stage_(compute_.stages.back()),
        m_(stage_.spatial[0]),
        n_(stage_.spatial[1]),
        block_(stage_.reduce[0]),
        block_size_(stage_.reduce[1].extent.fixed() * product.fields_in_byte()),
        length_(std::gcd(block_size_, kLongestPart)),
        part_{"part", block_size_ / length_},
        element_bits_(kWordBits / instruction.steps()) {}

  bool fits() const {
    if (is_float(instruction_.left) || is_unsigned(instruction_.right)) return false;
    if (length_ * product_.bits % kWordBits != 0) return false;
    // Each half of a lane takes half of the products.
    const int64_t largest_sum = length_ / 2 * ((1 << product_.bits) - 1) * 128;
    return !instruction_.sums_in_16_bits || largest_sum <= std::numeric_limits<int16_t>::max();
  }

  Compute rewritten() && {
    compute_.stages.clear();
    const TensorId weights = shuffled_weights();
    const TensorId rows = size_of(instruction_.right) == 1 ? product_.rows : widened_rows();
    const int shifts = element_bits_ / product_.bits;
    int64_t mask = 0;
    for (int i = 0; i < instruction_.steps(); ++i) mask = mask << element_bits_ | ((1 << product_.bits) - 1);

    std::vector<Expr> words;
    for (int i = 0; i < length_ / instruction_.steps(); ++i) {
      const Expr packed = compute_.at(weights, {n_.index(), block_.index(), part_.index(), i / shifts});
      words.push_back(bitwise(Op::kBitAnd, bitwise(Op::kShiftRight, packed, i % shifts * product_.bits),
                              integer_constant(mask, DType::kWord)));
      words.push_back(load(rows, {m_.index(), depth_at(i * instruction_.steps())}, Expr::boolean(true),
                           structural_zero(DType::kWord)));
    }
    const Expr scale = compute_.at(product_.row_scales.value(), {m_.index(), block_.index()});
    stage_.reduce = {block_, part_};
    stage_.body = less_zero_point(dot(instruction_, words)) * scale * of_column(product_.scales);
    compute_.stages.push_back(stage_);
    return std::move(compute_);
  }

 private:
  // What the instruction would take for a negative byte is stored as that much less.
  int lowering() const { return product_.bits == 8 && instruction_.left == DType::kInt8 ? 128 : 0; }

  Expr depth_at(const Expr& within_part) const {
    return block_.index() * block_size_ + part_.index() * length_ + within_part;
  }

  Expr of_column(TensorId tensor) const {
    return cast(compute_.at(tensor, {n_.index(), block_.index()}), DType::kFloat32);
  }

  Stage& add_stage(TensorId source, const std::string& suffix, const std::vector<Axis>& axes, DType dtype) {
    const Tensor from = compute_.tensors[source];
    const Role role = from.is_constant() ? Role::kDerived : Role::kTemporary;
    Stage& stage = compute_.stages.emplace_back(stage_over(compute_, from.name + suffix, role, axes));
    compute_.tensors[stage.output].dtype = dtype;
    stage.tail = reduced(dtype);
    return stage;
  }

  TensorId shuffled_weights() {
    const int fields = kWordBits / product_.bits;
    const Axis word{"word", length_ / fields};
    Stage& stage = add_stage(product_.weights, "_words", {n_, block_, part_, word}, DType::kWord);
    const Expr first_byte = (part_.index() * word.extent + word.index()) * size_of(DType::kWord);
    stage.body = integer_constant(0, DType::kWord);
    const Expr packed = load(product_.weights, {n_.index(), block_.index(), first_byte}, Expr::boolean(true),
                             structural_zero(DType::kWord));
    for (int i = 0; i < fields; ++i) {
      const int place = i % instruction_.steps() * element_bits_ + i / instruction_.steps() * product_.bits;
      const Expr field =
          bitwise(Op::kBitAnd, bitwise(Op::kShiftRight, packed, i * product_.bits), (1 << product_.bits) - 1);
      stage.body = bitwise(Op::kBitOr, stage.body,
                           bitwise(Op::kShiftLeft, bitwise(Op::kBitXor, field, lowering()), place));
    }
    return stage.output;
  }

  TensorId widened_rows() {
    const Axis k{"k", block_.extent * block_size_};
    Stage& stage = add_stage(product_.rows, "_wide", {m_, k}, instruction_.right);
    stage.body = cast(compute_.at(product_.rows, stage.indices), instruction_.right);
    return stage.output;
  }

  // The sum of the row's part, times `factor`.
  Expr row_sum(int factor, DType dtype) {
    const Axis element{"element", length_};
    Stage& stage = add_stage(product_.rows, "_sums", {m_, block_, part_}, dtype);
    stage.reduce = {element};
    stage.body = cast(compute_.at(product_.rows, {m_.index(), depth_at(element.index())}), DType::kInt32);
    stage.tail = cast(reduced(DType::kInt32) * factor, dtype);
    return compute_.at(stage.output, stage.indices);
  }

  // As a float32, which holds all of these integers.
  Expr less_zero_point(const Expr& sum) {
    if (product_.zeros) {
      const Expr zero = of_column(*product_.zeros) - static_cast<double>(lowering());
      return cast(sum, DType::kFloat32) + row_sum(-1, DType::kFloat32) * zero;
    }
    const int zero = product_.usual_zero() - lowering();
    return cast(zero == 0 ? sum : row_sum(-zero, DType::kInt32) + sum, DType::kFloat32);
  }

  Compute compute_;
  const BlockProduct& product_;
  const DotInstruction& instruction_;
  Stage stage_;
  Axis m_;
  Axis n_;
  Axis block_;
  int64_t block_size_;
  int64_t length_;  // of a part
  Axis part_;
  int element_bits_;  // of the instruction's operands
};

}  // namespace

std::optional<Compute> in_block_dots(const Compute& compute, const DotInstruction& instruction) {
  const std::optional<BlockProduct> product = block_product_of(compute, compute.stages.back());
  if (!product || !product->row_scales || compute.stages.size() > 1) return std::nullopt;
  BlockDots dots(compute, *product, instruction);
  return dots.fits() ? std::optional(std::move(dots).rewritten()) : std::nullopt;
}

}  // namespace autotune
