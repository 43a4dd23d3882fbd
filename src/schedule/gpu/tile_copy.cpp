#include "schedule/gpu/tile_copy.h"

#include "ir/verify.h"

namespace autotune {
namespace {

// The words of the smallest tile, so that it divides every packed operand.
constexpr int64_t kPackingThreads = 256;

}  // namespace

std::vector<Expr> words_named(const std::string& name, int64_t count) {
  std::vector<Expr> words;
  for (int64_t i = 0; i < count; ++i)
    words.push_back(value_variable(name + "_" + std::to_string(i), DType::kUInt32));
  return words;
}

TileCopier::TileCopier(const TensorProduct& product, const TensorTiling& tiling, size_t side,
                       BlockPlace place, Program& program)
    : product_(product), t_(tiling), side_(side), own_(tiling.sides[side]), place_(std::move(place)) {
  if (product.matrix.sides[side].prepacked) pack(program);
  staged_ = add_buffer(program, std::string("staged_") + kSideNames[side] + "s",
                       own_.slots * own_.tile.elements(), Role::kScratch, product.staged);
}

bool TileCopier::leaves_unrounded() const {
  return product_.math == Math::kTf32 && product_.routes[side_].is_async && !packed_;
}

std::vector<Axis> TileCopier::packed_axes() const {
  return {{"", volume(product_.matrix.batch)},
          {"", grid_.panels[side_]},
          {"", t_.split},
          {"", grid_.steps},
          {"", own_.tile.lines},
          {"", t_.depth}};
}

// Tile after tile, rounded, and padded with zeros, so that fetching it is one plain run of memory.
void TileCopier::pack(Program& program) {
  const std::string name = program.buffers[product_.matrix.sides[side_].load->tensor()].name + "_packed";
  const int64_t elements = volume(packed_axes()).fixed();
  packed_ = add_buffer(program, name, elements, Role::kDerived, product_.staged);
  const int per_word = 4 / size_of(product_.staged);
  const int64_t blocks = elements / per_word / kPackingThreads;
  const Expr first =
      (variable(kWorkItem, {0, blocks - 1}) * kPackingThreads + variable(kThread, {0, kPackingThreads - 1})) *
      per_word;
  const std::vector<Expr> at = delinearize(first, packed_axes());
  const std::vector<Expr> word = words_named("word", 1);
  Block body = {LoadWords{
      word, original({at[0], at[2], {at[1], at[1]}}, at[3], at[4], at[5] + lane(per_word)), product_.staged}};
  if (product_.math == Math::kTf32) body.emplace_back(RoundToTf32{word[0]});
  body.emplace_back(StoreWords{*packed_, first, word});
  program.kernels.push_back({name, blocks, std::move(body), true, kPackingThreads});
  verify(program.kernels.back(), program.buffers, "pack-tiles");
}

// `line` and `step` count within the staged tile.
Expr TileCopier::original(const BlockPlace& place, const Expr& tile, const Expr& line,
                          const Expr& step) const {
  const MatrixProduct& matrix = product_.matrix;
  const Expr within = side_ == kColumnSide && t_.run > 2 ? column_staged_as(line, t_.run) : line;
  Bindings batch;
  bind_position(batch, matrix.batch, place.batch);
  return substitute(matrix.element(matrix.sides[side_], place.panels[side_] * own_.tile.lines + within,
                                   (place.part * grid_.steps + tile) * t_.depth + step),
                    batch);
}

Expr TileCopier::source(const Expr& tile, const Expr& line, const Expr& step) const {
  const Expr element =
      packed_ ? buffer_element(*packed_,
                               linearize({place_.batch, place_.panels[side_], place_.part, tile, line, step},
                                         packed_axes()),
                               product_.matrix.dtype)
              : original(place_, tile, line, step);
  // The operand's own guard ends a whole reduction.
  const bool needs_end = packed_ || t_.split > 1;
  return element->op == Op::kLoad && needs_end ? guarded(element, less(tile, grid_.steps)) : element;
}

// One of a thread's shares. Neighbouring threads take what is neighbouring in global memory.
TileCopier::Transfer TileCopier::copy(const Expr& tile, int64_t number) const {
  const TensorProduct::Route& route = product_.routes[side_];
  const int lanes = product_.copy_lanes(side_);
  const int64_t in_row = own_.tile.row_length() / lanes;
  const Expr vector = variable(kThread, {0, t_.launch.threads - 1}) + number * t_.launch.threads;
  const Expr row = route.threads_follow_lines ? vector % own_.tile.lines : vector / in_row;
  const Expr along = (route.threads_follow_lines ? vector / own_.tile.lines : vector % in_row) * lanes;
  const Expr from =
      route.along_depth ? source(tile, row, along + lane(lanes)) : source(tile, along + lane(lanes), row);
  const Expr to =
      stage_offset(tile) + (route.along_depth ? own_.tile.offset(row, along) : own_.tile.offset(along, row));
  if (route.is_async && from->op == Op::kLoad) return {{AsyncCopy{staged_, to, from}}};

  const std::string name = std::string("next_") + kSideNames[side_] + std::to_string(number);
  const std::vector<Expr> words = words_named(name, int64_t{lanes} * size_of(product_.staged) / 4);
  Transfer transfer;
  if (route.source == product_.staged) {
    transfer.fetch = {LoadWords{words, from, product_.staged}};
  } else {
    // To convert at once would be to wait for the load.
    const Expr held = value_variable(name, DType::kFloat32, lanes);
    transfer = {{Assign{held, from}}, {LoadWords{words, held, product_.staged}}};
  }
  for (const Expr& word : words) {
    if (product_.math == Math::kTf32) transfer.stage.emplace_back(RoundToTf32{word});
  }
  transfer.stage.emplace_back(StoreWords{staged_, to, words});
  return transfer;
}

TileCopier::Transfer TileCopier::transfer(const Expr& tile) const {
  Transfer all;
  if (is_false(less(tile, t_.most_steps))) return all;
  for (int64_t number = 0; number < own_.copies; ++number) {
    Transfer one = copy(tile, number);
    append(all.fetch, std::move(one.fetch));
    append(all.stage, std::move(one.stage));
  }
  // A small tile has fewer vectors than the block has threads.
  const Expr takes_part =
      less(variable(kThread, {0, t_.launch.threads - 1}), own_.tile.elements() / product_.copy_lanes(side_));
  for (Block* block : {&all.fetch, &all.stage}) {
    if (!is_true(takes_part) && !block->empty()) *block = {Branch{takes_part, std::move(*block), {}}};
  }
  return all;
}

}  // namespace autotune
