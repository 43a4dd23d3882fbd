// Attention among a cut's steps: a product, the softmax of its rows, and a product with those.
#pragma once

#include <optional>

#include "model/band_cut.h"

namespace autotune::model {

// It points into the model and the cut.
struct AttentionProduct {
  const Step* step = nullptr;
  const BandedStep* banded = nullptr;
  Axis column;
  Axis term;
  Expr own;     // the factor that has the rows
  Expr shared;  // the other

  const Stage& stage() const { return step->compute.stages[0]; }
};

struct Attention {
  AttentionProduct scores;  // its columns are the keys
  AttentionProduct mixing;  // its terms are
};

// Nothing unless those three are all of the cut, and what they hand on is in float32.
std::optional<Attention> attention_in(const Model& model, const BandCut& cut);

}  // namespace autotune::model
