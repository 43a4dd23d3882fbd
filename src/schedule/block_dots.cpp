#include "schedule/block_dots.h"

#include <functional>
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
    stage_.reduce = {block_, part_};
    stage_.body = scaled_for_row(dot(instruction_, words)) * of_column(product_.scales);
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

  Expr scale_of(const Axis& row) const {
    return compute_.at(product_.row_scales.value(), {row.index(), block_.index()});
  }

  // What `finish` makes of the sum of a row's part. Its rows have an axis of their own, so that it is not
  // fused: in blocks of rows, the product would stream the weights once for each, and could not share one row
  // out.
  Expr row_sum(const std::function<Expr(const Expr& sum, const Axis& row)>& finish) {
    const Axis row{"row", m_.extent};
    const Axis element{"element", length_};
    const Expr tail = finish(reduced(DType::kInt32), row);
    Stage& stage = add_stage(product_.rows, "_sums", {row, block_, part_}, tail->dtype());
    stage.reduce = {element};
    stage.body = cast(compute_.at(product_.rows, {row.index(), depth_at(element.index())}), DType::kInt32);
    stage.tail = tail;
    return compute_.at(stage.output, {m_.index(), block_.index(), part_.index()});
  }

  // Less what the zero point has added. A float32 holds all of these integers.
  Expr scaled_for_row(const Expr& sum) {
    const auto as_float = [](const Expr& whole) { return cast(whole, DType::kFloat32); };
    if (product_.zeros) {
      const Expr negated = row_sum([&](const Expr& total, const Axis&) { return as_float(-total); });
      return (as_float(sum) + negated * (of_column(*product_.zeros) - static_cast<double>(lowering()))) *
             scale_of(m_);
    }
    const int zero = product_.usual_zero() - lowering();
    if (zero == 0) return as_float(sum) * scale_of(m_);
    // Either way it takes no instruction: the sum starts from it, or the scaling adds it.
    if (instruction_.accumulates)
      return as_float(row_sum([&](const Expr& total, const Axis&) { return total * -zero; }) + sum) *
             scale_of(m_);
    return as_float(sum) * scale_of(m_) + row_sum([&](const Expr& total, const Axis& row) {
             return as_float(total * -zero) * scale_of(row);
           });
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
