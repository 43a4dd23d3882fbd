// How the tiles of one operand of a tensor-core kernel get from global to shared memory.
#pragma once

#include "schedule/gpu/tensor.h"

namespace autotune {

// Where a block is in its grid.
struct BlockPlace {
  Expr batch;
  Expr part;                   // of a split reduction
  std::array<Expr, 2> panels;  // by side
};

class TileCopier {
 public:
  // Adds its buffer in shared memory to the program, and for a constant the kernel that packs it.
  TileCopier(const TensorProduct& product, const TensorTiling& tiling, size_t side, BlockPlace place,
             Program& program);

  // What starts the loads, and what must follow before a barrier. Beyond the block's last tile they copy
  // zeros, which spares the main loop a branch.
  struct Transfer {
    Block fetch;
    Block stage;
  };
  Transfer transfer(const Expr& tile) const;

  TensorId buffer() const { return staged_; }
  Expr stage_offset(const Expr& tile) const { return tile % own_.slots * own_.tile.elements(); }
  // Whether TF32 arrives with all of float32's digits.
  bool leaves_unrounded() const;

 private:
  std::vector<Axis> packed_axes() const;
  void pack(Program& program);
  Expr original(const BlockPlace& place, const Expr& tile, const Expr& line, const Expr& step) const;
  Expr source(const Expr& tile, const Expr& line, const Expr& step) const;
  Transfer copy(const Expr& tile, int64_t number) const;

  const TensorProduct& product_;
  const TensorTiling& t_;
  size_t side_;
  const TensorTiling::Side& own_;
  ProductGrid<Dim> grid_ = t_.grid(product_.matrix.shape());
  BlockPlace place_;
  TensorId staged_ = 0;
  std::optional<TensorId> packed_;
};

// Accumulators that hold so many words.
std::vector<Expr> words_named(const std::string& name, int64_t count);

}  // namespace autotune
