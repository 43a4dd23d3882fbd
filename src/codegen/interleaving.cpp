#include "codegen/interleaving.h"

#include <vector>

#include "codegen/subvectors.h"

namespace autotune {
namespace {

using llvm::Value;

constexpr int kBytesIn512Bits = 64;

// Pieces of so many bytes in turn, from the first or the second half of each 16 bytes.
Value* unpacked(llvm::IRBuilder<>& builder, Value* a, Value* b, int piece, int half) {
  std::vector<int> picks(kBytesIn512Bits);
  for (int i = 0; i < kBytesIn512Bits; ++i)
    picks[i] =
        i / piece % 2 * kBytesIn512Bits + i / 16 * 16 + half * 8 + i % 16 / (2 * piece) * piece + i % piece;
  return builder.CreateShuffleVector(a, b, picks);
}

}  // namespace

Value* transposed_words(llvm::IRBuilder<>& builder, Value* bytes) {
  const int rows = width_in(bytes) / 16;
  if (rows == 1) return bytes;
  std::vector<int> picks(4 * rows);
  for (int i = 0; i < 4 * rows; ++i) picks[i] = i % rows * 4 + i / rows;
  Value* words = builder.CreateBitCast(bytes, llvm::FixedVectorType::get(builder.getInt32Ty(), 4 * rows));
  return builder.CreateBitCast(builder.CreateShuffleVector(words, picks), bytes->getType());
}

Value* interleave_512_bits(llvm::IRBuilder<>& builder, Value* first, Value* second,
                           llvm::ArrayRef<int> picks) {
  if (!first->getType()->isIntOrIntVectorTy(8) || width_in(first) != 2 * kBytesIn512Bits ||
      !picks.equals(llvm::createInterleaveMask(kBytesIn512Bits, 4)))
    return nullptr;
  std::vector<Value*> rows;
  for (Value* pair : {first, second}) {
    for (const int start : {0, kBytesIn512Bits})
      rows.push_back(transposed_words(builder, subvector(builder, pair, start, kBytesIn512Bits)));
  }
  std::vector<Value*> words;
  for (const int half : {0, 1}) {
    Value* early = unpacked(builder, rows[0], rows[1], 1, half);
    Value* late = unpacked(builder, rows[2], rows[3], 1, half);
    for (const int quarter : {0, 1}) words.push_back(unpacked(builder, early, late, 2, quarter));
  }
  return concatenated(builder, words);
}

}  // namespace autotune
