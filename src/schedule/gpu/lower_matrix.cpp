// The kernel of a tiled matrix product. With two buffers, each round is:
//
//   fetch the next tiles into registers; multiply the staged ones; stage the next; barrier
#include <utility>

#include "ir/verify.h"
#include "schedule/gpu/direct.h"
#include "schedule/gpu/matrix.h"
#include "schedule/long_sums.h"

namespace autotune {
namespace {

class MatrixLowering {
 public:
  MatrixLowering(const Nest& nest, const MatrixProduct& product, const MatrixTiling& t, const GpuLimits& gpu,
                 Program& program)
      : nest_(nest), product_(product), t_(t), gpu_(gpu), program_(program) {
    for (const size_t s : kSides) {
      if (product.sides[s].prepacked) pack(s);
    }
    for (const size_t s : kSides) {
      if (t.staging == Staging::kNone) break;
      staged_[s] = add_buffer(program, std::string("staged_") + kSideNames[s] + "s",
                              static_cast<int64_t>(t.staging) * t.depth * t.sides[s].pitch, Role::kScratch,
                              product.dtype);
    }
    name_coordinates();
  }

  void lower() {
    const ResultWriter writer(nest_, t_.split, program_);
    std::vector<Expr> sums;
    for_each_cell([&](int64_t row, int64_t group) { sums.push_back(accumulator(row, group)); });
    for (const Expr& sum : sums) body_.emplace_back(Assign{sum, nest_.identity()});
    append(body_, add_in_blocks(t_.staging == Staging::kDouble ? double_buffered() : plain_loop(), sums,
                                blocks_for_sum(nest_, t_.most_steps * t_.depth)));
    for_each_cell([&](int64_t row, int64_t group) {
      const Expr row_line = first_line(kRowSide) + within_block(kRowSide, row);
      const Expr columns = first_line(kColumnSide) + column_vector(group);
      body_.emplace_back(writer.store(product_.point(batch_number_, row_line, columns), part_,
                                      accumulator(row, group), product_.contains(row_line, columns)));
    });
    program_.kernels.push_back(
        {nest_.name, grid_.blocks, std::move(body_), nest_.result.is_constant(), t_.launch.threads});
    verify(program_.kernels.back(), program_.buffers, "lower-matrix");
    if (const std::optional<FlatStage> sum = writer.summing_stage()) lower_plainly(*sum, gpu_, program_);
  }

 private:
  Expr read(TensorId buffer, const Expr& offset) const {
    return buffer_element(buffer, offset, product_.dtype);
  }

  std::vector<Axis> packed_axes(size_t s) const {
    return {{"$batch", volume(product_.batch)},
            {"$panel", grid_.panels[s]},
            {"$step", t_.split * grid_.steps * t_.depth},
            {"$line", t_.sides[s].per_block}};
  }

  // A panel for each block of lines, padded with zeros, so that fetching it needs no guard.
  void pack(size_t s) {
    const std::vector<Axis> axes = packed_axes(s);
    const std::vector<Expr> at = indices_of(axes);
    const std::string name = program_.buffers[product_.sides[s].load->tensor()].name + "_packed";
    packed_[s] = add_buffer(program_, name, volume(axes), Role::kDerived, product_.dtype);
    Bindings batch;
    bind_position(batch, product_.batch, at[0]);
    const Expr element = product_.element(product_.sides[s], at[1] * t_.sides[s].per_block + at[3], at[2]);
    lower_plainly({.name = name,
                   .spatial = axes,
                   .body = substitute(element, batch),
                   .destination = read(packed_[s], linearize(at, axes))},
                  gpu_, program_);
  }

