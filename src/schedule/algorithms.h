// Algorithms: other stages that give the same result, found from a Compute's access patterns.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/compute.h"
#include "ir/traverse.h"
#include "schedule/winograd_guard.h"

namespace autotune {

// The original's tensors keep their ids in `compute`.
struct Algorithm {
  std::string name;
  Compute compute;
  std::optional<WinogradGuard> guard;  // without which it may not run
  // It wins on some chips or shapes and loses on others, so only a measurement chooses it.
  bool needs_trial = false;

  // It rounds no more than the plain sum does.
  bool is_exact() const;
};

// It makes the same products and sums as the original.
Algorithm plain_algorithm(const Compute& written);

// Those of a CPU. The first is exact.
std::vector<Algorithm> algorithms_for(const Compute& written, const Target& target);

// Merges the stages that need not be apart, and moves what depends on constants alone out of the call.
Compute inline_stages(Compute compute);

// Where a load's index is (output + pad - tap * dilation) / stride, as in a transposed convolution,
// splits the output axis by its remainder so that each phase visits only the taps that it has.
std::optional<Compute> split_phases(const Compute& compute);

// A phase may be a tap short. Its weight then loads as zero, which times an infinite pixel is not zero. So a
// lowering must skip such a term, or make the pixel zero too.
struct MissingTaps {
  Expr pixel;    // the load
  Expr has_tap;  // the weight's guard
};
// Of two factors that are both arguments, the weight is taken to be the second.
std::optional<MissingTaps> find_missing_taps(const Expr& body, const std::vector<Tensor>& tensors);

// `split_phases` between copies that put the channels last, if they are not. The innermost loop is then a
// long one.
std::optional<Compute> split_phases_with_channels_last(const Compute& compute);

// Winograd's algorithm along one or two windows, with tiles of so many outputs, if that saves enough.
std::optional<Compute> winograd(const Compute& compute, int outputs);
// The same for integers and three neighbouring taps, with products of int16s. It is exact, and there only if
// no data can overflow it.
std::optional<Compute> integer_winograd(const Compute& compute, int outputs);

// Where the filters fill little of a vector, each tap of the last window counts as a filter of its own. A
// second stage adds what the taps have found at neighbouring pixels.
std::optional<Compute> taps_as_filters(const Compute& compute, int lanes);

// The dimension to move last so that `axis` runs along memory, unless it does already.
std::optional<size_t> misplaced(const std::vector<Expr>& indices, const Axis& axis);

// These two add a copy before or after a stage, so that it meets a tensor with this dimension last.
// The first returns the stage's new position.
size_t read_with_dimension_last(Compute& compute, size_t stage, TensorId tensor, size_t dimension);
void write_with_dimension_last(Compute& compute, size_t stage, size_t dimension);

// Substitutes for axes where the new indices may leave the old ranges, guarding each load anew.
Expr reindex(const Compute& compute, const Expr& expr, const Bindings& bindings);

}  // namespace autotune
