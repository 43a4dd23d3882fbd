// Winograd's inner product: a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1.
//
// The last two products are summed once for each row and once for each filter, so two additions take the
// place of a multiply-add. That gains only where additions have units of their own. Half of the terms are
// paired, which keeps both kinds of unit busy: three multiply-adds do the work of four.
//
// Its errors follow the norms of a row and a filter, where a plain sum's follow its terms. So both are scaled
// to a norm near 1 by powers of two, and the pairs are a Shortcut. A tile takes the plain sum, from the same
// weights, if a row is not finite, or if its weight lies in so few channels that a filter may ignore them.
#pragma once

#include <optional>

#include "ir/compute.h"

namespace autotune {

// Of a Compute whose one stage is a product with constant weights, and large enough to gain.
std::optional<Compute> in_pairs(const Compute& compute);

}  // namespace autotune
