// The ways to lay a register tile over a nest: which axis runs along the vectors, and what follows.
#pragma once

#include <optional>
#include <vector>

#include "schedule/nest.h"

namespace autotune {

// A tile is `rows` x `vectors` accumulators. Its rows share the vectors that they load from the panel
// operand, so tiles form a grid: a column of it has one panel, and its rows all use that panel.
struct Orientation {
  std::optional<size_t> vector_axis;  // spatial or reduce; none only in a nest with no usable axis
  std::optional<size_t> row_axis;
  std::optional<size_t> panel;   // among the operands
  std::vector<bool> is_column;   // by spatial axis: it picks the grid's column rather than its row
  std::vector<bool> prepacked;   // by operand: a constant, laid out ahead in the order of use
  bool transposed = false;       // the result runs along the rows, so the tile is turned before its tail
  bool interleaved = false;      // the rows fill the gaps between the result's lanes, so a tile has them all
  int lanes_per_word = 1;        // more where every value is narrow, so that it fills a register
  bool can_pack_panel = false;   // within the call
  bool must_pack_panel = false;  // since it would otherwise be gathered again for every row
  // In a model it is a strip of a wider array, whose rows evict each other. A task's trials never saw that.
  bool has_scattered_panel = false;
  std::optional<size_t> blocked_axis;  // the reduce axis that may be cut into blocks

  // The operations that make one vector's factors from a constant panel of narrower elements; 0 if it needs
  // none. To pack such a panel is to store those factors, so that each tile need not decode them again.
  int decoding = 0;

  // Where the rows meet the same elements of an operand at different taps, as in a convolution.
  struct Window {
    size_t operand = 0;
    size_t axis = 0;   // of the taps
    int64_t step = 1;  // taps from one row to the next
  };
  std::optional<Window> window;

  bool reduces_across_lanes(const Nest& nest) const {
    return vector_axis && nest.is_reduce_axis(*vector_axis);
  }
};

// Those of a product's factors, or of the words of a dot product within it, that read the tensor.
std::vector<Expr> factors_reading(const Expr& body, TensorId tensor);

// The few worth trying, the most promising first. Never empty.
std::vector<Orientation> orientations_of(const Nest& nest, int lanes);

// Roughly the cycles to load or store a vector whose lanes are this far apart.
double vector_access_cycles(int64_t stride, int lanes);

}  // namespace autotune
