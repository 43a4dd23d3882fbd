// DequantizePacked, for those of GGUF's formats that have blocks of 32 elements, and for q2_k.
#include <algorithm>
#include <string>
#include <string_view>

#include "onnx/operators.h"

namespace autotune::graph {
namespace {

constexpr int kPackedBlock = 32;
// Of q2_k: 16 bytes with a scale and a minimum for each 16 elements, the codes, and the scales of those two.
constexpr int kSuperBlock = 256;
constexpr int kSuperBlockBytes = 84;

// A block holds its scale, any minimum, any fifth bits, and then its codes.
struct PackedFormat {
  std::string_view name;
  int bits = 4;
  int zero = 0;
  bool has_minimum = false;
  Ints codebook;        // the value of each code, if that is not the code itself
  int scale_bytes = 2;  // a float16, or an exponent

  int fifth_bits_at() const { return scale_bytes + (has_minimum ? 2 : 0); }
  int codes_at() const { return fifth_bits_at() + (bits == 5 ? kPackedBlock / 8 : 0); }
  int elements() const { return bits == 2 ? kSuperBlock : kPackedBlock; }
  int bytes() const {
    return bits == 2 ? kSuperBlockBytes : codes_at() + (bits == 8 ? kPackedBlock : kPackedBlock / 2);
  }
};

const std::vector<PackedFormat>& packed_formats() {
  static const std::vector<PackedFormat> formats = {
      {"gguf:q2_k", 2},
      {"gguf:q4_0", 4, 8},
      {"gguf:q4_1", 4, 0, true},
      {"gguf:q5_0", 5, 16},
      {"gguf:q5_1", 5, 0, true},
      {"gguf:q8_0", 8},
      {"gguf:iq4_nl",
       4,
       0,
       false,
       {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}},
      {"gguf:mxfp4", 4, 0, false, {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, 1}};
  return formats;
}

const PackedFormat& packed_format_of(const Operation& node) {
  const auto found = std::ranges::find(packed_formats(), node.text("format", ""), &PackedFormat::name);
  require(found != packed_formats().end(), "it has no format");
  return *found;
}

void infer_dequantize_packed(Inference& op) {
  const PackedFormat& format = packed_format_of(op.node);
  const Ints extents = op.node.ints("shape");
  require(!extents.empty() && std::ranges::min(extents) >= 0 && extents.back() % format.elements() == 0,
          "its shape must end in a multiple of {}", format.elements());
  const Shape shape(extents.begin(), extents.end());
  const ElementType type = op.type_named("output_dtype", DType::kFloat32);
  require_real(type);
  const Shape bytes = {element_count(shape) / format.elements() * format.bytes()};
  require(op.type(0) == DType::kUInt8 && op.shape(0) == bytes, "its input must be {} bytes of uint8",
          bytes[0]);
  op.yield(shape, type);
}

// Both are int32s.
Expr float16_of_bytes(const Expr& low, const Expr& high) {
  const Expr moved = (bitwise(Op::kBitAnd, high, 0x7f) * 256 + low) * (1 << 13);
  const Expr magnitude = select(less(moved, 0x7c00 << 13), bit_cast(moved, DType::kFloat32) * 0x1p112,
                                bit_cast(bitwise(Op::kBitOr, moved, 0x7f800000), DType::kFloat32));
  return select(less(high, 0x80), magnitude, -magnitude);
}

// 2^(exponent - 128), as the codebook is doubled. The two least are subnormal.
Expr half_power_of_two(const Expr& exponent) {
  return bit_cast(select(less(exponent, 2), (exponent + 1) * (1 << 21), (exponent - 1) * (1 << 23)),
                  DType::kFloat32);
}

void define_dequantize_packed(const Definition& op) {
  const PackedFormat& format = packed_format_of(op.node);
  const Shape entries = {std::ssize(format.codebook)};
  const FieldPtr codebook =
      format.codebook.empty()
          ? nullptr
          : op.store.table(op.node.name, entries,
                           Literal::of_ints(format.codebook, entries, DType::kInt32).elements());
  op.yield([&format, codebook, x = op.input(0), shape = op.shape()](const Indices& i) {
    const Expr start = Tensor{.shape = shape}.offset(i) / format.elements() * format.bytes();
    const Expr place = i.back() % format.elements();
    const auto byte = [&](const Expr& at) { return cast(x->at({start + at}), DType::kInt32); };
    const auto field = [&](const Expr& at, const Expr& shift, int mask) {
      return bitwise(Op::kBitAnd, bitwise(Op::kShiftRight, byte(at), shift), mask);
    };
    if (format.bits == 2) {
      const Expr two_bits = field(16 + place / 128 * 32 + place % 32, place % 128 / 32 * 2, 3);
      return float16_of_bytes(byte(80), byte(81)) *
                 cast(field(place / 16, 0, 15) * two_bits, DType::kFloat32) -
             float16_of_bytes(byte(82), byte(83)) * cast(field(place / 16, 4, 15), DType::kFloat32);
    }
    // The low nibbles hold the first half of the block.
    Expr code = format.bits == 8 ? cast(cast(byte(format.codes_at() + place), DType::kInt8), DType::kInt32)
                                 : field(format.codes_at() + place % 16, place / 16 * 4, 15);
    if (format.bits == 5) code = code + field(format.fifth_bits_at() + place / 8, place % 8, 1) * 16;
    if (codebook != nullptr) code = codebook->at({to_index(code, {0, 15})});
    const Expr scale =
        format.scale_bytes == 1 ? half_power_of_two(byte(0)) : float16_of_bytes(byte(0), byte(1));
    const Expr value = scale * cast(code - format.zero, DType::kFloat32);
    return value + (format.has_minimum ? float16_of_bytes(byte(2), byte(3)) : structural_zero());
  });
}

}  // namespace

OperatorRows packed_operators() {
  std::string modes;
  for (const PackedFormat& format : packed_formats())
    modes.append(modes.empty() ? "" : "|").append(format.name);
  return {{"DequantizePacked", "output_dtype shape format=" + modes, infer_dequantize_packed,
           define_dequantize_packed}};
}

}  // namespace autotune::graph
