// In a band of attention, the softmax and the last product leave out the keys at the end that no query sees.
//
// The scores themselves tell, so it serves any causal or padding mask. A key is hidden if its score is so far
// below the first key's that its weight is exactly 0. Its values must be finite too, as 0 times infinity is
// NaN.
#pragma once

#include <optional>
#include <vector>

#include "ir/program.h"
#include "model/attention.h"

namespace autotune::model {

struct HiddenKeys {
  Program of_scores;  // these two follow the first part, on the tensors of the first and of the last
  Program of_values;
  OpenSize size;  // of which the other parts' keys are now a formula
  Expr value;     // once both have run
};

// Nothing unless the scores may have a mask. `parts` are the band's three.
std::optional<HiddenKeys> leave_out_hidden_keys(const Attention& attention, std::vector<Compute>& parts,
                                                int lanes);

}  // namespace autotune::model
