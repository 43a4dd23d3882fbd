// A contraction as an implicit matrix product, and its tiling on a GPU.
//
// The axes that only one operand has become the rows or the columns, those of both the batch, and the
// reduce axes the depth. A convolution's windows are thus gathered as its tiles are fetched. In a product of
// bytes an element is a word, and a dot instruction multiplies.
#pragma once

#include <array>

#include "ir/dot.h"
#include "schedule/gpu/launch.h"
#include "support/arithmetic.h"

namespace autotune {

// What a vector in memory needs: nothing more than its elements do, or a multiple of its own size.
enum class Alignment : uint8_t { kAny, kNatural };

// Both are in numbers for one call, or in Dims for all. Arrays are by side.
template <class Count>
struct ProductShape {
  Count batch = 1;
  std::array<Count, 2> lines = {1, 1};
  Count depth = 1;
};

template <class Count>
struct ProductGrid {
  std::array<Count, 2> panels;  // each has the lines of one block
  Count steps;                  // staged tiles in one block's reduction
  Count blocks;

  ProductGrid(const ProductShape<Count>& shape, const std::array<int64_t, 2>& lines_per_block,
              int64_t depth_per_step, int64_t split)
      : panels{ceil_div(shape.lines[0], lines_per_block[0]), ceil_div(shape.lines[1], lines_per_block[1])},
        steps(ceil_div(shape.depth, depth_per_step * split)),
        blocks(shape.batch * panels[0] * panels[1] * split) {}
};

struct MatrixProduct {
  // A "line" is a row of the left operand or a column of the right.
  struct Side {
    Expr load;
    std::vector<Axis> axes;
    bool prepacked =
        false;  // a constant that every call reads alike: laid out ahead, padded, along its lines
    bool along_depth = false;  // memory runs along the depth rather than the lines
    int lanes = 1;             // that one load can fetch in that direction
    int stride = 1;  // from an element to its neighbour: more than 1 where words are loaded from bytes

    Dim lines() const { return volume(axes); }
  };

  std::array<Side, 2> sides;  // rows, then columns; the result runs along the columns if it can
  std::vector<Axis> batch;
  std::vector<Axis> depth;
  DType dtype = DType::kFloat32;                // of every copy of an operand
  const DotInstruction* instruction = nullptr;  // if that is a word
  bool columns_are_left = false;                // of the instruction's operands
  ProductShape<int64_t> largest;

  ProductShape<Dim> shape() const {
    return {volume(batch), {sides[0].lines(), sides[1].lines()}, volume(depth)};
  }
  // In the nest's largest call, or in one of its samples.
  ProductShape<int64_t> shape_in(const Nest& nest) const;
  // The operand's element, or 0 beyond its edges. The batch axes stay as variables.
  Expr element(const Side& side, const Expr& line, const Expr& step) const;
  // The nest's spatial axes at this place of the result, and whether there is such a place.
  Bindings point(const Expr& batch_number, const Expr& row, const Expr& column) const;
  Expr contains(const Expr& row, const Expr& column) const;
  // The lanes of the widest vector along the depth or the lines that is one plain load under one guard.
  int widest_load(const Side& side, bool along_depth, int most, Alignment alignment) const;
  Expr multiplied(const Expr& row, const Expr& column) const;
  // That one `multiplied` takes.
  int instructions() const { return instruction != nullptr && instruction->intrinsic.empty() ? 8 : 1; }
  bool reuses_both() const { return !sides[0].axes.empty() && !sides[1].axes.empty(); }
};

inline constexpr size_t kRowSide = 0;
inline constexpr size_t kColumnSide = 1;
inline constexpr size_t kSides[] = {kRowSide, kColumnSide};
inline constexpr const char* kSideNames[] = {"row", "column"};

// Nothing unless the nest is a sum of products.
std::optional<MatrixProduct> as_matrix_product(const Nest& nest, const std::vector<Tensor>& buffers,
                                               const GpuLimits& gpu);

enum class Staging : uint8_t { kNone, kSingle, kDouble };

// All are powers of two. Arrays are by side.
struct MatrixKnobs {
  std::array<int64_t, 2> per_thread = {1, 1};
  std::array<int64_t, 2> threads = {1, 1};
  int64_t warp_across = 8;  // threads of a warp along the columns
  int64_t depth = 8;        // of one staged tile
  int64_t unroll = 1;
  int64_t split = 1;  // blocks that share one tile's reduction
  Staging staging = Staging::kSingle;
  bool padded = true;      // the staged tiles, against bank conflicts
  bool rows_outer = true;  // the order of the blocks
};

// The knobs cut to what fits, and what follows from them.
struct MatrixTiling : MatrixKnobs {
  struct Side {
    int64_t per_block = 1;
    int64_t warp_threads = 1;
    int lanes = 1;        // of a thread's neighbouring lines
    int fetch_lanes = 1;  // of one load from global memory
    int64_t fetches = 1;  // by each thread, for one staged tile
    int64_t pitch = 1;    // of the staged tile
  };

  std::array<Side, 2> sides;
  int64_t most_steps = 1;  // of its grids
  LaunchNeeds launch;

  template <class Count>
  ProductGrid<Count> grid(const ProductShape<Count>& shape) const {
    return {shape, {sides[kRowSide].per_block, sides[kColumnSide].per_block}, depth, split};
  }

  // Otherwise they are a loop, and their values never wait in registers.
  bool unrolls_fetches() const { return sides[kRowSide].fetches + sides[kColumnSide].fetches <= 16; }
};

MatrixTiling fit_matrix(const Nest& nest, const MatrixProduct& product, const MatrixKnobs& knobs,
                        const GpuLimits& gpu);
Seconds estimate_matrix(const Nest& nest, const MatrixProduct& product, const MatrixTiling& tiling,
                        const GpuLimits& gpu);

// In lower_matrix.cpp.
void lower_matrix(const Nest& nest, const MatrixProduct& product, const MatrixTiling& tiling,
                  const GpuLimits& gpu, Program& program);

}  // namespace autotune