  void name_coordinates() {
    const size_t outer = t_.rows_outer ? kRowSide : kColumnSide;
    const std::vector<Axis> grid = {{"$batch", volume(product_.batch)},
                                    {"$part", t_.split},
                                    {"", grid_.panels[outer]},
                                    {"", grid_.panels[1 - outer]}};
    const std::vector<Expr> block = delinearize(counter(kWorkItem, grid_.blocks), grid);
    batch_number_ = named_in(body_, grid[0], block[0]);
    bind_position(batch_, product_.batch, batch_number_);
    part_ = named_in(body_, grid[1], block[1]);

    const int64_t down = t_.sides[kRowSide].warp_threads;
    const int64_t across = t_.sides[kColumnSide].warp_threads;
    const std::vector<Expr> place = delinearize(thread_, {{"", t_.threads[kRowSide] / down},
                                                          {"", t_.threads[kColumnSide] / across},
                                                          {"", down},
                                                          {"", across}});
    for (const size_t s : kSides) {
      block_[s] = named_in(body_, Axis{std::string("$block_") + kSideNames[s], grid_.panels[s]},
                           block[s == outer ? 2 : 3]);
      const int64_t vectors_per_warp = t_.sides[s].warp_threads * t_.per_thread[s] / t_.sides[s].lanes;
      own_[s] =
          named_in(body_, std::string("$own_") + kSideNames[s], place[s] * vectors_per_warp + place[2 + s]);
    }
  }

  Expr first_line(size_t s) const { return block_[s] * t_.sides[s].per_block; }

  // A thread's lines come in short runs, interleaved with those of its warp, so that a warp's loads of
  // one run are neighbours in memory.
  Expr within_block(size_t s, int64_t line) const {
    const int lanes = t_.sides[s].lanes;
    return (own_[s] + line / lanes * t_.sides[s].warp_threads) * lanes + line % lanes;
  }

  int column_lanes() const { return t_.sides[kColumnSide].lanes; }
  Expr column_vector(int64_t group) const {
    return within_block(kColumnSide, group * column_lanes()) + lane(column_lanes());
  }

  Expr accumulator(int64_t row, int64_t group) const {
    return value_variable("sum" + std::to_string(row) + "_" + std::to_string(group), nest_.dtype(),
                          column_lanes());
  }

  void for_each_cell(const auto& visit) const {
    for (int64_t row = 0; row < t_.per_thread[kRowSide]; ++row) {
      for (int64_t group = 0; group < t_.per_thread[kColumnSide] / column_lanes(); ++group) visit(row, group);
    }
  }

  // From global memory. `line` counts within the block, and `step` within the tile.
  Expr element(size_t s, const Expr& tile, const Expr& line, const Expr& step) const {
    const Expr depth = (part_ * grid_.steps + tile) * t_.depth + step;
    if (product_.sides[s].prepacked)
      return read(packed_[s], linearize({batch_number_, block_[s], depth, line}, packed_axes(s)));
    return substitute(product_.element(product_.sides[s], first_line(s) + line, depth), batch_);
  }

  Expr staged_offset(size_t s, const Expr& tile, const Expr& line, const Expr& step) const {
    return (tile % static_cast<int64_t>(t_.staging) * t_.depth + step) * t_.sides[s].pitch + line;
  }

  // One of a thread's shares of staging a tile. Neighbouring threads take neighbouring vectors.
  Store copy(size_t s, const Expr& tile, const Expr& fetch) const {
    const MatrixTiling::Side& side = t_.sides[s];
    const bool along_depth = product_.sides[s].along_depth;
    const int64_t run = (along_depth ? t_.depth : side.per_block) / side.fetch_lanes;
    const Expr vector = fetch * t_.launch.threads + thread_;
    const Expr along = vector % run * side.fetch_lanes + lane(side.fetch_lanes);
    const Expr& line = along_depth ? vector / run : along;
    const Expr& step = along_depth ? along : vector / run;
    const Expr takes_part = less(vector, side.per_block * t_.depth / side.fetch_lanes);
    const Expr value = element(s, tile, line, step);
    return {staged_[s], staged_offset(s, tile, line, step),
            value->op == Op::kLoad ? guarded(value, takes_part) : value, takes_part};
  }

  struct Transfer {
    Block fetch;
    Block stage;
  };

  // All loads come before any store, so that they are in flight together.
  Transfer transfer(const Expr& tile) const {
    Transfer transfer;
    for (const size_t s : kSides) {
      if (!t_.unrolls_fetches()) {
        const Axis fetch{"$fetch", t_.sides[s].fetches};
        transfer.stage.emplace_back(Loop{fetch.name, 0, fetch.extent, {copy(s, tile, fetch.index())}});
        continue;
      }
      for (int64_t fetch = 0; fetch < t_.sides[s].fetches; ++fetch) {
        Store store = copy(s, tile, fetch);
        const Expr held = value_variable(std::string("next_") + kSideNames[s] + std::to_string(fetch),
                                         product_.dtype, t_.sides[s].fetch_lanes);
        transfer.fetch.emplace_back(Assign{held, std::exchange(store.value, held)});
        transfer.stage.emplace_back(std::move(store));
      }
    }
    return transfer;
  }

