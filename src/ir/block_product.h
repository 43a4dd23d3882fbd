// A matrix product whose weights are unsigned fields of a few bits, packed into bytes from the lowest bits
// up. Each block of them along the reduction has a scale and a zero point: a weight is (field - zero) *
// scale.
//
// The operator builds its stage here, and whoever meets such a stage finds its parts again.
#pragma once

#include <optional>

#include "ir/compute.h"

namespace autotune {

// That of the given position in an integer, as an int32.
Expr bit_field(const Expr& packed, const Expr& position, int bits);

struct BlockProduct {
  TensorId rows = 0;                   // [m, k], of float32 or int8
  std::optional<TensorId> row_scales;  // [m, blocks], if they are int8
  TensorId weights = 0;                // [n, blocks, bytes]
  std::optional<TensorId> zeros;       // [n, blocks]; without them, the middle of the fields' range
  TensorId scales = 0;                 // [n, blocks]
  int bits = 4;

  int fields_in_byte() const { return 8 / bits; }
  int usual_zero() const { return 1 << (bits - 1); }
};

// It lacks its output. The spatial axes are m and n; the reduce axes are block, byte and field.
Stage stage_of(const Compute& compute, const BlockProduct& product);

// Whatever the stage's tail, and wherever it stores.
std::optional<BlockProduct> block_product_of(const Compute& compute, const Stage& stage);

}  // namespace autotune
