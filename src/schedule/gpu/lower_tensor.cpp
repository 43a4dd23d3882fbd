// The kernel of a matrix product on tensor cores. With S stages it first starts the copies of S - 1 tiles,
// and then each round is:
//
//   start to copy the tile S - 1 ahead, into the slot that the last round has left
//   for each slice but the last: load the next slice's fragments, and multiply this one's
//   wait for the next tile; barrier
//   load that tile's first fragments, and multiply the last slice
//
// So no mma waits for a load, and a round has one barrier.
#include "ir/verify.h"
#include "schedule/gpu/direct.h"
#include "schedule/gpu/tile_copy.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

constexpr int64_t kMmaColumns = 8;

class TensorLowering {
 public:
  TensorLowering(const Nest& nest, const TensorProduct& product, const TensorTiling& t, const GpuLimits& gpu,
                 Program& program)
      : nest_(nest), product_(product), t_(t), gpu_(gpu), program_(program) {
    name_coordinates();
    for (const size_t s : kSides) copiers_.emplace_back(product, t, s, place_, program);
  }

  void lower() {
    const ResultWriter writer(nest_, t_.split, program_);
    std::vector<Expr> sums;
    for_each_multiply([&](int64_t down, int64_t across) {
      for (const Expr& sum : sums_of(down, across)) sums.push_back(sum);
    });
    for (const Expr& sum : sums) body_.emplace_back(Assign{sum, nest_.identity()});
    fill_pipeline();
    append(body_, add_in_blocks(main_loop(), sums, t_.sum_blocks));
    // No copy may outlive its block. A short reduction has waited for all, unless a call cuts it shorter.
    if (t_.most_steps >= t_.stages || !grid_.steps.is_fixed()) wait_for_copies(0, body_);
    store_sums(writer);
    program_.kernels.push_back(
        {nest_.name, grid_.blocks, std::move(body_), nest_.result.is_constant(), t_.launch.threads});
    verify(program_.kernels.back(), program_.buffers, "lower-tensor");
    if (const std::optional<FlatStage> sum = writer.summing_stage()) add_up_parts(*sum);
  }

 private:
  void name_coordinates() {
    const std::vector<Axis> grid = {{"$batch", volume(product_.matrix.batch)},
                                    {"$part", t_.split},
                                    {"", grid_.panels[kRowSide] / t_.group},
                                    {"$block_column", grid_.panels[kColumnSide]},
                                    {"", t_.group}};
    const std::vector<Expr> block = delinearize(counter(kWorkItem, grid_.blocks), grid);
    place_ = {named_in(body_, grid[0], block[0]),
              named_in(body_, grid[1], block[1]),
              {named_in(body_, Axis{"$block_row", grid_.panels[kRowSide]}, block[2] * t_.group + block[4]),
               named_in(body_, grid[3], block[3])}};
    const Expr warp = thread_ / kWarpThreads;
    warp_lines_ = {named_in(body_, "$warp_row", warp / t_.warps[kColumnSide]) * t_.per_warp[kRowSide],
                   named_in(body_, "$warp_column", warp % t_.warps[kColumnSide]) * t_.per_warp[kColumnSide]};
  }

  // Every round commits a group, even an empty one, or the count of those pending would mean nothing.
  void commit_copies(Block& block) const {
    if (product_.has_async_copies()) block.emplace_back(CommitCopies{});
  }

  void wait_for_copies(int64_t pending, Block& block) const {
    if (product_.has_async_copies()) block.emplace_back(WaitForCopies{static_cast<int>(pending)});
  }

  void enter_tile(const Expr& tile, Block& block) const {
    wait_for_copies(t_.stages - 2, block);
    block.emplace_back(Barrier{});
    load_slice(tile, 0, block);
  }

  void fill_pipeline() {
    Block staging;
    for (int64_t tile = 0; tile < t_.stages - 1; ++tile) {
      for (const size_t s : kSides) {
        if (tile >= t_.sides[s].ahead) continue;
        auto [fetch, stage] = copiers_[s].transfer(tile);
        append(body_, std::move(fetch));
        append(staging, std::move(stage));
      }
      commit_copies(body_);
    }
    append(body_, std::move(staging));
    enter_tile(0, body_);
  }

  Block main_loop() const {
    const Axis turn{"$turn", ceil_div(grid_.steps, t_.rounds_in_loop())};
    Block rounds;
    for (int64_t number = 0; number < t_.rounds_in_loop(); ++number) {
      const Expr tile = turn.index() * t_.rounds_in_loop() + number;
      const Expr exists = less(tile, grid_.steps);
      append(rounds, is_true(exists) ? round(tile) : Block{Branch{exists, round(tile), {}}});
    }
    return turn.extent == 1 ? rounds : Block{Loop{turn.name, 0, turn.extent, std::move(rounds)}};
  }

  Block round(const Expr& tile) const {
    const int64_t slices = t_.depth / product_.slice();
    const bool is_last = is_false(less(tile + 1, grid_.steps));
    Block block;
    Block staging;
    for (int64_t slice = 0; slice + 1 < slices; ++slice) {
      load_slice(tile, slice + 1, block);
      if (slice == 0 && !is_last) {
        for (const size_t s : kSides) {
          auto [fetch, stage] = copiers_[s].transfer(tile + t_.sides[s].ahead);
          append(block, std::move(fetch));
          append(staging, std::move(stage));
        }
        commit_copies(block);
      }
      multiply(slice, block);
    }
    append(block, std::move(staging));
    if (!is_last) enter_tile(tile + 1, block);
    multiply(slices - 1, block);
    return block;
  }