  static Expr lane_of(const Expr& vector, int64_t index) { return shuffle(vector, vector, {index}); }

  Expr row_value(const Expr& tile, int64_t row, const Expr& round, int64_t step) const {
    const MatrixTiling::Side& side = t_.sides[kRowSide];
    if (t_.staging == Staging::kNone && product_.sides[kRowSide].along_depth) {
      const int lanes = gpu_.is_serial() ? 1 : side.fetch_lanes;
      return lane_of(element(kRowSide, tile, within_block(kRowSide, row), step / lanes * lanes + lane(lanes)),
                     step % lanes);
    }
    const Expr lines = within_block(kRowSide, row / side.lanes * side.lanes) + lane(side.lanes);
    return lane_of(value(kRowSide, tile, lines, round + step), row % side.lanes);
  }

  Expr value(size_t s, const Expr& tile, const Expr& lines, const Expr& step) const {
    return t_.staging == Staging::kNone ? element(s, tile, lines, step)
                                        : read(staged_[s], staged_offset(s, tile, lines, step));
  }

  Block multiply(const Expr& tile) const {
    const Axis round{"$round", t_.depth / t_.unroll};
    const Expr first = round.index() * t_.unroll;
    Block block;
    for (int64_t step = 0; step < t_.unroll; ++step) {
      std::vector<Expr> rows;
      std::vector<Expr> columns;
      for_each_cell([&](int64_t row, int64_t group) {
        if (group == 0) rows.push_back(row_value(tile, row, first, step));
        if (row == 0) columns.push_back(value(kColumnSide, tile, column_vector(group), first + step));
        block.emplace_back(Assign{accumulator(row, group),
                                  accumulator(row, group) + product_.multiplied(rows[row], columns[group])});
      });
    }
    return round.extent == 1 ? block : Block{Loop{round.name, 0, round.extent, std::move(block)}};
  }

  Block staged_now(const Expr& tile) const {
    auto [block, stage] = transfer(tile);
    append(block, std::move(stage));
    block.emplace_back(Barrier{});
    return std::move(block);
  }

  Block plain_loop() const {
    const Axis tile{"$tile", grid_.steps};
    Block round = t_.staging == Staging::kNone ? Block() : staged_now(tile.index());
    append(round, multiply(tile.index()));
    if (grid_.steps == 1) return round;
    if (t_.staging != Staging::kNone) round.emplace_back(Barrier{});
    return {Loop{tile.name, 0, tile.extent, std::move(round)}};
  }

  Block double_buffered() const {
    const Axis tile{"$tile", grid_.steps};
    const Expr before_last = variable(tile.name, {0, t_.most_steps - 2});
    const Expr has_next = less(tile.index(), grid_.steps - 1);
    auto [fetch, stage] = transfer(before_last + 1);
    Block round = {Branch{has_next, std::move(fetch), {}}};
    append(round, multiply(tile.index()));
    round.emplace_back(Branch{has_next, std::move(stage), {}});
    round.emplace_back(Barrier{});
    Block block = staged_now(0);
    block.emplace_back(Loop{tile.name, 0, tile.extent, std::move(round)});
    return block;
  }

  const Nest& nest_;
  const MatrixProduct& product_;
  const MatrixTiling& t_;
  const GpuLimits& gpu_;
  Program& program_;
  ProductGrid<Dim> grid_ = t_.grid(product_.shape());
  Expr thread_ = variable(kThread, {0, t_.launch.threads - 1});
  std::array<TensorId, 2> packed_{};
  std::array<TensorId, 2> staged_{};
  std::array<Expr, 2> block_;  // its place in the grid
  std::array<Expr, 2> own_;    // the thread's first run of lines
  Expr batch_number_;
  Bindings batch_;
  Expr part_;
  Block body_;
};

}  // namespace

void lower_matrix(const Nest& nest, const MatrixProduct& product, const MatrixTiling& tiling,
                  const GpuLimits& gpu, Program& program) {
  MatrixLowering(nest, product, tiling, gpu, program).lower();
}

}  // namespace autotune