  // Slices take turns at two sets.
  static std::vector<Expr> fragments(size_t s, int64_t slice, int64_t number) {
    return words_named(kSideNames[s] + std::to_string(slice % 2) + "_" + std::to_string(number), 4);
  }

  int64_t fragment_count(size_t s) const { return t_.per_warp[s] / kFragmentLines; }

  void load_slice(const Expr& tile, int64_t slice, Block& block) const {
    for (const size_t s : kSides) {
      for (int64_t number = 0; number < fragment_count(s); ++number) {
        const FragmentPlace place{copiers_[s].buffer(), copiers_[s].stage_offset(tile),
                                  warp_lines_[s] + number * kFragmentLines, slice, s == kColumnSide};
        append(block, load_fragments(t_.sides[s].tile, place, thread_, fragments(s, slice, number)));
      }
    }
  }

  void for_each_multiply(const auto& visit) const {
    for (int64_t down = 0; down < fragment_count(kRowSide); ++down) {
      for (int64_t across = 0; across < t_.per_warp[kColumnSide] / kMmaColumns; ++across) visit(down, across);
    }
  }

  std::vector<Expr> sums_of(int64_t down, int64_t across) const {
    std::vector<Expr> sums;
    for (int i = 0; i < 4; ++i)
      sums.push_back(
          value_variable("sum" + std::to_string(down) + "_" + std::to_string(across * 4 + i), nest_.dtype()));
    return sums;
  }

  void multiply(int64_t slice, Block& block) const {
    for (const size_t s : kSides) {
      for (int64_t number = 0; number < fragment_count(s) && copiers_[s].leaves_unrounded(); ++number) {
        for (const Expr& word : fragments(s, slice, number)) block.emplace_back(RoundToTf32{word});
      }
    }
    // Turing's mma takes half a slice.
    const int64_t halves = gpu_.architecture < 80 ? 1 : 2;
    for (int64_t half = 0; half < 2; half += halves) {
      for_each_multiply([&](int64_t down, int64_t across) {
        const std::vector<Expr> rows = fragments(kRowSide, slice, down);
        const std::vector<Expr> columns = fragments(kColumnSide, slice, across / 2);
        const auto row = rows.begin() + 2 * half;
        const auto column = columns.begin() + across % 2 * 2 + half;
        block.emplace_back(MultiplyFragments{product_.math,
                                             sums_of(down, across),
                                             {row, row + 2 * halves},
                                             {column, column + halves},
                                             product_.of_bytes});
      });
    }
  }

  // A thread's sums for one row and one run of columns, as a vector.
  Expr run_of_sums(int64_t down, int64_t row_half, int64_t first_across) const {
    Expr vector;
    std::vector<int64_t> picks;
    for (int64_t i = 0; i < t_.run; ++i) {
      const Expr sum = sums_of(down, first_across + i / 2)[2 * row_half + i % 2];
      picks.push_back(kSecondVector);
      vector = i == 0 ? sum : shuffle(vector, sum, picks);
      picks.back() = i;
    }
    return vector;
  }

  void store_sums(const ResultWriter& writer) {
    const MatrixProduct& matrix = product_.matrix;
    const auto first_line = [&](size_t s) {
      return place_.panels[s] * t_.sides[s].tile.lines + warp_lines_[s];
    };
    const Expr own_row = named_in(body_, "$own_row", thread_ / 4 % 8);
    const Expr own_run = named_in(body_, "$own_run", thread_ % 4);
    for (int64_t line = 0; line < t_.per_warp[kRowSide]; line += kFragmentLines / 2) {
      for (int64_t column = 0; column < t_.per_warp[kColumnSide]; column += 4 * t_.run) {
        const Expr row = first_line(kRowSide) + line + own_row;
        const Expr columns =
            first_line(kColumnSide) + column + own_run * t_.run + lane(static_cast<int>(t_.run));
        const Expr inside = matrix.contains(row, columns);
        if (is_false(inside)) continue;
        const Expr total =
            run_of_sums(line / kFragmentLines, line / (kFragmentLines / 2) % 2, column / kMmaColumns);
        body_.emplace_back(
            writer.store(matrix.point(place_.batch, row, columns), place_.part, total, inside));
      }
    }
  }

  // Each thread takes 16 bytes of the result.
  void add_up_parts(const FlatStage& stage) const {
    const Nest nest = make_nest(stage, program_.buffers);
    GpuLimits wide = gpu_;
    wide.vector_lanes = static_cast<int>(kChunkBytes) / std::max(nest.result.element_bytes, 2);
    lower_direct(nest, fit_direct(nest, {.threads = 64, .lanes = wide.vector_lanes, .unroll = 8}, wide), wide,
                 program_);
  }

  const Nest& nest_;
  const TensorProduct& product_;
  const TensorTiling& t_;
  const GpuLimits& gpu_;
  Program& program_;
  ProductGrid<Dim> grid_ = t_.grid(product_.matrix.shape());
  Expr thread_ = variable(kThread, {0, t_.launch.threads - 1});
  BlockPlace place_;
  std::array<Expr, 2> warp_lines_;  // its first, within the block
  std::vector<TileCopier> copiers_;
  Block body_;
};

}  // namespace

void lower_tensor(const Nest& nest, const TensorProduct& product, const TensorTiling& tiling,
                  const GpuLimits& gpu, Program& program) {
  TensorLowering(nest, product, tiling, gpu, program).lower();
}

}  // namespace autotune
